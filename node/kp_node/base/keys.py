"""The node's secrets. They are made on the node and never leave it."""

import hmac
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kp_proto.errors import ValidationError
from kp_proto.identity import fingerprint, identity_of
from kp_runtime.files import make_private_folder, write_private

Key = TypeVar("Key")

UNIT_SECRET = "units.secret"


@dataclass(frozen=True, repr=False)
class Keys:
    identity: Ed25519PrivateKey
    tls: ec.EllipticCurvePrivateKey
    flower: ec.EllipticCurvePrivateKey
    unit_secret: bytes

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(
            identity=_read(folder / "identity.pem", Ed25519PrivateKey),  # type: ignore[type-abstract]
            tls=_read(folder / "tls.pem", ec.EllipticCurvePrivateKey),  # type: ignore[type-abstract]
            flower=_read(folder / "flower.pem", ec.EllipticCurvePrivateKey),  # type: ignore[type-abstract]
            unit_secret=(folder / UNIT_SECRET).read_bytes(),
        )

    @property
    def fingerprint(self) -> str:
        return fingerprint(identity_of(self.identity))

    def privacy_unit_key(self, kind: str, id_: str) -> bytes:
        """What stands for a conversation or a trace in the budget, so that its id can be erased."""
        return hmac.digest(self.unit_secret, f"{kind}:{id_}".encode(), "sha256")


def create_keys(folder: Path) -> None:
    """Make the keys that are missing. One that exists is never replaced."""
    make_private_folder(folder)
    fresh = {
        "identity.pem": private_pem(Ed25519PrivateKey.generate()),
        "tls.pem": private_pem(ec.generate_private_key(ec.SECP256R1())),
        "flower.pem": private_pem(ec.generate_private_key(ec.SECP256R1())),
        UNIT_SECRET: secrets.token_bytes(32),
    }
    for name, content in fresh.items():
        if not (folder / name).exists():
            write_private(folder / name, content)


def private_pem(key: Ed25519PrivateKey | ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _read(path: Path, kind: type[Key]) -> Key:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except ValueError:
        key = None
    if not isinstance(key, kind):
        raise ValidationError(f"{path} is not the key that `init` wrote: restore it from a backup")
    return key
