"""Answers an agent's question: which tool to call next, and how likely this run is to fail."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from kp_node.advice.calibration import Calibration
from kp_node.advice.local import LocalModel
from kp_node.base.encoder import Encoder
from kp_node.learning.context import Context, prior_of
from kp_node.learning.cues import ToolNames
from kp_node.learning.prediction import Prediction, Questions
from kp_proto.advisor import Shape
from kp_proto.errors import NotFoundError
from kp_proto.layout import Weights
from kp_proto.limits import DEFAULT_COVERAGE
from kp_proto.units import Step

ModelChoice = Literal["shared", "local", "both"]


class Suggestion(NamedTuple):
    name: str
    probability: float


@dataclass(frozen=True)
class Advice:
    tools: Sequence[Suggestion]
    """Best first."""
    shortlist: Sequence[str]
    """The tools to offer the agent, best first."""
    reply_probability: float
    """That the agent should answer instead of calling. It and the tools' probabilities sum to 1."""
    failure_risk: float | None
    """None when there is no evidence for it."""

    def to_dict(self, limit: int | None = None) -> dict[str, object]:
        return {
            "tools": [tool._asdict() for tool in self.tools[:limit]],
            "shortlist": list(self.shortlist),
            "reply_probability": self.reply_probability,
            "failure_risk": self.failure_risk,
        }


class Advisor:
    def __init__(
        self, encoder: Encoder, shared: tuple[Shape, Weights] | None, local: LocalModel | None
    ) -> None:
        if local is not None:
            encoder.check_fits(local.shape)
        self._local = local
        self._shared = shared and (shared[0], shared[1] + prior_of(shared[0], encoder))
        tools = (*(shared[0].tools if shared else ()), *(local.shape.tools if local else ()))
        self._names = ToolNames(tuple(dict.fromkeys(tools)), encoder)

    @property
    def tools(self) -> tuple[str, ...]:
        return self._names.tools

    def advise(
        self,
        histories: Sequence[Sequence[Step]],
        model: ModelChoice = "both",
        coverage: float = DEFAULT_COVERAGE,
    ) -> list[Advice]:
        """Advise on the step that follows each history. With one model only, "both" uses that one."""
        if not histories:
            return []
        prediction = self._predict(histories, model)
        risks = [None] * len(histories) if prediction.risks is None else prediction.risks.tolist()
        advice = []
        for row, risk in zip(prediction.probabilities.tolist(), risks, strict=True):
            ranked = sorted(map(Suggestion, prediction.tools, row), key=lambda tool: -tool.probability)
            left_out = np.cumsum(sorted(row)).searchsorted(1 - coverage)
            advice.append(Advice(ranked, [tool.name for tool in ranked[: len(row) - left_out]], 0.0, risk))
        return advice

    def _questions(self, histories: Sequence[Sequence[Step]]) -> Questions:
        features, cues = [], []
        for history in histories:
            context = Context(self._names)
            for step in history:
                context.add(step)
            features.append(context.features())
            cues.append(context.cues())
        return Questions(self._names.tools, np.array(features), np.array(cues))

    def _predict(self, histories: Sequence[Sequence[Step]], model: ModelChoice) -> Prediction:
        local = self._local
        if self._shared is not None and model != "local":
            questions = self._questions(histories)
            shared = Prediction.of(*self._shared, questions)
            if local is None:
                return Calibration().apply(shared)
            return (
                local.calibration.apply(shared) if model == "shared" else local.mixed_with(shared, questions)
            )
        if model == "shared":
            raise NotFoundError("this skill has no shared model yet; one arrives when a cycle finishes")
        if local is None:
            raise NotFoundError("this skill has no local model yet; ingest traces that call its tools")
        return Prediction.of(local.shape, local.weights, self._questions(histories))
