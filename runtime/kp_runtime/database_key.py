"""The key that encrypts a home's database.

By default it is a file in `keys/`. Once it has been moved, the home holds it only wrapped (RFC 3394) under a
secret that comes from a systemd credential or from a command.
"""

import os
import secrets
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pydantic
from cryptography.hazmat.primitives import hashes, keywrap
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from kp_proto.errors import KPError
from kp_runtime.files import make_private_folder, write_private

KEYS, PLAIN, WRAPPED = "keys", "database.key", "database.wrapped"

_KEY_BYTES = 32
_COMMAND_SECONDS = 60


class DatabaseKeyError(KPError):
    code = "DATABASE_KEY_ERROR"


@dataclass(frozen=True)
class Source:
    """Where the wrapping secret comes from: one of the two is set."""

    credential: str | None = None
    command: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.credential:
            return f"the systemd credential {self.credential}"
        return f"the output of `{shlex.join(self.command)}`"

    @cached_property
    def wrapping_key(self) -> bytes:
        secret = (self._read_credential(self.credential) if self.credential else self._run()).strip()
        if len(secret) < _KEY_BYTES:
            raise DatabaseKeyError(
                f"{self} has {len(secret)} bytes, and a secret needs {_KEY_BYTES} or more: "
                "`openssl rand -hex 32` makes one"
            )
        return HKDF(hashes.SHA256(), _KEY_BYTES, None, b"kp database key").derive(secret)

    def _read_credential(self, name: str) -> bytes:
        folder = os.environ.get("CREDENTIALS_DIRECTORY")
        if not folder or not (Path(folder) / name).is_file():
            raise DatabaseKeyError(
                f"the database's key needs {self}: run this under systemd with "
                f"LoadCredentialEncrypted={name}, as a service or through `systemd-run`"
            )
        return (Path(folder) / name).read_bytes()

    def _run(self) -> bytes:
        try:
            return subprocess.check_output(self.command, stdin=subprocess.DEVNULL, timeout=_COMMAND_SECONDS)
        except subprocess.CalledProcessError as error:
            cause = f"it ended with status {error.returncode}"
        except subprocess.TimeoutExpired:
            cause = f"it gave no answer in {_COMMAND_SECONDS} s"
        except OSError as error:
            cause = str(error.strerror)
        raise DatabaseKeyError(f"the database's key needs {self}: {cause}")


class _Wrapped(pydantic.BaseModel):
    source: Source
    keys: list[str]


def new_key() -> bytes:
    return secrets.token_bytes(_KEY_BYTES)


def source_of(folder: Path) -> Source | None:
    """None while the key is a plain file, which is also so until a move has finished."""
    wrapped = _read_wrapped(folder)
    return wrapped.source if wrapped else None


def read(folder: Path) -> list[bytes]:
    """The key, or no key in a home that has none yet, or two while one replaces the other."""
    wrapped = _read_wrapped(folder)
    try:
        if wrapped:
            secret = wrapped.source.wrapping_key
            return [keywrap.aes_key_unwrap(secret, bytes.fromhex(key)) for key in wrapped.keys]
        return [bytes.fromhex(line) for line in (folder / PLAIN).read_text("ascii").split()]
    except FileNotFoundError:
        return []
    except keywrap.InvalidUnwrap:
        source = source_of(folder)
        raise DatabaseKeyError(f"{source} is not the secret that the database's key was moved to") from None
    except ValueError:
        raise _damaged(folder / (WRAPPED if wrapped else PLAIN)) from None


def write(folder: Path, keys: Sequence[bytes], source: Source | None) -> None:
    make_private_folder(folder)
    if source is None:
        write_private(folder / PLAIN, as_text(keys))
        (folder / WRAPPED).unlink(missing_ok=True)
        return
    wrapped = _Wrapped(
        source=source, keys=[keywrap.aes_key_wrap(source.wrapping_key, key).hex() for key in keys]
    )
    write_private(folder / WRAPPED, wrapped.model_dump_json().encode())
    (folder / PLAIN).unlink(missing_ok=True)


def move(folder: Path, source: Source | None) -> None:
    """Keep the same key in another place. The database itself is not touched, so the daemon may run."""
    # A secret that is new on every call, such as `openssl rand` itself, would lock the database for ever.
    if source and source.wrapping_key != Source(source.credential, source.command).wrapping_key:
        raise DatabaseKeyError(f"{source} is different each time: it must give back a secret that is kept")
    write(folder, read(folder), source)


def as_text(keys: Sequence[bytes]) -> bytes:
    return "".join(f"{key.hex()}\n" for key in keys).encode()


def _read_wrapped(folder: Path) -> _Wrapped | None:
    if (folder / PLAIN).exists() or not (folder / WRAPPED).exists():
        return None
    try:
        return _Wrapped.model_validate_json((folder / WRAPPED).read_bytes())
    except pydantic.ValidationError:
        raise _damaged(folder / WRAPPED) from None


def _damaged(path: Path) -> DatabaseKeyError:
    return DatabaseKeyError(f"{path} is damaged: put a copy of it back, or restore the home from a backup")
