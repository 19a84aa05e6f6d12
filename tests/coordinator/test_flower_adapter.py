"""What the adapter assumes of Flower's internals. A failure here after an upgrade shows what moved."""

import asyncio
import subprocess
import sys
from importlib.metadata import version

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from flwr.app import ConfigRecord, Message, RecordDict
from flwr.common.constant import Status
from flwr.supercore.protobuf.translation import PROTOBUF_REQUEST_TYPES

from kp_coordinator.base.authority import new_key
from kp_coordinator.membership.members import Member
from kp_coordinator.transport.flower.fleet import BODY_LIMITS
from kp_coordinator.transport.flower.grid import open_run
from kp_coordinator.transport.flower.link import Link


@pytest.fixture
def link():
    async def make():
        return Link()

    with asyncio.Runner() as runner:
        yield runner.run(make())


def connect(link):
    key = new_key().public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    member = Member("org", b"", key)
    node_id = link.register(member)
    assert link.register(member) == node_id
    assert link.state.activate_node(node_id, 10)
    link.begin(node_id, member)
    return node_id


def test_this_is_the_release_whose_source_the_adapter_follows():
    assert version("flwr") == "1.42.0"


def test_the_five_paths_carry_the_requests_that_the_desk_expects():
    assert {PROTOBUF_REQUEST_TYPES["POST", path].__name__ for path in BODY_LIMITS} == {
        "ActivateNodeRequest",
        "DeactivateNodeRequest",
        "SendNodeHeartbeatRequest",
        "PullMessagesRequest",
        "PushMessagesRequest",
    }


def test_flower_has_no_middleware_that_we_would_drop_unknowingly(link):
    assert [middleware.cls.__name__ for middleware in link.app.user_middleware] == [
        "ControlSensitiveResponseMiddleware",
        "BaseHTTPMiddleware",
        "ControlAuthenticationMiddleware",
        "ControlLicenseMiddleware",
        "ProtobufTranslationMiddleware",
        "ControlEventLogMiddleware",
        "NodeAuthMiddleware",
        "FleetEventLogMiddleware",
    ]


def test_a_run_leaves_no_message_or_object_behind(link):
    node_id, state = connect(link), link.state

    for _ in range(2):
        with open_run(link) as grid:
            assert state.get_run_status({grid.run.run_id})[grid.run.run_id].status == Status.RUNNING
            message = Message(RecordDict({"kp": ConfigRecord({"body": b"x"})}), node_id, "train")
            assert grid.send_and_receive([message], timeout=0.01) == []
            assert state.num_message_ins() == 0 and not link.session(node_id).has_mail
            grid.push_messages([message])
            assert state.num_message_ins() == 1

        assert state.num_message_ins() == len(state.object_store) == len(state._object_push_sessions) == 0
        assert not state.get_run_status({grid.run.run_id})
    assert len(state.fab_store) == 1


def test_flower_keeps_nothing_of_any_run(link):
    def sizes():
        stores = vars(link.state) | vars(link.state.object_store)
        return {name: len(store) for name, store in stores.items() if isinstance(store, dict | set | list)}

    node_id, seen = connect(link), []
    for _ in range(3):
        with open_run(link) as grid:
            grid.send_and_receive([Message(RecordDict(), node_id, "train")], timeout=0.01)
        seen.append(sizes())

    assert seen[0] == seen[2] and len(seen[0]) > 20


def test_a_node_whose_heartbeats_stop_is_gone(link):
    silent, beating = connect(link), connect(link)
    link.state.nodes[silent].online_until = 1

    link.end_silent()

    assert list(link.online()) == [beating]


@pytest.mark.slow
def test_the_daemon_has_telemetry_off_and_imports_neither_torch_nor_the_node():
    check = (
        "import os, sys; os.environ['FLWR_TELEMETRY_ENABLED'] = '1'; import kp_coordinator.daemon.serving;"
        "assert not {'torch', 'kp_node'} & set(sys.modules);"
        "from flwr.supercore import telemetry;"
        "assert telemetry.FLWR_TELEMETRY_ENABLED == '0'"
    )
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
