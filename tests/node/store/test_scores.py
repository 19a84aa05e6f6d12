import json
import random

import numpy as np
import pytest

from kp_node.base import quality
from kp_node.base.policy import Ceiling
from kp_node.home import Home
from kp_node.ingest import arrivals
from kp_node.ingest.arrivals import Result
from kp_node.intake.files import unit_of
from kp_node.store import index, novelty, outcomes, skills, units
from kp_proto.errors import ValidationError
from kp_proto.units import parse_unit
from tests.builders import chat_log, install, kp_trace, store
from tests.programs import node
from tests.reference import DATA, needs_data

pytestmark = pytest.mark.slow

A, B = "kp:agent:a", "kp:agent:b"
WORDS = ["refund", "flight", "hotel", "doctor", "invoice", "weather", "password", "taxi", "pizza", "piano"]


def about(id_, text, **more):
    return kp_trace(id_, task={"objective": text}, **more)


def novelty_of(home, record, owner=None, **options):
    trace = unit_of(record)
    arrivals.add(home, [trace], owner=owner, **options)
    return trace.metadata.x_quality.novelty


def stored(home, id_):
    return json.loads(units.get(home.db, f"kp:trace:{id_}", None).json)


@needs_data
def test_the_reference_scores():
    cases = [json.loads(line) for line in (DATA / "kp" / "scores.jsonl").read_text().splitlines()]
    assert len(cases) == 40
    for case in cases:
        trace = parse_unit(case["trace"])
        quality.score(trace, case["novelty"])
        assert trace.metadata.quality_score == pytest.approx(case["score"], abs=1e-9, rel=0)


def test_novelty_is_the_same_in_batches_singly_and_across_processes(new_home, monkeypatch):
    monkeypatch.setattr(novelty, "WINDOW", 7)
    draw = random.Random(1)
    records = [
        about(n, " ".join(draw.sample(WORDS, 3)), visibility=draw.choice(["org", "private"]))
        for n in range(60)
    ]
    together, apart = new_home(), new_home()
    traces = [unit_of(record) for record in records]
    arrivals.add(together, traces, owner=A)
    processes = [apart, Home(apart.path)]
    singly = [novelty_of(draw.choice(processes), record, A) for record in records]
    assert [trace.metadata.x_quality.novelty for trace in traces] == singly

    vectors = np.array([index.terms_of(apart.encoder, trace).vector for trace in traces], float)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    private = [trace.metadata.visibility == "private" for trace in traces]
    for n, found in enumerate(singly):
        window = [m for m in range(n) if private[n] or not private[m]][-7:]
        assert found == pytest.approx(1 - (vectors[window] @ vectors[n]).max() if window else 0.5)


def test_a_score_tells_nothing_of_a_private_trace(home):
    novelty_of(home, about(1, "merger with Initech", visibility="private"), A)
    assert novelty_of(home, about(2, "merger with Initech", visibility="private"), B) == 0.5
    assert novelty_of(home, about(3, "merger with Initech", visibility="private"), A) == 0
    assert novelty_of(home, about(4, "merger with Initech"), A) == 0.5  # others can read this score


def test_a_trace_that_became_private_is_no_longer_compared(home):
    install(home)
    novelty_of(home, about(1, "merger"), A)
    assert novelty_of(home, about(2, "merger"), A) == 0
    skills.change(Home(home.path).db, home.config.privacy, "support", Ceiling(visibility="private"))
    assert novelty_of(home, about(3, "merger"), B) == 0.5


def test_a_trace_that_was_rolled_back_is_not_compared(home):
    novelty_of(home, about(1, "piano lessons"))
    with pytest.raises(ZeroDivisionError), home.db.transaction():
        first = novelty_of(home, about(2, "merger"))
        raise ZeroDivisionError
    assert novelty_of(home, about(3, "merger")) == first > 0


def test_a_replacement_is_not_compared_with_itself(home):
    novelty_of(home, about(1, "merger"), A)
    assert novelty_of(home, about(1, "piano lessons"), A, replace=True) == 0.5
    assert novelty_of(home, about(2, "piano lessons"), A) == 0


def test_only_the_operator_brings_a_score(new_home, tmp_path):
    first, second, third = new_home(), new_home(), new_home()
    for home in (first, second):
        install(home)
    store(first, *(chat_log(word, word) for word in WORDS), skill="support")
    outcomes.report(first.db, first.keys, None, conversation_id="taxi", success=False)
    store(second, chat_log("earlier", "taxi"), skill="support")
    exported = node(first.path, "export").stdout
    (tmp_path / "units.jsonl").write_text(exported)
    node(second.path, "ingest", tmp_path / "units.jsonl")
    again = node(second.path, "export").stdout.splitlines()[1:]
    # Each node names a budget in its own way.
    for copy, original in zip(again, exported.splitlines(), strict=True):
        assert json.loads(copy) | {"x_budget": None} == json.loads(original) | {"x_budget": None}
    assert set(store(first, *map(json.loads, exported.splitlines()))) == {Result.DUPLICATE}
    assert novelty_of(third, json.loads(exported.splitlines()[1]), A) == 0.5


def test_a_duplicate_is_given_the_stored_score(home):
    assert novelty_of(home, kp_trace(), A) == novelty_of(home, kp_trace(), A) == 0.5


def test_an_outcome_rescores_only_its_owners_traces(home):
    store(home, kp_trace(1, x_conversation_id="c"), kp_trace(2, x_conversation_id="c"), owner=A)
    store(home, kp_trace(3, x_conversation_id="c"), owner=B)
    before = stored(home, 1)["metadata"]
    assert outcomes.report(home.db, home.keys, B, unit_id="kp:trace:1", success=False) == 0
    assert outcomes.report(home.db, home.keys, A, conversation_id="c", success=False, confidence=1) == 2
    assert outcomes.report(home.db, home.keys, A, conversation_id="c", success=False, confidence=1) == 0
    after = stored(home, 1)["metadata"]
    assert after["x_quality"] == before["x_quality"] | {"outcome": 0.3}
    assert after["quality_score"] == pytest.approx(before["quality_score"] - 0.25 * 0.5)
    assert stored(home, 3)["metadata"]["success"]
    assert store(home, kp_trace(1, x_conversation_id="c"), owner=A) == [Result.DUPLICATE]


def test_the_latest_outcome_reaches_a_trace_that_comes_or_is_replaced_later(home):
    outcomes.report(home.db, home.keys, A, conversation_id="c", success=True, confidence=0.1)
    outcomes.report(home.db, home.keys, A, unit_id="kp:trace:1", success=False, confidence=0.9)
    for text in ("first", "second"):
        novelty_of(home, about(1, text, x_conversation_id="c"), A, replace=True)
        found = stored(home, 1)
        assert (found["task"]["objective"], found["metadata"]["success"]) == (text, False)
        assert found["outcome"]["confidence"] == 0.9


@pytest.mark.parametrize("wrong", [{}, {"unit_id": "kp:trace:1", "confidence": float("nan")}])
def test_a_wrong_outcome_is_refused(home, wrong):
    with pytest.raises(ValidationError):
        outcomes.report(home.db, home.keys, A, success=True, **wrong)
