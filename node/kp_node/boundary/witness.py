"""The coordinator as a witness: it cosigns the ledger's checkpoints, and signs for what it received."""

from collections.abc import Iterator

from kp_node.boundary import anchor, ledger
from kp_node.boundary.rpc import Coordinator
from kp_node.home import Home
from kp_proto import limits
from kp_proto.checkpoints import Note, verify_receipt
from kp_proto.errors import ProtocolError
from kp_proto.identity import identity_of
from kp_proto.wire.witness_pb2 import CosignRequest, CosignResponse, Receipt, TestifyRequest, Testimony

_RECEIPT_BYTES = 128  # at most, for its signature and for each message


def exchange(home: Home, coordinator: Coordinator) -> None:
    """Have the ledger cosigned, and collect receipts. Sharing stops if the witness has seen more of it."""
    db = home.db
    current = anchor.advance(home)
    seen = [note for note in latest_notes(coordinator) if note.checkpoint.epoch == current.epoch]
    for note in seen:
        # Only what this node signed counts, so the witness cannot stop it by lying.
        note.verify_node(anchor.identities(home).get(note.checkpoint.signer, b""))
        if not ledger.reaches(db, note.checkpoint):
            anchor.stop(home, f"the witness holds {note.checkpoint.size} entries that this ledger does not")
    old_size = next((note.checkpoint.size for note in seen if note.checkpoint.origin == current.origin), 0)
    if current.size >= old_size and not _is_witnessed(home, current.size, coordinator.membership.witness):
        proof = ledger.consistency_proof(db, old_size, current.size)
        request = CosignRequest(note=current.signed(home.keys.identity), proof=proof)
        text = coordinator.call("Witness/Cosign", request, CosignResponse).note
        note = Note.parse(text)
        note.verify_node(identity_of(home.keys.identity))
        note.verify_witness(coordinator.membership.witness)
        if note.checkpoint != current:
            raise ProtocolError("the witness cosigned another checkpoint")
        db.execute(
            "INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?)", (current.size, current.origin, text)
        )
    for receipt in receipts(home, coordinator, db.value("SELECT coalesce(max(received), 0) FROM receipts")):
        if db.value("SELECT total(length(receipt)) FROM receipts") > _RECEIPT_BYTES * 2 * _room(home):
            raise ProtocolError("the coordinator has sent far more receipts than the node has sent messages")
        db.execute(
            "INSERT OR IGNORE INTO receipts VALUES (?, ?)", (receipt.last, receipt.SerializeToString())
        )


def latest_notes(coordinator: Coordinator) -> list[Note]:
    """The last checkpoint that the witness cosigned for each epoch of this member's ledger."""
    request = TestifyRequest(after=2**63 - 1)
    notes = [Note.parse(text) for text in coordinator.call("Witness/Testify", request, Testimony).notes]
    for note in notes:
        note.verify_witness(coordinator.membership.witness)
    return notes


def receipts(home: Home, coordinator: Coordinator, after: int) -> Iterator[Receipt]:
    """The coordinator's signed record of this member's messages, past the one that it numbered `after`."""
    room = _room(home)
    while True:
        receipt = coordinator.call("Witness/Testify", TestifyRequest(after=after), Testimony).receipt
        if not receipt.messages:
            return
        verify_receipt(receipt, coordinator.membership.witness)
        if receipt.ByteSize() > _RECEIPT_BYTES * (1 + len(receipt.messages)):
            raise ProtocolError("the coordinator's receipt is larger than its messages need")
        room -= len(receipt.messages)
        if not after < receipt.last < 2**63 or room < 0:
            raise ProtocolError("the coordinator's receipts do not follow on from each other, or never end")
        after = receipt.last
        yield receipt


def _is_witnessed(home: Home, size: int, witness: bytes) -> bool:
    """Whether the witness's present key has cosigned a ledger of this size."""
    notes = home.db.execute("SELECT note FROM checkpoints WHERE size >= ?", (size,)).fetchall()
    return size == 0 or any(Note.parse(note).names_witness(witness) for (note,) in notes)


def _room(home: Home) -> int:
    return ledger.size(home.db) + limits.MAX_UNLISTED_RECEIPTS
