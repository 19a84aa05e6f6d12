"""Scores of conversations that no model has trained on, and what is concluded from them."""

import json

import pytest

from kp_node.advice import evaluation, new_conversations
from kp_node.advice.new_conversations import score_arrivals, waiting
from kp_node.advice.scorecards import Scorecard, stored_scorecards
from kp_node.advice.scoring import Score, Tally, hold_out
from kp_node.erasure.forgetting import forget
from kp_node.intake.chat import trace_of
from kp_node.store import models, scores
from kp_proto.advisor import Shape
from kp_proto.wire.membership_pb2 import Model
from tests.builders import chat_log, install, store, write_lines
from tests.node.api.running import RunningNode
from tests.node.console.signing_in import Operator, words
from tests.programs import node, node_json, wait_until

pytestmark = pytest.mark.slow

OWN = {"I want a refund": ("lookup", "refund"), "What is the weather": ("weather",)}
OTHERS = {"Book me a flight": ("search_flights", "book_flight")}
TOOLS = tuple(name for names in (OWN | OTHERS).values() for name in names)


def logs(count, work=OWN, batch="first"):
    return [
        chat_log(f"{batch}-{number}-{tools[0]}", f"{text}, {batch} case {number}", tools)
        for number in range(count)
        for text, tools in work.items()
    ]


def publish(home):
    shape = Shape(TOOLS, home.encoder_id)
    weights = shape.encode(shape.initial())
    model = Model(name="support", version=1, tools=TOOLS, encoder=shape.encoder, weights=weights)
    models.save_shared(home.db, model)


@pytest.fixture
def member(home):
    install(home, tools=TOOLS)
    store(home, *logs(20), skill="support")
    return home


def scored(home):
    score_arrivals(home, "support")
    [card] = stored_scorecards(home.db)
    return card


def test_arrivals_are_scored_by_a_model_that_has_not_seen_them(member):
    first = scored(member)
    assert (first.work["all"].conversations, first.learned_from, first.work["all"].alone.accuracy) == (
        8,
        32,
        1,
    )
    assert not waiting(member)
    store(member, *logs(30, OTHERS, "second"), skill="support")
    assert list(waiting(member)) == ["support"]
    new = scored(member).work["new"]
    assert new.conversations >= 30
    assert new.alone.accuracy < 0.6
    store(member, *logs(30, OTHERS, "third"), skill="support")
    assert scored(member).work["familiar"].conversations > 30


def test_the_shared_model_is_not_scored_on_what_it_may_have_trained_on(member):
    publish(member)
    member.db.execute("UPDATE privacy_units SET spent = 1")
    card = scored(member)
    assert (card.work["all"].joined, card.verdict()[0]) == (None, "not known")
    store(member, *logs(16, batch="second"), skill="support")
    whole = scored(member).work["all"]
    assert (whole.conversations, whole.joined.accuracy) == (32, 1)


def test_a_score_goes_with_its_conversation_even_if_erased_while_being_scored(member, monkeypatch):
    scored(member)
    store(member, *logs(2, batch="second"), skill="support")
    scorer = new_conversations.Scorer

    def erasing(*arguments):
        forget(member, conversation_id="second-0-lookup")
        return scorer(*arguments)

    monkeypatch.setattr(new_conversations, "Scorer", erasing)
    assert scored(member).work["all"].conversations == 8 + 3
    forget(member, conversation_id="second-1-lookup")
    assert len(scores.of_skill(member.db, "support")) == 8 + 2
    for log in logs(20) + logs(2, batch="second"):
        forget(member, conversation_id=log["id"])
    assert not member.db.rows("SELECT skill FROM scores UNION SELECT skill FROM scored_through")


