import resource
import socket
import ssl
import sys
from contextlib import ExitStack

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.coordinator.deployment import finished
from tests.coordinator.scripted import Scripted
from tests.coordinator.test_cycles import at, expected_weights
from tests.programs import wait_until

pytestmark = pytest.mark.slow


def operations(deployment, path):
    return httpx.get(f"http://127.0.0.1:{deployment.home.settings.operations_port}{path}", trust_env=False)


def metrics(deployment):
    families = text_string_to_metric_families(operations(deployment, "/metrics").text)
    return {
        " ".join([sample.name.removeprefix("kp_coordinator_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.fixture
def watched(deployment):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return deployment.init(operations_port=spare.getsockname()[1])


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk_loses_no_round_and_runs_no_cycle_twice(watched, federate):
    nodes = federate(watched.start(), 3)
    watched.add_model("a")
    assert operations(watched, "/ready").status_code == 200

    def allow_files_of(size):
        resource.prlimit(watched.daemon.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    nodes[0].script = at(1, lambda _, reply: allow_files_of(0) or reply)
    training = watched.spawn("train", "--rounds", 3)
    wait_until(lambda: "training" in operations(watched, "/ready").text)
    assert operations(watched, "/ready").status_code == 503 and nodes[1].sync().result().peers

    allow_files_of(resource.RLIM_INFINITY)

    assert finished(training).returncode == 0 and len(nodes[1].rounds) == 3
    assert nodes[1].fetch("a").weights == expected_weights(3, dict.fromkeys((1, 2, 3), nodes))
    wait_until(lambda: operations(watched, "/ready").status_code == 200)
    seen = metrics(watched)
    assert seen["task_failures_total training"] >= 1
    assert (seen["cycles_total finished"], seen["rounds_total used"], seen["model_version a"]) == (1, 3, 1)
    assert seen["members_online"] == 3 and nodes[0].name not in operations(watched, "/metrics").text


def dial(deployment):
    return socket.create_connection(("127.0.0.1", deployment.home.settings.fleet_port), timeout=60)


def secure(connection, member):
    context = ssl.create_default_context(cadata=member.invitation.authority)
    return context.wrap_socket(connection, server_hostname="localhost")


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionError:
        return True


def test_slow_and_idle_strangers_are_cut_off_and_members_are_not(deployment, background):
    deployment.constants = {"kp_runtime.connections.MAX_STRANGER_SECONDS": "2"}
    member = Scripted(deployment.init().start().invite("org")).enrol().activate()
    parked = background(member.pull)

    with dial(deployment) as silent, secure(dial(deployment), member) as slow:
        slow.sendall(b"POST /v1/fleet/pull-messages HTTP/1.1\r\nHost: loc")
        assert is_closed(silent) and is_closed(slow)

    assert not parked.done() and deployment.home.online() == ["org"]
    deployment.daemon.terminate()
    assert deployment.daemon.wait(15) == 0 and "Traceback" not in deployment.log()


def test_strangers_displace_only_each_other(deployment, federate):
    deployment.constants = {
        "kp_runtime.connections.MAX_STRANGER_SECONDS": "600",
        "kp_runtime.connections.MAX_STRANGER_CONNECTIONS": "8",
    }
    federate(deployment.init().start(), 3)
    deployment.add_model("a")

    with ExitStack() as stack:
        strangers = [stack.enter_context(dial(deployment)) for _ in range(30)]
        assert all(map(is_closed, strangers[:22]))
        assert deployment.json("train", "--rounds", 2)[0]["void_rounds"] == 0

    assert "lost its connection" not in deployment.log() and "Traceback" not in deployment.log()


def test_both_ports_show_a_renewed_certificate_without_a_restart(deployment):
    deployment.constants = {
        "base.authority.CERTIFICATE_LIFETIME": "datetime.timedelta(seconds=6)",
        "daemon.serving._RENEWAL_SECONDS": "0.1",
    }
    member = Scripted(deployment.init().invite("org"))
    (deployment.path / "server.pem").unlink()
    deployment.start()

    # By its third renewal the first certificate has expired, so only a new one gets through a handshake.
    wait_until(lambda: deployment.log().count("renewed the server's certificate") >= 3)

    assert member.enrol().activate().node.node_id
