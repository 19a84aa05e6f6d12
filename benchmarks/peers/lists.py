"""What a way of choosing tools costs and covers, at each turn of the agent and over whole conversations."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from benchmarks.splits import Json
from kp_proto.tools import Tool

Flags = NDArray[np.bool_]
Scores = NDArray[np.floating]


class Turns:
    """The agent's turns in some conversations. Arrays have a row for each turn and a column for each tool."""

    def __init__(self, tools: Sequence[Tool], called: Sequence[Sequence[Collection[str]]]) -> None:
        """`called` has, for each turn of each conversation, the tools that the agent called."""
        self._names = [tool.name for tool in tools]
        self._tokens = np.array([tool.estimated_tokens() for tool in tools])
        self._starts = np.cumsum([0, *map(len, called[:-1])])
        self.called = self.flags([names for turns in called for names in turns])
        self.calls: Flags = self.called.any(axis=1)
        self._called_before = np.roll(self._running_maximum(self.called), 1, axis=0)
        self._called_before[self._starts] = False

    def flags(self, lists: Sequence[Collection[str]]) -> Flags:
        return np.array([[name in listed for name in self._names] for listed in map(set, lists)])

    def at_calls(self, offered: Flags) -> Json:
        """A list that is chosen afresh. `offered` has a row for each turn that calls."""
        return {
            "covered": 100 * (offered >= self.called[self.calls]).all(axis=1).mean(),
            "tools": offered.sum(axis=1).mean(),
            "tokens_saved": self._saved(offered),
        }

    def growing(self, chosen: Flags) -> Json:
        """A list that only grows, as the adapters keep it, and is in the prompt of every turn.

        A missed tool joins the list, as it would through `find_more_tools`, and that is a change too.
        """
        offered = self._running_maximum(chosen) | self._called_before
        missed = (self.called > offered).any(axis=1)
        grew = (offered > np.roll(offered | self.called, 1, axis=0)).any(axis=1)
        grew[self._starts] = False
        return {
            "covered": 100 * (1 - missed[self.calls].mean()),
            "tools": offered.sum(axis=1).mean(),
            "tokens_saved": self._saved(offered),
            "changes_per_conversation": (grew.sum() + missed.sum()) / len(self._starts),
        }

    def shortest_at_calls(self, scores: Scores, covered: float) -> Iterator[Json]:
        """For each way to cut a ranking, the shortest lists that cover so many percent, in hindsight."""
        for rule, keys in _cuts(scores):
            yield self.at_calls(keys >= _threshold(keys, self.called[self.calls], covered)) | {"rule": rule}

    def shortest_growing(self, scores: Scores, covered: float) -> Iterator[Json]:
        for rule, keys in _cuts(scores):
            so_far = np.where(self._called_before, np.inf, self._running_maximum(keys))
            threshold = _threshold(so_far[self.calls], self.called[self.calls], covered)
            yield self.growing(keys >= threshold) | {"rule": rule}

    def _running_maximum(self, rows: NDArray) -> NDArray:
        return np.concatenate([np.maximum.accumulate(part) for part in np.split(rows, self._starts[1:])])

    def _saved(self, offered: Flags) -> float:
        return float(100 * (1 - (offered @ self._tokens).mean() / self._tokens.sum()))


def _cuts(scores: Scores) -> Iterator[tuple[str, Scores]]:
    """Each rule offers the tools whose key reaches one threshold."""
    behind = scores - scores.max(axis=1, keepdims=True)
    yield "the first k", -np.argsort(np.argsort(-scores, axis=1), axis=1).astype(np.float32)
    yield "a least score", scores
    yield "a distance from the best", behind
    for sharpness in (1, 2, 4):
        logits = behind * sharpness / scores.std()
        yield "a least softmax", logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def _threshold(keys: Scores, called: Flags, covered: float) -> float:
    needed = np.sort(np.where(called, keys, np.inf).min(axis=1))
    return float(needed[int(len(needed) * (100 - covered) / 100 + 1e-9)])
