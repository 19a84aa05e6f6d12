from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from kp_coordinator.pool.merge import Part, common_domain, merge
from kp_proto.limits import MAX_LONE_USES, MAX_PATTERN_MS
from kp_proto.wire.pool_pb2 import Pattern

seeded = settings(derandomize=True, deadline=None)


def part(uses, rate=None, duration=None):
    return Part.of("general", Pattern(uses=uses, success_rate=rate, average_ms=duration))


def parts(uses, rates=None, durations=None):
    rates = st.none() | st.floats(0, 1) if rates is None else rates
    durations = st.none() | st.floats(0, MAX_PATTERN_MS) if durations is None else durations
    return st.builds(part, uses, rates, durations)


ANY_PART = parts(st.integers(1, 300) | st.integers(1, 2**32 - 1))


@seeded
@given(st.lists(parts(st.integers(1, MAX_LONE_USES), st.floats(0, 1), st.floats(500, 2000)), min_size=1))
def test_ordinary_parts_are_weighted_by_uses(given_parts):
    merged, uses = merge(given_parts), sum(part.uses for part in given_parts)

    assert merged.uses == uses
    assert merged.success_rate == approx(sum(part.successes for part in given_parts) / uses, abs=6e-4)
    assert merged.average_ms == approx(sum(part.total_ms for part in given_parts) / uses, abs=0.6)


@seeded
@given(st.lists(ANY_PART, min_size=1), ANY_PART)
def test_figures_stay_in_range_in_any_order_and_no_part_lowers_the_uses(others, added):
    merged, backwards = merge([*others, added]), merge([added, *reversed(others)])

    assert (
        merge(others).uses <= merged.uses == backwards.uses <= added.uses + sum(part.uses for part in others)
    )
    assert 0 <= merged.success_rate <= 1 and 0 <= merged.average_ms <= MAX_PATTERN_MS
    assert merged.success_rate == approx(backwards.success_rate, abs=1.1e-3)
    assert merged.average_ms == approx(backwards.average_ms, abs=1)


@seeded
@given(st.lists(parts(st.integers(50, 10**6), st.just(0.9), st.just(800)), min_size=2), ANY_PART)
def test_no_member_swamps_the_others(honest, hostile):
    merged = merge([*honest, hostile])

    assert merged.uses <= 2 * sum(part.uses for part in honest)
    assert 0.45 <= merged.success_rate <= 0.95
    assert 400 <= merged.average_ms <= 2000


def test_a_few_uses_do_not_decide_what_most_leave_unknown():
    merged = merge([part(90), part(1, 0, MAX_PATTERN_MS)])

    assert not merged.HasField("success_rate") and not merged.HasField("average_ms")


def test_the_domain_goes_by_members_and_not_by_uses():
    assert common_domain([Part("odd", 10**6), Part("code", 1), Part("code", 1)]) == "code"
