"""The same conversation gives the same steps, whatever wrote it."""

import copy
import json
from random import Random

import pytest

from kp_node.intake.chat import steps_of
from kp_node.intake.files import Placed, Spans, read_units
from kp_node.intake.otlp.run import SpanRun
from kp_node.intake.otlp.span import span_of
from kp_proto.units import load_unit
from tests.builders import write_lines
from tests.node.intake.conversations import ANSWER, ASK, FILES, FIND, MESSAGES

EXPECTED = [
    ("observation", ASK, "user", None, None, None),
    ("find_order", {"id": 41}, None, 0, None, True),
    ("find_customer", {"id": 7}, None, 0, None, None),
    ("observation", FIND[3], None, None, 1, True),
    ("observation", "gold", None, None, 2, None),
    ("error_recovery", None, None, None, None, None),
    ("refund", {"id": 41}, None, 1, None, None),
    ("observation", "done", None, None, 6, None),
    ("thought", ANSWER, "assistant", None, None, None),
]


def outline(steps):
    def held(step):  # Gemini can mark a failure only by wrapping its text
        return FIND[3] if step.content == json.dumps({"error": FIND[3]}, separators=",:") else step.content

    return [
        (
            s.tool.name if s.tool else s.type,
            s.input or held(s),
            s.x_role,
            s.x_group,
            s.x_result_of,
            s.x_failed,
        )
        for s in steps
    ]


def traces_in(path):
    found = list(read_units(path))
    run = SpanRun(
        span_of(raw, None) for each in found if isinstance(each, Spans) for raw in each.request.spans
    )
    traces = [each.entry.unit for each in found if isinstance(each, Placed)]
    traces += [run.trace("kp:trace:1", "c", None)] if run.transcript.fields else []
    return traces, [each for each in found if not isinstance(each, Placed | Spans)]


@pytest.mark.parametrize("name", FILES)
def test_a_file_of_each_format(tmp_path, name):
    records = FILES[name]
    (tmp_path / "pretty").write_text(json.dumps(records if records[1:] else records[0], indent=2))
    for path in (write_lines(tmp_path / "lines", records), tmp_path / "pretty"):
        (trace,), faults = traces_in(path)
        assert (outline(trace.steps), faults) == (EXPECTED, [])
        assert (trace.task.objective, trace.outcome.result_summary) == (ASK, ANSWER)


@pytest.mark.parametrize("name", MESSAGES)
def test_a_question_of_each_format(name):
    assert outline(steps_of(MESSAGES[name])) == EXPECTED


def places_in(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places_in(value[key])


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in FILES if "bare" not in name])
def test_any_wrong_value_gives_a_valid_trace_or_a_rejection(tmp_path, name):
    random = Random(name)
    for _ in range(60):
        records = copy.deepcopy(FILES[name])
        for holder, key in random.sample(list(places_in(records)), 2):
            holder[key] = random.choice(
                [None, True, -1, 1e300, "", "x", [], [None], [[]], {}, {"a": []}, [{}]]
            )
        traces, faults = traces_in(write_lines(tmp_path / "lines", records))
        assert all(load_unit(trace.to_json()).steps == trace.steps for trace in traces)
        assert all(str(fault) for fault in faults)
