import json
import math
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kp_node.learning import patterns
from kp_node.learning.patterns import Tally
from kp_node.learning.sequences import ToolSequence, sequence_of
from kp_proto.limits import MAX_PATTERN_CALLS, MAX_PATTERN_MS
from kp_proto.patterns import as_unit, summary
from kp_proto.units import parse_unit

RECOVERY = {"type": "error_recovery"}

NAMES = {name: name for name in "abc"}


def call(name, group=None, **more):
    return {
        "type": "tool_call",
        "tool": {"name": name},
        **({} if group is None else {"x_group": group}),
        **more,
    }


def trace(*steps, **metadata):
    return json.dumps({"metadata": {"success": True} | metadata, "steps": steps})


def described(*steps):
    return summary(patterns.pattern_of(sequence_of([trace(*steps)], NAMES).stages, Tally()).stages)


def test_repeats_collapse_parallel_calls_group_and_other_names_go():
    assert (
        described(call("a"), call("secret"), call("a"), call("b", 1), call("c", 1), call("b", 1))
        == "a → b + c"
    )


def test_a_recovery_is_a_stage_of_its_own_once():
    assert (
        described(call("a"), RECOVERY, call("a"), RECOVERY, call("a"), call("b")) == "a → recover with a → b"
    )


def test_a_conversation_is_one_run_with_its_last_known_outcome():
    first = trace(call("a", 0, latency_ms=5), call("b", 0, latency_ms=9), success=False)
    second = trace(call("c", 0, latency_ms=1), x_outcome_unknown=True)
    assert sequence_of([first, second], NAMES) == ToolSequence(
        ((("a", "b"), False), (("c",), False)), False, 10
    )


steps = st.lists(
    st.just(RECOVERY)
    | st.builds(
        call, st.sampled_from("abcxy"), st.none() | st.integers(0, 2), latency_ms=st.floats(0, 1e300)
    ),
    max_size=60,
)


@given(steps)
def test_one_unit_adds_at_most_one_to_each_figure_of_one_valid_pattern(steps):
    tallies = patterns.tally([sequence_of([trace(*steps)], NAMES)])
    assert len(tallies) == any(step.get("tool", {}).get("name", "x") in "abc" for step in steps)
    for stages, figures in tallies.items():
        assert (figures.uses, figures.successes + figures.failures) == (1, 1)
        assert min(figures.taken_ms, figures.spare_ms) >= 0
        assert figures.taken_ms + figures.spare_ms == MAX_PATTERN_MS
        tools = [tool for stage, _ in stages for tool in stage]
        assert set(tools) <= set("abc")
        assert len(tools) <= MAX_PATTERN_CALLS
        unit = as_unit("support", "general", patterns.pattern_of(stages, figures), "2027-01-01T00:00:00Z")
        assert parse_unit(json.loads(unit.to_json())) == unit


def test_the_shares_of_epsilon_add_up():
    assert math.fsum((patterns.COUNT_SHARE, patterns.OUTCOME_SHARE, patterns.DURATION_SHARE)) <= 1


@given(st.floats(0.01, 20), st.sampled_from([1e-10, 1e-6, 1e-3]))
def test_the_threshold_holds_a_lone_unit_to_delta(epsilon, delta):
    assert patterns.threshold(epsilon, delta) >= 5
    assert patterns.chance(1, epsilon, delta) <= delta


def released(uses, trials, epsilon, delta):
    return patterns.release({(((str(n),), False),): Tally(uses) for n in range(trials)}, epsilon, delta)


@pytest.mark.slow
def test_a_lone_unit_is_released_no_more_often_than_delta_allows():
    # OpenDP cannot be seeded. Each bound fails by chance less than once in a million runs.
    trials = 40_000
    assert 2 <= len(released(1, trials, 1.0, 1e-3)) <= trials * 1e-3 + 5 * math.sqrt(trials * 1e-3)


def test_the_chance_shown_is_the_real_one():
    trials, uses = 600, patterns.threshold(1.0, 1e-6) + 1
    assert len(released(uses, trials, 1.0, 1e-6)) / trials == pytest.approx(
        patterns.chance(uses, 1.0, 1e-6), abs=0.1
    )


def test_every_released_figure_is_noised():
    true = Tally(400, 300, 100, 400 * 30_000, 400 * (MAX_PATTERN_MS - 30_000))
    drawn = patterns.release({(((str(n),), False),): true for n in range(200)}, 2.0, 1e-6)
    for name, value in (("uses", 400), ("success_rate", 0.75), ("average_ms", 30_000)):
        values = [getattr(pattern, name) for pattern in drawn]
        assert len(set(values)) > 1
        assert sum(values) / len(values) == pytest.approx(value, rel=0.03)


@pytest.mark.slow
def test_outcomes_and_durations_have_the_noise_that_their_shares_of_epsilon_need():
    runs, half = 400, MAX_PATTERN_MS // 2
    true = Tally(runs, runs // 2, runs // 2, runs * half, runs * half)
    drawn = patterns.release({(((str(n),), False),): true for n in range(1000)}, 1.0, 1e-6)
    # Each is a / (a + b) at one half, so Laplace noise of scale s in both gives a deviation of s / runs.
    rates, times = ([getattr(each, name) for each in drawn] for name in ("success_rate", "average_ms"))
    assert statistics.stdev(rates) == pytest.approx(1 / patterns.OUTCOME_SHARE / runs, rel=0.2)
    assert statistics.stdev(times) == pytest.approx(MAX_PATTERN_MS / patterns.DURATION_SHARE / runs, rel=0.2)
