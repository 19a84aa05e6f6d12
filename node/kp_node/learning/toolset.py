"""The tools that a model chooses among, and how the node's own names lead to them.

Everything here follows from declared definitions and the encoder, never from traces.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kp_node.base.encoder import Encoder, unit_length
from kp_proto.tools import Tool

Vector = NDArray[np.float32]

_NAME_PRIOR, _DESCRIPTION_PRIOR = 20, 35  # The logit of a dialogue that matches a name, or a whole definition
_UNRELATED = 0.25  # The cosine up to which two words do not match at all
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


def words_of(tools: Iterable[str]) -> str:
    return _WORD_BREAK.sub(" ", " ".join(sorted(tools)))


class Toolset:
    """A column for each of `tools`. Without a mapping they are the node's own.

    With one they are a shared model's, and `unmapped` adds columns for own tools that the model lacks.
    """

    def __init__(
        self,
        encoder: Encoder,
        tools: Sequence[Tool],
        mapping: Mapping[str, str] | None = None,
        unmapped: Sequence[Tool] = (),
    ) -> None:
        self.encoder, self._mapping = encoder, mapping
        self.names = tuple(tool.name for tool in tools)
        self._places = {name: column for column, name in enumerate(self.names)}
        self.columns = dict(self._places)
        """By the name that the node's traces use."""
        if mapping is not None:
            self.columns = {own: self._places[shared] for own, shared in mapping.items()}
        self.columns |= {tool.name: column for column, tool in enumerate(unmapped, len(tools))}
        tools = [*tools, *unmapped]
        names = [encoder.tokens(words_of([tool.name])) for tool in tools]
        self.vectors = np.array([encoder.mean(name) for name in names])
        self.prior = np.array([self._prior(*pair) for pair in zip(tools, self.vectors, strict=True)])
        """For each tool, the direction in which a dialogue makes it likelier before any training."""
        self._words = _NameWords(names, encoder)

    @classmethod
    def mapped(
        cls,
        encoder: Encoder,
        names: Sequence[str],
        definitions: Iterable[Tool],
        mapping: Mapping[str, str],
        unmapped: Sequence[Tool] = (),
    ) -> Self:
        """Those of a shared model's tools that the node has. A node says nothing about the others."""
        defined, had = {tool.name: tool for tool in definitions}, set(mapping.values())
        tools = [defined.get(name) or Tool(name) for name in names if name in had]
        return cls(encoder, tools, mapping, unmapped)

    def __len__(self) -> int:
        return len(self.vectors)

    def renamed(self, called: Iterable[str]) -> frozenset[str]:
        """Calls as the model names them. To a shared model, all unmapped tools are one with no name."""
        mapping = self._mapping
        return frozenset(called if mapping is None else (mapping.get(name, "") for name in called))

    def vector_of(self, called: frozenset[str]) -> Vector:
        """The meaning of the names that `renamed` gave."""
        if len(called) == 1 and (place := self._places.get(min(called))) is not None:
            vector: Vector = self.vectors[place]
            return vector
        return self.encoder.mean(self.encoder.tokens(words_of(called)))

    def named_by(self, turns: Sequence[list[int]], weights: Sequence[float]) -> Vector:
        """For each tool, how much of its name has a like word in a turn, from 0 to 1, as a weighted sum."""
        return self._words.named_by(turns, weights)

    def _prior(self, tool: Tool, name: Vector) -> Vector:
        arguments = " ".join(f"{words_of([name])} {text}" for name, text in tool.arguments().items())
        if not tool.description and not arguments:
            return _NAME_PRIOR * name
        whole = name + self.encoder.embed([tool.description, arguments]).sum(axis=0)
        return _DESCRIPTION_PRIOR * unit_length(whole)


class _NameWords:
    """The words in the tools' names, and how alike each token that has been met is to each of them."""

    def __init__(self, names: Sequence[list[int]], encoder: Encoder) -> None:
        self._encoder, self._tool_count = encoder, len(names)
        words, self._word_of_part = np.unique(
            np.array([word for name in names for word in name], np.intp), return_inverse=True
        )
        self._tool_of_part = np.repeat(np.arange(len(names)), [len(name) for name in names])
        self._vectors, self._lengths = encoder.vectors(words.tolist())
        weights = self._lengths[self._word_of_part]
        self._shares = weights / np.bincount(self._tool_of_part, weights)[self._tool_of_part] / 255
        # The system gives memory only to the rows that get filled.
        self._matches = np.zeros((encoder.vocabulary_size, len(words)), np.uint8)
        self._met: set[int] = set()

    def named_by(self, turns: Sequence[list[int]], weights: Sequence[float]) -> Vector:
        if new := set().union(*turns) - self._met:
            self._meet(list(new))
        best = [np.maximum.reduce(self._matches.take(tokens, axis=0), initial=0) for tokens in turns]
        parts = np.dot(weights, best).take(self._word_of_part) * self._shares
        return np.bincount(self._tool_of_part, parts, self._tool_count).astype(np.float32)

    def _meet(self, tokens: list[int]) -> None:
        # The products are of whole numbers and exact, so a row does not depend on which text brought it.
        vectors, lengths = self._encoder.vectors(tokens)
        cosines = vectors @ self._vectors.T / np.outer(lengths, self._lengths)
        self._matches[tokens] = (255 * ((cosines - _UNRELATED) / (1 - _UNRELATED)).clip(0, 1)).round()
        self._met.update(tokens)
