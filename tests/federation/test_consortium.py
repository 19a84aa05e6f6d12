"""Running a federation over the years: its members, its keys and its address change."""

import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest

from kp_node.boundary import credentials, ledger
from kp_node.home import Home
from kp_node.store import membership, peers
from kp_proto.identity import identity_of
from tests.builders import chat_log, install, skill_text, store
from tests.federation.cluster import Cluster
from tests.programs import node, node_json, run, wait_until

pytestmark = pytest.mark.slow


def coordinator(cluster, *arguments, **options):
    return run("kp-coordinator", cluster.folder / "coordinator", *arguments, **options)


def restart(cluster, *commands):
    cluster.kill("coordinator")
    for command in commands:
        coordinator(cluster, *command)
    cluster.start_coordinator()


def test_a_pin_follows_a_peers_rotation(cluster):
    acme, globex = cluster.enrol("acme"), cluster.enrol("globex")
    old = identity_of(globex.keys.identity)
    credentials.rotate(globex)
    new = credentials.rotate(Home(globex.path))

    assert node_json(acme.path, "peers") == [{"name": "globex", "fingerprint": new, "state": "trusted"}]
    assert peers.count_trusted(acme.db, [old]) == 0
    assert "own" in node(globex.path, "trust", "me", globex.keys.fingerprint, status=1).stderr


@pytest.mark.parametrize("left", [["certificate.pem"], ["certificate.pem", "tls.pem"], ["identity.pem"]])
def test_a_rotation_that_is_killed_while_it_clears_up_ends_with_keys_that_work(cluster, left):
    home = cluster.enrol("acme")
    credentials.rotate(home)
    (staged := home.path / "keys.next").mkdir()
    (staged / "certificate.pem").write_bytes(membership.read(home.db).certificate)
    shutil.copytree(home.path / "keys", staged, dirs_exist_ok=True)
    for file in staged.iterdir():
        if file.name not in left:
            file.unlink()

    reported = credentials.rotate(Home(home.path))

    assert reported == Home(home.path).keys.fingerprint == cluster.coordinator("members")[0]["fingerprint"]
    assert node_json(home.path, "audit", "verify", "--online")["faults"] == []
    assert not staged.exists()


def test_a_revoked_node_says_so_until_it_joins_again(cluster):
    home = cluster.enrol("acme")
    coordinator(cluster, "schedule", "0 2 * * *")
    cluster.start("acme")
    coordinator(cluster, "revoke", "acme")
    wait_until(lambda: node_json(home.path, "status")["shut_out"])

    cluster.kill("coordinator")
    node(home.path, "peers")
    status = node(home.path, "status").stdout
    assert "SHUT OUT" in status and "this membership was revoked" in status and "none is scheduled" in status

    cluster.start_coordinator()
    node(home.path, "join", cluster.coordinator("invite", "acme")["token"])
    cluster.wait_online("acme")
    wait_until(lambda: node_json(home.path, "status")["coordinator_problem"] is None)


def test_members_follow_a_new_host_name_or_are_pointed_at_it(cluster, monkeypatch):
    early, late = cluster.enrol("early"), cluster.enrol("late")
    monkeypatch.setenv("KP_COORDINATOR__HOST", "localhost")
    restart(cluster)
    cluster.start("early")
    wait_until(lambda: membership.read(early.db).host == "localhost")

    monkeypatch.setenv("KP_COORDINATOR__HOST", "127.0.0.2")  # nothing answers at the old address
    restart(cluster)
    error = node(late.path, "pool", "refresh", status=1).stderr
    assert error.endswith(
        "it is down or cannot serve just now, or the way to it is broken. See `kp-node doctor`\n"
    )
    assert "does not answer" in node(late.path, "reconnect", "localhost", status=1).stderr
    assert "no scheme or port" in node(late.path, "reconnect", "127.0.0.2:7443", status=1).stderr
    for home in (early, late):
        node(home.path, "reconnect", "127.0.0.2")
    node(late.path, "pool", "refresh")
    cluster.wait_online("early")


