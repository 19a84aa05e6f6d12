"""What real frameworks send."""

import gzip
import json
import random
from itertools import permutations
from pathlib import Path

import pytest

from kp_proto.units import parse_unit
from tests.node.otlp.sending import budgets, calls, configure, results, send, spans_in, traces
from tests.programs import node_json
from tests.reference import DATA, needs_data

pytestmark = pytest.mark.slow

FRAMEWORKS = [
    "pydantic_ai",
    "langgraph_openinference",
    "langgraph_openllmetry",
    "openai_openllmetry",
    "autogen",
]
RECORDED = sorted((Path(__file__).parent / "captures").glob("*.pb.gz"))


def captured(framework):
    files = sorted((DATA / "otlp" / framework).glob("*.pb"))
    return [span for file in files for span in spans_in(file.read_bytes())]


def in_every_order(home, spans):
    """The one trace that each order gives, with a unit assembled after every span and some sent twice."""
    configure(home, rootless=0)
    if len(spans) <= 4:
        orders = list(permutations(spans))
    else:
        shuffled = [
            random.Random(seed).sample(spans + spans[::3], len(spans + spans[::3])) for seed in range(4)
        ]
        orders = [spans, spans[::-1], *shuffled]
    for number, order in enumerate(orders):
        configure(home, rootless=300 * (number % 2))
        for span in order:
            assert send(home, span, owner=f"kp:agent:{number}", skill="support") == []
    found = traces(home)
    assert len(found) == len(orders)
    assert budgets(home) == len({trace.x_conversation_id for trace in found})
    assert all(trace.steps == found[0].steps for trace in found)
    return found[0]


@needs_data
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_reference_capture(home, framework):
    expected = json.loads((DATA / "otlp" / framework / "expected.json").read_text())
    wanted = expected["tool_calls"]
    trace = in_every_order(home, captured(framework))
    assert [call.tool.name for call in calls(trace)] == [call["name"] for call in wanted]
    assert [call.x_group for call in calls(trace)] == [0, 0, 1, 2]
    assert [bool(call.x_failed) for call in calls(trace)] == [call["failed"] for call in wanted]
    assert wanted[2]["error"] in results(trace)[2]
    assert [step.type for step in trace.steps].count("error_recovery") == 1
    assert trace.x_conversation_id.startswith(expected["conversation_id"] or "otel:")
    assert trace.metadata.x_outcome_unknown and trace.metadata.quality_score > 0
    parse_unit(json.loads(trace.to_json()))
    if framework != "autogen":
        assert trace.task.objective == expected["objective"]
        assert trace.outcome.result_summary == expected["final_answer"]
        assert [call.input for call in calls(trace)] == [call["arguments"] for call in wanted]
        assert [results(trace)[at] for at in (0, 1, 3)] == [wanted[at]["result"] for at in (0, 1, 3)]


@needs_data
@pytest.mark.parametrize("framework", FRAMEWORKS[:3])
def test_tool_spans_alone_are_unwrapped(home, framework):
    def is_model(span):
        return any(pair.value.string_value in ("chat", "LLM") for pair in span.attributes)

    send(home, *(span for span in captured(framework) if not is_model(span)))
    [trace] = traces(home)
    assert [call.x_group for call in calls(trace)] == [0, 0, 1, 2]
    assert calls(trace)[3].input == {"order_id": "A-1042", "amount": 59.9}
    assert results(trace)[1:] == ["Full refund within 30 days.", results(trace)[2], "Refund R-77 issued."]
    assert trace.outcome.result_summary.startswith("Refund R-77 of")


@pytest.mark.parametrize("file", RECORDED, ids=lambda file: file.name)
def test_crewai_and_the_agents_sdk(home, file):
    trace = in_every_order(home, spans_in(gzip.decompress(file.read_bytes())))
    assert [(call.tool.name, call.input, call.x_group, call.x_failed) for call in calls(trace)] == [
        ("find_booking", {"booking": "B-7"}, 0, None),
        ("list_slots", {"day": "Friday"}, 0, None),
        ("move_booking", {"booking": "B-7"}, 1, True),
        ("move_booking", {"booking": "B-7"}, 2, None),
    ]
    assert [results(trace)[at] for at in (0, 1, 3)] == ["B-7 is on Monday.", "10:00 is free.", "Moved."]
    assert "Move booking B-7 to Friday." in trace.task.objective
    assert trace.outcome.result_summary == "Booking B-7 is now on Friday."


def test_ingest_takes_recorded_bodies(home):
    assert node_json(home.path, "ingest", *RECORDED, "--skill", "support")["stored"] == 4
    again = node_json(home.path, "ingest", *RECORDED, "--skill", "support")
    assert (again["stored"], again["duplicates"], again["rejected"]) == (0, 4, 0)


@needs_data
def test_ingest_takes_every_reference_file(home, tmp_path):
    files = [*sorted((DATA / "otlp").glob("*/*.pb"), reverse=True), *sorted((DATA / "otlp/json").iterdir())]
    assert node_json(home.path, "ingest", *files)["stored"] == 7
    *_, rag, tempo = traces(home)
    assert tempo.id == "kp:trace:dd547580319ab0312cee07f1def50dad"
    assert [call.tool.name for call in calls(tempo)] == ["helm_list_releases"]
    assert "$40.1 billion" in rag.outcome.result_summary
    lines = tmp_path / "lines.jsonl"
    documents = [*json.loads(files[-2].read_text()), json.loads(files[-1].read_text())]
    lines.write_text("".join(json.dumps(document) + "\r\n" for document in documents))
    assert node_json(home.path, "ingest", lines)["duplicates"] == 2
