import copy
import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kp_proto.clock import timestamp
from kp_proto.errors import ValidationError
from kp_proto.levels import PrivacyLevel, Visibility
from kp_proto.limits import MAX_STEPS
from kp_proto.units import CONTEXT, load_unit, parse_unit
from tests.reference import DATA, needs_data

TRACE = {
    "@context": CONTEXT,
    "@type": "ReasoningTrace",
    "id": "kp:trace:1",
    "metadata": {
        "created_at": "2026-05-04T08:00:00.000Z",
        "task_domain": "support",
        "success": True,
        "quality_score": 0.5,
        "visibility": "org",
        "privacy_level": "federated",
    },
    "task": {"objective": "Find the parcel"},
    "steps": [{"step_id": 0, "type": "tool_call", "tool": {"name": "track"}, "input": {"carrier": None}}],
    "outcome": {"result_summary": "Found", "confidence": 0.9},
}
PATTERN = {
    "@context": CONTEXT,
    "@type": "ToolCallPattern",
    "id": "kp:pattern:1",
    "name": "Track",
    "description": "",
    "trigger_conditions": {"task_types": ["parcel"]},
    "tool_sequence": [{"step": "look", "execution": "sequential", "tools": [{"name": "track"}]}],
    "performance": {"avg_ms": 1, "success_rate": 1, "uses": 2},
}
LENIENT = {
    "ReasoningTrace source_skill = null",
    "ReasoningTrace metadata.agent_id = null",
    "ReasoningTrace metadata.created_at missing",
    'ReasoningTrace metadata.created_at = "2026-03-01T12:00:00+00:00"',
    'ReasoningTrace metadata.created_at = "2026-03-01T21:00:00+09:00"',
}


def changed(path, value, base=TRACE):
    unit = holder = copy.deepcopy(base)
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in parents:
        holder = holder[key]
    holder[last] = value
    return unit


def wrong_paths(unit):
    try:
        parse_unit(unit)
    except ValidationError as error:
        return [issue.path for issue in error.issues]
    return []


@needs_data
def test_reference_verdicts_and_paths():
    cases = [json.loads(line) for line in (DATA / "kp" / "validation.jsonl").read_text().splitlines()]
    assert len(cases) == 70
    for case in cases:
        expected = [] if case["name"] in LENIENT else [issue["path"] for issue in case["issues"]]
        assert wrong_paths(case["unit"]) == expected, case["name"]
        if not expected:
            unit = parse_unit(case["unit"])
            assert "null" not in unit.to_json()
            assert unit.metadata.created_at.endswith("Z")
            assert load_unit(unit.to_json()) == unit


def test_wire_form_is_what_came_in():
    assert json.loads(parse_unit(TRACE).to_json()) == TRACE


@pytest.mark.parametrize(
    "moment",
    [
        "2026-05-04T17:00:00+09:00",
        "2026-05-04 08:00:00+00:00",
        "2026-05-04T03:00-0500",
        datetime(2026, 5, 4, 8, tzinfo=UTC),
    ],
)
def test_any_offset_is_written_as_utc(moment):
    assert parse_unit(changed("metadata.created_at", moment)) == parse_unit(TRACE)


def test_no_created_at_means_now():
    before = timestamp()
    assert before <= parse_unit(changed("metadata.created_at", None)).metadata.created_at <= timestamp()


@pytest.mark.parametrize("pattern", [PATTERN, PATTERN | {"metadata": None}])
def test_pattern_without_metadata_is_private(pattern):
    metadata = parse_unit(pattern).metadata
    assert metadata.privacy_level is PrivacyLevel.PRIVATE
    assert metadata.visibility is Visibility.PRIVATE
    assert not metadata.x_policy_inherited


@pytest.mark.parametrize("place", ["", "metadata.", "task.", "steps.0.", "steps.0.tool."])
def test_extension_keys_survive_and_other_keys_do_not(place):
    extended = changed(f"{place}x_mine", {"a": [1, None]})
    unit = parse_unit(changed(f"{place}unknown", 1, extended))
    assert json.loads(load_unit(unit.to_json()).to_json()) == extended


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("metadata.created_at", "0001-01-01T00:00:00+09:00"),
        ("metadata.created_at", "2026-05-04T08:00:00"),
        ("steps.0.latency_ms", float("inf")),
        ("steps.0.step_id", True),
        ("steps.0.tool.name", "t" * 201),
        ("steps", TRACE["steps"] * (MAX_STEPS + 1)),
        ("privacy_level", "private"),
        ("@type", ["ReasoningTrace"]),
    ],
)
def test_wrong_field_is_named(path, value):
    assert wrong_paths(changed(path, value)) == [path]


def test_whole_float_is_an_integer():
    assert parse_unit(changed("steps.0.step_id", 0.0)).to_json() == parse_unit(TRACE).to_json()


def test_error_holds_no_value():
    with pytest.raises(ValidationError) as caught:
        parse_unit(changed("steps.0.type", "customer secret"))
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("path", "value", "same"),
    [
        ("metadata.created_at", None, True),
        ("metadata.quality_score", 0.1, True),
        ("metadata.task_domain", "other", True),
        ("metadata.privacy_level", "private", True),
        ("metadata.visibility", "private", True),
        ("metadata.x_policy_inherited", True, True),
        ("source_skill", "kp:skill:a:1", True),
        ("metadata.success", False, False),
        ("steps.0.input", {"carrier": "post"}, False),
        ("x_conversation_id", "c", False),
        ("x_mine", 1, False),
    ],
)
def test_digest_covers_what_the_sender_said(path, value, same):
    assert (parse_unit(changed(path, value)).content_digest() == parse_unit(TRACE).content_digest()) is same


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
PATHS = [*TRACE, *(f"metadata.{key}" for key in TRACE["metadata"]), "steps.0.input", "steps.0.x_group", "x_a"]


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(PATHS), JSON)
def test_any_value_is_refused_or_round_trips(path, value):
    if not wrong_paths(changed(path, value)):
        unit = parse_unit(changed(path, value))
        assert load_unit(unit.to_json()).to_json() == unit.to_json()
        assert parse_unit(json.loads(unit.to_json())).content_digest() == unit.content_digest()
