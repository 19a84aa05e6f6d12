"""How alike two tool definitions are, from the encoder's token table alone.

Each word of one definition is paired with the likest word of the other, and rare words count for more. That
tells `cancel_order` from `get_order` better than comparing the mean of each definition's words does.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kp_node.base.encoder import Encoder
from kp_proto.tools import Tool, words_in

Matrix = NDArray[np.float32]

# What a tool does is said first. The rest of a long description is mostly instructions for its use.
_DESCRIPTION_WORDS, _ARGUMENT_WORDS, _ARGUMENTS = 24, 24, 16
_DESCRIPTION_CHARACTERS = 400
_NAME_SHARE = 0.35  # of a definition's words; its description has the rest
_ARGUMENT_SHARE = 0.45  # of the whole, where both definitions give their arguments
_REQUIRED_SHARE = 0.6  # of that, the most that another number of required arguments takes away
_BOTH_WITHOUT_ARGUMENTS = 0.6  # about what the same arguments score in other words

# Verbs that mean the same in a tool's name. The token table finds "book" and "reserve" unrelated.
_ACTIONS = (
    "find search lookup look locate browse query discover filter",
    "get list show view see display read fetch retrieve check describe",
    "book reserve buy purchase order reservation booking",
    "create add new make insert schedule",
    "update edit modify change set",
    "delete remove cancel drop",
    "send transfer share post",
    "run execute start begin play",
)
_ACTION_OF = {verb: action for action, verbs in enumerate(_ACTIONS) for verb in verbs.split()}
_SAME_ACTION = 0.5  # the cosine between two otherwise unrelated verbs of one action


class _Words(NamedTuple):
    """A definition as rows of the vocabulary."""

    name: list[int]
    description: list[int]
    arguments: list[list[int]]


def similarities(own: Sequence[Tool], shared: Sequence[Tool], encoder: Encoder) -> Matrix:
    """A row for each own tool and a column for each shared one, from 0 to 1."""
    vocabulary: dict[str, int] = {}
    left, right = ([_words_of(tool, vocabulary) for tool in tools] for tools in (own, shared))
    tokens = [encoder.tokens(word) for word in vocabulary]
    vectors = np.array([encoder.mean(each) for each in tokens], np.float32).reshape(-1, encoder.width)
    weights = np.array([encoder.weights(each).max(initial=0) for each in tokens], np.float32)
    rare = weights * _rarity([*left, *right], len(vocabulary))

    verbs = _with_actions(vectors, vocabulary)
    words = (_covered(left, right, verbs, rare) + _covered(right, left, verbs, rare).T) / 2
    arguments = _arguments_alike(left, right, vectors * weights[:, None])
    arguments *= 1 - _REQUIRED_SHARE * (1 - _required_alike(own, shared))
    stated = np.outer([bool(tool.parameters) for tool in own], [bool(tool.parameters) for tool in shared])
    alike: Matrix = (words + _ARGUMENT_SHARE * stated * (arguments - words)).clip(0, 1).astype(np.float32)
    return alike


def _words_of(tool: Tool, vocabulary: dict[str, int]) -> _Words:
    def rows(text: str, most: int) -> list[int]:
        words = dict.fromkeys(words_in(text[:_DESCRIPTION_CHARACTERS])[:most])
        return [vocabulary.setdefault(word, len(vocabulary)) for word in words]

    described = list(tool.arguments().items())[:_ARGUMENTS]
    arguments = [rows(f"{name} {text}", _ARGUMENT_WORDS) for name, text in described]
    name, description = (rows(text, _DESCRIPTION_WORDS) for text in (tool.name, tool.description))
    return _Words(name, description, arguments)


def _with_actions(vectors: Matrix, words: Iterable[str]) -> Matrix:
    """Give each action a dimension of its own, which its verbs lean towards."""
    actions = np.array([_ACTION_OF.get(word, -1) for word in words])
    leaning = (actions[:, None] == np.arange(len(_ACTIONS))) * np.float32(_SAME_ACTION)
    return np.hstack([vectors * np.sqrt(1 - leaning.sum(axis=1, keepdims=True)), np.sqrt(leaning)])


def _rarity(tools: Sequence[_Words], size: int) -> NDArray[np.float32]:
    """Inverse document frequency, so that a server's prefix and boilerplate count for little."""
    holders = np.zeros(size, np.float32)
    for tool in tools:
        holders[list(set(tool.name).union(tool.description, *tool.arguments))] += 1
    rarity: NDArray[np.float32] = np.log((len(tools) + 1) / holders)
    return rarity


def _covered(
    these: Sequence[_Words], those: Sequence[_Words], vectors: Matrix, weights: NDArray[np.float32]
) -> Matrix:
    """How much of each of these definitions has a like word in each of those."""
    used = sorted({row for tool in these for row in (*tool.name, *tool.description)})
    columns, theirs = vectors[used].T, (vectors[tool.name + tool.description] for tool in those)
    likest = np.array([(words @ columns).max(axis=0, initial=0) for words in theirs], np.float32).T
    position = {row: index for index, row in enumerate(used)}
    described = np.array([bool(tool.description) for tool in those])

    def share(rows: list[int]) -> NDArray[np.float32]:
        found: NDArray[np.float32] = weights[rows] @ likest[[position[row] for row in rows]]
        return found / max(float(weights[rows].sum()), 1e-9)

    covered = np.array([share(tool.name) for tool in these])
    for row, tool in zip(covered, these, strict=True):
        if tool.description:
            row += (1 - _NAME_SHARE) * described * (share(tool.description) - row)
    return covered


def _arguments_alike(left: Sequence[_Words], right: Sequence[_Words], weighted: Matrix) -> Matrix:
    """Pair each argument with its likest. The side that finds less counts, so extra arguments lower it."""
    own, shared = ([_argument_vectors(tool, weighted) for tool in side] for side in (left, right))
    counts = np.array([len(vectors) for vectors in shared])
    every, filled = np.concatenate(shared), counts > 0
    starts = (counts.cumsum() - counts)[filled]
    alike = np.zeros((len(left), len(right)), np.float32)
    for row, vectors in zip(alike, own, strict=True):
        if not len(vectors):
            row[~filled] = _BOTH_WITHOUT_ARGUMENTS
        elif len(every):
            cosines = vectors @ every.T
            ours = np.maximum.reduceat(cosines, starts, axis=1).sum(axis=0)
            theirs = np.add.reduceat(cosines.max(axis=0), starts)
            row[filled] = np.minimum(ours, theirs) / np.maximum(counts[filled], len(vectors))
    return alike


def _required_alike(own: Sequence[Tool], shared: Sequence[Tool]) -> Matrix:
    """A search and a booking take much the same arguments, but the booking requires more of them."""

    def count(tool: Tool) -> int:
        required = tool.parameters.get("required")
        return 1 + (len(required) if isinstance(required, list) else 0)

    ours, theirs = (np.array([count(tool) for tool in side], np.float32) for side in (own, shared))
    return np.asarray(np.minimum.outer(ours, theirs) / np.maximum.outer(ours, theirs), np.float32)


def _argument_vectors(tool: _Words, weighted: Matrix) -> Matrix:
    sums = np.array([weighted[rows].sum(axis=0) for rows in tool.arguments], np.float32)
    sums = sums.reshape(-1, weighted.shape[1])
    vectors: Matrix = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-9)
    return vectors
