"""A witnessed ledger, and each way of tampering with it."""

import json
import shutil
from contextlib import closing

import pytest

from kp_node.audit.export import export, verify_file
from kp_node.audit.verification import verify
from kp_node.boundary import anchor, ledger
from kp_node.boundary.anchor import StoppedError
from kp_node.home import Home
from kp_node.sharing.publishing import publish
from kp_proto.checkpoints import Checkpoint
from kp_proto.errors import ValidationError
from kp_runtime import cipher, database_key
from tests.builders import chat_log, install, store, write_lines
from tests.federation.cluster import Cluster
from tests.programs import node, node_json

pytestmark = pytest.mark.slow


def copy_of(home, path):
    home.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return Home(shutil.copytree(home.path, path))


@pytest.fixture(scope="module")
def witnessed(tmp_path_factory, new_home):
    """A node with six cosigned entries, and a copy of it from when it had three."""
    folder = tmp_path_factory.mktemp("witnessed")
    with closing(Cluster(folder, new_home)) as cluster:
        home = cluster.enrol("acme")
        install(home, level="aggregated", visibility="network")
        for batch in range(5):
            store(home, *(chat_log(f"secret-{batch}-{number}") for number in range(8)), skill="support")
            if batch == 2:
                older = copy_of(home, folder / "older")
            publish(home)
        yield home, older


@pytest.fixture
def home(witnessed, tmp_path):
    return copy_of(witnessed[0], tmp_path / "node")


def tamper(home, script):
    with closing(cipher.connect(home.db.path, *database_key.read(home.db.keys))) as connection:
        connection.executescript(script)


def rewrite(home, keep):
    """What the node's owner can do with its key: a new, consistent ledger of some entries."""
    kept = [json.loads(text) for (text,) in home.db.execute("SELECT entry FROM ledger")][:keep]
    tables = ("ledger", "ledger_tree", "ledger_bytes", "receipts", "rosters", "roster_units")
    tamper(home, "".join(f"DELETE FROM {table};" for table in tables))
    tamper(home, "DROP TRIGGER budgets_only_shrink; UPDATE privacy_units SET spent = 0")
    for entry in kept:
        ledger.append(home.db, {"destination": entry["destination"], "kind": "vote"}, b"harmless")
    forged = Checkpoint(anchor.read(home).origin, keep, ledger.root(home.db))
    (home.path / "ledger.anchor").write_text(forged.signed(home.keys.identity))


def test_an_honest_ledger_verifies_both_ways(home):
    for options in ((), ("--online",)):
        result = node_json(home.path, "audit", "verify", *options)
        assert (result["ok"], result["notices"], result["stopped"]) == (True, [], None)
        assert [result[key] for key in ("entries", "witnessed", "receipted", "conversations_charged")] == [
            6,
            6,
            6,
            40,
        ]


CUT = "DELETE FROM ledger WHERE number > 4; DELETE FROM ledger_tree WHERE (position + 1) << height > 4;"
TAMPERINGS = {
    "edited": (3, "UPDATE ledger SET entry = replace(entry, 'support', 'payroll') WHERE number = 3"),
    "deleted": (3, "DELETE FROM ledger WHERE number = 3"),
    "deleted with its hash": (
        3,
        "DELETE FROM ledger WHERE number = 3; DELETE FROM ledger_tree WHERE position = 2",
    ),
    "inserted": (
        4,
        """UPDATE ledger SET number = number + 101 WHERE number > 3;
           UPDATE ledger SET number = number - 100 WHERE number > 3;
           INSERT INTO ledger (number, entry) SELECT 4, entry FROM ledger WHERE number = 3""",
    ),
    "reordered": (
        2,
        """UPDATE ledger SET number = 100 - number WHERE number IN (2, 4);
           UPDATE ledger SET number = number - 94 WHERE number > 9""",
    ),
    "cut short": (
        5,
        CUT + "DELETE FROM checkpoints; DELETE FROM receipts; DELETE FROM ledger_bytes WHERE number > 4;",
    ),
    "kept bytes changed": (4, "UPDATE ledger_bytes SET body = x'00' WHERE number = 4"),
    "budget given back": (
        3,
        "DROP TRIGGER budgets_only_shrink; UPDATE privacy_units SET spent = 0 WHERE id = 9",
    ),
    "roster changed": (2, "DELETE FROM roster_units WHERE privacy_unit = 1"),
    "checkpoint forged": (
        1,
        "UPDATE checkpoints SET note = replace(note, char(10, 51, 10), char(10, 50, 10))",
    ),
}


