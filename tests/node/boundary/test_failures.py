"""A failure at each write between the charge and the socket: nothing is ever sent unlisted or uncharged."""

import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from kp_node.audit import entries
from kp_node.audit.verification import verify
from kp_node.boundary import ledger
from kp_node.home import Home
from tests.node.boundary.scripted import Member, plan_of, round_of

pytestmark = pytest.mark.slow

WRITES = ("BEGIN", "INSERT", "UPDATE", "COMMIT")
SURVIVED = 3


def send_a_round(home, fail_at, fail):
    """Runs in a child. The file `wire` stands for the socket."""
    member, plan, writes = Member(home), plan_of(), count()
    cohort = member.join(plan)

    def failing(function, is_write=lambda *_: True):
        def wrapped(*arguments):
            if is_write(*arguments) and next(writes) == fail_at:
                fail()
            return function(*arguments)

        return wrapped

    home.db.sql.execute = failing(home.db.sql.execute, lambda sql, *_: sql.lstrip().startswith(WRITES))
    home.db.sql.commit, os.fsync = failing(home.db.sql.commit), failing(os.fsync)
    try:
        reply = member.ask(round_of(plan, cohort))
        member.gate.release(reply, reply.SerializeToString())
        (home.path / "wire").write_bytes(reply.SerializeToString())
    finally:
        os._exit(SURVIVED if next(writes) <= fail_at else 0)


def disk_full():
    raise OSError("No space left on device")


def run_every_failure(source, folder, how):
    import kp_node.learning.training_set  # noqa: F401  (once, for every child)
    from kp_node.learning import noise

    noise.table()
    for fail_at in range(100):
        path = shutil.copytree(source, folder / str(fail_at), ignore=shutil.ignore_patterns("encoder"))
        (path / "encoder").symlink_to(source / "encoder")
        if not (child := os.fork()):
            send_a_round(Home(path), fail_at, disk_full if how == "error" else lambda: os._exit(0))
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == SURVIVED:
            return


@pytest.mark.parametrize("how", ["error", "crash"])
def test_a_failure_at_each_write(new_member, tmp_path, how):
    source = new_member()
    source.db.close()
    program = f"from {__name__} import *; run_every_failure(*map(Path, sys.argv[1:]), {how!r})"
    subprocess.run(
        [sys.executable, "-c", program, source.path, tmp_path],
        cwd=Path(__file__).parents[3],
        check=True,
        timeout=200,
    )

    outcomes = set()
    for path in tmp_path.iterdir():
        home = Home(path)
        charges = [entry["charge"]["rho"] for entry in entries.read_all(home.db) if "charge" in entry]
        assert Member(home).spent() == [sum(charges)] * 5
        if sent := (path / "wire").exists():
            assert ledger.entry_of(home.db, (path / "wire").read_bytes())
        assert verify(home)["ok"]
        outcomes.add((bool(charges), sent))
    assert len(list(tmp_path.iterdir())) > 12
    assert outcomes >= {(False, how == "error"), (True, False), (True, True)}
