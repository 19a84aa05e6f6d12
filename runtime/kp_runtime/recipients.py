"""The public keys to which every backup of a home is encrypted, in a file such as `age -R` reads."""

from pathlib import Path

from kp_proto.errors import ValidationError
from kp_runtime import age
from kp_runtime.files import decode_text, write_private

RECIPIENTS = "backup-recipients.txt"


def standing_recipients(keys: Path) -> list[str]:
    path = keys / RECIPIENTS
    lines = map(str.strip, decode_text(path.read_bytes()).splitlines()) if path.exists() else ()
    return [line for line in lines if line and not line.startswith("#")]


def add_recipient(keys: Path, identity_file: Path) -> str:
    """Make an identity, and return its recipient."""
    if identity_file.exists():
        raise ValidationError(f"{identity_file} exists already: give the key a new name")
    if identity_file.resolve().is_relative_to(keys.parent.resolve()):
        raise ValidationError(f"{identity_file} would be lost with the home: name a file outside it")
    identity, recipient = age.new_identity()
    write_private(identity_file, identity.encode())
    lines = (*standing_recipients(keys), recipient)
    write_private(keys / RECIPIENTS, "".join(f"{line}\n" for line in lines).encode())
    return recipient
