"""An index of the ledger's entries that the coordinator's receipts name."""

from google.protobuf.message import DecodeError

from kp_node.store import facts
from kp_proto.wire.witness_pb2 import Receipt
from kp_runtime.database import Database

_INDEXED = "receipts_indexed"
_MESSAGES_AT_ONCE = 5000  # so that the gate never waits long for the write lock


def index_receipts(db: Database) -> None:
    """Note the entries that new receipts name. Call it outside a snapshot, since it may write."""
    query = """SELECT received, receipt FROM receipts WHERE received > ?1
               AND received < (SELECT min(received) FROM receipts WHERE received > ?1) + ?2
               ORDER BY received"""
    while new := db.execute(query, (facts.read(db, _INDEXED) or 0, _MESSAGES_AT_ONCE)).fetchall():
        with db.transaction():
            db.sql.conn.executemany(
                "INSERT OR IGNORE INTO receipted SELECT number, ? FROM ledger WHERE sha256 = ?",
                (message for _, stored in new for message in _messages(stored)),
            )
            facts.write(db, _INDEXED, new[-1][0])


def _messages(stored: bytes) -> list[tuple[str, str]]:
    try:
        return [(message.time, message.sha256.hex()) for message in Receipt.FromString(stored).messages]
    except DecodeError:
        return []
