"""What advice does to an agent's work, measured by withholding it from a random share of conversations.

A conversation takes part from its first question, and counts in the arm that it drew whatever happens next.
"""

import asyncio
import json
import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kp_node.advice.intervals import Interval, Sample, conversations_needed, difference
from kp_node.base.failures import describe_failure
from kp_node.home import Home
from kp_node.store import experiments, units
from kp_node.store.experiments import Arm, Experiment
from kp_node.store.histories import without_repeats
from kp_node.store.privacy_units import TraceKeys
from kp_proto.units import ReasoningTrace

log = logging.getLogger(__name__)

MEASURES = ("success", "tool_calls", "model_calls", "tokens", "uncached_tokens")
ERROR_RATE = 0.05 / len(MEASURES)
"""Of each interval, so that all of them hold together 95% of the time."""
GAIN = 0.05
"""In the rate of success: the one for which a report says how many conversations it takes."""

_SAVE_SECONDS = 1
_BATCH = 500


class Enrolment:
    """Draws each conversation's arm. For use on one event loop."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._unsaved: set[tuple[bytes, int, Arm]] = set()

    def arm_of(self, skill: str, conversation_id: str | None) -> Arm | None:
        """None outside an experiment, and for a question that cannot be told from another conversation's."""
        if conversation_id is None or not (experiment := experiments.running(self._home.db, skill)):
            return None
        arm = experiment.arm_of(conversation_id)
        # A run that is part of no conversation asks under its trace's id.
        kind = "trace" if conversation_id.startswith("kp:trace:") else "conversation"
        self._unsaved.add((self._home.keys.privacy_unit_key(kind, conversation_id), experiment.id, arm))
        return arm

    async def keep_saving(self) -> None:
        """No question waits for the disk. A crash loses the last second's, from both arms alike."""
        while True:
            await asyncio.sleep(_SAVE_SECONDS)
            batch, self._unsaved = self._unsaved, set()
            try:
                if batch:
                    await asyncio.to_thread(experiments.enrol, self._home.db, batch)
            except Exception as error:
                self._unsaved |= batch
                log.warning("experiment: %s", describe_failure(error))


@dataclass(frozen=True)
class Comparison:
    """Of one measure, over the conversations for which it is known."""

    advised: Sample
    withheld: Sample
    is_rate: bool = False

    @property
    def effect(self) -> Interval | None:
        found = difference(self.advised, self.withheld, ERROR_RATE)
        if found and self.is_rate:
            return Interval(found.estimate, max(found.low, -1), min(found.high, 1))
        return found

    def to_dict(self) -> dict[str, Any]:
        effect = self.effect
        arms = {
            name: {"conversations": arm.size, "mean": arm.mean if arm.size else None}
            for name, arm in (("advised", self.advised), ("withheld", self.withheld))
        }
        return arms | {"effect": effect and effect._asdict(), "shown": bool(effect and effect.excludes_zero)}


@dataclass(frozen=True)
class Findings:
    experiment: Experiment
    conversations: Mapping[Arm, int]
    measures: Mapping[str, Comparison]

    @property
    def needed(self) -> int:
        """The conversations with a known outcome that it takes to show `GAIN`, at the rate seen so far."""
        control = self.measures["success"].withheld
        # The rate halfway through the gain, drawn towards the hardest case while little is known.
        rate = min((control.total + 10) / (control.size + 20) + GAIN / 2, 1 - GAIN)
        return conversations_needed(GAIN, rate, self.experiment.share, ERROR_RATE)

    def to_dict(self) -> dict[str, Any]:
        return {
            **{key: getattr(self.experiment, key) for key in ("skill", "share", "started_at", "stopped_at")},
            "conversations": dict(self.conversations),
            "measures": {name: comparison.to_dict() for name, comparison in self.measures.items()},
            "conversations_needed": self.needed,
        }


def findings_of(home: Home, experiment: Experiment) -> Findings:
    _measure(home, experiment)
    samples: defaultdict[tuple[str, Arm], Sample] = defaultdict(Sample)
    conversations: Counter[Arm] = Counter({"advised": 0, "withheld": 0})
    for arm, results in experiments.results(home.db, experiment.id):
        conversations[arm] += 1
        for name, value in json.loads(results).items():
            samples[name, arm] = samples[name, arm].plus(value)
    measures = {
        name: Comparison(samples[name, "advised"], samples[name, "withheld"], name == "success")
        for name in MEASURES
    }
    return Findings(experiment, conversations, measures)


def results_of(traces: Sequence[ReasoningTrace]) -> dict[str, int]:
    """Those of `MEASURES` that a conversation's traces give. Its outcome is the last that is known."""
    steps = (step for trace in without_repeats(traces) for step in trace.steps)
    results = {"tool_calls": sum(step.type == "tool_call" for step in steps)}
    if outcomes := [trace.metadata.success for trace in traces if not trace.metadata.x_outcome_unknown]:
        results["success"] = int(outcomes[-1])
    usages = [trace.x_token_usage for trace in traces if trace.x_token_usage]
    if calls := sum(usage.model_calls or 0 for usage in usages):
        results["model_calls"] = calls
    if tokens := sum((usage.input_tokens or 0) + (usage.output_tokens or 0) for usage in usages):
        results["tokens"] = tokens
        results["uncached_tokens"] = tokens - sum(usage.cached_tokens or 0 for usage in usages)
    return results


def _measure(home: Home, experiment: Experiment) -> None:
    """Read the traces that have come or changed since the last report."""

    def measured(key: bytes, conversation: int) -> str | None:
        # Other conversations may share this one's budget.
        traces = [
            trace
            for trace in units.all_traces(home.db, experiment.skill, conversation)
            if key in vars(TraceKeys.of(home.keys, trace)).values()
        ]
        return json.dumps(results_of(traces)) if traces else None

    waiting = experiments.unmeasured(home.db, experiment.id)
    for start in range(0, len(waiting), _BATCH):
        batch = [(state, measured(key, unit), key) for key, unit, state in waiting[start : start + _BATCH]]
        experiments.save_results(home.db, experiment.id, batch)
