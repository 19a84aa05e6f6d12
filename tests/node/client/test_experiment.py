"""An experiment from end to end: a real node, a real framework and its adapter, and the commands."""

import pytest

from kp_node.advice.experiments import findings_of
from kp_node.client import conversation
from kp_node.client.finding import FIND_TOOLS
from kp_node.erasure.forgetting import forget
from kp_node.store import experiments
from tests.builders import chat_log, install, store
from tests.node.client.frameworks import PydanticAI
from tests.programs import node as kp_node
from tests.programs import node_json, wait_until

pytestmark = pytest.mark.slow

WORK = {"I want a refund": "refund", "What is the weather": "weather", "Play some music": "play"}
TOOLS = {name: name for name in WORK.values()}
CONVERSATIONS = 160


@pytest.fixture
def ask(node):
    """Of a skill that is new to each test, and whose model is trained."""
    skill = f"trial-{len(node.home.skills().installed)}"
    install(node.home, skill, tools=list(TOOLS))
    logs = (chat_log(f"{skill}-{n}-{tool}", text, [tool]) for n in range(100) for text, tool in WORK.items())
    store(node.home, *logs, skill=skill)
    asker = node.client("asker")

    def ask(**more):
        question = {"skill": skill, "messages": [{"role": "user", "content": "I want a refund"}]}
        return asker.post("/v1/advise", json=question | {"coverage": 0.9} | more).json()

    wait_until(lambda: ask()["shortlist"] == ["refund"], 180)
    ask.skill = skill
    return ask


def enrolled(node):
    return node.home.db.value("SELECT count(*) FROM participants")


def test_a_planted_effect_is_found_and_no_other(node, client, traces, ask):
    home, arms = node.home.path, {}
    assert "conversations with an outcome" in kp_node(home, "experiment", "start", ask.skill).stdout
    agent, before = PydanticAI(TOOLS, ask.skill, coverage=0.9, timeout=60), enrolled(node)
    for number in range(CONVERSATIONS):
        agent.history, agent.shown = [], []
        with conversation(f"ticket-{number}"):
            agent.say("I want a refund", ("refund", {}), "Done.")
        assert agent.shown[0] in ([FIND_TOOLS, "refund"], list(TOOLS))
        is_trimmed = FIND_TOOLS in agent.shown[0]
        arms[f"ticket-{number}"] = "advised" if is_trimmed else "withheld"
    assert {trace["x_conversation_id"]: trace["x_experiment_arm"] for trace in traces()} == arms
    wait_until(lambda: enrolled(node) == before + CONVERSATIONS)
    [experiment] = (each for each in experiments.listing(node.home.db) if each.skill == ask.skill)
    assert findings_of(node.home, experiment).measures["success"].effect is None

    # The outcomes come late, and this agent does far better with a short list.
    for number, (ticket, arm) in enumerate(arms.items()):
        client.report_outcome(conversation_id=ticket, success=arm == "advised" or number % 4 == 0)
    assert client.flush(60)
    [report] = (each for each in node_json(home, "experiment") if each["skill"] == ask.skill)
    assert report["conversations"]["advised"] == list(arms.values()).count("advised")
    assert [name for name, measure in report["measures"].items() if measure["shown"]] == ["success"]
    assert report["measures"]["success"]["effect"]["low"] > 0
    assert report["measures"]["tokens"]["withheld"]["mean"] == 214
    assert "higher" in kp_node(home, "experiment").stdout

    forget(node.home, conversation_id="ticket-0")
    assert enrolled(node) == before + CONVERSATIONS - 1
    assert sum(findings_of(node.home, experiment).conversations.values()) == CONVERSATIONS - 1


def test_a_conversation_keeps_its_arm_and_a_withheld_one_learns_nothing(node, ask):
    experiments.start(node.home.db, ask.skill, 0.25)
    answers = {f"c-{number}": ask(conversation_id=f"c-{number}") for number in range(100)}
    withheld = [id_ for id_, answer in answers.items() if answer["experiment_arm"] == "withheld"]
    assert 5 < len(withheld) < 48
    for id_ in withheld:
        again = ask(conversation_id=id_)
        assert (again["shortlist"], again["tools"], again["reply_probability"]) == (list(TOOLS), [], None)
    assert "experiment_arm" not in ask()
    experiments.stop(node.home.db, ask.skill)
    assert ask(conversation_id=withheld[0])["shortlist"] == ["refund"]
    wait_until(lambda: enrolled(node) >= len(answers))
