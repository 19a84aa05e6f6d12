"""What the coordinator's operator can do to the pool."""

from kp_coordinator.membership import members
from kp_coordinator.pool import entries, parts, votes
from kp_proto.errors import ConflictError, NotFoundError
from kp_runtime.database import Database

_BATCH = 500  # parts or votes purged in one hold of the write lock, which rounds need too


def text(database: Database, entry_id: str) -> str:
    """What an entry says, even while it is quarantined. For a generated pattern, its tools."""
    _subject(database, entry_id)
    found = database.value(
        "SELECT coalesce(nullif(content, ''), iif(origin = 'release', name, CAST(source AS TEXT))) "
        "FROM pool_entries WHERE id = ?",
        [entry_id],
    )
    if found is None:
        raise NotFoundError(f"{entry_id} was withdrawn or removed, and its text deleted")
    return str(found)


def remove(database: Database, entry_id: str) -> None:
    """Delete an entry and its copies under other ids, and refuse its content from now on."""
    with entries.changing(database):
        subject = _subject(database, entry_id)
        database.execute("INSERT OR REPLACE INTO pool_blocks VALUES (?, 'removed')", [subject])
        for entry, account in entries.holders(database, subject):
            parts.drop(database, entry, account)
    entries.erase_deleted_text(database)


def lift(database: Database, entry_id: str) -> None:
    """End a quarantine, or the refusal that follows a removal. Those who voted against are overruled."""
    with entries.changing(database):
        subject = _subject(database, entry_id)
        if not database.execute("DELETE FROM pool_blocks WHERE subject = ?", [subject]).rowcount:
            raise ConflictError(f"{entry_id} is neither quarantined nor removed")
        database.execute("UPDATE pool_votes SET overruled = 1 WHERE subject = ? AND NOT valid", [subject])
        entries.settle_holders(database, subject)
        entries.refresh(database, subject)


def purge(database: Database, name: str) -> tuple[int, int]:
    """Delete a member's parts and votes, and return how many of each. If it is cut short, run it again."""
    account = members.account_of(database, name)
    held = database.execute(
        "SELECT entry FROM pool_parts WHERE account = ? ORDER BY entry", [account]
    ).fetchall()
    cast = database.execute("SELECT subject FROM pool_votes WHERE account = ?", [account]).fetchall()
    for start in range(0, max(len(held), len(cast)), _BATCH):
        with entries.changing(database):
            for (entry,) in held[start : start + _BATCH]:
                parts.drop(database, entry, account)
            for (subject,) in cast[start : start + _BATCH]:
                votes.cancel(database, subject, account)
                entries.refresh(database, subject)
    entries.erase_deleted_text(database)
    return len(held), len(cast)


def _subject(database: Database, entry_id: str) -> bytes:
    if not (subject := entries.subject_of(database, entry_id)):
        raise NotFoundError(f"the pool has no entry {entry_id}: `kp-coordinator pool` lists them")
    return subject
