import json
import signal
import threading

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kp_coordinator.membership import members
from kp_coordinator.training import cycle_queue, models
from kp_coordinator.training.optimiser import Optimiser
from kp_proto import cycle
from kp_proto.advisor import DEFAULT_ENCODER, Shape
from kp_proto.identity import identity_of, sign
from kp_proto.wire.cycle_pb2 import REFUSAL_ENCODER, REFUSAL_NO_KEY, REFUSAL_POLICY, Reply, SignedKey
from tests.coordinator.deployment import TOOLS, finished
from tests.coordinator.scripted import gradient
from tests.programs import wait_until

pytestmark = pytest.mark.slow

SHAPE = Shape(TOOLS, DEFAULT_ENCODER)


def expected_weights(rounds, cohorts, start=None, shape=SHAPE):
    """The model from plain sums. `cohorts` maps each round that is not void to its members."""
    optimiser = Optimiser(shape.layout(), start, rounds)
    for number, cohort in cohorts.items():
        optimiser.query()
        optimiser.update(sum(gradient(node.seed, number, shape.update_size) for node in cohort), len(cohort))
    weights = optimiser.result()
    assert shape.rows(weights).any()
    return shape.encode(weights)


def continued(weights):
    return SHAPE.carry_over(SHAPE, SHAPE.decode(weights))


def at(when, act):
    return lambda member, number, reply: act(member, reply) if number == when else reply


def names(nodes):
    return [node.name for node in nodes]


def stall(node, number):
    """Make a node keep silent in a round, and return the event of its getting there."""
    reached = threading.Event()
    node.script = at(number, lambda *_: reached.set())
    return reached


def test_a_cycle_publishes_the_model_of_the_plain_sums_and_the_next_starts_from_it(
    coordinator, federate, name
):
    nodes = federate(coordinator, 3, pushes=2)
    coordinator.add_model(name)
    parked = nodes[0].sync(nodes[0].sync().result().revision)

    result = coordinator.run("train", name, "--rounds", 3, "--json")

    (report,) = json.loads(result.stdout)
    assert report.pop("seconds_per_round") > 0 and report.pop("offer_seconds") > 0
    assert report == {
        "model": name,
        "version": 1,
        "note": "",
        "rounds": 3,
        "impossible_rounds": 0,
        "void_rounds": 0,
        "members": names(nodes),
        "dropped": [],
        "refused": {},
        "usable_data": True,
        "published": True,
    }
    assert result.returncode == 0 and "round 3 of 3" in result.stderr
    assert (name, 1) in [(model.name, model.version) for model in parked.result().models]
    first = nodes[1].fetch(name)
    assert first.weights == expected_weights(3, dict.fromkeys((1, 2, 3), nodes))
    assert [key.identity for key in nodes[0].rounds[0].cohort] == sorted(identity_of(n.key) for n in nodes)

    wider = Shape(("escalate", *TOOLS), DEFAULT_ENCODER)
    coordinator.add_model(name, wider.tools)
    coordinator.json("train", name, "--rounds", 1)

    second = nodes[1].fetch(name)
    start = wider.carry_over(SHAPE, SHAPE.decode(first.weights))
    assert (second.version, tuple(second.tools)) == (2, wider.tools)
    assert second.weights == expected_weights(1, {1: nodes}, start, wider)
    assert coordinator.home.database.value("SELECT count(*) FROM model_versions WHERE model = ?", [name]) == 2


def leave(member, reply):
    member.stop()


def restart(member, reply):
    member.activate()


def refuse(member, reply):
    return Reply(refusal=REFUSAL_POLICY)


def lose_key(member, reply):
    return Reply(refusal=REFUSAL_NO_KEY)


def tamper(member, reply):
    reply.update.values = bytes(len(reply.update.values))
    return reply


def cut_short(member, reply):
    return Reply(update=cycle.sign_update(member.key, reply.update.round_hash, reply.update.values[:-8]))


def answer_another_round(member, reply):
    return Reply(
        update=cycle.sign_update(member.key, cycle.hash_round(member.rounds[0]), reply.update.values)
    )


