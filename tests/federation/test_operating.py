import json
import re
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from urllib.request import urlopen

import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from kp_coordinator.base.authority import Authority
from kp_node.admin import doctor
from kp_node.audit import entries
from kp_node.base.config import FederationSettings
from kp_node.boundary import credentials, ledger
from kp_node.boundary.enrolment import as_pem
from kp_node.home import Home
from kp_node.sharing.publishing import publish
from kp_node.store import membership, models
from tests.builders import chat_log, install, kp_trace, skill_text, store, write_lines
from tests.federation.connect_proxy import Proxy
from tests.programs import node, node_json, run, wait_until

pytestmark = pytest.mark.slow


def configure(home, text):
    (home.path / "node.toml").write_text(text)


def sharing(cluster):
    home = cluster.enrol("acme")
    install(home, level="aggregated", visibility="network")
    store(home, *(chat_log(number) for number in range(8)), skill="support")
    return home


def change_membership(home, **changes):
    membership.save(home.db, replace(membership.read(home.db), **changes))


def certificate_for(cluster, home, lifetime):
    authority = Authority(cluster.folder / "coordinator")
    return as_pem(
        authority.certify_client("member", home.keys.tls.public_key(), datetime.now(UTC) + lifetime)
    )


def test_a_cycle_through_a_proxy_with_a_pause_and_a_node_out_of_hours(cluster, monkeypatch):
    cluster.kill("coordinator")
    monkeypatch.setenv("KP_COORDINATOR__REJOIN_TIMEOUT_SECONDS", "0")
    cluster.start_coordinator()
    for name in ("a", "b", "c", "paused", "asleep"):
        install(cluster.enrol(name))
    soon = datetime.now(UTC) + timedelta(hours=2)
    configure(cluster.homes["asleep"], f'federation.hours = "{soon:%H}:00-{soon:%H}:30"')
    paused = cluster.homes["paused"]
    cluster.add_model(skill_text())
    with Proxy() as proxy, ThreadPoolExecutor(1) as pool:
        configure(cluster.homes["a"], f'federation.proxy = "{proxy.url}"')
        cluster.start(*cluster.homes)
        training = pool.submit(cluster.coordinator, "train", "--rounds", 100)
        wait_until(lambda: ledger.size(paused.db) > 3)
        node(paused.path, "pause")
        size = ledger.size(paused.db)
        [report] = training.result()
        assert (report["dropped"], list(report["refused"])) == (["paused"], ["asleep"])
        wait_until(lambda: all(models.shared_versions(home.db) for home in cluster.homes.values()))
        assert len(proxy.ports) == 2
        assert all(check["ok"] for check in node_json(cluster.homes["a"].path, "doctor"))
    assert ledger.size(paused.db) == size
    assert "paused" not in cluster.coordinator("status")["online"]
    node(paused.path, "resume")
    cluster.wait_online("paused")


@pytest.mark.parametrize(("hour", "trains"), [(20, False), (21, True), (4, True), (5, False)])
def test_hours_may_span_midnight_in_the_nodes_own_zone(hour, trains):
    settings = FederationSettings(hours="22:00-06:00", timezone="Europe/Berlin")
    assert settings.trains_at(datetime(2027, 1, 5, hour, tzinfo=UTC)) == trains


def test_a_certificate_renews_itself_and_metrics_hold_no_content(cluster):
    home = cluster.enrol("acme")
    store(home, kp_trace("zq7secret", skill="zq7secret"))
    change_membership(home, certificate=(old := certificate_for(cluster, home, timedelta(minutes=20))))
    configure(home, "operations.port = 0")
    cluster.start("acme")
    wait_until(lambda: membership.read(home.db).certificate != old)
    wait_until(lambda: ledger.witnessed_size(home.db) == 1)

    events = [json.loads(line) for line in cluster.log("acme").splitlines()]
    [port] = [
        found[1] for event in events if (found := re.search(r"metrics on port (\d+)", event["message"]))
    ]
    assert urlopen(f"http://127.0.0.1:{port}/ready").read() == b"ready\n"
    metrics = urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
    assert 'kp_node_units{privacy_level="private"} 1.0' in metrics
    assert "zq7secret" not in metrics + cluster.log("acme")


@pytest.mark.parametrize("interrupted", [None, "write_private", "membership"])
def test_old_entries_verify_after_the_keys_are_rotated(cluster, tmp_path, monkeypatch, interrupted):
    home = sharing(cluster)
    publish(home)
    old, stolen = home.keys.fingerprint, shutil.copytree(home.path, tmp_path / "stolen")
    if interrupted:  # once the coordinator has the new keys, or once half of the files have
        monkeypatch.setattr(credentials, interrupted, SimpleNamespace(read=membership.read))
        with pytest.raises((TypeError, AttributeError)):
            credentials.rotate(home)
    node(home.path, "rotate-keys")

    home = Home(home.path)
    assert (
        [member["fingerprint"] for member in cluster.coordinator("members")]
        == [home.keys.fingerprint]
        != [old]
    )
    store(home, chat_log(0, "a later turn"), chat_log("new"), skill="support")
    assert entries.read(home.db, publish(home).posted[0])[0]["charge"]["units"] == 1
    result = node_json(home.path, "audit", "verify", "--online")
    assert result["witnessed"] == result["entries"]
    node(home.path, "audit", "export", tmp_path / "export")
    assert old in node(home.path, "audit", "verify", tmp_path / "export").stdout
    assert "replaced" in node(stolen, "pool", "refresh", status=1).stderr