def test_the_authority_and_the_witness_key_are_replaced_and_old_records_verify(cluster, new_home, tmp_path):
    acme, asleep = cluster.enrol("acme"), cluster.enrol("asleep")
    cluster.start("acme")
    wait_until(lambda: acme.db.value("SELECT count(*) FROM receipts"))
    before = cluster.coordinator("status")
    assert "already running" in coordinator(cluster, "rotate-keys", status=1).stderr

    restart(cluster, ["rotate-keys"])
    wait_until(lambda: cluster.coordinator("status")["new_authority_awaits"] == ["asleep"])
    cluster.kill("coordinator")
    assert "asleep would be shut out" in coordinator(cluster, "rotate-keys", "--finish", status=1).stderr
    cluster.start_coordinator()
    newcomer = cluster.enrol("newcomer")
    cluster.start("asleep")
    wait_until(lambda: cluster.coordinator("status")["new_authority_awaits"] == [])
    restart(cluster, ["rotate-keys", "--finish"])

    cluster.wait_online("acme", "asleep")
    after = cluster.coordinator("status")
    assert after["witness_fingerprint"] != before["witness_fingerprint"]
    assert after["authority_fingerprints"] != before["authority_fingerprints"]
    for home in (acme, asleep, newcomer):
        node(home.path, "pool", "refresh")
        assert membership.read(home.db).authority_fingerprints == after["authority_fingerprints"]
    node(acme.path, "audit", "export", tmp_path / "export")
    for what in ([], ["--online"], [tmp_path / "export"]):
        result = node_json(acme.path, "audit", "verify", *what)
        assert (result["faults"], result["witnessed"]) == ([], 1)
        assert result["witness_fingerprint"] == after["witness_fingerprint"]


def test_a_node_leaves_keeps_its_record_and_joins_another_federation(cluster, new_home, tmp_path):
    acme, globex = cluster.enrol("acme"), cluster.enrol("globex")
    cluster.start("acme")
    wait_until(lambda: acme.db.value("SELECT count(*) FROM receipts"))

    node(acme.path, "leave")

    wait_until(lambda: cluster.coordinator("status")["online"] == [])
    assert [member["state"] for member in cluster.coordinator("members")] == ["left", "active"]
    assert (membership.read(acme.db), peers.describe(acme.db)) == (None, [])
    assert node_json(acme.path, "audit", "verify")["witnessed"] == 1
    assert "no federation" in node(acme.path, "leave", status=1).stderr
    cluster.kill("coordinator")
    assert "--force" in node(globex.path, "leave", status=1).stderr
    assert "was not told" in node(globex.path, "leave", "--force").stderr

    (tmp_path / "other").mkdir()
    other = Cluster(tmp_path / "other", new_home)
    try:
        node(acme.path, "join", other.coordinator("invite", "acme")["token"])
        other.wait_online("acme")
        wait_until(lambda: ledger.witnessed_size(acme.db) == 2)
        for what in ([], ["--online"]):
            assert node_json(acme.path, "audit", "verify", *what)["faults"] == []
    finally:
        other.close()


def test_three_members_finish_a_cycle_through_a_stall_and_a_kill_and_status_tells_of_it(cluster):
    for name in "abc":
        install(home := cluster.enrol(name))
        store(home, *(chat_log(number) for number in range(200)), skill="support")
    cluster.start(*"abc")
    cluster.add_model(skill_text())
    victim = cluster.homes["c"]

    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(cluster.coordinator, "train", "--rounds", 100)
        wait_until(lambda: ledger.size(victim.db) > 3)
        os.kill(cluster.daemons["c"].pid, signal.SIGSTOP)
        time.sleep(22)  # longer than Flower waits for a heartbeat, and shorter than the round's timeout
        size = ledger.size(victim.db)
        os.kill(cluster.daemons["c"].pid, signal.SIGCONT)
        wait_until(lambda: ledger.size(victim.db) > size + 3)
        assert "fell silent" not in cluster.log("coordinator")
        cluster.kill("c")
        cluster.start("c")
        [report] = training.result()

    assert (report["rounds"], report["dropped"], report["note"]) == (100, [], "")
    assert report["void_rounds"] <= 1
    assert node_json(victim.path, "audit", "verify", "--online")["faults"] == []
    assert node_json(victim.path, "status")["epsilon_spent"]["support"] <= 4

    cluster.kill("c")
    wait_until(lambda: "c" not in cluster.coordinator("status")["online"])
    coordinator(cluster, "train", status=1)
    status = cluster.coordinator("status")
    a, _, c = status["member_details"]
    assert (a["recent_rounds"], a["online"], c["absence"]) == ([0, 100], True, "it is not connected")
    assert a["version"] == version("kp-node") and c["last_contact_at"]
    assert [past["version"] for past in status["recent_cycles"]] == [None, 1]
    assert "a round needs 3 nodes and has 2 (c: it is not connected)" in coordinator(cluster, "status").stdout
