"""Streams encrypted with age (https://age-encryption.org), which the `age` program also reads and writes."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyrage

from kp_proto.errors import ValidationError

MAGIC = b"age-encryption.org/"

_SECRET_PREFIX = "AGE-SECRET-KEY-"
_CHUNK_BYTES = 1 << 16


def new_identity() -> tuple[str, str]:
    """The text of an identity file, as `age-keygen` writes it, and its recipient."""
    identity = pyrage.x25519.Identity.generate()
    recipient = str(identity.to_public())
    return f"# public key: {recipient}\n{identity}\n", recipient


def parse_recipient(text: str) -> object:
    kind = pyrage.ssh.Recipient if text.strip().startswith("ssh-") else pyrage.x25519.Recipient
    try:
        return kind.from_str(text.strip())
    except pyrage.RecipientError:
        # The text is not shown, since a secret key is the likeliest thing to be given by mistake.
        raise ValidationError(
            "a backup's recipient is a public key that starts with age1, ssh-ed25519 or ssh-rsa"
        ) from None


def read_identities(path: Path) -> list[object]:
    content = path.read_bytes()
    words = content.decode("utf-8-sig", "replace").split()
    try:
        found = [pyrage.x25519.Identity.from_str(word) for word in words if word.startswith(_SECRET_PREFIX)]
        return found or [pyrage.ssh.Identity.from_buffer(content)]
    except pyrage.IdentityError:
        raise ValidationError(
            f"{path} holds neither an age identity nor an SSH private key without a passphrase"
        ) from None


def encrypt(write: Callable[[BinaryIO], None], target: BinaryIO, recipients: Sequence[object]) -> None:
    """Encrypt what `write` writes, without keeping it anywhere."""
    with _piped(write) as plain:
        pyrage.encrypt_io(plain, target, recipients)


@contextmanager
def decrypting(source: BinaryIO, identities: Sequence[object]) -> Iterator[BinaryIO]:
    """Raises ValidationError at the end of the block unless the whole stream was authentic."""

    def write(plain: BinaryIO) -> None:
        try:
            pyrage.decrypt_io(source, plain, identities)
        except (pyrage.DecryptError, OSError) as error:
            raise ValidationError(f"cannot decrypt {source.name}: {error}") from None

    with _piped(write) as plain:
        try:
            yield plain
        finally:
            while plain.read(_CHUNK_BYTES):
                pass


@contextmanager
def _piped(write: Callable[[BinaryIO], None]) -> Iterator[BinaryIO]:
    """Read what another thread writes. If that thread fails, its error is the one that is raised."""
    reading, writing = os.pipe()

    def fill() -> None:
        with os.fdopen(writing, "wb") as file:
            write(file)

    with ThreadPoolExecutor(1) as thread:
        filled = thread.submit(fill)
        try:
            with os.fdopen(reading, "rb") as file:
                yield file
        finally:
            if (error := filled.exception()) and not isinstance(error, BrokenPipeError):
                raise error
