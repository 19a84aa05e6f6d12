"""Signed statements about a ledger: C2SP checkpoints and cosignatures, and receipts."""

import base64
import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from kp_proto.errors import ProtocolError
from kp_proto.identity import fingerprint, identity_of, sign, verify
from kp_proto.wire.witness_pb2 import Receipt

WITNESS_NAME = "kp-coordinator/witness"

_ED25519, _COSIGNATURE = b"\x01", b"\x04"
_BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_NOTE = re.compile(
    r"(kp-node/[0-9a-f]{64}/[0-9a-f]{16})\n(0|[1-9][0-9]{0,17})\n([A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=)\n\n"
    rf"((?:— [!-~]{{1,100}} {_BASE64}\n){{1,16}})"
)


def origin_of(identity: bytes, epoch: str) -> str:
    """The name of one epoch of a node's ledger. It also names the key that signs it."""
    return f"kp-node/{fingerprint(identity)}/{epoch}"


@dataclass(frozen=True)
class Checkpoint:
    origin: str
    size: int
    root: bytes

    @property
    def signer(self) -> str:
        return self.origin.split("/")[1]

    @property
    def epoch(self) -> str:
        return self.origin.split("/")[2]

    @property
    def text(self) -> str:
        return f"{self.origin}\n{self.size}\n{base64.b64encode(self.root).decode()}\n"

    def signed(self, key: Ed25519PrivateKey) -> str:
        return f"{self.text}\n{_line(self.origin, _ED25519, key, key.sign(self.text.encode()))}"


@dataclass(frozen=True)
class Note:
    """A checkpoint with signatures that have not been checked yet."""

    checkpoint: Checkpoint
    signatures: tuple[tuple[str, bytes], ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (parts := _NOTE.fullmatch(text)):
            raise ProtocolError("this is not a signed checkpoint")
        origin, size, root, lines = parts.groups()
        signatures = (line.split(" ")[1:] for line in lines.splitlines())
        return cls(
            Checkpoint(origin, int(size), base64.b64decode(root)),
            tuple((name, base64.b64decode(value)) for name, value in signatures),
        )

    def verify_node(self, identity: bytes) -> None:
        if self.checkpoint.signer != fingerprint(identity):
            raise ProtocolError("the checkpoint is another node's")
        signature = self._signature(self.checkpoint.origin, _ED25519, identity)
        _verify(identity, signature, self.checkpoint.text, "node")

    def names_witness(self, witness: bytes) -> bool:
        return bool(self._signature(WITNESS_NAME, _COSIGNATURE, witness))

    def verify_witness(self, *witnesses: bytes) -> None:
        """Raise unless one of these keys cosigned it."""
        witness = next(filter(self.names_witness, witnesses), b"")
        stamped = self._signature(WITNESS_NAME, _COSIGNATURE, witness)
        _verify(witness, stamped[8:], _cosigned_text(self.checkpoint, int.from_bytes(stamped[:8])), "witness")

    def _signature(self, name: str, kind: bytes, key: bytes) -> bytes:
        id_ = _key_id(name, kind, key)
        return next(
            (value[4:] for signer, value in self.signatures if (signer, value[:4]) == (name, id_)), b""
        )


def cosign(note: str, key: Ed25519PrivateKey, seconds: int) -> str:
    """Add the statement that, at this time, the checkpoint was the longest consistent one seen."""
    signature = key.sign(_cosigned_text(Note.parse(note).checkpoint, seconds).encode())
    return note + _line(WITNESS_NAME, _COSIGNATURE, key, seconds.to_bytes(8) + signature)


def sign_receipt(receipt: Receipt, key: Ed25519PrivateKey) -> None:
    receipt.signature = sign(key, "receipt", *_receipt_parts(receipt))


def verify_receipt(receipt: Receipt, witness: bytes, *earlier: bytes) -> None:
    """Raise unless one of these keys signed it."""
    parts = _receipt_parts(receipt)
    for key in earlier:
        with suppress(ProtocolError):
            return verify(key, receipt.signature, "receipt", *parts)
    return verify(witness, receipt.signature, "receipt", *parts)


def _receipt_parts(receipt: Receipt) -> list[bytes]:
    messages = (part for message in receipt.messages for part in (message.sha256, message.time.encode()))
    return [receipt.identity, receipt.last.to_bytes(8), *messages]


def _cosigned_text(checkpoint: Checkpoint, seconds: int) -> str:
    return f"cosignature/v1\ntime {seconds}\n{checkpoint.text}"


def _key_id(name: str, kind: bytes, key: bytes) -> bytes:
    return hashlib.sha256(name.encode() + b"\n" + kind + key).digest()[:4]


def _line(name: str, kind: bytes, key: Ed25519PrivateKey, signature: bytes) -> str:
    return f"— {name} {base64.b64encode(_key_id(name, kind, identity_of(key)) + signature).decode()}\n"


def _verify(key: bytes, signature: bytes, text: str, whose: str) -> None:
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, text.encode())
    except (InvalidSignature, ValueError):
        raise ProtocolError(f"the {whose}'s signature is missing or wrong") from None
