"""Proposing, for each of an organisation's tools, the shared model's tool that does the same."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment  # type: ignore[import-untyped]

from kp_node.base.encoder import Encoder
from kp_node.skills.same_names import match_names
from kp_node.skills.similarity import Matrix, similarities
from kp_proto.tools import Tool

_MIN_SCORE = 0.4
# Where most tools have a clear partner, the two lists cover the same work, and low scores only mean that
# their authors chose other words. A pair then needs a share of what those partners score.
_SAME_WORK, _SHARE_OF_TYPICAL, _LOWEST_MIN_SCORE, _FEWEST_PARTNERS = 0.5, 0.65, 0.25, 5
_NEIGHBOURS = 10
_SAME_NAME_BONUS = 0.15


class Proposal(NamedTuple):
    local: str
    shared: str | None
    score: float
    """1 for the same name. Without a proposal, the score of the likest tool, which may have been taken."""


def propose(
    own: Sequence[Tool],
    shared: Sequence[Tool],
    encoder: Encoder,
    chosen: Mapping[str, str | None] | None = None,
) -> list[Proposal]:
    """The pairing with the highest total score, in the order of `own`. Only names match several to one.

    A match by name stands unless the descriptions clearly fit other tools better, as when two members use
    one name for different things. An own tool in `chosen` gets no proposal, and the shared tool that was
    chosen for it goes to another only by name.
    """
    if not own or not shared:
        return [Proposal(tool.name, None, 0.0) for tool in own]
    scores = _scores(similarities(own, shared, encoder))
    gains = (scores - _min_score(scores)).clip(min=0)
    columns = {tool.name: column for column, tool in enumerate(shared)}
    chosen = chosen or {}
    gains[:, [columns[name] for name in chosen.values() if name is not None]] = 0
    same_names = match_names([tool.name for tool in own], columns)
    namesakes, paired = Counter(same_names.values()), {}
    for row, tool in enumerate(own):
        if tool.name in chosen:
            gains[row] = 0
        elif tool.name in same_names:
            column = columns[same_names[tool.name]]
            scores[row, column] = 1
            if tool.description and shared[column].description and namesakes[shared[column].name] == 1:
                gains[row, column] += _SAME_NAME_BONUS
            else:
                paired[row] = column
    gains[list(paired)] = gains[:, list(paired.values())] = 0

    for row, column in zip(*linear_sum_assignment(-gains), strict=True):
        if gains[row, column]:
            paired[row] = column
    return [
        Proposal(tool.name, shared[paired[row]].name, round(float(scores[row, paired[row]]), 3))
        if row in paired
        else Proposal(tool.name, None, round(float(scores[row][scores[row] < 1].max(initial=0)), 3))
        for row, tool in enumerate(own)
    ]


def _min_score(scores: Matrix) -> float:
    """Below it, nothing is proposed."""
    rows, best = np.arange(len(scores)), scores.argmax(axis=1)
    partners = scores[rows, best][scores.argmax(axis=0)[best] == rows]
    if len(partners) < max(_FEWEST_PARTNERS, _SAME_WORK * max(scores.shape)):
        return _MIN_SCORE
    return float(np.clip(_SHARE_OF_TYPICAL * np.median(partners), _LOWEST_MIN_SCORE, _MIN_SCORE))


def _scores(alike: Matrix) -> Matrix:
    """Discount what a pair shares with its neighbours, since tools of one family all look somewhat alike."""
    discount = (_background(alike)[:, None] + _background(alike.T)) / 4
    scores: Matrix = ((alike - discount) / (1 - discount)).clip(0, 0.999)
    return scores


def _background(alike: Matrix) -> Matrix:
    """For each row, the mean of the likest columns after the first."""
    others = np.sort(alike, axis=1)[:, -_NEIGHBOURS - 1 : -1]
    means: Matrix = others.sum(axis=1) / max(others.shape[1], 1)
    return means
