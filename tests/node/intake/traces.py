"""Looking at the traces that a load has stored."""

from kp_proto.units import load_unit


def stored(home):
    return [load_unit(text) for (text,) in home.db.execute("SELECT json FROM bodies ORDER BY seq")]


def calls_of(trace):
    return [step.tool.name for step in trace.steps if step.tool]


def failures_of(trace):
    return [place for place, step in enumerate(step for step in trace.steps if step.tool) if step.x_failed]
