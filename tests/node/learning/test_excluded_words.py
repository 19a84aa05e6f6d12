import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kp_node.learning.excluded_words import ExcludedWords, fold
from kp_node.learning.recipe import Recipe
from kp_node.learning.training_set import TrainingSet
from kp_node.store import excluded_words
from kp_proto.wire.cycle_pb2 import REFUSAL_MODEL
from tests.builders import chat_log, install, store
from tests.node.boundary.scripted import SHAPE, Member, accept_model, plan_of, round_of
from tests.programs import node, node_json


@pytest.mark.parametrize(
    ("word", "text", "left"),
    [
        ("Acme", "ACME's AcmeCorp acme_id", "'s corp _id"),
        ("Société Générale", "at SOCIETE-generale, or SociétéGénérale", "at , or"),
        ("Acme", "Ａｃｍｅ or Ac\u200bme", "or"),
        ("삼성", "삼성은 어디", "은 어디"),
        ("삼성", json.dumps({"client": "삼성"}), '{"client": " "}'),
        ("AI", "AI said email, ai_team", "said email, _team"),
        ("C++ (old)", "c old news", "news"),
        ("big deal", "big big deal deal!", "!"),
        ("Acme", "Nothing Here", "Nothing Here"),
    ],
)
def test_a_word_is_found_however_it_is_written(word, text, left):
    assert " ".join(ExcludedWords([word]).remove(text).split()) == left


@given(st.lists(st.sampled_from(["ac", "me", "Acme", "É", " ", "\u200b", "\\u0061", "cme", "\\", "u0061"])))
def test_no_text_still_holds_the_word(pieces):
    assert "acme" not in ExcludedWords(["Acme"]).remove("".join(pieces)).lower()
    assert fold("Acme") == "acme"


def gradient(new_home, client, account, excluded):
    home = new_home()
    install(home)
    accept_model(home)
    log = chat_log("a", f"Is {client} insolvent?", ["lookup", f"ask_{client}", "refund"], f"{client} owes us")
    log["messages"][1]["tool_calls"][0]["function"]["arguments"] = json.dumps({client: [account]})
    log["messages"][1]["content"] = f"I will look {client} up"
    store(home, log, skill="support")
    excluded_words.add(home.db, "support", excluded)
    return TrainingSet.read(home, Recipe.of(home, "support"), {1: 0}).clipped_sum(SHAPE.initial(), {1})


@pytest.mark.slow
def test_an_excluded_word_changes_no_bit_of_a_gradient(new_home):
    clients = [("Globex", 40071), ("Initech", 55213)]
    assert not np.array_equal(*(gradient(new_home, *client, []) for client in clients))
    first, second = (gradient(new_home, *each, ["globex", "initech", "40071", "55213"]) for each in clients)
    assert first.any() and np.array_equal(first, second)


def test_a_word_excluded_in_mid_cycle_stops_the_old_features(home):
    install(home)
    store(home, chat_log("a"), skill="support")
    member, plan = Member(home), plan_of()
    cohort = member.join(plan)
    member.before_gate = lambda: excluded_words.add(member.home.db, "support", ["refund"])
    assert member.ask(round_of(plan, cohort)).refusal == REFUSAL_MODEL
    assert not any(member.spent())


@pytest.mark.slow
def test_the_command(home, tmp_path):
    install(home)
    (file := tmp_path / "clients.txt").write_bytes("\ufeffGlobex\r\n\r\n Société  Générale \r\n".encode())
    command = (home.path, "skills", "exclude", "support")
    assert node_json(*command, "Acme", "--file", file) == ["Acme", "Globex", "Société Générale"]
    assert node_json(*command, "Globex", "--remove") == ["Acme", "Société Générale"]
    assert "a letter or a digit" in node(*command, "***", status=1).stderr
