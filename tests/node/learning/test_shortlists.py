import random

import numpy as np
import pytest

from kp_node.advice.advisor import Advisor
from kp_node.advice.local import LocalModel
from kp_node.advice.shared import SharedModel
from kp_node.advice.shortlists import CalledChances
from kp_node.advice.training import train_local
from kp_node.intake.chat import steps_of
from kp_node.learning.context import Context
from kp_proto.advisor import Shape
from kp_proto.limits import MAX_TOOLS
from kp_proto.tools import Tool
from tests.node.learning.cycles import federate
from tests.node.learning.runs import TASKS, TOOLS, calls, defined, generate, questions, unit, user

pytestmark = pytest.mark.slow

OWN, OTHERS = tuple(TASKS)[:2], tuple(TASKS)[2:]
DONE = {"role": "assistant", "content": "That is done."}


@pytest.fixture(scope="module")
def shared(encoder):
    return federate(encoder, generate(600))


def advisor_of(encoder, conversations, shared, tools=None):
    tools = tools or defined()
    local = LocalModel.from_bytes(train_local(conversations, tools, encoder, shared).to_bytes())
    return Advisor(encoder, tools, shared, local)


def renamed(conversations, names):
    def step_of(step):
        tool = step.tool and step.tool.model_copy(update={"name": names[step.tool.name]})
        return step.model_copy(update={"tool": tool})

    return [
        [trace.model_copy(update={"steps": list(map(step_of, trace.steps))}) for trace in traces]
        for traces in conversations
    ]


def accuracy(advisor, conversations, model="both"):
    pairs = [pair for traces in conversations for pair in advisor.advise_along(traces, model)]
    return np.mean([advice.names[0] in decision.called for decision, advice in pairs if decision.called])


@pytest.mark.parametrize("coverage", [0.8, 0.95, 0.99])
@pytest.mark.parametrize("held_out", [60, 2000])
def test_threshold_leaves_out_no_more_than_was_asked(coverage, held_out):
    """Here the share of calls with a chance under x is x to the power 0.8."""
    generator = np.random.default_rng(0)
    samples = np.sort(generator.random((300, held_out), np.float32) ** (1 / 0.8))
    missed = np.mean([CalledChances(sample).threshold(coverage) ** 0.8 for sample in samples])
    assert 0.6 * (1 - coverage) < missed <= 1.05 * (1 - coverage)


def test_shortlist_is_short_and_right_for_own_work_and_for_others(encoder, shared):
    histories, answers = questions()
    for advice, answer in zip(
        advisor_of(encoder, generate(100, OWN), shared).advise(histories), answers, strict=True
    ):
        assert answer in advice.shortlist and len(advice.shortlist) <= 3


def test_shortlist_holds_a_rare_choice_unless_less_coverage_is_asked(encoder, shared):
    runs = [unit(user(f"{OWN[0]} {number}"), *calls("t0" if number % 10 else "t6")) for number in range(300)]
    advisor, history = advisor_of(encoder, runs, shared), [steps_of([user(f"{OWN[0]} 7")])]
    lists = [advisor.advise(history, coverage=coverage)[0].shortlist for coverage in (0.6, 0.99, 1)]
    assert lists[0] == ["t0"] and "t6" in lists[1] and len(lists[2]) == len(TOOLS)


def test_shortlist_is_every_tool_without_evidence(encoder, shared):
    few, alone = advisor_of(encoder, generate(8), shared), advisor_of(encoder, generate(100, OWN), None)
    for advisor in (few, alone, Advisor(encoder, defined(), shared, None)):
        for advice in advisor.advise(questions(OTHERS)[0]):
            assert sorted(advice.shortlist) == sorted(TOOLS)
    assert all(len(advice.shortlist) <= 3 for advice in alone.advise([steps_of([user(f"hello, {OWN[0]}")])]))


@pytest.mark.parametrize("model", ["local", "shared", "both"])
def test_a_finished_run_is_told_to_reply(encoder, shared, model):
    advisor = advisor_of(encoder, generate(100), shared)
    for traces in generate(8):
        for decision, advice in advisor.advise_along(traces, model):
            assert (advice.reply_probability > 0.5) == (not decision.called)
            assert advice.reply_probability + sum(advice.probabilities) == pytest.approx(1, abs=1e-5)


def test_following_a_conversation_gives_the_advice_of_its_whole_history(encoder, shared):
    advisor, context = advisor_of(encoder, generate(50), shared), Context(encoder)
    steps = steps_of([user(OWN[0]), *calls("t0"), DONE, user(OTHERS[0]), *calls("t3")])
    for count, step in enumerate(steps, 1):
        context.add(step)
        [whole] = advisor.advise([steps[:count]])
        assert advisor.advise_on(context) == whole


def test_advice_passes_through_the_mapping(encoder, shared):
    names = {tool: f"own_{6 - number}" for number, tool in enumerate(TOOLS)}
    mapped = SharedModel(shared.shape, shared.weights, mapping={own: tool for tool, own in names.items()})
    advisor = advisor_of(encoder, renamed(generate(100, OWN), names), mapped, defined(sorted(names.values())))
    assert accuracy(advisor, renamed(generate(20), names)) == 1


def test_wrong_mapping_is_no_worse_than_alone(encoder, shared):
    wrong = SharedModel(
        shared.shape, shared.weights, mapping=dict(zip(TOOLS, TOOLS[3:] + TOOLS[:3], strict=True))
    )
    advisor, exam = advisor_of(encoder, generate(100), wrong), generate(20)
    assert accuracy(advisor, exam, "shared") < 0.5
    assert accuracy(advisor, exam) == accuracy(advisor, exam, "local") == 1


def test_own_tools_that_are_one_to_the_model_or_new_to_it_are_told_apart(encoder, shared):
    work = {"refund my broken kettle": "t0", "where is the parcel I ordered": "t0_v2", "sing a song": "sing"}
    runs = [
        unit(user(f"{task} {number}"), *calls(tool)) for number in range(40) for task, tool in work.items()
    ]
    mapping = {tool: tool for tool in TOOLS} | {"t0_v2": "t0"}
    model = SharedModel(shared.shape, shared.weights, mapping=mapping)
    advisor = advisor_of(encoder, runs, model, defined([*mapping, "sing"]))
    assert accuracy(advisor, runs[:9]) == accuracy(advisor, generate(9, OTHERS)) == 1


def test_a_tool_that_nobody_has_called_is_found_by_its_description(encoder, shared):
    tools = [*defined(), Tool("wx", "Get the weather forecast for a city: rain, wind and temperature")]
    history = steps_of([user("will it rain tomorrow, what is the forecast?")])
    [advice] = advisor_of(encoder, generate(100), shared, tools).advise([history])
    assert advice.names[0] == "wx" and not advice.familiar


def test_the_most_tools(encoder):
    names = [f"tool_{number}" for number in range(MAX_TOOLS)]
    shape, chosen = Shape(tuple(names), encoder.id), random.Random(0).sample(names, len(TOOLS))
    runs = renamed(generate(30), dict(zip(TOOLS, chosen, strict=True)))
    assert (
        accuracy(advisor_of(encoder, runs, SharedModel(shape, shape.initial()), defined(names)), runs[:4])
        == 1
    )
