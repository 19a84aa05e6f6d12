"""What agent builders use to trim their tools: search over the definitions, by BM25 or all-MiniLM-L6-v2."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from rank_bm25 import BM25Okapi
from tokenizers import Tokenizer

from benchmarks.splits import Json
from kp_proto.tools import Tool, words_in

Matrix = NDArray[np.float32]

# The ONNX export of sentence-transformers/all-MiniLM-L6-v2, which is quicker on a CPU than PyTorch.
_MODEL, _REVISION = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
_LONGEST, _BATCH = 256, 16


def query_of(history: Sequence[Json], turns: int) -> str:
    """The last things that the user and the agent said."""
    said = [each["content"] for each in history if each["role"] != "tool" and each.get("content")]
    return " ".join(said[-turns:])


def text_of(tool: Tool) -> str:
    arguments = (f"{' '.join(words_in(name))}: {about}." for name, about in tool.arguments().items())
    return " ".join([f"{' '.join(words_in(tool.name))}. {tool.description}.", *arguments])


def brief_text_of(tool: Tool) -> str:
    return text_of(Tool(tool.name, tool.description))


def bm25(queries: Sequence[str], documents: Sequence[str]) -> Matrix:
    """A score for each query and document. A query's score is the sum of its words'."""
    index, asked = BM25Okapi([_words(text) for text in documents]), [_words(query) for query in queries]
    of_word = {word: index.get_scores([word]) for word in set().union(*asked)}
    nothing = np.zeros(len(documents))
    return np.array([sum(map(of_word.__getitem__, words), nothing) for words in asked], np.float32)


def _words(text: str) -> list[str]:
    return [word.removesuffix("s") for word in re.findall(r"\w+", text.lower())]


class MiniLM:
    def __init__(self, cache: Path) -> None:
        """Embedding takes minutes and does not depend on the product, so `cache` keeps the vectors."""
        self._cache, settings = cache, onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        onnxruntime.disable_telemetry_events()
        model = hf_hub_download(_MODEL, "onnx/model.onnx", revision=_REVISION)
        self._session = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
        tokenizer = Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json", revision=_REVISION))
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()

    def __call__(self, queries: Sequence[str], documents: Sequence[str]) -> Matrix:
        return self._cached(queries) @ self._cached(documents).T

    def embed(self, texts: Sequence[str]) -> Matrix:
        """Texts of equal length go together, so that none is padded."""
        tokens = {text: list(self._tokenizer.encode(text).ids)[-_LONGEST:] for text in set(texts)}
        vectors = {}
        for length in set(map(len, tokens.values())):
            alike = [text for text, ids in tokens.items() if len(ids) == length]
            for start in range(0, len(alike), _BATCH):
                batch = alike[start : start + _BATCH]
                ids = np.array([tokens[text] for text in batch], np.int64)
                inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
                means = self._session.run(None, inputs)[0].mean(axis=1)
                vectors.update(zip(batch, means / np.linalg.norm(means, axis=1, keepdims=True), strict=True))
        return np.array([vectors[text] for text in texts])

    def _cached(self, texts: Sequence[str]) -> Matrix:
        path = self._cache / f"{hashlib.sha256(repr((_REVISION, list(texts))).encode()).hexdigest()}.npy"
        if not path.exists():
            self._cache.mkdir(parents=True, exist_ok=True)
            np.save(draft := path.with_suffix(".draft.npy"), self.embed(texts))
            draft.rename(path)
        return np.load(path)
