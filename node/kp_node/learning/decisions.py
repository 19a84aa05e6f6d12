"""The points in a conversation at which the agent chose between calling tools and replying."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kp_node.learning.context import Context
from kp_proto.units import ReasoningTrace

_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Decision(NamedTuple):
    trace: int
    position: int
    """How many of that trace's steps came before."""
    called: tuple[str, ...]
    """Empty where the agent replied."""


def decisions_of(traces: Sequence[ReasoningTrace]) -> list[Decision]:
    return [
        Decision(number, position, tuple(called))
        for number, trace in enumerate(traces)
        for position, called in sorted(_calls_by_position(trace).items())
    ]


def replay(
    traces: Sequence[ReasoningTrace], decisions: Sequence[Decision], context: Context
) -> Iterator[Decision]:
    """Yield each decision, in order, with `context` brought up to the moment before it."""
    number, position = -1, 0
    for decision in decisions:
        while number < decision.trace:
            for step in traces[number].steps[position:] if number >= 0 else ():
                context.add(step)
            number, position = number + 1, 0
            if not _has_dialogue(traces[number]):
                context.hear(traces[number].task.objective)
        for step in traces[number].steps[position : decision.position]:
            context.add(step)
        position = decision.position
        yield decision


def spread(decisions: Sequence[Decision], most: int) -> set[Decision]:
    """At most so many, from all parts of a conversation. A fixed stride would fall in step with its loops."""
    places = sorted(range(len(decisions)), key=lambda place: place * _GOLDEN_RATIO % 1)
    return {decisions[place] for place in places[:most]}


def _calls_by_position(trace: ReasoningTrace) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {}
    opening: dict[int, int] = {}
    reply: int | None = None
    for position, step in enumerate(trace.steps):
        # A message's text names the tools that it calls, so its decision comes before that text.
        first = position if step.x_group is None else opening.setdefault(step.x_group, position)
        if step.type == "tool_call" and step.tool is not None:
            found.setdefault(first, []).append(step.tool.name)
            reply = None  # Text that leads straight to a call was no reply.
        elif step.x_role == "assistant" and step.x_group is None and reply is None:
            reply = position
        elif step.x_role == "user" and reply is not None:
            found[reply], reply = [], None
    if reply is not None:
        found[reply] = []
    elif not _has_dialogue(trace):
        found[len(trace.steps)] = []  # Such a trace keeps its answer apart from its steps.
    return found


def _has_dialogue(trace: ReasoningTrace) -> bool:
    return any(step.x_role for step in trace.steps)
