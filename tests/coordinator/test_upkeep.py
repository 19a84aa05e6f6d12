import json
import socket

import grpc
import pytest

from kp_coordinator.membership import members
from tests.coordinator.scripted import Scripted
from tests.coordinator.test_versions import publish

pytestmark = pytest.mark.slow


def test_a_restore_repeats_nothing_that_a_member_has_seen(deployment):
    member = Scripted(deployment.init().start().invite("kept")).enrol()
    Scripted(deployment.invite("revoked")).enrol()
    invited = Scripted(deployment.invite("invited"))
    deployment.add_model("a")
    file = deployment.folder / "backup.tar"
    publish(deployment.home.database, "a", b"saved")
    deployment.json("backup", file)
    members.revoke(deployment.home.database, "revoked")
    assert "already running" in deployment.run("restore", file).stderr
    assert "exists already" in deployment.run("backup", file).stderr

    for _ in range(2):  # the same backup twice
        lost = publish(deployment.home.database, "a", b"lost")
        revision, epoch = member.sync().result().revision, member.page().epoch
        deployment.daemon.terminate()
        deployment.daemon.wait()

        result = deployment.run("restore", file, "--json")

        assert json.loads(result.stdout)["members"] == ["kept", "revoked"]
        assert "revoked since the backup are members again" in result.stderr
        deployment.start()
        member.rpc.close()
        member.rpc = member.channel(member.tls_key, member.certificate)
        assert member.sync().result().revision > revision
        assert member.fetch("a").weights == b"saved" and member.fetch("a").version > lost.version
        assert member.page(epoch).epoch != epoch
    with pytest.raises(grpc.RpcError, match="expired"):
        invited.enrol()


def test_a_damaged_backup_changes_nothing(deployment):
    deployment.init().add_model("a")
    file = deployment.folder / "backup.tar"
    deployment.json("backup", file)
    file.write_bytes(file.read_bytes()[:20_000])

    assert "damaged or cut short" in deployment.run("restore", file).stderr
    assert deployment.json("status")["models"] == 1


def faults(deployment):
    result = deployment.run("doctor", "--json")
    failed = [check for check in json.loads(result.stdout) if not check["ok"]]
    assert result.returncode == bool(failed) and all(check["remedy"] for check in failed)
    return [check["name"] for check in failed]


def test_doctor_tells_the_faults_apart(deployment, monkeypatch):
    path = deployment.init().path
    deployment.add_model("a")
    publish(deployment.home.database, "a", b"")
    with socket.create_server(("127.0.0.1", deployment.home.settings.rpc_port)):
        assert faults(deployment) == ["rpc_port"]
    assert faults(deployment.start()) == []
    for key, value, fault in [
        ("HOST", "other.localhost", "fleet_port"),
        ("ROUNDS", "many", "settings"),
        ("ENCODER", f"8-{'0' * 64}", "encoder"),
    ]:
        with monkeypatch.context() as patch:
            patch.setenv(f"KP_COORDINATOR__{key}", value)
            assert faults(deployment) == [fault]
    deployment.daemon.terminate()
    deployment.daemon.wait()

    (path / "server.pem").write_text("")
    (path / "witness.key").chmod(0o644)
    assert faults(deployment) == ["permissions", "certificate"]
    for log in path.glob("coordinator.db-*"):
        log.unlink()
    (path / "coordinator.db").write_text("damaged" * 100)
    assert faults(deployment) == ["database", "permissions"]
