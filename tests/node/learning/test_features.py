import numpy as np
import pytest

from kp_node.intake.chat import steps_of
from kp_node.learning.context import Context
from kp_node.learning.decisions import decisions_of
from kp_node.learning.features import FEATURE_SCALE, examples_of, join
from kp_node.learning.gradients import clipped_sum
from kp_proto.limits import MAX_UNIT_STEPS
from kp_proto.units import Step
from tests.node.learning.runs import calls, generate, toolset_of, unit, user


@pytest.fixture
def table_of(encoder):
    return lambda *units: examples_of(iter(units), toolset_of(encoder)).table()


def test_training_sees_exactly_what_advice_would(encoder, table_of):
    messages = [
        {"role": "system", "content": "Be brief."},
        user("refund my kettle"),
        *calls("t0", text="I will call t0", result="Error: no such order"),
        *calls("t1", "t2", text="Now t1 and t2"),
        {"role": "assistant", "content": "Anything else?"},
        user("my password"),
        *calls("t3", text="t3 it is"),
    ]
    cuts = [index for index, message in enumerate(messages) if "tool_calls" in message]
    trained = table_of(unit(*messages)).questions()
    for cut, features, cues in zip(cuts, trained.features, trained.cues, strict=True):
        context = Context(encoder)
        for step in steps_of(messages[:cut]):
            context.add(step)
        assert np.abs(context.features(toolset_of(encoder)) - features).max() <= 0.51 / FEATURE_SCALE
        assert np.abs(context.cues(toolset_of(encoder)) - cues).max() <= 0.51 / FEATURE_SCALE


def test_cues_tell_what_was_named_and_what_was_called(encoder):
    tools = ("getWeather", "book_flight", "cancel_flight", "---")
    messages = [user("book a flight, and how is the weather?"), *calls("book_flight") * 2, *calls("---")]
    cues = examples_of([unit(*messages)], toolset_of(encoder, tools)).table().cues[-1]
    named, waiting, last_then_spoken, last, again, used, akin = cues.astype(int)
    assert min(named[:2]) > named[2] > named[3] == 0
    assert waiting.tolist() == [named[0], 0, named[2], 0]
    assert not last_then_spoken.any()
    assert [np.flatnonzero(cue).tolist() for cue in (last, again, used)] == [[1]] * 3
    assert akin.argmax() == 2


def test_tool_names_with_no_words_have_no_cues_from_the_dialogue(encoder):
    table = examples_of([unit(user("hi"), *calls("_"))], toolset_of(encoder, ("_",))).table()
    assert len(table) == 1
    assert not table.cues.any()


def test_calls_issued_together_are_one_example_and_unlisted_tools_are_none(table_of):
    table = table_of(unit(user("hi"), *calls("t1", "other", "t2"), *calls("other"), *calls("t0")))
    assert [np.flatnonzero(answer).tolist() for answer in table.answers] == [[1, 2], [0]]


def test_outcomes(table_of):
    units = [unit(user("hi"), *calls("t0"), success=success) for success in (False, True, None)]
    assert table_of(*units).outcomes.tolist() == [1, -1, 0]


def test_conversation_is_capped_across_its_traces(table_of):
    table = table_of(unit(user("hi"), *calls("t0"), *calls("t1"), *calls("t2")) * MAX_UNIT_STEPS)
    assert table.units.tolist() == [0] * MAX_UNIT_STEPS


def test_features_depend_on_their_unit_alone(table_of):
    units = generate(20)
    together = table_of(*units)
    assert np.array_equal(together[together.units == 13].stored, table_of(units[13]).stored)


def test_unit_that_fails_part_way_has_no_examples_and_keeps_its_place(table_of):
    good = unit(user("hi"), *calls("t0"))
    assert table_of([*good, None], [], good).units.tolist() == [2]


def test_trace_without_extension_keys_uses_its_objective_and_each_call(table_of):
    def plain(objective):
        (trace,) = unit(user(objective), *calls("t0"))
        steps = [
            Step(step_id=n, type="tool_call", tool={"name": f"t{n}", "mcp_server": "s"}) for n in range(2)
        ]
        return [trace.model_copy(update={"steps": steps})]

    table = table_of(plain("refund my kettle"), plain("book a flight"))
    assert table.answers.argmax(axis=1).tolist() == [0, 1, 0, 1]
    assert len(np.unique(table.stored, axis=0)) == 4


def test_long_conversation_gives_examples_from_all_of_it(table_of):
    loop = [message for tool in ("t0", "t1") * 64 for message in calls(tool)]
    counts = table_of(unit(user("hi"), *loop, *calls("t2") * 128)).answers.sum(axis=0)
    assert counts[:3] == pytest.approx([8, 8, 16], abs=2)


def test_skipping_old_turns_and_long_silences_change_no_feature(encoder):
    toolset, often, once = toolset_of(encoder), Context(encoder), Context(encoder)
    messages = [m for number in range(80) for m in (user(f"order {number} t{number % 7}"), *calls("t1"))]
    for step in steps_of([*messages, *calls("t2") * 300]):
        for context in (often, once):
            context.add(step)
        often.cues(toolset)
    for part in (Context.features, Context.cues, Context.reply_features):
        assert np.abs(part(often, toolset) - part(once, toolset)).max() < 0.1 / FEATURE_SCALE
    assert once.features(toolset)[: encoder.width] @ encoder.embed(["order 79 t2"])[0] > 0.3


def test_a_reply_is_text_that_ends_the_agents_turn():
    said = {"role": "assistant", "content": "Well."}
    traces = unit(user("hi"), said, said, user("go"), said, *calls("t0", text="now"), said)
    traces += unit(user("more"), *calls("t1", "t2"))
    assert decisions_of(traces) == [(0, 1, ()), (0, 5, ("t0",)), (0, 8, ()), (1, 1, ("t1", "t2"))]


def test_conversation_with_no_listed_call_gives_no_examples(encoder):
    chat = unit(user("hi"), {"role": "assistant", "content": "Hello"}, user("go"), *calls("other"))
    examples = examples_of([chat], toolset_of(encoder))
    assert (len(examples.units), examples.replies) == (0, [])


@pytest.mark.slow
def test_joined_examples_sum_as_if_made_together(encoder):
    units, toolset = generate(400, labelled=True), toolset_of(encoder)
    kept = np.arange(300) % 3 > 0
    parts = [
        (examples_of(units[:300], toolset), np.where(kept, kept.cumsum() - 1, -1)),
        (examples_of(units[300:], toolset), np.arange(200, 300)),
    ]
    together = examples_of([*(units[at] for at in np.flatnonzero(kept)), *units[300:]], toolset)
    sums = [clipped_sum(one, one.shape.initial(), np.arange(300) % 7 > 0) for one in (join(parts), together)]
    assert sums[0].tobytes() == sums[1].tobytes()
