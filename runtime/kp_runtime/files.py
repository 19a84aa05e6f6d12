"""Files that only their owner can read, written whole or not at all."""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kp_proto.errors import KPError, ValidationError
from kp_proto.limits import MAX_SKILL_BYTES
from kp_runtime import drafts
from kp_runtime.inputs import open_input

_DAEMON_LOCK = "daemon.lock"


class AlreadyRunningError(KPError):
    code = "ALREADY_RUNNING"


def make_private_folder(path: Path) -> None:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.chmod(0o700)


def write_private(path: Path, content: bytes) -> None:
    with writing_private(path) as file:
        file.write(content)


@contextmanager
def writing_private(path: Path) -> Iterator[BinaryIO]:
    """Replace the file atomically and durably."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=drafts.PREFIX)
    try:
        with os.fdopen(descriptor, "wb") as file:
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            yield file
            file.flush()
            os.fsync(descriptor)
            Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def read_skill_text(path: Path) -> str:
    with open_input(path) as file:
        content = file.read(MAX_SKILL_BYTES + 1)
    if len(content) > MAX_SKILL_BYTES:
        raise ValidationError(f"a SKILL.md has at most {MAX_SKILL_BYTES:,} bytes")
    return decode_text(content)


def decode_text(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValidationError(f"line {line}: this is not UTF-8 text; save the file as UTF-8") from None


@contextmanager
def daemon_lock(home: Path) -> Iterator[None]:
    """Be the one daemon of a home. The kernel frees the lock however the process ends."""
    with _lock_file(home / _DAEMON_LOCK) as descriptor:
        try:
            _lock(descriptor)
        except BlockingIOError:
            raise AlreadyRunningError(f"a daemon is already running in {home}") from None
        yield


@contextmanager
def taking_turns(path: Path) -> Iterator[None]:
    """Wait until no other thread or process is in a block with the same file."""
    with _lock_file(path) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def daemon_is_running(home: Path) -> bool:
    with _lock_file(home / _DAEMON_LOCK) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False


def _lock(descriptor: int, attempts: int = 20) -> None:
    """Wait out `daemon_is_running`, which holds the lock for an instant."""
    for _ in range(attempts):
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.005)
    raise BlockingIOError


@contextmanager
def _lock_file(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
