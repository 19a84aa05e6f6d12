import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kp_coordinator.training import cycle_queue, drafts, models, sums
from kp_proto import cycle
from kp_proto.advisor import DEFAULT_ENCODER, Shape
from kp_proto.errors import KPError
from kp_proto.identity import PROTOCOL
from kp_proto.layout import COUNT_WEIGHT, OUTCOMES, UNITS
from kp_proto.masking import SIGMA
from kp_proto.wire.cycle_pb2 import REFUSAL_VERSION, Reply
from tests.coordinator.deployment import TOOLS, finished
from tests.coordinator.test_cycles import SHAPE, at, expected_weights, stall

pytestmark = pytest.mark.slow


def publish(database, name, content, shape=SHAPE):
    (id_,) = cycle_queue.submit(database, name, None)
    record = drafts.publish(database, id_, drafts.Draft(shape, content, 1, 1, 1.0))
    cycle_queue.finish(database, id_, None, None)
    return record


def test_each_rollback_goes_further_back_under_a_new_number_and_reaches_members(coordinator, enrol, name):
    (member,) = enrol(1)
    coordinator.add_model(name)
    assert "never been trained" in coordinator.run("models", "rollback", name).stderr
    for content in (b"one", b"two", b"three"):
        publish(coordinator.home.database, name, content)

    for arguments, version, content in [((), 4, b"two"), ((), 5, b"one"), ((3,), 6, b"three")]:
        parked = member.sync(member.sync().result().revision)
        assert coordinator.json("models", "rollback", name, *arguments)["version"] == version
        assert (name, version) in [(model.name, model.version) for model in parked.result().models]
        assert member.fetch(name).weights == content

    history = coordinator.json("models", "history", name)
    assert [record["version"] for record in history] == [6, 5, 4, 3, 2, 1]
    assert history[0]["note"] == "version 3, brought back by a rollback"
    assert "no version 9" in coordinator.run("models", "rollback", name, 9).stderr


def test_a_rollback_is_refused_while_a_cycle_would_overwrite_it(coordinator, federate, name):
    nodes = federate(coordinator, 3)
    coordinator.add_model(name)
    reached = stall(nodes[0], 1)
    training = coordinator.spawn("train", name)
    assert reached.wait(60)

    assert "would overwrite" in coordinator.run("models", "rollback", name).stderr

    nodes[0].stop()
    finished(training)


def test_storage_is_bounded(deployment, monkeypatch):
    monkeypatch.setattr(cycle_queue, "MAX_CYCLE_RECORDS", 5)
    deployment.init().add_model("a")
    database = deployment.home.database

    for _ in range(models.MAX_MODEL_VERSIONS + 3):
        publish(database, "a", b"")

    assert [record.version for record in models.history(database, "a")] == list(range(23, 3, -1))
    assert database.value("SELECT count(*) FROM cycles") == 5


def test_a_version_says_what_changed_and_another_encoder_blocks_a_rollback(deployment):
    deployment.init().add_model("a")
    database, other = deployment.home.database, f"8-{'0' * 64}"
    publish(database, "a", b"")

    assert (
        publish(database, "a", b"", Shape(("new", *TOOLS), DEFAULT_ENCODER)).note
        == "tools: 1 added, 0 removed"
    )
    assert "the encoder changed" in publish(database, "a", b"", Shape(TOOLS, other)).note
    with pytest.raises(KPError, match=f"needs the encoder {DEFAULT_ENCODER}"):
        models.roll_back(database, "a", None, other)


def keep_a_mask(member, reply):
    noise = np.random.default_rng(0).bytes(len(reply.update.values))
    return Reply(update=cycle.sign_update(member.key, reply.update.round_hash, noise))


def test_an_impossible_sum_is_dropped_and_reported_and_three_stop_the_cycle(coordinator, federate, name):
    nodes = federate(coordinator, 3)
    nodes[0].script = at(2, keep_a_mask)
    coordinator.add_model(name)

    (report,) = coordinator.json("train", name, "--rounds", 3)

    assert (report["void_rounds"], report["impossible_rounds"]) == (1, 1)
    assert nodes[0].fetch(name).weights == expected_weights(3, {1: nodes, 3: nodes})

    nodes[0].script = lambda member, number, reply: keep_a_mask(member, reply) if number else reply
    result = coordinator.run("train", name, "--json")

    assert "3 rounds had impossible sums" in result.stderr and json.loads(result.stdout) == []
    assert len(nodes[1].rounds) == 6 and nodes[0].fetch(name).version == 1


def test_a_version_mismatch_names_the_side_to_upgrade(coordinator, federate, name):
    older, newer, _ = federate(coordinator, 3)
    older.script = lambda *_: Reply(refusal=REFUSAL_VERSION, protocol=PROTOCOL - 1)
    newer.script = lambda *_: Reply(refusal=REFUSAL_VERSION, protocol=PROTOCOL + 1)
    coordinator.add_model(name)

    error = coordinator.run("train", name).stderr.splitlines()[-1]

    assert error.index("upgrade the node") < error.index(newer.name) < error.index("upgrade the coordinator")


def worst_honest_sum(rng, size, cohort, mass, known):
    """Every unit points the same way at full length. `mass` is their clipping bounds, added up."""
    direction = rng.normal(size=size)
    direction[[UNITS, OUTCOMES]] = 0
    direction *= math.sqrt(1 - (1 + known) * COUNT_WEIGHT**2) / np.linalg.norm(direction)
    direction[[UNITS, OUTCOMES]] = COUNT_WEIGHT, known * COUNT_WEIGHT
    return np.rint(mass * direction + rng.normal(0, SIGMA * math.sqrt(cohort), size)).astype(np.int64)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.sampled_from([197, 20_000]),
    st.integers(3, 1000),
    st.integers(0, 55).map(lambda bits: 2**bits - 1),
    st.booleans(),
    st.integers(0, 2**32),
)
def test_honest_sums_always_pass_and_gross_faults_never_do(size, cohort, mass, known, seed):
    rng = np.random.default_rng(seed)
    total = worst_honest_sum(rng, size, cohort, mass, known)
    assert sums.is_possible(total, cohort)

    assert not sums.is_possible(np.frombuffer(rng.bytes(8 * size), np.int64), cohort)
    total[0] = 2 * mass + 1000 * SIGMA * math.isqrt(cohort)
    assert not sums.is_possible(total, cohort)
