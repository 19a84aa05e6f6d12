"""Generated agent runs. The tools' names say nothing of their use, so a model has to learn it."""

import random

from kp_node.intake.chat import steps_of, trace_of
from kp_node.learning.toolset import Toolset
from kp_proto.tools import Tool

TASKS = {
    "refund my broken kettle": ("t0", "t1"),
    "where is the parcel I ordered": ("t0", "t2"),
    "reset the password of my account": ("t3", "t4"),
    "book a flight to Lisbon": ("t5", "t6"),
}
TOOLS = tuple(f"t{number}" for number in range(7))
OPENINGS = ("hello", "please", "urgent", "good morning", "sorry to bother you", "quick question")


def defined(names=TOOLS):
    return [Tool(name) for name in names]


def toolset_of(encoder, names=TOOLS):
    return Toolset(encoder, defined(names))


def user(text):
    return {"role": "user", "content": text}


def calls(*tools, text=None, result="done"):
    """An assistant message that calls the tools together, and their results."""
    made = [{"id": tool, "type": "function", "function": {"name": tool, "arguments": "{}"}} for tool in tools]
    results = [{"role": "tool", "tool_call_id": tool, "content": result} for tool in tools]
    return [{"role": "assistant", "content": text, "tool_calls": made}, *results]


def unit(*messages, success=None):
    return [trace_of({"messages": list(messages), "success": success})]


def generate(count, tasks=tuple(TASKS), labelled=False):
    """With `labelled`, the runs of the first task fail and the rest succeed."""
    chance = random.Random(count)
    return [
        unit(
            user(f"{chance.choice(OPENINGS)}, {task}"),
            *(message for tool in TASKS[task] for message in calls(tool)),
            {"role": "assistant", "content": "That is done."},
            success=task != tasks[0] if labelled else None,
        )
        for task in chance.choices(tasks, k=count)
    ]


def questions(tasks=tuple(TASKS)):
    """Each task before each of its calls, and the tools called."""
    histories = [
        steps_of([user(f"hi, {task}"), *before]) for task in tasks for before in ([], calls(TASKS[task][0]))
    ]
    return histories, [tool for task in tasks for tool in TASKS[task]]
