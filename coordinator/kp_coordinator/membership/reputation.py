"""KP-REP. Scores are whole hundredths, and an account holds at most one award for a reason and a subject."""

from dataclasses import dataclass
from typing import Literal

from kp_proto.clock import timestamp
from kp_proto.limits import MAX_HISTORY
from kp_runtime.database import Database

Reason = Literal["registration", "contribution", "skill", "validation"]
Tier = Literal["new", "established", "leading"]

POINTS: dict[Reason, int] = {"registration": 10, "contribution": 20, "skill": 10, "validation": 5}
ESTABLISHED_POINTS = 100
LEADING_POINTS = 1000


@dataclass(frozen=True)
class Award:
    time: str
    points: int
    reason: str


def as_score(points: int) -> float:
    return points / 100


def tier(points: int) -> Tier:
    if points >= LEADING_POINTS:
        return "leading"
    return "established" if points >= ESTABLISHED_POINTS else "new"


def points(database: Database, account: int) -> int:
    return int(database.value("SELECT points FROM accounts WHERE id = ?", [account]))


def history(database: Database, account: int) -> list[Award]:
    """The latest awards, oldest first."""
    rows = database.execute(
        """SELECT time, points, reason || iif(points < 0, ' taken back', '') FROM awards
           WHERE account = ? ORDER BY id DESC LIMIT ?""",
        [account, MAX_HISTORY],
    )
    return [Award(*row) for row in reversed(rows.fetchall())]


def register(database: Database, member_id: int) -> None:
    """Give a new member its account: that of an earlier member with its identity or name, if there is one."""
    account = database.value(
        """SELECT old.account FROM members new JOIN members old
               ON old.identity = new.identity OR old.name = new.name
           WHERE new.id = ? AND old.account IS NOT NULL
           ORDER BY old.identity = new.identity DESC, old.id DESC LIMIT 1""",
        [member_id],
    )
    account = account or database.value("INSERT INTO accounts DEFAULT VALUES RETURNING id")
    database.execute("UPDATE members SET account = ? WHERE id = ?", [account, member_id])
    settle(database, account, "registration", b"", earned=True)


def settle(database: Database, account: int, reason: Reason, subject: bytes, *, earned: bool) -> None:
    """Give the award or take it back, unless that is already so. The caller holds a transaction."""
    held = database.value(
        "SELECT coalesce(sum(points), 0) FROM awards WHERE account = ? AND subject = ? AND reason = ?",
        [account, subject, reason],
    )
    if delta := POINTS[reason] * earned - held:
        database.execute(
            "INSERT INTO awards (account, time, reason, subject, points) VALUES (?, ?, ?, ?, ?)",
            [account, timestamp(), reason, subject, delta],
        )
        database.execute("UPDATE accounts SET points = points + ? WHERE id = ?", [delta, account])
