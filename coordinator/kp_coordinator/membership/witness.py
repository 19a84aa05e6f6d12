"""The coordinator as a witness: it cosigns a ledger only as it grows, and signs for every message it got."""

import hashlib
import threading
import time
from collections import deque

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kp_proto import limits, merkle
from kp_proto.checkpoints import Note, cosign, sign_receipt
from kp_proto.clock import timestamp
from kp_proto.errors import ConflictError, ProtocolError
from kp_proto.wire.witness_pb2 import CosignRequest, CosignResponse, Receipt, Received, Testimony
from kp_runtime.database import Database

_RECEIPT_MICROSECONDS = limits.RECEIPT_DAYS * 86_400 * 10**6


class Witness:
    def __init__(self, database: Database, key: Ed25519PrivateKey) -> None:
        self._database, self._key = database, key
        self.unsaved: deque[tuple[bytes, bytes, str]] = deque()
        self._saving = threading.Lock()

    def receive(self, identity: bytes, body: bytes) -> None:
        """Note a content message, whatever becomes of it. A round does not wait for the disk."""
        self.unsaved.append((identity, hashlib.sha256(body).digest(), timestamp()))

    def save(self) -> None:
        """Messages leave the queue only once they are committed, so a full disk loses none."""
        with self._saving:
            batch = self.unsaved.copy()
            with self._database.transaction():
                self._database.sql.conn.executemany(
                    """INSERT OR IGNORE INTO received
                       SELECT max(coalesce(max(number), 0) + 1, ?), ?, ?, ? FROM received""",
                    [(time.time_ns() // 1000, *message) for message in batch],
                )
            for _ in batch:
                self.unsaved.popleft()

    def cosign(self, identity: bytes, request: CosignRequest) -> CosignResponse:
        database, note = self._database, Note.parse(request.note)
        note.verify_node(identity)
        new = note.checkpoint
        with database.transaction():
            if last := database.value("SELECT note FROM witnessed WHERE origin = ?", (new.origin,)):
                old = Note.parse(last).checkpoint
                try:
                    merkle.verify_consistency(old.size, old.root, new.size, new.root, request.proof)
                except ProtocolError as error:
                    raise ConflictError(str(error)) from None
            elif len(self._notes(identity)) >= limits.MAX_EPOCHS:
                raise ConflictError(f"a ledger has at most {limits.MAX_EPOCHS} epochs")
            if len(note.signatures) > 1:
                raise ProtocolError("a checkpoint comes with its node's signature alone")
            signed = cosign(request.note, self._key, int(time.time()))
            database.execute(
                "INSERT OR REPLACE INTO witnessed VALUES (?, ?, ?)", (new.origin, identity, signed)
            )
        return CosignResponse(note=signed)

    def cosign_again(self) -> None:
        """After the key was replaced: put its signature on every checkpoint in place of the old one's."""
        with self._database.transaction():
            for origin, note in self._database.execute("SELECT origin, note FROM witnessed").fetchall():
                signed = cosign("".join(note.splitlines(keepends=True)[:-1]), self._key, int(time.time()))
                self._database.execute("UPDATE witnessed SET note = ? WHERE origin = ?", (signed, origin))

    def testify(self, identity: bytes, after: int) -> Testimony:
        if self.unsaved:
            self.save()
        self._prune(identity, after)
        rows = self._database.execute(
            """SELECT number, sha256, time FROM received INDEXED BY received_by_identity
               WHERE identity = ? AND number > ? ORDER BY number LIMIT ?""",
            (identity, min(after, 2**63 - 1), limits.MAX_RECEIPT_MESSAGES),
        ).fetchall()
        receipt = None
        if rows:
            messages = [Received(sha256=sha256, time=at) for _, sha256, at in rows]
            receipt = Receipt(identity=identity, last=rows[-1][0], messages=messages)
            sign_receipt(receipt, self._key)
        return Testimony(notes=self._notes(identity), receipt=receipt)

    def _prune(self, identity: bytes, collected: int) -> None:
        """Drop the messages that came long before the one up to which the member holds signed receipts.

        A member cannot hasten this: it must name a message of its own, and the numbers are our clock's.
        """
        database, ours = self._database, "FROM received INDEXED BY received_by_identity WHERE identity = ?"
        cutoff = collected - _RECEIPT_MICROSECONDS
        if (
            collected < 2**63
            and database.value(f"SELECT 1 {ours} AND number = ?", (identity, collected))
            and database.value(f"SELECT 1 {ours} AND number < ? LIMIT 1", (identity, cutoff))
        ):
            database.execute(f"DELETE {ours} AND number < ?", (identity, cutoff))

    def _notes(self, identity: bytes) -> list[str]:
        query = "SELECT note FROM witnessed WHERE identity = ?"
        return [note for (note,) in self._database.execute(query, (identity,))]
