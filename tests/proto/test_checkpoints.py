import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kp_proto.checkpoints import Checkpoint, Note, cosign, origin_of, sign_receipt, verify_receipt
from kp_proto.errors import ProtocolError
from kp_proto.identity import identity_of
from kp_proto.wire.witness_pb2 import Receipt, Received

NODE, WITNESS = (Ed25519PrivateKey.from_private_bytes(bytes([seed]) * 32) for seed in (1, 2))
CHECKPOINT = Checkpoint(origin_of(identity_of(NODE), "0" * 16), 42, bytes(range(32)))
NOTE = cosign(CHECKPOINT.signed(NODE), WITNESS, 1_800_000_000)


def opened(text):
    note = Note.parse(text)
    note.verify_node(identity_of(NODE))
    note.verify_witness(identity_of(WITNESS))
    return note


def test_no_changed_character_changes_what_a_note_says():
    original = opened(NOTE)
    assert original.checkpoint == CHECKPOINT
    for at in range(len(NOTE)):
        for replacement in ("", "0", "B", "\n", "="):
            try:
                note = opened(NOTE[:at] + replacement + NOTE[at + 1 :])
            except ProtocolError:
                continue
            assert note == original  # base64 has spare bits


def test_a_node_cannot_be_its_own_witness():
    with pytest.raises(ProtocolError, match="witness"):
        opened(cosign(CHECKPOINT.signed(NODE), NODE, 1))


def test_a_receipt_is_for_one_member():
    receipt = Receipt(identity=b"acme", last=3, messages=[Received(sha256=bytes(32), time="2027")])
    sign_receipt(receipt, WITNESS)
    verify_receipt(receipt, identity_of(WITNESS))
    receipt.identity = b"globex"
    with pytest.raises(ProtocolError):
        verify_receipt(receipt, identity_of(WITNESS))
