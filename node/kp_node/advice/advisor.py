"""Answers an agent's question: the tools that it needs next, and its chances of replying and of failing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kp_node.advice.local import LocalModel
from kp_node.advice.mixing import Pair
from kp_node.advice.shared import MappedModel, SharedModel
from kp_node.advice.shortlists import CalledChances
from kp_node.base.encoder import Encoder
from kp_node.learning.context import Context
from kp_node.learning.decisions import Decision, decisions_of, replay
from kp_node.learning.prediction import Matrix, Prediction, Questions, softmax
from kp_node.learning.toolset import Toolset
from kp_proto.errors import NotFoundError
from kp_proto.limits import DEFAULT_COVERAGE
from kp_proto.tools import Tool
from kp_proto.units import ReasoningTrace, Step

ModelChoice = Literal["shared", "local", "both"]

_NAMED_WEIGHT = 10  # Of the cue that the dialogue names a tool, when nothing has been learned
_FITTING = 0.15  # In new work, a tool is offered if its definition alone gives it this chance
_FAMILIAR_FACTOR = 3  # How much more a familiar question asks of a tool that only the shared model suggests
_UNLIKELY_CALL = 0.15  # Under this chance of any call, the shortlist shrinks
_UNSURE_WHEN_DONE = 0.5  # How much the temperature rises with the chance of a reply


class Suggestion(NamedTuple):
    name: str
    probability: float


@dataclass(frozen=True)
class Advice:
    names: list[str]
    """Every tool, best first."""
    probabilities: list[float]
    shortlist: list[str]
    """The tools to offer the agent, best first. It is never empty, since it is for when the agent calls."""
    reply_probability: float
    """That the agent should answer instead of calling. It and the tools' probabilities sum to 1."""
    failure_risk: float | None
    """None when there is no evidence for it."""
    familiar: bool
    """Whether the question resembles work in the node's own traces."""

    @cached_property
    def tools(self) -> list[Suggestion]:
        return list(map(Suggestion, self.names, self.probabilities))

    def to_dict(self, limit: int | None = None) -> dict[str, object]:
        ranked = zip(self.names[:limit], self.probabilities, strict=False)
        return {
            "tools": [{"name": name, "probability": probability} for name, probability in ranked],
            "shortlist": self.shortlist,
            "reply_probability": self.reply_probability,
            "failure_risk": self.failure_risk,
        }


class Asked(NamedTuple):
    """Questions as the local model and the shared one see them. Advisors with the same tools can share it."""

    own: Questions
    mapped: Questions


