import json
import random
from pathlib import Path

import pytest

import kp_node.demo
from kp_node.skills.proposals import propose
from kp_proto.tools import Tool, read_tools
from kp_runtime.tool_files import read_tools_file
from tests.reference import recorded

DEMO = Path(kp_node.demo.__file__).parent
SUPPORT = read_tools_file(DEMO / "skills/customer-support/tools.json")


@pytest.fixture(scope="module")
def encoder(new_home):
    return new_home().encoder


@pytest.mark.parametrize("wording", ["org-01", "org-02"])
def test_reworded_tools_are_matched_in_any_order(encoder, wording):
    proposals = propose(read_tools_file(DEMO / f"wordings/{wording}.json"), SUPPORT[::-1], encoder)
    assert [proposal.shared for proposal in proposals] == [tool.name for tool in SUPPORT]
    assert all(0 < proposal.score < 1 for proposal in proposals)


def test_tools_of_other_work_get_no_proposal(encoder):
    own = [
        Tool("play_song", "Play a song on the speaker"),
        Tool("run_tests", "Run the unit tests"),
        Tool("?!"),
    ]
    assert [proposal.shared for proposal in propose(own, SUPPORT, encoder)] == [None] * 3
    assert propose([Tool("?")], [Tool("!")], encoder) == [("?", None, 0)]
    assert propose(own[:1], [], encoder) == [("play_song", None, 0)]


def test_the_same_name_stands_unless_the_descriptions_are_clearly_crossed(encoder):
    money, music = "Transfer money from a bank account to another", "Play a song or an album on the speaker"
    shared = [Tool("start", money), Tool("begin", music)]
    assert propose([Tool("START"), Tool("x", money)], shared, encoder)[0] == ("START", "start", 1)
    crossed = propose([Tool("start", music), Tool("begin", money)], shared, encoder)
    assert [proposal.shared for proposal in crossed] == ["begin", "start"]


def test_several_tools_match_one_by_name(encoder):
    own = [Tool(f"{server}.getOrder", "Get an order") for server in ("shop", "outlet")]
    assert [proposal[1:] for proposal in propose(own, SUPPORT, encoder)] == [("get_order", 1)] * 2


@pytest.mark.slow
@pytest.mark.parametrize("number", [1, 3, 5])
def test_precision_and_recall_when_each_side_lacks_a_fifth(encoder, number):
    def wording(which):
        by_task = json.loads(recorded(f"tools/services-{which}.json").read_text())
        return read_tools([by_task[key] for key in sorted(by_task)])

    own, model, rng = wording(number), wording(0), random.Random(0)
    right = proposed = common = 0
    for _ in range(20):
        order = rng.sample(range(len(own)), len(own))
        truth = {own[index].name: model[index].name for index in order[18:]}
        found = propose([own[i] for i in order[9:]], [model[i] for i in order[:9] + order[18:]], encoder)
        right += sum(truth.get(local, "") == shared for local, shared, _ in found)
        proposed += sum(shared is not None for _, shared, _ in found)
        common += len(truth)
    assert right / proposed >= 0.90 and right / common >= 0.88
