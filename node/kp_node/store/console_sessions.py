"""Who may use the console. A session begins only with a code that was made from the node's home."""

import hashlib
import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from kp_node.store import journal
from kp_proto.clock import timestamp
from kp_proto.errors import AuthenticationError
from kp_proto.limits import MAX_CODE_MINUTES, MAX_IDLE_MINUTES, MAX_SESSION_HOURS
from kp_runtime.database import Database


@dataclass(frozen=True)
class Session:
    token: str
    notice: str | None


def new_code(db: Database) -> str:
    code = secrets.token_hex(16)
    with db.transaction():
        db.execute("DELETE FROM console_codes WHERE expires_at <= ?", (timestamp(),))
        db.execute("INSERT INTO console_codes VALUES (?, ?)", (_digest(code), _in(minutes=MAX_CODE_MINUTES)))
    return code


def begin(db: Database, typed: str) -> str:
    """Use a code up, and return the new session's token."""
    token, now = secrets.token_urlsafe(32), timestamp()
    live = "FROM console_codes WHERE digest = ? AND expires_at > ?"
    values = (_digest(re.sub(r"\s", "", typed).lower()), now)
    if db.value(f"SELECT 1 {live}", values):  # so that a wrong guess never takes the write lock
        with db.transaction():
            if db.execute(f"DELETE {live}", values).rowcount:
                db.execute("DELETE FROM console_sessions WHERE started_at <= ?", (_oldest_start(),))
                db.execute("INSERT INTO console_sessions VALUES (?1, ?2, ?2, NULL)", (_digest(token), now))
                journal.record(db, "console sign-in", "operator", {})
                return token
    raise AuthenticationError("this code is wrong, used or expired: `kp-node console` makes a new one")


def resume(db: Database, token: str) -> Session | None:
    found = db.execute(
        "SELECT seen_at, notice FROM console_sessions WHERE digest = ? AND started_at > ? AND seen_at > ?",
        (_digest(token), _oldest_start(), _in(minutes=-MAX_IDLE_MINUTES)),
    ).fetchall()
    if not found:
        return None
    [(seen_at, notice)] = found
    if seen_at < _in(minutes=-1):  # a write on every page would wait for the disk each time
        db.execute("UPDATE console_sessions SET seen_at = ? WHERE digest = ?", (timestamp(), _digest(token)))
    return Session(token, notice)


def set_notice(db: Database, session: Session, notice: str | None) -> None:
    db.execute("UPDATE console_sessions SET notice = ? WHERE digest = ?", (notice, _digest(session.token)))


def end(db: Database, session: Session) -> None:
    db.execute("DELETE FROM console_sessions WHERE digest = ?", (_digest(session.token),))


def end_all(db: Database) -> None:
    """End every session, and void every code that has yet to be used."""
    with db.transaction():
        db.execute("DELETE FROM console_codes")
        db.execute("DELETE FROM console_sessions")
        journal.record(db, "console sessions ended", "operator", {})


def _oldest_start() -> str:
    return _in(minutes=-60 * MAX_SESSION_HOURS)


def _in(*, minutes: int) -> str:
    return timestamp(datetime.now(UTC) + timedelta(minutes=minutes))


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
