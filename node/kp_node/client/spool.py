"""Traces that wait on disk for their node, in a folder that several processes may share.

Lines are appended to one file, which is sealed by renaming it. A sealed file never changes, and goes once the
node has answered for every line. Sending one twice is harmless, since the node knows a trace by its id.
"""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from kp_proto.limits import MAX_SPOOL_BYTES, MIB

_FILE_BYTES = 1 * MIB


class Spool:
    def __init__(self, identity: str) -> None:
        state = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))  # noqa: PTH111
        self.folder = Path(os.environ.get("KP_SPOOL_DIR") or state / "kp-node-spool").absolute() / identity
        self._growing = self.folder / "growing"

    def add(self, lines: Sequence[bytes]) -> int:
        """Keep as many of the lines as there is room for, and return how many that is."""
        kept = 0
        with self._locked():
            room = MAX_SPOOL_BYTES - sum(map(_size, self.folder.iterdir()))
            with open(self._growing, "ab", opener=_owner_only) as file:
                for line in lines:
                    if len(line) < room:
                        # The line break comes first, to end a line that a crash cut short.
                        room -= file.write(b"\n" + line)
                        kept += 1
                file.flush()
                os.fsync(file.fileno())
            if _size(self._growing) >= _FILE_BYTES:
                self._seal()
        return kept

    def oldest(self) -> Path | None:
        """A sealed file of the traces that have waited longest."""
        if not self.folder.is_dir():
            return None
        with self._locked():
            sealed = min(self.folder.glob("*.jsonl"), default=None)
            return self._seal() if sealed is None and _size(self._growing) else sealed

    def is_off(self, skill: str) -> bool:
        """Whether the node last said that this skill is not to be captured."""
        return self._mark(skill).exists()

    def remember(self, skill: str, *, off: bool) -> None:
        """It is only a hint for an outage, so a disk that cannot keep it does not stop delivery."""
        with suppress(OSError):
            if off:
                with self._locked():
                    self._mark(skill).touch(0o600)
            else:
                self._mark(skill).unlink()

    def _mark(self, skill: str) -> Path:
        return self.folder / f"{hashlib.sha256(ascii(skill).encode()).hexdigest()[:32]}.off"

    def _seal(self) -> Path:
        return self._growing.rename(self.folder / f"{time.time_ns()}-{os.getpid()}.jsonl")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        descriptor = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            found = os.fstat(descriptor)
            if found.st_uid != os.geteuid() or found.st_mode & 0o077:
                raise PermissionError(f"{self.folder} should be this user's own, with mode 700")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing would leave it to a child forked meanwhile
            os.close(descriptor)


def _owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0