def test_a_restore_renews_no_budget(cluster, tmp_path):
    home = sharing(cluster)
    cluster.start("acme")
    node(home.path, "backup", tmp_path / "backup.tar")
    assert not (tmp_path / "backup.tar").stat().st_mode & 0o077
    exported = node(home.path, "export").stdout
    store(home, kp_trace("after the backup"))
    node(home.path, "publish")
    assert "already running" in node(home.path, "restore", tmp_path / "backup.tar", status=1).stderr
    cluster.kill("acme")
    (tmp_path / "cut.tar").write_bytes((tmp_path / "backup.tar").read_bytes()[:100_000])
    assert "cut short" in node(home.path, "restore", tmp_path / "cut.tar", status=1).stderr

    home.db.close()
    node(home.path, "restore", tmp_path / "backup.tar")
    assert node(home.path, "export").stdout == exported
    home = Home(home.path)
    store(home, kp_trace("after the backup"), chat_log(0, "a later turn"), chat_log("new"), skill="support")
    assert node_json(home.path, "publish")["entries"][0]["charge"]["units"] == 1
    assert any(
        "restored" in notice for notice in node_json(home.path, "audit", "verify", "--online")["notices"]
    )
    assert list(home.path.glob("replaced-*/node.db"))
    assert "from before a restore" in node(home.path, "forget", "new", status=1).stderr


@pytest.mark.parametrize("database_lost", [False, True])
def test_logs_that_are_loaded_again_after_a_restore_count_as_spent(cluster, tmp_path, database_lost):
    home = sharing(cluster)
    node(home.path, "backup", tmp_path / "backup.tar")
    logs = write_lines(tmp_path / "logs.jsonl", [chat_log("after the backup")])
    node(home.path, "ingest", logs, "--skill", "support")
    node(home.path, "publish")
    path = tmp_path / "new machine" if database_lost else home.path
    home.db.close()
    node(path, "restore", tmp_path / "backup.tar")
    if not database_lost:
        logs.touch()
    assert node_json(path, "ingest", logs, "--skill", "support")["stored"] == 1
    assert node_json(path, "publish")["entries"][0]["charge"]["units"] == 0


def test_a_restore_keeps_a_later_pause_and_later_restrictions(home, tmp_path):
    install(home)
    node(home.path, "backup", tmp_path / "backup.tar")
    install(home, level="private")
    configure(home, "privacy.epsilon = 1")
    node(home.path, "pause")
    home.db.close()
    node(home.path, "restore", tmp_path / "backup.tar")
    [skill] = node_json(home.path, "skills", "list")
    assert (skill["privacy_level"], skill["epsilon"], node_json(home.path, "status")["paused"]) == (
        "private",
        1,
        True,
    )


def test_doctor_tells_the_faults_apart(cluster, monkeypatch, tmp_path):
    home = cluster.enrol("acme")
    joined = membership.read(home.db)

    def faults():
        failed = [check for check in doctor.examine(home.path) if not check.ok]
        assert all(check.remedy for check in failed)
        monkeypatch.undo()
        membership.save(home.db, joined)
        return [check.name for check in failed]

    def no_such_name(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    assert faults() == []
    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    assert faults() == ["dns"]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        change_membership(home, fleet_port=closed.getsockname()[1])
        assert faults() == ["tcp"]
    change_membership(home, host="localhost")
    assert faults() == ["tls name"]
    Authority.create(tmp_path)
    change_membership(home, authority=Authority(tmp_path).certificate.public_bytes(Encoding.PEM))
    assert faults() == ["tls"]
    change_membership(home, certificate=certificate_for(cluster, home, timedelta(minutes=-1)))
    assert faults() == ["certificate expiry"]
    monkeypatch.setattr(doctor, "time", SimpleNamespace(time=lambda: time.time() + 60))
    assert faults() == ["clock"]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    assert faults() == ["disk space"]
    (home.path / "keys/tls.pem").chmod(0o644)
    assert faults() == ["permissions"]
    (home.path / "keys/tls.pem").chmod(0o600)
    with Proxy("another host") as proxy:
        configure(home, f'federation.proxy = "{proxy.url}"')
        assert faults() == ["proxy"]
    configure(home, "")

    cluster.kill("coordinator")
    monkeypatch.setenv("KP_COORDINATOR__ENCODER", "384-" + "0" * 64)
    cluster.start_coordinator()
    assert faults() == ["encoder"]
    run("kp-coordinator", cluster.folder / "coordinator", "revoke", "acme")
    assert faults() == ["authentication"]
    assert "Remedy" in node(home.path, "doctor", status=1).stdout
