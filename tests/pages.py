"""A database's files as whoever holds its key would read them: every page, in use or not, and the log's."""

import subprocess

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from kp_runtime import database_key

PAGE, RESERVED, SALT = 4096, 80, 16
LOG_HEADER, FRAME_HEADER = 32, 24


def read_elsewhere(*files):
    """Read by another process, since closing a file would drop this one's SQLite locks."""
    return subprocess.run(["cat", *files], capture_output=True, stdin=subprocess.DEVNULL, check=True).stdout


def decrypted(db):
    [key] = database_key.read(db.keys)
    content = read_elsewhere(db.path)
    pages = [(start // PAGE + 1, content[start : start + PAGE]) for start in range(0, len(content), PAGE)]
    log = db.path.with_name(f"{db.path.name}-wal")
    frames = read_elsewhere(log) if log.exists() else b""
    for start in range(LOG_HEADER, len(frames) - PAGE - FRAME_HEADER + 1, FRAME_HEADER + PAGE):
        pages.append(
            (
                int.from_bytes(frames[start : start + 4]),
                frames[start + FRAME_HEADER : start + FRAME_HEADER + PAGE],
            )
        )
    plain = b"".join(_decrypt(key, page[SALT * (number == 1) :]) for number, page in pages)
    assert b"CREATE TABLE" in plain
    return plain


def _decrypt(key, page):
    return Cipher(algorithms.AES(key), modes.CBC(page[-RESERVED:][:16])).decryptor().update(page[:-RESERVED])


def readable(db):
    """All that a node's key reveals. A sealed text can be read for as long as its own key is stored."""
    return (
        decrypted(db)
        + "".join(
            text for (text,) in db.execute("SELECT json FROM bodies UNION ALL SELECT json FROM spans")
        ).encode()
    )