class Advisor:
    """`tools` are the node's own. Without any, they are the local model's, or else the shared one's."""

    def __init__(
        self, encoder: Encoder, tools: Sequence[Tool], shared: SharedModel | None, local: LocalModel | None
    ) -> None:
        tools = tools or [
            Tool(name) for name in (local.tools if local else shared.shape.tools if shared else ())
        ]
        if not tools:
            raise NotFoundError("this skill has no tools yet; declare them, or ingest traces that call them")
        self._encoder, self._toolset = encoder, Toolset(encoder, tools)
        self._shared = None if shared is None else MappedModel(shared, tools, self._toolset)
        self._local = local or LocalModel.untrained(self._toolset)
        self.tools = self._toolset.names
        self._names = np.array(self.tools, object)

    def advise(
        self,
        histories: Iterable[Sequence[Step]],
        model: ModelChoice = "both",
        coverage: float = DEFAULT_COVERAGE,
    ) -> list[Advice]:
        """Advise on the step that follows each history. With one model only, "both" uses that one."""
        return self._answer_all(
            [self._read(self._context_of(history)) for history in histories], model, coverage
        )

    def advise_on(
        self, context: Context, model: ModelChoice = "both", coverage: float = DEFAULT_COVERAGE
    ) -> Advice:
        """Advise on the next step of a conversation that the caller follows."""
        return self.answer(self._read(context), model, coverage)[0]

    def advise_along(
        self,
        traces: Sequence[ReasoningTrace],
        model: ModelChoice = "both",
        coverage: float = DEFAULT_COVERAGE,
    ) -> list[tuple[Decision, Advice]]:
        """Each decision of a finished conversation, with the advice that would have come before it."""
        decisions, context = decisions_of(traces), Context(self._encoder)
        asked = [self._read(context) for _ in replay(traces, decisions, context)]
        return list(zip(decisions, self._answer_all(asked, model, coverage), strict=True))

    def read(self, histories: Sequence[Sequence[Step]]) -> Asked:
        """The features of one or more histories, which take most of the time, for `answer` to use again."""
        return _joined([self._read(self._context_of(history)) for history in histories])

    def answer(
        self, asked: Asked, model: ModelChoice = "both", coverage: float = DEFAULT_COVERAGE
    ) -> list[Advice]:
        prediction, familiarity, likely = self._predict(asked, model, coverage)
        chances, count = prediction.probabilities, len(familiarity)
        offered = likely | self._fitting(asked.own, familiarity, coverage)
        order = np.argsort(-chances, axis=1)
        replies = np.zeros(count, np.float32) if prediction.replies is None else prediction.replies
        # An agent that calls when it seems to have finished is harder to predict.
        shown = prediction.tempered(1 + _UNSURE_WHEN_DONE * replies[:, None]).probabilities
        shown *= 1 - replies[:, None]
        risks = [None] * count if prediction.risks is None else prediction.risks.tolist()
        advice = []
        for row, ranking in enumerate(order):
            names, listed = self._names[ranking], offered[row, ranking]
            listed[0] = True
            lists = names.tolist(), shown[row, ranking].tolist(), names[listed].tolist()
            advice.append(Advice(*lists, float(replies[row]), risks[row], bool(familiarity[row] >= 0.5)))
        return advice

    def _answer_all(self, asked: Sequence[Asked], model: ModelChoice, coverage: float) -> list[Advice]:
        return self.answer(_joined(asked), model, coverage) if asked else []

    def _context_of(self, history: Iterable[Step]) -> Context:
        context = Context(self._encoder)
        for step in history:
            context.add(step)
        return context

    def _read(self, context: Context) -> Asked:
        own = Questions.of(context, self._toolset)
        if self._shared is None or self._shared.toolset is self._toolset:
            return Asked(own, own)
        return Asked(own, Questions.of(context, self._shared.toolset))

    def _predict(
        self, asked: Asked, model: ModelChoice, coverage: float
    ) -> tuple[Prediction, Matrix, NDArray[np.bool_]]:
        """With each question's familiarity, and the tools that are likely enough for its shortlist."""
        local, shared = self._local, self._shared

        def threshold(measured: str) -> float:
            return local.chances.get(measured, CalledChances.none()).threshold(coverage)

        if model == "shared" and shared is None:
            raise NotFoundError("this skill has no shared model yet; one arrives when a cycle finishes")
        ours = local.heads.predict(asked.own).tempered(local.temperature)
        nearest = local.experience.nearest(asked.own.features)
        if shared is None or model == "local" or (model == "both" and local.mix.local_only):
            # Outside the work that it knows, a local model is confidently wrong.
            resemblance = local.experience.resemblance(nearest)
            thresholds = threshold("local") * local.experience.trust(resemblance, ours)
            return ours, resemblance, _needed(ours) >= thresholds[:, None]
        theirs = local.calibration.apply(shared.predict(asked.mapped, ours))
        pair = Pair.of(ours, theirs, shared.lacking, local.experience, nearest)
        familiarity = pair.familiarity
        if model == "shared":
            return theirs, familiarity, _needed(theirs) >= threshold("shared")
        # The shared model fares about alike on this node's work and on others', so its threshold serves new
        # work. Such work can look familiar, so what that model finds likely is offered in any case.
        mixed, weight = local.mix.apply(pair), familiarity[:, None]
        for_new_work = threshold("shared") * local.mix.caution
        offered = _needed(mixed) >= threshold("both") ** weight * for_new_work ** (1 - weight)
        offered |= _needed(theirs) >= for_new_work * (1 + _FAMILIAR_FACTOR * weight)
        return mixed, familiarity, offered

    def _fitting(self, questions: Questions, familiarity: Matrix, coverage: float) -> NDArray[np.bool_]:
        """Tools whose definitions fit a new kind of question, which no member may have done before."""
        prior = self._toolset.prior
        logits = questions.features[:, : prior.shape[1]] @ prior.T + _NAMED_WEIGHT * questions.cues[:, 0]
        fitting: NDArray[np.bool_] = softmax(logits) * (1 - familiarity[:, None]) > _FITTING + 5 * (
            1 - coverage
        )
        return fitting


def _needed(prediction: Prediction) -> Matrix:
    """The tools' chances, lowered where the agent is all but sure to reply.

    There the tool head guesses widely, and an agent's list, which only grows, would keep every guess.
    """
    if prediction.replies is None:
        return prediction.probabilities
    needed: Matrix = prediction.probabilities * np.minimum(
        (1 - prediction.replies[:, None]) / _UNLIKELY_CALL, 1
    )
    return needed


def _joined(asked: Sequence[Asked]) -> Asked:
    if len(asked) == 1:
        return asked[0]
    own = Questions.joined(one.own for one in asked)
    return Asked(
        own, own if asked[0].own is asked[0].mapped else Questions.joined(one.mapped for one in asked)
    )
