"""The shape of an advisor model and of a round's update, on which nodes and the coordinator agree.

Weights are one flat vector: the tool head (a row for each tool, then the cues' weights), the risk head, the
reply head, then the evidence. An update has the same heads, then two counts. Nothing here depends on data.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from kp_proto.encoders import ENCODER_ID, ENGLISH
from kp_proto.errors import ProtocolError
from kp_proto.layout import EVIDENCE, Layout, Weights
from kp_proto.limits import MAX_NAME_LENGTH, MAX_TOOLS, MAX_TOOLS_LENGTH, MAX_UPDATE_VALUES, MAX_WEIGHT

KIND = "linear-advisor/2"
"""What a plan calls this form of model. It changes whenever the features or the order of weights do."""

DEFAULT_ENCODER = ENGLISH.id

DEFAULT_ROUNDS = 40

RISK_FEATURES = 192

CUES = 7
"""How many things a history says about each tool in particular. All tools share their weights."""

_RISK_STEP, _REPLY_STEP = 0.5, 0.5

_WEIGHT = np.dtype("<f4")
_Number = TypeVar("_Number", bound=np.generic)


@dataclass(frozen=True)
class Shape:
    tools: tuple[str, ...]
    encoder: str

    def __post_init__(self) -> None:
        if not ENCODER_ID.fullmatch(self.encoder):
            raise ProtocolError("the model's encoder id is not of the form WIDTH-SHA256")
        if not 1 <= len(self.tools) <= MAX_TOOLS:
            raise ProtocolError(f"a model needs 1 to {MAX_TOOLS} tools, not {len(self.tools)}")
        if not all(1 <= len(tool) <= MAX_NAME_LENGTH for tool in self.tools):
            raise ProtocolError(f"the name of a model's tool must have 1 to {MAX_NAME_LENGTH} characters")
        if sum(map(len, self.tools)) > MAX_TOOLS_LENGTH:
            raise ProtocolError(
                f"the names of a model's tools have at most {MAX_TOOLS_LENGTH} characters in all"
            )
        if len(set(self.tools)) < len(self.tools):
            raise ProtocolError("the model lists a tool twice")
        if self.update_size > MAX_UPDATE_VALUES:
            raise ProtocolError(
                f"the model needs {self.update_size} values a round, over the limit of {MAX_UPDATE_VALUES}; "
                "use fewer tools or a narrower encoder"
            )

    @property
    def reply_features(self) -> int:
        return int(self.encoder.partition("-")[0])

    @property
    def tool_features(self) -> int:
        return 3 * self.reply_features

    @property
    def weight_count(self) -> int:
        return self._head_values + 1

    @property
    def update_size(self) -> int:
        return self._head_values + 2

    @property
    def _head_values(self) -> int:
        return len(self.tools) * self.tool_features + CUES + RISK_FEATURES + self.reply_features

    def places(self, tools: Iterable[str]) -> list[int]:
        """The row of each of `tools`."""
        rows = {tool: row for row, tool in enumerate(self.tools)}
        return [rows[tool] for tool in tools]

    def rows(self, vector: NDArray[_Number]) -> NDArray[_Number]:
        """The tool head of weights or of an update, as a view with a row for each tool."""
        return vector[: len(self.tools) * self.tool_features].reshape(-1, self.tool_features)

    def cues(self, vector: NDArray[_Number]) -> NDArray[_Number]:
        """The part of the tool head that every tool shares, as a view."""
        return vector[len(self.tools) * self.tool_features :][:CUES]

    def risk_head(self, vector: NDArray[_Number]) -> NDArray[_Number]:
        """A view into weights or an update. Weights hold zeros here until a known outcome trains them."""
        return vector[len(self.tools) * self.tool_features + CUES :][:RISK_FEATURES]

    def reply_head(self, vector: NDArray[_Number]) -> NDArray[_Number]:
        return vector[self._head_values - self.reply_features : self._head_values]

    def layout(self) -> Layout:
        layout = Layout(np.ones(self._head_values), np.zeros(self._head_values, np.bool_))
        self.risk_head(layout.step_sizes)[:] = _RISK_STEP
        self.reply_head(layout.step_sizes)[:] = _REPLY_STEP
        self.risk_head(layout.needs_outcomes)[:] = True
        return layout

    def initial(self) -> Weights:
        return np.zeros(self.weight_count, np.float32)

    def encode(self, weights: Weights) -> bytes:
        return weights.astype(_WEIGHT).tobytes()

    def decode(self, weights: bytes) -> Weights:
        expected = self.weight_count * _WEIGHT.itemsize
        reply_bytes = self.reply_features * _WEIGHT.itemsize
        if len(weights) == expected - reply_bytes:
            # A stored model from protocol 1 differs only in having no reply head.
            weights = weights[: -_WEIGHT.itemsize] + bytes(reply_bytes) + weights[-_WEIGHT.itemsize :]
        if len(weights) != expected:
            raise ProtocolError(f"the weights have {len(weights)} bytes, not {expected}")
        values = np.frombuffer(weights, _WEIGHT).astype(np.float32)
        if not (np.abs(values) <= MAX_WEIGHT).all():
            raise ProtocolError(f"a weight is not a number between -{MAX_WEIGHT:g} and {MAX_WEIGHT:g}")
        return values

    def carry_over(self, old: "Shape", weights: Weights) -> Weights:
        """Keep what `weights` know of the tools that remain. Nothing survives a change of encoder."""
        carried = self.initial()
        kept = set(self.tools).intersection(old.tools)
        if old.encoder == self.encoder and kept:
            self.rows(carried)[self.places(kept)] = old.rows(weights)[old.places(kept)]
            self.reply_head(carried)[:] = old.reply_head(weights)
            self.cues(carried)[:] = old.cues(weights)
            self.risk_head(carried)[:] = old.risk_head(weights)
            carried[EVIDENCE] = weights[EVIDENCE] * len(kept) / len(self.tools)
        return carried
