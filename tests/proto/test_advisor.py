import numpy as np
import pytest

from kp_proto.advisor import DEFAULT_ENCODER, Shape
from kp_proto.errors import ProtocolError
from kp_proto.layout import EVIDENCE
from kp_proto.limits import MAX_NAME_LENGTH, MAX_TOOLS, MAX_WEIGHT

SHAPE = Shape(("a", "b", "c"), DEFAULT_ENCODER)
WEIGHTS = np.random.default_rng(0).uniform(1, 2, SHAPE.weight_count).astype(np.float32)
MOST_TOOLS = tuple(map(str, range(MAX_TOOLS)))


@pytest.mark.parametrize("tools", [(), ("a", "a"), ("",), ("a" * (MAX_NAME_LENGTH + 1),), (*MOST_TOOLS, "a")])
def test_bad_tool_list_is_refused(tools):
    with pytest.raises(ProtocolError, match="tool"):
        Shape(tools, DEFAULT_ENCODER)


@pytest.mark.parametrize(
    "encoder", ["", "384", "0-" + "0" * 64, DEFAULT_ENCODER + "\n", DEFAULT_ENCODER.upper()]
)
def test_malformed_encoder_id_is_refused(encoder):
    with pytest.raises(ProtocolError, match="encoder id"):
        Shape(("a",), encoder)


def test_size_limit_admits_the_most_tools_with_the_default_encoder_only():
    Shape(MOST_TOOLS, DEFAULT_ENCODER)
    with pytest.raises(ProtocolError, match="over the limit"):
        Shape(MOST_TOOLS, "4096-" + "0" * 64)


def test_weights_survive_the_wire():
    assert np.array_equal(SHAPE.decode(SHAPE.encode(WEIGHTS)), WEIGHTS)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1.001 * MAX_WEIGHT])
def test_weight_out_of_range_is_refused(value):
    with pytest.raises(ProtocolError, match="not a number between"):
        SHAPE.decode(SHAPE.encode(np.append(WEIGHTS[1:], value)))


def test_wrong_length_is_refused():
    with pytest.raises(ProtocolError, match="bytes"):
        SHAPE.decode(SHAPE.encode(WEIGHTS)[:-1])


def test_carry_over_follows_names():
    new = Shape(("c", "new", "a", "newer"), DEFAULT_ENCODER)
    carried = new.carry_over(SHAPE, WEIGHTS)
    assert np.array_equal(new.rows(carried)[[0, 2]], SHAPE.rows(WEIGHTS)[[2, 0]])
    assert not new.rows(carried)[[1, 3]].any()
    assert np.array_equal(new.risk_head(carried), SHAPE.risk_head(WEIGHTS))
    assert np.array_equal(new.cues(carried), SHAPE.cues(WEIGHTS))
    assert 0 < carried[EVIDENCE] < WEIGHTS[EVIDENCE]
    assert np.array_equal(SHAPE.carry_over(SHAPE, WEIGHTS), WEIGHTS)


def test_nothing_carries_over_to_another_encoder():
    assert not Shape(SHAPE.tools, "384-" + "0" * 64).carry_over(SHAPE, WEIGHTS).any()
