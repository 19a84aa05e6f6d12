"""Text as a vector: the mean of a language model's token vectors, without the model's layers.

The installed table gives common words less weight, and holds 8-bit integers, a quarter of the memory. Every
vector is scaled to unit length, so the table's own scale is not needed.
"""

import hashlib
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from tokenizers import CompiledTokenizer, Tokenizer

from kp_proto.advisor import Shape
from kp_proto.errors import KPError
from kp_proto.limits import MAX_TEXT_CHARACTERS
from kp_runtime.files import make_private_folder, write_private

_COMMON_WORDS = 200  # The word of this rank gets half the weight of a rare one
_COMMON_PIECES, _CENTRED_PIECES = 1000, 20_000
# A text is foreign when its words break into more tokens than this, and those into fewer bytes than this.
_TOKENS_PER_WORD, _BYTES_PER_TOKEN = 1.5, 3.3
_WORD = re.compile(r"[^\W\d_]+")
_TOKENIZER, _TABLE, _HUB_MODEL = "tokenizer.json", "tokens.npy", "model.safetensors"
_UNREADABLE = (OSError, ValueError, TypeError, EOFError, IndexError, SafetensorError)


class EncoderError(KPError):
    code = "ENCODER_ERROR"


class Encoder:
    def __init__(self, folder: Path, expected_id: str) -> None:
        try:
            tokenizer = (folder / _TOKENIZER).read_bytes()
            self._table = _map_table(folder)
            self.id = _identify(tokenizer, self._table)
            if self.id != expected_id:
                raise EncoderError(
                    f"the encoder in {folder} is {self.id}, not {expected_id}; install that one"
                )
            self._tokenizer = _compile(tokenizer)
        except _UNREADABLE as error:
            raise EncoderError(f"cannot read the encoder in {folder}: {error}; install it again") from None
        self.vocabulary_size: int = self._table.shape[0]
        self.width: int = self._table.shape[1]

    def check_fits(self, shape: Shape) -> None:
        if shape.encoder != self.id:
            raise EncoderError(f"the model needs the encoder {shape.encoder}, and this node has {self.id}")

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One row of unit length for each text, or of zeros where it has no tokens. Repeats count once."""
        vectors = np.zeros((len(texts), self.width), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            vector[:] = self.mean(self.tokens(text))
        return vectors

    def tokens(self, text: str) -> list[int]:
        """The distinct tokens at the start of a text."""
        # JSON can carry half of a surrogate pair, which the tokenizer refuses.
        head = text[:MAX_TEXT_CHARACTERS].encode(errors="replace").decode()
        return list(set(self._tokenizer.encode(head, add_special_tokens=False).ids)) if head else []

    def is_foreign(self, text: str) -> bool:
        """Whether the vocabulary lacks this text's words, so that the tokenizer can only spell them out."""
        words = _WORD.findall(text[:MAX_TEXT_CHARACTERS].encode(errors="replace").decode())
        tokens = self._tokenizer.encode(" ".join(words), add_special_tokens=False).ids
        unknown = {self._tokenizer.token_to_id(name) for name in ("[UNK]", "<unk>")}
        unread = sum(token in unknown for token in tokens)
        spelled = sum(len(word.encode()) for word in words) < _BYTES_PER_TOKEN * len(tokens)
        return (len(tokens) > _TOKENS_PER_WORD * len(words) and spelled) or unread > len(tokens) / 3

    def mean(self, tokens: list[int]) -> NDArray[np.float32]:
        return unit_length(self._table.take(tokens, axis=0).sum(axis=0, dtype=np.int32).astype(np.float32))

    def weights(self, tokens: list[int]) -> NDArray[np.float32]:
        """How much each token counts in a mean."""
        return self.vectors(tokens)[1]

    def vectors(self, tokens: list[int]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Each token's vector, which holds whole numbers, and its length."""
        rows = self._table[tokens].astype(np.float32)
        return rows, _lengths(rows)


def _lengths(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    lengths: NDArray[np.float32] = np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(min=1)
    return lengths


def unit_length(vector: NDArray[np.float32]) -> NDArray[np.float32]:
    length = float(vector.dot(vector)) ** 0.5
    return vector * np.float32(1 / length) if length else vector


def install_encoder(source: Path, target: Path) -> str:
    """Copy the tokenizer and token table of a hub model, or of an installed encoder, and return their id."""
    try:
        tokenizer = (source / _TOKENIZER).read_bytes()
        _compile(tokenizer)
        installed = (source / _TABLE).exists()
        table = _map_table(source) if installed else _extract_table(source / _HUB_MODEL, tokenizer)
        encoder_id = _identify(tokenizer, table)
    except _UNREADABLE as error:
        raise EncoderError(
            f"cannot read an encoder from {source}: {error}; it needs {_TOKENIZER} and {_HUB_MODEL}"
        ) from None
    saved = io.BytesIO()
    np.save(saved, table)
    make_private_folder(target)
    write_private(target / _TABLE, saved.getvalue())
    write_private(target / _TOKENIZER, tokenizer)
    return encoder_id


def _extract_table(model: Path, tokenizer: bytes) -> NDArray[np.int8]:
    with safe_open(model, "np") as tensors:
        names = [name for name in list(tensors.keys()) if name.endswith("word_embeddings.weight")]
        if not names:
            raise ValueError("the model has no word_embeddings table")
        table = tensors.get_tensor(names[0]).astype(np.float32, copy=False)
    common_words = _COMMON_WORDS
    if isinstance(json.loads(tokenizer)["model"].get("vocab"), list):
        # A SentencePiece vocabulary, as multilingual models have. Its common words are those of many
        # languages, and they all lean one way, which would make unrelated texts look alike.
        common_words = _COMMON_PIECES
        table -= table[:_CENTRED_PIECES].mean(axis=0, dtype=np.float64).astype(np.float32)
    # A vocabulary lists special tokens or characters, then words by falling frequency: a public word count.
    commonest = _compile(tokenizer).encode("the", add_special_tokens=False).ids[0]
    ranks = (np.arange(len(table), dtype=np.float32) - commonest).clip(min=0) + 10
    table *= (ranks / (ranks + common_words))[:, None]
    table *= np.float32(127) / max(table.max(), -table.min())
    rounded: NDArray[np.int8] = np.rint(table, out=table).astype(np.int8)
    return rounded


def _map_table(folder: Path) -> NDArray[np.int8]:
    return np.asarray(np.load(folder / _TABLE, mmap_mode="r"))


def _identify(tokenizer: bytes, table: NDArray[np.int8]) -> str:
    if table.ndim != 2 or table.dtype != np.int8:
        raise ValueError("the token table is not a matrix of 8-bit integers")
    digest = hashlib.sha256(hashlib.sha256(tokenizer).digest())
    digest.update(table.data)
    return f"{table.shape[1]}-{digest.hexdigest()}"


def _compile(definition: bytes) -> CompiledTokenizer:
    tokenizer = Tokenizer.from_str(definition.decode())
    tokenizer.padding = tokenizer.truncation = None
    return tokenizer.compile()
