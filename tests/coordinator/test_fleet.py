import base64
import json
import ssl

import httpx
import pytest
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER
from flwr.supercore.protobuf.translation import PROTOBUF_REQUEST_TYPES
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from kp_coordinator.transport.flower.fleet import BODY_LIMITS
from tests.coordinator.deployment import finished
from tests.coordinator.scripted import Scripted
from tests.programs import wait_until


@pytest.fixture
def member(coordinator, name):
    return Scripted(coordinator.invite(name)).enrol().activate()


@pytest.fixture
def unsigned(member):
    """A client that knows a member's public key, and no more."""
    with httpx.Client(
        base_url=f"https://{member.address}",
        verify=ssl.create_default_context(cadata=member.authority.decode()),
        headers={FLEET_HTTP_PUBLIC_KEY_HEADER: base64.b64encode(member.flower_pem).decode()},
        trust_env=False,
    ) as client:
        yield client


def refused(status):
    return pytest.raises(httpx.HTTPStatusError, match=f"'{status} ")


@pytest.mark.slow
def test_nothing_but_the_five_calls_is_reachable(unsigned):
    others = {path for _, path in PROTOBUF_REQUEST_TYPES} - set(BODY_LIMITS)
    assert {"/v1/control/start-run", "/v1/fleet/get-fab", "/v1/fleet/register-node"} < others
    detours = ("/v1/fleet/pull-messages/%2e%2e/get-fab", "/v1/fleet/pull-messages/")

    for path in (*others, *detours, "/docs", "/openapi.json", "/health", "/"):
        assert unsigned.post(path).status_code == unsigned.get(path).status_code == 404, path


def test_an_unknown_node_is_refused(coordinator, name):
    with refused(401):
        Scripted(coordinator.invite(name)).activate()


def test_a_members_public_key_is_not_enough(coordinator, member, name):
    impostor = Scripted(coordinator.invite(f"{name}-b"))
    signer = NodeAuthHttpInterceptor(impostor.flower_key, member.flower_key.public_key())
    impostor.fleet = FleetHttpClient.from_server_address(member.address, False, member.authority, [signer])
    impostor.flower_pem, impostor.node = member.flower_pem, member.node

    for attempt in (impostor.activate, impostor.pull, impostor.deactivate):
        with refused(401):
            attempt()
    assert member.heartbeat().success


@pytest.mark.slow
def test_a_member_acts_only_as_itself(coordinator, federate, name):
    nodes = federate(coordinator, 3)
    victim = Scripted(coordinator.invite(name)).enrol().activate()
    impostor = Scripted(coordinator.invite(f"{name}-b")).enrol()
    coordinator.add_model(name)
    training = coordinator.spawn("train", name, "--rounds", 1, "--json")
    (offer,) = victim.pull()
    own = impostor.activate().node

    forged = impostor.push_request(offer, impostor.answer(offer))
    with refused(403):
        impostor.fleet.PushMessages(forged)
    forged.messages_list[0].metadata.src_node_id = own.node_id
    impostor.fleet.PushMessages(forged)  # taken for a late reply, and ignored
    forged.message_object_trees[0].children.add()
    with refused(400):
        impostor.fleet.PushMessages(forged)
    impostor.node, impostor.flower_pem = victim.node, victim.flower_pem
    for attempt in (
        impostor.pull,
        impostor.heartbeat,
        impostor.deactivate,
        impostor.activate,
        lambda: impostor.fleet.PushMessages(impostor.push_request(offer, impostor.answer(offer))),
    ):
        with refused(401):
            attempt()

    victim.fleet.PushMessages(victim.push_request(offer, victim.answer(offer)))
    (round_,) = victim.pull()
    victim.fleet.PushMessages(victim.push_request(round_, victim.answer(round_)))
    (report,) = json.loads(finished(training).stdout)
    assert report["members"] == sorted(node.name for node in (victim, *nodes))


def test_a_body_is_bounded(unsigned):
    for path, limit in BODY_LIMITS.items():
        assert unsigned.post(path, content=bytes(limit + 1)).status_code == 413
        assert unsigned.post(path, content=iter([b"chunk"])).status_code == 411


def test_a_node_that_comes_back_replaces_its_old_session(member, background):
    parked = background(member.pull)

    def replaced():
        member.activate()
        return parked.done()

    wait_until(replaced)
    with refused(412):
        parked.result()
    assert member.heartbeat().success


def test_a_heartbeat_does_not_revive_a_node_that_left(member):
    member.deactivate()

    with refused(412):
        member.heartbeat()
