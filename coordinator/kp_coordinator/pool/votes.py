"""Validation votes, and the quarantine that enough of them bring."""

from kp_coordinator.membership import reputation
from kp_coordinator.pool import arrivals, entries
from kp_proto.errors import ConflictError, NotFoundError
from kp_proto.limits import MAX_VOTE_POINTS
from kp_proto.wire.pool_pb2 import Ballot
from kp_runtime.database import Database

QUARANTINE_POINTS = 150  # more than any one vote


def vote(database: Database, account: int, ballot: Ballot) -> None:
    arrivals.check_entry_id(ballot.entry_id)
    with entries.changing(database):
        subject = entries.subject_of(database, ballot.entry_id)
        cast = database.value(
            "SELECT valid FROM pool_votes WHERE subject = ? AND account = ?", [subject, account]
        )
        if cast == ballot.valid:  # a repeat is accepted even if the vote itself quarantined the entry
            return
        if not (
            subject
            and database.value("SELECT content != '' FROM pool_entries WHERE id = ?", [ballot.entry_id])
        ):
            raise NotFoundError(f"{ballot.entry_id} is not in the pool: it may be withdrawn or quarantined")
        if any(holder == account for _, holder in entries.holders(database, subject)):
            raise ConflictError(f"this member has a part in {ballot.entry_id}, and so no vote on it")
        database.execute(
            "INSERT INTO pool_votes (subject, account, valid) VALUES (?, ?, ?) "
            "ON CONFLICT DO UPDATE SET valid = excluded.valid",
            [subject, account, ballot.valid],
        )
        if not ballot.valid and _is_voted_down(database, subject):
            database.execute("INSERT INTO pool_blocks VALUES (?, 'quarantined')", [subject])
            entries.settle_holders(database, subject)
        reputation.settle(database, account, "validation", subject, earned=True)
        entries.refresh(database, subject)


def cancel(database: Database, subject: bytes, account: int) -> None:
    """Delete a member's vote, if it cast one, and take back what it earned."""
    if database.execute(
        "DELETE FROM pool_votes WHERE subject = ? AND account = ?", [subject, account]
    ).rowcount:
        reputation.settle(database, account, "validation", subject, earned=False)


def _is_voted_down(database: Database, subject: bytes) -> bool:
    """Votes weigh what their members' scores are now, and a revoked member's weighs nothing."""
    rows = database.execute(
        """SELECT valid, sum(min(points, ?)) FROM pool_votes JOIN accounts ON id = account
           WHERE subject = ? AND (valid OR NOT overruled)
               AND account IN (SELECT account FROM members WHERE revoked_at IS NULL)
           GROUP BY valid""",
        [MAX_VOTE_POINTS, subject],
    )
    weights: dict[bool, int] = {False: 0, True: 0} | dict(rows)
    return weights[False] >= QUARANTINE_POINTS and weights[False] > weights[True]
