"""Members' parts in the pool: adding them, and taking them back. No call touches another member's part,
unless that part squats on a generated pattern's id.
"""

from kp_coordinator.pool import arrivals, catalogue, entries, votes
from kp_coordinator.pool.arrivals import Arrival
from kp_proto.errors import ConflictError, NotFoundError
from kp_proto.limits import MAX_MEMBER_BYTES, MAX_MEMBER_PARTS, MAX_POOL_ENTRIES, MIB
from kp_proto.wire.pool_pb2 import Contribution, PatternRelease, Withdrawal
from kp_runtime.database import Database


def release(database: Database, account: int, message: PatternRelease) -> None:
    if not (patterns := arrivals.of_release(message)):
        return
    with entries.changing(database):
        if not _is_new(database, account, message.id):
            return
        for pattern in patterns:
            # A blocked pattern must not cost the member the rest of its release.
            if entries.block_of(database, pattern.subject) != "removed":
                _evict_squatter(database, pattern)
                _add(database, account, pattern, message.reward_eligible)
        _check_room(database, account)


def contribute(database: Database, account: int, message: Contribution) -> None:
    arrival = arrivals.of_contribution(message)
    with entries.changing(database):
        if not _is_new(database, account, message.id):
            return
        # An id keeps its subject even after a withdrawal, so nobody can put other text under a known id.
        if entries.subject_of(database, arrival.id) not in (None, arrival.subject):
            raise ConflictError(f"{arrival.id} is the id of other content: share this under an id of its own")
        if state := entries.block_of(database, arrival.subject):
            raise ConflictError(f"this content was {state}: only the coordinator's operator can let it back")
        _add(database, account, arrival, message.reward_eligible)
        _check_room(database, account)


def withdraw(database: Database, account: int, message: Withdrawal) -> None:
    """It is no error if the part is already gone, or the pool holds no such entry."""
    arrivals.check_entry_id(entry_id := message.entry_id)
    with entries.changing(database):
        holders = _accounts(database, "pool_parts", entry_id)
        if account in holders:
            drop(database, entry_id, account)
        elif holders and account not in _accounts(database, "pool_former_parts", entry_id):
            raise NotFoundError(f"this member has no part in {entry_id}, and cannot withdraw another's")
    entries.erase_deleted_text(database)


def drop(database: Database, entry_id: str, account: int) -> None:
    """Delete a part, and take back what it earned. The caller holds a transaction."""
    database.execute("DELETE FROM pool_parts WHERE entry = ? AND account = ?", [entry_id, account])
    database.execute("INSERT OR IGNORE INTO pool_former_parts VALUES (?, ?)", [entry_id, account])
    if subject := entries.subject_of(database, entry_id):
        entries.settle(database, subject, account)
        entries.refresh(database, subject)


def _accounts(database: Database, table: str, entry_id: str) -> list[int]:
    return [row[0] for row in database.execute(f"SELECT account FROM {table} WHERE entry = ?", [entry_id])]


def _is_new(database: Database, account: int, message_id: bytes) -> bool:
    return (
        database.execute("INSERT OR IGNORE INTO pool_receipts VALUES (?, ?)", [account, message_id]).rowcount
        > 0
    )


def _evict_squatter(database: Database, pattern: Arrival) -> None:
    """Anyone can work out a generated id in advance, and no authored unit has one by chance."""
    if entries.subject_of(database, pattern.id) not in (None, pattern.subject):
        for account in _accounts(database, "pool_parts", pattern.id):
            drop(database, pattern.id, account)


def _add(database: Database, account: int, arrival: Arrival, reward_eligible: bool) -> None:
    database.execute(
        f"""INSERT INTO pool_entries (id, origin, subject, change, day, name, source)
            VALUES (?, ?, ?, {entries.NEXT_CHANGE}, ?, ?, ?)
            ON CONFLICT (id) DO UPDATE SET (origin, subject, day, name, source) =
                (excluded.origin, excluded.subject, excluded.day, excluded.name, excluded.source)
            WHERE source IS NULL""",
        [arrival.id, arrival.origin, arrival.subject, arrivals.today(), arrival.name, arrival.source],
    )
    database.execute(
        """INSERT INTO pool_parts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
               reward_eligible = reward_eligible OR excluded.reward_eligible,
               domain = excluded.domain,
               uses = uses + excluded.uses,
               rated_uses = rated_uses + excluded.rated_uses,
               successes = successes + excluded.successes,
               timed_uses = timed_uses + excluded.timed_uses,
               total_ms = total_ms + excluded.total_ms""",
        [arrival.id, account, len(arrival.source), reward_eligible, *arrival.part],
    )
    votes.cancel(database, arrival.subject, account)  # or voting first would be a way to vote on one's own
    entries.settle(database, arrival.subject, account)
    entries.refresh(database, arrival.subject)


def _check_room(database: Database, account: int) -> None:
    held = "SELECT count(*), total(size) FROM pool_parts WHERE account = ?"
    count, size = database.execute(held, [account]).fetchall()[0]
    if count > MAX_MEMBER_PARTS or size > MAX_MEMBER_BYTES:
        raise ConflictError(
            f"a member has at most {MAX_MEMBER_PARTS} entries and {MAX_MEMBER_BYTES // MIB} MiB in the pool: "
            "withdraw some"
        )
    if catalogue.size(database) > MAX_POOL_ENTRIES:
        raise ConflictError(
            f"the pool is full, at {MAX_POOL_ENTRIES} entries: tell the coordinator's operator"
        )
