"""Zero the unused middle of each b-tree page of a database. Exits with status 1 if readers prevent it.

When SQLite moves rows between pages it can leave a copy there, which `secure_delete` does not reach when the
row is later deleted. VACUUM would, but holds the write lock while it rewrites the whole file.

SQLite never reads these bytes, so readers and crashes are unaffected. They are written only under the write
lock and with the log fully checkpointed, when nothing else writes to the file. This is a program of its own
because closing a file drops every lock that the process holds on it, SQLite's too.
"""

import os
import sqlite3
import sys
import time
from collections.abc import Iterator
from pathlib import Path

# https://www.sqlite.org/fileformat2.html#b_tree_pages: a page's first byte, and the size of its header.
_HEADER_SIZES = {2: 12, 5: 12, 10: 8, 13: 8}
# Every other page in use starts with a page number, whose first byte is below 2 in a file of fewer pages.
_MOST_PAGES = 2**25
_PAGES_PER_READ, _PAGES_PER_LOCK = 256, 5000
_ATTEMPTS, _PAUSE_SECONDS = 30, 0.05


def sweep(path: Path, file: int) -> bool:
    uri = f"{path.absolute().as_uri()}?mode=rw"
    locker, checkpointer = (sqlite3.connect(uri, 60, isolation_level=None, uri=True) for _ in range(2))
    [(size, pages, has_pointer_maps)] = locker.execute(
        "SELECT * FROM pragma_page_size, pragma_page_count, pragma_auto_vacuum"
    )
    if has_pointer_maps or pages > _MOST_PAGES // 2:  # b-tree pages cannot safely be told from the others
        locker.execute("VACUUM")
        return True
    stained = list(_stained(file, size))
    for first in range(0, len(stained), _PAGES_PER_LOCK):
        time.sleep(_PAUSE_SECONDS if first else 0)
        if not _lock(locker, checkpointer):
            return False
        for offset in stained[first : first + _PAGES_PER_LOCK]:
            start, end = _gap(os.pread(file, size, offset), 0, size)
            os.pwrite(file, bytes(end - start), offset + start)
        # Any commit makes other connections drop their cached pages, which they might otherwise write back.
        [(version,)] = locker.execute("PRAGMA user_version")
        locker.execute(f"PRAGMA user_version={version}")
        locker.execute("COMMIT")
        os.fsync(file)
    return True


def _gap(data: bytes, page: int, size: int) -> tuple[int, int]:
    """What lies between the cell pointers and the cells of the page at an offset. Empty for other pages."""
    header = _HEADER_SIZES.get(data[page])
    if header is None:
        return 0, 0
    start = header + 2 * (data[page + 3] << 8 | data[page + 4])
    end = (data[page + 5] << 8 | data[page + 6]) or 65536
    return (page + start, page + end) if start < end <= size else (0, 0)


def _stained(file: int, size: int) -> Iterator[int]:
    offset, zeros = 0, bytes(size)
    while data := os.pread(file, size * _PAGES_PER_READ, offset):
        for page in range(0, len(data) - size + 1, size):
            start, end = _gap(data, page, size)
            if not zeros.startswith(data[start:end]):
                yield offset + page
        offset += size * _PAGES_PER_READ


def _lock(locker: sqlite3.Connection, checkpointer: sqlite3.Connection) -> bool:
    """Take the write lock at a moment when the file holds every commit."""
    for _ in range(_ATTEMPTS):
        locker.execute("BEGIN IMMEDIATE")
        for _ in range(10):
            [(busy, logged, copied)] = checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)")
            if not busy and logged == copied:
                return True
            time.sleep(_PAUSE_SECONDS / 5)
        locker.execute("ROLLBACK")
        time.sleep(_PAUSE_SECONDS)
    return False


if __name__ == "__main__":
    database = Path(sys.argv[1])
    sys.exit(0 if sweep(database, os.open(database, os.O_RDWR)) else 1)
