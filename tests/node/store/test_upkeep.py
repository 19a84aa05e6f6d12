"""Expiry under a wrong clock, erasure with no room, and the commands for keys."""

import json
import os
import shutil
import subprocess
import time
from datetime import UTC, datetime, timedelta

import pytest

from kp_node.admin.doctor import examine
from kp_node.boundary import ledger
from kp_node.erasure.forgetting import apply_retention
from kp_node.store import expiry
from tests.builders import chat_log, store, write_lines
from tests.programs import command_of, node

pytestmark = pytest.mark.slow

DAY = 86_400


class Machine:
    """Stands for the `time` module: a wall clock that can be set, and the time since boot."""

    def __init__(self):
        self.wall, self.up = time.time(), 0

    def time(self):
        return self.wall

    def monotonic(self):
        return self.up

    def run(self, days):
        self.wall, self.up = self.wall + days * DAY, self.up + days * DAY


@pytest.fixture
def machine(home, monkeypatch):
    store(home, chat_log("a"), chat_log("b"))
    (home.path / "node.toml").write_text("[retention]\ndays = 30")
    monkeypatch.setattr(expiry, "time", machine := Machine())
    return machine


@pytest.mark.parametrize("ran_before", [False, True])
def test_a_start_with_the_clock_far_ahead_erases_nothing(home, machine, ran_before):
    if ran_before:
        apply_retention(home)
    machine.wall += 400 * DAY
    assert (apply_retention(home), apply_retention(home)) == (0, 0)
    [fault] = [check for check in examine(home.path) if check.name == "retention"]
    assert "400.0 days" in fault.detail and not fault.ok
    machine.wall -= 400 * DAY
    assert (apply_retention(home), expiry.doubted_leap(home.db)) == (0, None)


def test_after_a_leap_units_expire_by_the_time_that_has_really_passed(home, machine):
    clock = expiry.Clock(home.db, "units")
    machine.run(20)
    assert apply_retention(home, clock) == 0
    machine.wall += 400 * DAY
    erased = []
    for _ in range(9):
        erased.append(apply_retention(home, clock))
        machine.run(4)
    assert (erased, expiry.doubted_leap(home.db)) == ([0, 0, 0, 2, 0, 0, 0, 0, 0], None)


def test_a_weekend_switched_off_delays_nothing(home, machine):
    clock = expiry.Clock(home.db, "units")
    machine.run(29)
    apply_retention(home, clock)
    machine.wall += 2.5 * DAY
    assert apply_retention(home) == 2


def test_expiring_ledger_bytes_shrinks_the_files_and_never_grows_them_much(home, monkeypatch):
    def size():
        return sum(path.stat().st_size for path in home.path.glob("node.db*"))

    for _ in range(40):
        ledger.append(home.db, {"kind": "update"}, os.urandom(500_000))
    home.db.value("PRAGMA wal_checkpoint(TRUNCATE)")
    before, sizes = size(), []
    home.db.sql.conn.set_trace_callback(lambda _: sizes.append(size()))
    ledger.drop_bytes_before(home.db, datetime.now(UTC) + timedelta(days=1))
    assert max(sizes) < before + 4e6 and size() < before - 15e6


def test_forget_frees_space_on_a_full_disk(home, tmp_path):
    private = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], check=False).returncode:
        pytest.skip("this system allows no mount namespaces")
    logs = write_lines(tmp_path / "logs", (chat_log(str(n), os.urandom(2000).hex(" ")) for n in range(600)))
    home.db.close()
    disk = tmp_path / "disk"
    disk.mkdir()
    script = """set -e; mount -t tmpfs -o size=48m none "$1"; cp -r "$2" "$1/node"; disk=$1 logs=$3; shift 3
                "$@" ingest "$logs" >&2
                cat /dev/zero > "$disk/filler" || true
                "$@" forget --older-than 0h --json
                df --output=avail -B1 "$disk" | tail -1"""
    command = [
        *private,
        "sh",
        "-c",
        script,
        "sh",
        disk,
        home.path,
        logs,
        *command_of("kp-node", disk / "node"),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "No space left" in done.stderr, done.stderr
    answer, free = done.stdout.rstrip().rsplit("\n", 1)
    assert json.loads(answer) == {"erased": 600, "complete": True} and int(free) > 1e6


def test_a_node_is_rekeyed_backed_up_and_restored_elsewhere(home, tmp_path):
    store(home, chat_log("a", "zebrafish"))
    home.db.close()
    path = shutil.copytree(home.path, tmp_path / "moved")
    (tmp_path / "secret").write_text("s" * 32)
    node(path, "encryption", "move-key", "--command", f"cat {tmp_path / 'secret'}")
    node(path, "encryption", "replace-key")
    node(path, "encryption", "backup-key", tmp_path / "identity")
    node(path, "backup", tmp_path / "backup")
    (tmp_path / "secret").unlink()
    assert "needs the output of" in node(path, "export", status=1).stderr
    node(tmp_path / "new", "restore", tmp_path / "backup", "--identity", tmp_path / "identity")
    assert "zebrafish" in node(tmp_path / "new", "export").stdout
