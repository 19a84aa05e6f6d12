"""Things to send to the pool."""

import json
import os
from contextlib import contextmanager

import grpc
import pytest

from kp_proto.units import CONTEXT
from kp_proto.wire.pool_pb2 import Pattern, Stage

METADATA = {
    "created_at": "2026-03-01T12:34:56Z",
    "task_domain": "support",
    "success": True,
    "quality_score": 0.9,
    "visibility": "network",
    "privacy_level": "aggregated",
}


def pattern(*tools, uses=10, **figures):
    return Pattern(stages=[Stage(tools=[tool]) for tool in tools], uses=uses, **figures)


def _unit(type_, prefix, fields):
    id_ = f"kp:{prefix}:{os.urandom(16).hex()}"
    unit = {"@context": CONTEXT, "@type": type_, "id": id_, "metadata": METADATA} | fields
    return unit["id"], json.dumps(unit)


def sop(name, instruction="Check the order first.", **fields):
    """The id and the text of a procedure."""
    source = {"type": "human_expert", "expert_id": "anonymous", "credentials": []}
    tree = [{"step": "1", "instruction": instruction}]
    return _unit(
        "ExpertSOP",
        "sop",
        {"name": name, "domain": "support", "source": source, "decision_tree": tree} | fields,
    )


def authored_pattern(name, **fields):
    shape = {
        "name": name,
        "description": "Look the order up.",
        "trigger_conditions": {"task_types": ["support"]},
        "tool_sequence": [{"step": "1", "execution": "sequential", "tools": [{"name": "lookup"}]}],
        "performance": {"avg_ms": 1, "success_rate": 1, "uses": 1},
    }
    return _unit("ToolCallPattern", "pattern", shape | fields)


def trace():
    steps = [{"step_id": 0, "type": "thought"}]
    outcome = {"result_summary": "Done", "confidence": 1}
    return _unit(
        "ReasoningTrace", "trace", {"task": {"objective": "Help"}, "steps": steps, "outcome": outcome}
    )


@contextmanager
def refused(status, cause):
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    assert (caught.value.code().name, cause in caught.value.details()) == (status, True), (
        caught.value.details()
    )
