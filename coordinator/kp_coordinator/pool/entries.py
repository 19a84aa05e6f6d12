"""What follows from the parts, votes and blocks: the text that mirrors get, and the awards.

Whoever changes one of those three calls `refresh` in the same transaction.
"""

import hmac
import json
from collections.abc import Iterator
from contextlib import contextmanager

from kp_coordinator.base.schema import advance_revision
from kp_coordinator.membership import reputation
from kp_coordinator.pool.merge import Part, common_domain, merge
from kp_proto.patterns import as_unit
from kp_proto.units import Unit, load_unit
from kp_proto.wire.pool_pb2 import PatternRelease
from kp_runtime.database import Database

NEXT_CHANGE = "(SELECT coalesce(max(change), 0) + 1 FROM pool_entries)"


@contextmanager
def changing(database: Database) -> Iterator[None]:
    """A transaction that ends waiting Syncs, if it wrote anything."""
    with database.transaction():
        before = database.sql.conn.total_changes
        yield
        if database.sql.conn.total_changes != before:
            advance_revision(database)


def erase_deleted_text(database: Database) -> None:
    """`secure_delete` clears the database's pages, but their older copies stay in the write-ahead log."""
    database.value("PRAGMA wal_checkpoint(TRUNCATE)")


def subject_of(database: Database, entry_id: str) -> bytes | None:
    subject: bytes | None = database.value("SELECT subject FROM pool_entries WHERE id = ?", [entry_id])
    return subject


def block_of(database: Database, subject: bytes) -> str | None:
    state: str | None = database.value("SELECT state FROM pool_blocks WHERE subject = ?", [subject])
    return state


def holders(database: Database, subject: bytes) -> list[tuple[str, int]]:
    """The entry and the account of every part in a subject."""
    parts = "SELECT entry, account FROM pool_entries JOIN pool_parts ON entry = id WHERE subject = ?"
    return database.execute(parts, [subject]).fetchall()


def settle(database: Database, subject: bytes, account: int) -> None:
    """A member holds a subject's award for as long as it has an eligible part that is not blocked."""
    origin, eligible = database.execute(
        """SELECT origin, max(reward_eligible) FROM pool_entries
           LEFT JOIN pool_parts ON entry = id AND account = ? WHERE subject = ?""",
        [account, subject],
    ).fetchall()[0]
    earned = bool(eligible) and not block_of(database, subject)
    reputation.settle(
        database, account, "skill" if origin == "skill" else "contribution", subject, earned=earned
    )


def settle_holders(database: Database, subject: bytes) -> None:
    for account in {account for _, account in holders(database, subject)}:
        settle(database, subject, account)


def refresh(database: Database, subject: bytes) -> None:
    """Bring a subject's entries up to date. One that has not changed is not mirrored again."""
    blocked = block_of(database, subject)
    votes = database.execute("SELECT account, valid FROM pool_votes WHERE subject = ?", [subject])
    tally = json.dumps([sorted(holders(database, subject)), sorted(votes)])
    found = "SELECT id, origin, day, source FROM pool_entries WHERE subject = ? AND source IS NOT NULL"
    for id_, origin, day, source in database.execute(found, [subject]).fetchall():
        rows = database.execute(
            f"SELECT {', '.join(Part._fields)} FROM pool_parts WHERE entry = ? ORDER BY rowid", [id_]
        )
        parts = list(map(Part._make, rows))
        if not parts:
            database.execute("UPDATE pool_entries SET name = NULL, source = NULL WHERE id = ?", [id_])
        if blocked or not parts:
            content = ""
        elif origin == "skill":
            content = source.decode()
        else:
            unit = _merged(source, parts, day) if origin == "release" else load_unit(source)
            unit.metadata.validated_by = _validators(database, subject, id_) or None
            content = unit.to_json()
        database.execute(
            f"UPDATE pool_entries SET content = :content, tally = :tally, change = {NEXT_CHANGE} "
            "WHERE id = :id AND (content != :content OR (content != '' AND tally IS NOT :tally))",
            {"content": content, "tally": tally, "id": id_},
        )


def _merged(source: bytes, parts: list[Part], day: str) -> Unit:
    release, pattern = PatternRelease.FromString(source), merge(parts)
    pattern.stages.extend(release.patterns[0].stages)
    return as_unit(release.skill, common_domain(parts), pattern, day)


def _validators(database: Database, subject: bytes, entry_id: str) -> list[str]:
    """Pseudonyms that differ from entry to entry, sorted so that their order says nothing either."""
    votes = database.execute(
        "SELECT secret, account FROM pool_votes, pool WHERE subject = ? AND valid", [subject]
    )
    tags = (hmac.digest(secret, f"{entry_id} {account}".encode(), "sha256") for secret, account in votes)
    return sorted(f"kp:validator:{tag[:16].hex()}" for tag in tags)
