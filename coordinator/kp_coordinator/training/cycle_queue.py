"""Requests for cycles. `train` adds and follows them; the daemon runs them in order, one at a time."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime

from kp_coordinator.base.home import Home
from kp_coordinator.training import models
from kp_proto.clock import timestamp
from kp_proto.errors import NotFoundError
from kp_proto.limits import MAX_CYCLE_RECORDS
from kp_runtime.database import Database
from kp_runtime.files import daemon_is_running

STOPPED = "the coordinator stopped"

_FOLLOW_SECONDS = 0.1


@dataclass(frozen=True)
class Request:
    id: int
    model: str
    rounds: int | None  # None leaves it to the daemon's settings


@dataclass(frozen=True)
class Report:
    """A cycle that ran far enough. `members` took part in it, and `rounds` counts the void ones too.

    A round is void when a reply is missing, or when its sum is impossible.
    """

    model: str
    version: int
    note: str
    rounds: int
    void_rounds: int
    impossible_rounds: int
    members: list[str]
    dropped: list[str]
    refused: dict[str, str]
    seconds_per_round: float
    offer_seconds: float
    usable_data: bool = True
    """False if the members' conversations were too few to be told from the noise, or there were none."""
    published: bool = True
    """False if the model is as it was, and `version` is the one that it already had."""


@dataclass(frozen=True)
class Attendance:
    """One member's part in a cycle: the rounds that it answered, and why it was missing at the end."""

    rounds: int
    absence: str | None


@dataclass(frozen=True)
class Past:
    """A cycle that has ended. `version` is the one that it published, if any."""

    model: str
    finished_at: str
    version: int | None
    error: str | None
    attendance: dict[str, Attendance]


@dataclass(frozen=True)
class Outcome:
    model: str
    report: Report | None
    error: str | None


def submit(
    database: Database, name: str | None, rounds: int | None, now: datetime | None = None
) -> list[int]:
    """Ask for a cycle of one model, or of each in turn."""
    with database.transaction():
        chosen = models.listings(database) if name is None else [models.find(database, name)]
        if not chosen:
            raise NotFoundError("there is no model to train: run `kp-coordinator models add SKILL.md`")
        insert = "INSERT INTO cycles (model, rounds, requested_at) VALUES (?, ?, ?) RETURNING id"
        return [database.value(insert, [model.name, rounds, timestamp(now)]) for model in chosen]


def is_busy(database: Database, model: str | None = None) -> bool:
    open_ = "SELECT 1 FROM cycles WHERE finished_at IS NULL AND model = coalesce(?, model) LIMIT 1"
    return bool(database.value(open_, [model]))


def claim(database: Database) -> Request | None:
    rows = database.execute(
        """UPDATE cycles SET started_at = ? WHERE id = (SELECT min(id) FROM cycles WHERE finished_at IS NULL)
           RETURNING id, model, rounds""",
        [timestamp()],
    ).fetchall()
    return Request(*rows[0]) if rows else None


def note_progress(database: Database, id_: int, line: str) -> None:
    database.execute("UPDATE cycles SET progress = ? WHERE id = ?", [line, id_])


def note_attendance(database: Database, id_: int, attendance: Mapping[str, Attendance]) -> None:
    stored = json.dumps({name: asdict(part) for name, part in attendance.items()})
    database.execute("UPDATE cycles SET attendance = ? WHERE id = ?", [stored, id_])


def recent(database: Database, count: int) -> list[Past]:
    """The last cycles that were started, newest first."""
    rows = database.execute(
        """SELECT model, finished_at, iif(report ->> 'published' IS 0, NULL, report ->> 'version'),
                  coalesce(error, iif(report ->> 'usable_data' IS 0, 'it had no usable data', NULL)),
                  coalesce(attendance, '{}')
           FROM cycles WHERE finished_at IS NOT NULL AND started_at IS NOT NULL ORDER BY id DESC LIMIT ?""",
        [count],
    )
    return [
        Past(
            model, at, version, error, {name: Attendance(**part) for name, part in json.loads(parts).items()}
        )
        for model, at, version, error, parts in rows
    ]


def finish(database: Database, id_: int, report: Report | None, error: str | None) -> None:
    database.execute(
        "UPDATE cycles SET finished_at = ?, report = ?, error = ? WHERE id = ? AND finished_at IS NULL",
        [timestamp(), json.dumps(asdict(report)) if report else None, error, id_],
    )
    database.execute(
        """DELETE FROM cycles
           WHERE id <= ? AND finished_at IS NOT NULL AND id NOT IN (SELECT cycle FROM drafts)""",
        [id_ - MAX_CYCLE_RECORDS],
    )


def withdraw(database: Database, ids: Sequence[int]) -> None:
    """Take back the requests that have not started."""
    database.execute(
        """UPDATE cycles SET finished_at = ?, error = 'withdrawn'
           WHERE id IN (SELECT value FROM json_each(?)) AND started_at IS NULL AND finished_at IS NULL""",
        [timestamp(), json.dumps(ids)],
    )


def abandon_all(database: Database) -> None:
    """Fail every open request. A cycle spends privacy budget, so none starts by itself after a restart."""
    database.execute(
        "UPDATE cycles SET finished_at = ?, error = ? WHERE finished_at IS NULL", [timestamp(), STOPPED]
    )


def follow(home: Home, id_: int, tell: Callable[[str], None]) -> Outcome:
    """Pass on a request's progress until it ends, or its daemon does."""
    told = None
    while True:
        if not daemon_is_running(home.path):
            finish(home.database, id_, None, STOPPED)
        (row,) = home.database.rows("SELECT * FROM cycles WHERE id = ?", [id_])
        if row["progress"] != told:
            told = row["progress"]
            tell(f"{row['model']}: {told}")
        if row["finished_at"]:
            report = Report(**json.loads(row["report"])) if row["report"] else None
            return Outcome(row["model"], report, row["error"])
        time.sleep(_FOLLOW_SECONDS)
