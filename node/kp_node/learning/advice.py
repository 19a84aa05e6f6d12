"""Answers an agent's question: which tool to call next, and how likely this run is to fail."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from kp_node.learning.context import Context, Vector, prior_of
from kp_node.learning.encoder import Encoder
from kp_node.learning.local import LocalModel
from kp_node.learning.prediction import Matrix, Prediction
from kp_proto.advisor import Shape, Weights
from kp_proto.errors import NotFoundError
from kp_proto.units import Step

ModelChoice = Literal["shared", "local", "both"]


class Suggestion(NamedTuple):
    name: str
    probability: float


@dataclass(frozen=True)
class Advice:
    tools: Sequence[Suggestion]
    """Best first."""
    failure_risk: float | None
    """None when there is no evidence for it."""

    def to_dict(self) -> dict[str, object]:
        return {"tools": [tool._asdict() for tool in self.tools], "failure_risk": self.failure_risk}


class Advisor:
    def __init__(
        self, encoder: Encoder, shared: tuple[Shape, Weights] | None, local: LocalModel | None
    ) -> None:
        if local is not None:
            encoder.check_fits(local.shape)
        self._encoder, self._local = encoder, local
        self._shared = shared and (shared[0], shared[1] + prior_of(shared[0], encoder))

    def advise(self, histories: Sequence[Sequence[Step]], model: ModelChoice = "both") -> list[Advice]:
        """Advise on the step that follows each history. With one model only, "both" uses that one."""
        if not histories:
            return []
        prediction = self._predict(np.array([self._features(history) for history in histories]), model)
        risks = [None] * len(histories) if prediction.risks is None else prediction.risks.tolist()
        return [
            Advice(sorted(map(Suggestion, prediction.tools, row), key=lambda tool: -tool.probability), risk)
            for row, risk in zip(prediction.probabilities.tolist(), risks, strict=True)
        ]

    def _features(self, history: Sequence[Step]) -> Vector:
        context = Context(self._encoder)
        for step in history:
            context.add(step)
        return context.features()

    def _predict(self, features: Matrix, model: ModelChoice) -> Prediction:
        local = None if model == "shared" else self._local
        if self._shared is not None and model != "local":
            shared = Prediction.of(*self._shared, features)
            return shared if local is None else local.mixed_with(shared, features)
        if local is not None:
            return Prediction.of(local.shape, local.weights, features)
        if model == "shared":
            raise NotFoundError("this skill has no shared model yet; one arrives when a cycle finishes")
        raise NotFoundError("this skill has no local model yet; ingest traces that call its tools")
