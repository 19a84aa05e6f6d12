import json
import subprocess
import sys

import pytest

from kp_node.advice.advisor import Advisor
from kp_node.advice.local import LocalModel
from kp_node.advice.shared import SharedModel
from kp_node.advice.training import train_local
from kp_node.base.encoder import EncoderError
from kp_node.intake.chat import steps_of
from kp_proto.advisor import Shape
from kp_proto.errors import NotFoundError
from tests.node.learning.cycles import RHO, federate
from tests.node.learning.runs import TASKS, TOOLS, calls, defined, generate, questions, unit, user

pytestmark = pytest.mark.slow

OWN = tuple(TASKS)[:2]


@pytest.fixture(scope="module")
def shared(encoder):
    return federate(encoder, generate(600, labelled=True))


def first_tools(advisor, histories, model):
    return [advice.tools[0].name for advice in advisor.advise(histories, model)]


def test_three_small_nodes_learn_tools_and_risk(encoder, shared):
    histories, answers = questions()
    advisor = Advisor(encoder, (), shared, None)
    assert first_tools(advisor, histories, "shared") == first_tools(advisor, histories, "both") == answers
    risks = [advice.failure_risk for advice in advisor.advise(histories, "shared")]
    assert min(risks[:2]) > max(risks[2:])


def test_training_is_stable_with_the_signal_of_a_million_units(encoder):
    histories, answers = questions()
    advisor = Advisor(encoder, (), federate(encoder, generate(100), rho=RHO * 10**8), None)
    assert first_tools(advisor, histories, "shared") == answers
    assert all(advice.failure_risk is None for advice in advisor.advise(histories, "shared"))


def test_mix_knows_the_work_that_the_local_model_has_not_seen(encoder, shared):
    histories, answers = questions()
    local = train_local(generate(100, OWN), defined(), encoder, shared)
    advisor = Advisor(encoder, (), shared, LocalModel.from_bytes(local.to_bytes()))
    assert first_tools(advisor, histories, "both") == answers
    assert first_tools(advisor, histories, "local")[:4] == answers[:4]
    assert first_tools(advisor, histories, "local") != answers
    assert advisor.advise(histories, "both") == Advisor(encoder, (), shared, local).advise(histories, "both")


@pytest.mark.parametrize("swapped", [[1, 2, 3, 4, 5, 6, 0], [0, 5, 2, 3, 4, 1, 6]])
def test_poisoned_shared_model_does_not_hurt_own_work(encoder, shared, swapped):
    shape, weights = shared.shape, shared.weights * 100
    shape.rows(weights)[:] = shape.rows(weights)[swapped]
    local = train_local(generate(200, OWN), defined(), encoder, SharedModel(shape, weights))
    histories, answers = questions(OWN)
    assert (
        first_tools(Advisor(encoder, (), SharedModel(shape, weights), local), histories, "shared") != answers
    )
    assert first_tools(Advisor(encoder, (), SharedModel(shape, weights), local), histories, "both") == answers


def test_advice_ranks_the_nodes_own_tools_and_no_others(encoder, shared):
    local = train_local(generate(50, OWN), defined(("t2", "t1", "t0", "extra")), encoder, shared)
    for advice in Advisor(encoder, (), shared, local).advise([[], *questions()[0]], "both"):
        tools = json.loads(json.dumps(advice.to_dict()))["tools"]
        chances = [tool["probability"] for tool in tools]
        assert {tool["name"] for tool in tools} == {"t0", "t1", "t2", "extra"}
        assert chances == sorted(chances, reverse=True)
        assert sum(chances) + advice.reply_probability == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("labelled", [True, False])
def test_risk_needs_evidence_in_the_nodes_own_traces(encoder, shared, labelled):
    local = train_local(generate(200, OWN, labelled), defined(), encoder, shared)
    for model in ("local", "both"):
        (advice,) = Advisor(encoder, (), shared, local).advise(questions()[0][:1], model)
        assert advice.failure_risk > 0.5 if labelled else advice.failure_risk is None


def test_shared_risk_is_withheld_only_on_evidence(encoder, shared):
    def risk(units):
        local = train_local(units, defined(), encoder, shared)
        return Advisor(encoder, (), shared, local).advise(questions()[0][:1], "shared")[0].failure_risk

    def by_lot(count):
        return [unit(user(OWN[0]), *calls("t0"), success=index % 2 == 0) for index in range(count)]

    assert risk(by_lot(200)) is None
    assert risk(by_lot(10)) is not None
    assert risk(generate(200, OWN)) > 0.5
    assert risk(generate(200, OWN, labelled=True)) > 0.5


@pytest.mark.parametrize("model", ["shared", "both"])
def test_confidence_and_risk_follow_the_nodes_own_traces(encoder, shared, model):
    """Here the task calls its usual tool three times in four, and fails once in five, not always."""
    units = [
        unit(user(OWN[0]), *calls("t0" if index % 4 else "t1"), success=index % 25 >= 5)
        for index in range(200)
    ]
    units += [unit(user(OWN[1]), *calls("t0" if index % 4 else "t1"), success=True) for index in range(200)]
    local = train_local(units, defined(), encoder, shared)
    history = [steps_of([user(OWN[0])])]
    (alone,) = Advisor(encoder, (), shared, None).advise(history, model)
    (advice,) = Advisor(encoder, (), shared, LocalModel.from_bytes(local.to_bytes())).advise(history, model)
    assert min(alone.tools[0].probability, alone.failure_risk) > 0.9
    assert advice.tools[0] == ("t0", pytest.approx(0.75, abs=0.12))
    assert advice.failure_risk == pytest.approx(0.2, abs=0.07)


def test_untrained_model_goes_by_the_tools_names(encoder):
    shape = Shape(("getWeather", "bank.check_balance", "book-flight"), encoder.id)
    histories = [steps_of([user(text)]) for text in ("how is the weather", "my balance", "I need a flight")]
    assert first_tools(
        Advisor(encoder, (), SharedModel(shape, shape.initial()), None), histories, "shared"
    ) == [*shape.tools]


def test_local_model_from_one_unit_with_no_tool_list(encoder):
    local = train_local(generate(1, OWN[:1]), (), encoder, None)
    assert (local.tools, local.chances) == (TASKS[OWN[0]], {})
    assert train_local([], (), encoder, None) is None
    assert train_local(generate(5), defined(["unused"]), encoder, None) is None


def test_missing_model_and_wrong_encoder_are_errors(encoder):
    with pytest.raises(NotFoundError, match="no shared model"):
        Advisor(encoder, defined(), None, None).advise([[]], "shared")
    other = Shape(TOOLS, "384-" + "0" * 64)
    with pytest.raises(EncoderError, match=other.encoder):
        Advisor(encoder, (), SharedModel(other, other.initial()), None)


def test_advice_does_not_load_torch():
    check = "import sys, kp_node.advice.advisor; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