def hang_up(member, reply):
    member.stopped.set()
    member.fleet._client.timeout = 0.3  # the next pull is parked, and then its connection closes
    member.pull()


@pytest.mark.parametrize("fault", [leave, hang_up, refuse, tamper, cut_short, answer_another_round])
def test_a_fault_costs_one_round(coordinator, federate, name, fault):
    *others, faulty = nodes = federate(coordinator, 4)
    faulty.script = at(2, fault)
    coordinator.add_model(name)

    (report,) = coordinator.json("train", name, "--rounds", 4)

    assert (report["rounds"], report["void_rounds"], report["dropped"]) == (4, 1, [faulty.name])
    assert list(report["refused"]) == ([faulty.name] if fault is refuse else [])
    assert [(round_.number, len(round_.cohort)) for round_ in others[0].rounds] == [
        (1, 4),
        (2, 4),
        (3, 3),
        (4, 3),
    ]
    assert others[0].fetch(name).weights == expected_weights(4, {1: nodes, 3: others, 4: others})


def test_revoking_a_node_ends_the_wait_for_it(coordinator, federate, name):
    nodes = federate(coordinator, 4)
    nodes[0].script = at(1, lambda member, _: members.revoke(coordinator.home.database, member.name))
    coordinator.add_model(name)

    (report,) = coordinator.json("train", name, "--rounds", 2)

    assert (report["void_rounds"], report["dropped"]) == (1, [nodes[0].name])


def test_keys_that_would_spoil_the_cohort_are_left_out(coordinator, federate, name):
    def another_identity(member, reply):
        return Reply(
            key=cycle.sign_key(Ed25519PrivateKey.generate(), cycle.hash_plan(member.plan), member.secret)
        )

    def another_plan(member, reply):
        return Reply(key=cycle.sign_key(member.key, bytes(32), member.secret))

    def unusable(member, reply):
        signature = sign(member.key, "key", cycle.hash_plan(member.plan), bytes(32))
        return Reply(key=SignedKey(identity=identity_of(member.key), key=bytes(32), signature=signature))

    faults = (another_identity, another_plan, unusable, lambda *_: Reply())
    nodes = federate(coordinator, 3 + len(faults))
    for node, fault in zip(nodes[3:], faults, strict=True):
        node.script = at(0, fault)
    coordinator.add_model(name)

    (report,) = coordinator.json("train", name, "--rounds", 1)

    assert (report["members"], report["void_rounds"]) == (names(nodes[:3]), 0)


def test_a_failed_cycle_says_who_refused_and_why(coordinator, federate, name):
    nodes = federate(coordinator, 4)
    nodes[0].script = at(0, lambda *_: Reply(refusal=REFUSAL_POLICY))
    nodes[1].script = at(0, lambda *_: Reply(refusal=REFUSAL_ENCODER))
    coordinator.add_model(name)

    result = coordinator.run("train", name)

    assert result.returncode == 1
    error = result.stderr.splitlines()[-1]
    assert f"{nodes[0].name}: its privacy policy" in error
    assert f"{nodes[1].name}: it has another text encoder" in error
    assert not nodes[2].rounds
    assert models.latest(coordinator.home.database, name) is None


def test_a_cycle_that_falls_below_three_in_its_second_half_publishes_what_it_has(coordinator, federate, name):
    nodes = federate(coordinator, 3)
    nodes[2].script = at(3, leave)
    coordinator.add_model(name)

    result = coordinator.run("train", name, "--rounds", 5, "--json")

    assert result.returncode == 1 and "published version 1 after 3 of 5 rounds" in result.stderr
    assert json.loads(result.stdout)[0]["dropped"] == [nodes[2].name]
    assert nodes[0].fetch(name).weights == expected_weights(5, {1: nodes, 2: nodes})