def test_a_task_that_was_run_again_is_held_out_whole():
    runs = [
        [trace_of(chat_log(f"{task}-{trial}", f"task {task}"))] for task in range(50) for trial in range(4)
    ]
    held = hold_out(dict(enumerate(runs)))
    assert (len(held), len({number // 4 for number in held})) == (40, 10)


def test_reading_stops_once_there_are_enough_logs(home, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_EVALUATED_TRACES", 100)
    monkeypatch.setattr(evaluation, "_PROCESSES", 1)
    files, warnings = [write_lines(tmp_path / batch, logs(110, batch=batch)) for batch in "abc"], []
    assert 100 <= len(evaluation.read_logs(home, files, warnings.append)) <= 440
    assert "which is enough" in warnings[0]


def some(count, alone, joined, *, is_new=False, sent=20, covered=4):
    tallies = Tally(alone, 4, 8, 20), Tally(joined, covered, 8, sent)
    return [Score(is_new, 100, 10, False, 4, 4, 40, *tallies)] * count


@pytest.mark.parametrize(
    ("scores", "answer", "reason"),
    [
        (some(29, 1, 4), "not known", "It takes 30 conversations"),
        (some(40, 2, 3), "yes", "right 75.0% of the time, against 50.0% alone"),
        (some(40, 3, 2), "no", "right 50.0% of the time, against 75.0% alone"),
        (
            some(21, 2, 3) + some(19, 3, 2),
            "no gain so far",
            "too little of that has come to measure (0 of 40",
        ),
        (some(40, 3, 3, sent=10), "yes", "saved 75% of the tool definitions in prompts, against 50%"),
        (some(40, 3, 2, sent=10), "partly", "But over all your work, the first suggestion was right 50.0%"),
        (some(40, 3, 3, sent=30), "no", "saved 25% of the tool definitions"),
        (some(40, 3, 3, sent=10, covered=3), "no gain so far", "within chance"),
        (some(300, 2, 4) + some(300, 4, 2) + some(30, 1, 3, is_new=True), "yes", "On work that was new"),
    ],
)
def test_a_gain_is_claimed_only_where_it_is_clear(scores, answer, reason):
    verdict = Scorecard.of("support", scores, has_shared_model=True).verdict()
    assert verdict[0] == answer
    assert reason in verdict[1]


def test_the_daemon_scores_though_nobody_asks_and_the_page_shows_no_text(member):
    with RunningNode(member) as running:
        wait_until(lambda: not waiting(member), 180)
        page = words(Operator(running).get("/accuracy"))
    assert "Not known. There is no shared model" in page
    assert "First tool is right 100.0%" in page
    assert "refund" not in page


def test_logs_are_evaluated_with_no_node_and_nothing_is_left(tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    home, tools = tmp_path / "no-node", tmp_path / "tools.json"
    tools.write_text(json.dumps([{"name": name, "description": "Does a job. " * 40} for name in TOOLS]))
    report = node_json(home, "evaluate", write_lines(tmp_path / "a.jsonl", logs(100)), "--tools", tools)
    whole = report["work"]["all"]
    assert (report["tools"], report["learned_from"], whole["conversations"]) == (5, 160, 40)
    assert (whole["alone"]["accuracy"], whole["alone"]["coverage"], whole["joined"]) == (1, 1, None)
    assert 0 < whole["alone"]["tokens_saved"] < 0.8
    assert (
        "these logs hold 6" in node(home, "evaluate", write_lines(tmp_path / "b", logs(3)), status=1).stderr
    )
    assert not home.exists()
    assert not list(temporary.iterdir())


def test_logs_are_evaluated_with_a_nodes_models_but_for_those_that_it_holds(member, tmp_path):
    publish(member)
    file = write_lines(tmp_path / "a.jsonl", logs(20) + logs(30, OTHERS))
    report = node_json(member.path, "evaluate", file, "--skill", "support")
    assert {kind: work["conversations"] for kind, work in report["work"].items()} == {"all": 30, "new": 30}
    assert report["work"]["new"]["joined"]
    assert member.db.value("SELECT count(*) FROM units") == 40