@pytest.mark.parametrize("name", TAMPERINGS)
def test_tampering_is_placed_and_stops_sharing(home, name):
    first, script = TAMPERINGS[name]
    tamper(home, script)
    assert verify(home)["first_fault"] == first
    with pytest.raises(StoppedError):
        publish(home)


def test_a_ledger_rewritten_with_the_nodes_own_key_is_caught_by_its_checkpoints(home):
    rewrite(home, 6)
    assert "the witness cosigned" in verify(home)["faults"][0]["message"]


@pytest.mark.parametrize("keep", [2, 6])
def test_one_rewritten_without_them_is_caught_by_the_witness(home, keep):
    rewrite(home, keep)
    tamper(home, "DELETE FROM checkpoints")
    assert (verify(home)["ok"], verify(home)["witnessed"]) == (True, 0)
    messages = [fault["message"] for fault in verify(home, online=True)["faults"]]
    assert any("cosigned 6 entries" in message for message in messages)
    assert sum("is not listed" in message for message in messages) == 6


def test_a_budget_given_back_is_not_spent_again(home):
    tamper(home, TAMPERINGS["budget given back"][1])
    with pytest.raises(StoppedError, match="budget"):
        publish(home)


def test_a_lost_anchor_is_not_made_again(home):
    (home.path / "ledger.anchor").unlink()
    assert "ledger.anchor is missing" in node(home.path, "publish", status=1).stderr
    assert not (home.path / "ledger.anchor").exists()


def test_a_whole_older_home_is_stopped_by_the_witness(witnessed, tmp_path):
    with pytest.raises(StoppedError, match="the witness holds 6 entries"):
        publish(copy_of(witnessed[1], tmp_path / "older"))


def test_an_export_verifies_elsewhere_and_any_changed_byte_fails(home, tmp_path):
    file = tmp_path / "audit.jsonl"
    times = [time for (time,) in home.db.execute("SELECT time FROM ledger")]
    home.db.execute("DELETE FROM checkpoints WHERE size = 4")
    node(home.path, "audit", "export", file, "--since", times[2], "--until", times[4])
    result = node_json(tmp_path / "no home", "audit", "verify", file)
    assert [result[key] for key in ("ok", "first_entry", "entries", "witnessed")] == [True, 3, 2, 4]
    assert result["node_fingerprint"] == home.keys.fingerprint
    assert home.keys.fingerprint in node(tmp_path / "no home", "audit", "verify", file).stdout

    content = file.read_bytes()
    assert b"secret" not in content
    changed = [content[:at] + bytes([content[at] ^ 0x20]) + content[at + 1 :] for at in range(len(content))]
    for damaged in (*changed, content + b"\n", content[:-1], b""):
        file.write_bytes(damaged)
        try:
            assert verify_file(file).faults
        except ValidationError:
            continue


def test_an_export_of_a_rewritten_ledger_fails(home, tmp_path):
    rewrite(home, 6)
    export(home, tmp_path / "audit.jsonl")
    assert not verify_file(tmp_path / "audit.jsonl").to_dict()["ok"]


def test_an_older_database_stops_sharing_but_not_work_until_it_is_resolved(cluster, tmp_path):
    home = cluster.enrol("acme")
    install(home, level="aggregated", visibility="network")
    store(home, *(chat_log(number) for number in range(8)), skill="support")
    older = copy_of(home, tmp_path / "older")
    publish(home)
    home.db.close()
    shutil.copy(older.path / "node.db", home.path)

    assert "sharing is stopped" in node(home.path, "publish", status=1).stderr
    assert node_json(home.path, "audit", "verify", status=1)["first_fault"] == 2
    assert "no longer holds" in node_json(home.path, "status")["stopped"]
    assert (
        node_json(home.path, "ingest", write_lines(tmp_path / "log.jsonl", [chat_log("local")]))["stored"]
        == 1
    )

    node(home.path, "audit", "resolve")
    store(home, chat_log("new"), skill="support")
    assert node_json(home.path, "publish")["entries"][0]["charge"]["units"] == 1
    result = node_json(home.path, "audit", "verify", "--online")
    assert (result["ok"], len(result["notices"])) == (True, 3)