def test_a_cycle_that_stops_early_publishes_nothing_and_the_next_goes_on_from_it(coordinator, federate, name):
    nodes = federate(coordinator, 3)
    nodes[2].script = at(2, refuse)
    coordinator.add_model(name)

    result = coordinator.run("train", name, "--rounds", 9)

    assert result.returncode == 1 and "2 of 9 rounds are too few to publish" in result.stderr
    assert models.latest(coordinator.home.database, name) is None

    nodes[2].script = lambda member, number, reply: reply
    coordinator.json("train", name, "--rounds", 2)
    start = continued(expected_weights(9, {1: nodes}))
    assert nodes[0].fetch(name).weights == expected_weights(2, {1: nodes, 2: nodes}, start)


def test_a_member_that_returns_takes_part_again_under_a_fresh_key(deployment, federate):
    nodes = federate(deployment.init(round_timeout_seconds=5).start(), 4)
    deployment.add_model("a")
    for fault in (restart, lose_key, lambda *_: None):
        nodes[0].rounds.clear()
        nodes[3].script = at(2, fault)

        (report,) = deployment.json("train", "--rounds", 4)

        assert (report["void_rounds"], report["dropped"]) == (1, [])
        assert [len(round_.cohort) for round_ in nodes[0].rounds] == [4, 4, 4, 4]
        assert len({key.key for round_ in nodes[0].rounds for key in round_.cohort}) == 5
        if fault is restart:
            assert nodes[0].fetch("a").weights == expected_weights(4, dict.fromkeys((1, 3, 4), nodes))


def test_three_members_wait_for_one_but_not_for_ever_or_once_it_is_revoked(deployment, federate):
    nodes = federate(deployment.init().start(), 3)
    deployment.add_model("a")
    database = deployment.home.database

    def train_until_waiting():
        training = deployment.spawn("train", "--rounds", 20, "--json")
        next(line for line in training.stderr if f"600 s for {nodes[2].name} to return" in line)
        return training

    nodes[2].script = at(2, leave)
    training = train_until_waiting()
    nodes[2].stopped.clear()
    nodes[2].serve()
    (report,) = json.loads(finished(training).stdout)
    assert (report["rounds"], report["void_rounds"], report["dropped"]) == (20, 1, [])

    nodes[2].script = lambda member, number, reply: lose_key(member, reply) if number else reply
    assert "a round needs 3 nodes" in deployment.run("train", "--rounds", 20).stderr
    assert nodes[0].rounds[-1].number == 4

    nodes[2].script = at(2, leave)
    training = train_until_waiting()
    members.revoke(database, nodes[2].name)
    assert finished(training).returncode == 1
    assert models.find(database, "a").version == 1


def test_interrupted_daemons_leave_nothing_stuck_and_train_serves_by_itself(deployment, federate):
    nodes = federate(deployment.init(round_timeout_seconds=600).start(), 3)
    deployment.add_model("a")
    database = deployment.home.database

    reached = stall(nodes[0], 3)
    training = deployment.spawn("train", "--rounds", 3, "--json")
    assert reached.wait(60)
    deployment.daemon.send_signal(signal.SIGTERM)
    assert deployment.daemon.wait(15) == 0
    result = finished(training)
    assert result.returncode == 1 and "the coordinator stopped; published version 1" in result.stderr
    assert json.loads(result.stdout)[0]["dropped"] == []
    assert "Traceback" not in deployment.log()
    first = models.latest(database, "a").weights

    reached = stall(nodes[0], 2)
    deployment.start()
    training = deployment.spawn("train")
    assert reached.wait(60)
    deployment.daemon.kill()
    result = finished(training)
    assert result.returncode == 1 and "the coordinator stopped" in result.stderr
    assert not cycle_queue.is_busy(database)
    assert deployment.json("status")["running"] is False

    nodes[0].script = lambda member, number, reply: reply
    training = deployment.spawn("train", "--rounds", 2, "--json")
    wait_until(lambda: models.find(database, "a").version == 2)
    saved_before_the_kill = expected_weights(40, {1: nodes}, continued(first))
    for node in nodes:  # it stays until each connected member has the model
        with node.channel(node.tls_key, node.certificate) as node.rpc:
            start = continued(saved_before_the_kill)
            assert node.fetch("a").weights == expected_weights(2, {1: nodes, 2: nodes}, start)
    result = finished(training)
    assert result.returncode == 0 and json.loads(result.stdout)[0]["members"] == names(nodes)
