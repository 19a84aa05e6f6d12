"""Messages for the pool. Each is admitted once, and its bytes are then resent until they are delivered."""

import logging
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from kp_node.boundary import ledger
from kp_node.boundary.messages import KINDS, PoolMessage
from kp_node.boundary.rpc import Coordinator
from kp_node.home import Home
from kp_node.store import journal
from kp_proto.clock import timestamp
from kp_proto.errors import ForbiddenError, NotFoundError, RateLimitError, ValidationError
from kp_proto.wire import pool_pb2
from kp_runtime.database import Database

log = logging.getLogger(__name__)


@dataclass
class Delivery:
    delivered: list[int] = field(default_factory=list)
    dropped: dict[int, str] = field(default_factory=dict)
    """The entries that the gate or the coordinator refused for good, and why."""
    waiting_until: str | None = None
    """Set when the coordinator's rate limit holds the rest back."""


def post(home: Home, coordinator: Coordinator, message: PoolMessage) -> int:
    """Admit a message and queue it, in one transaction. Returns its number in the ledger."""
    with home.db.transaction():
        coordinator.gate.admit(message)
        number = ledger.size(home.db)
        home.db.execute("INSERT INTO outbox (number) VALUES (?)", (number,))
        return number


def size(db: Database) -> int:
    return int(db.value("SELECT count(*) FROM outbox"))


def deliver(home: Home, coordinator: Coordinator) -> Delivery:
    """Send what is queued, in order. If the coordinator cannot be reached, it stays queued."""
    db, delivery = home.db, Delivery()
    home.apply_policy()  # a changed policy takes its skill's releases out of the queue
    while queued := db.execute(
        """SELECT number, not_before, kind, body FROM outbox JOIN ledger USING (number)
           JOIN ledger_bytes USING (number) ORDER BY number LIMIT 1"""
    ).fetchall():
        [(number, not_before, kind, body)] = queued
        if not_before > timestamp():
            delivery.waiting_until = not_before
            break
        message = KINDS[kind]
        assert issubclass(message, PoolMessage)
        try:
            coordinator.call(message.method, message.request_type.FromString(body), pool_pb2.Accepted)
        except RateLimitError as limit:
            until = timestamp(datetime.now(UTC) + timedelta(seconds=limit.retry_after))
            db.execute("UPDATE outbox SET not_before = ? WHERE number = ?", (until, number))
            continue
        except (ForbiddenError, ValidationError, NotFoundError) as refusal:
            log.warning("entry %d was not taken: %s", number, refusal)
            delivery.dropped[number] = str(refusal)
            journal.record_refusal(db, number, str(refusal))
        else:
            delivery.delivered.append(number)
        db.execute("DELETE FROM outbox WHERE number = ?", (number,))
    return delivery
