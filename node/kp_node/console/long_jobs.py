"""Work that reads the whole ledger. It runs in a process of its own, so that it slows no agent's request."""

import json
import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from kp_node.audit.report import write_report
from kp_node.audit.selection import Filter
from kp_node.audit.streams import write_csv
from kp_node.audit.verification import verify
from kp_node.base import actors
from kp_node.base.failures import describe_failure
from kp_node.home import Home
from kp_node.store import journal
from kp_proto.errors import KPError

Job = Literal["verify", "verify online", "csv", "report"]

_NICENESS = 5


class JobError(KPError):
    code = "JOB_ERROR"


def run(home: Home, job: Job, wanted: Filter | None = None, output: Path | None = None) -> None:
    order = json.dumps([str(home.path), actors.current(), job, asdict(wanted or Filter()), str(output)])
    command = [sys.executable, "-P", "-m", __name__]
    done = subprocess.run(command, input=order, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise JobError(done.stderr.strip() or f"the job ended with status {done.returncode}")


def _do(home: Home, job: Job, wanted: Filter, output: Path) -> None:
    if job == "csv":
        with output.open("w", encoding="utf-8-sig", newline="") as file:  # the mark is for spreadsheets
            write_csv(home.db, wanted, file)
        journal.record(home.db, "ledger exported", "CSV", {"since": wanted.since, "until": wanted.until})
    elif job == "report":
        write_report(home, output, wanted.since, wanted.until, act=False)  # an auditor changes nothing
    else:
        verify(home, online=job == "verify online")


def _main() -> None:
    os.nice(_NICENESS)
    path, actor, job, wanted, output = json.load(sys.stdin)
    try:
        with actors.acting_as(actor):
            _do(Home(Path(path)), job, Filter(**wanted), Path(output))
    except Exception as error:
        sys.exit(describe_failure(error))


if __name__ == "__main__":
    _main()
