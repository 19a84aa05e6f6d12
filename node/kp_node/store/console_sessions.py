"""Who is using the console. A session begins with a one-time code, or with the identity provider's word."""

import hashlib
import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from kp_node.base import actors
from kp_node.store import journal
from kp_node.store.users import Role, User
from kp_proto.clock import timestamp
from kp_proto.errors import AuthenticationError
from kp_proto.limits import MAX_CODE_MINUTES, MAX_IDLE_MINUTES, MAX_SESSION_HOURS
from kp_runtime.database import Database


@dataclass(frozen=True)
class Session:
    token: str
    actor: str
    role: Role
    notice: str | None


def new_code(db: Database, user: User | None = None) -> str:
    """With no user, the code signs in an operator under the name of the host's account that asked."""
    code, actor = secrets.token_hex(16), _actor_of(user) if user else actors.current()
    with db.transaction():
        db.execute("DELETE FROM console_codes WHERE expires_at <= ?", (timestamp(),))
        db.execute(
            "INSERT INTO console_codes VALUES (?, ?, ?, ?)",
            (_digest(code), _in(minutes=MAX_CODE_MINUTES), actor, user and user.name),
        )
        journal.record(db, "console link made", actor, {})
    return code


def begin(db: Database, typed: str, form_secret: str = "") -> str:
    """Use a code up, and return the new session's token.

    The token follows from the code and the sign-in form's own secret. A double click sends both again, and so
    gets the same session, while anyone who only has the used code gets nothing.
    """
    code = re.sub(r"\s", "", typed).lower()
    token = _digest(f"{code} {form_secret or secrets.token_hex()}").hex()
    live, values = "FROM console_codes WHERE digest = ? AND expires_at > ?", (_digest(code), timestamp())
    if db.value(f"SELECT 1 {live}", values):  # so that a wrong guess never takes the write lock
        with db.transaction():
            for actor, user in db.execute(f"DELETE {live} RETURNING actor, user", values).fetchall():
                _open(db, token, actor, user, "link")
    just_begun = "SELECT 1 FROM console_sessions WHERE digest = ? AND started_at > ?"
    if not db.value(just_begun, (_digest(token), _in(minutes=-1))):
        raise AuthenticationError("this code is wrong, used or expired: `kp-node console` makes a new one")
    return token


def begin_as(db: Database, user: User) -> str:
    """Sign in a user for whom the identity provider has vouched."""
    token = secrets.token_hex()
    with db.transaction():
        _open(db, token, _actor_of(user), user.name, "OpenID Connect")
    return token


def resume(db: Database, token: str) -> Session | None:
    found = db.execute(
        """SELECT seen_at, actor, iif(user IS NULL, 'operator', role), notice
           FROM console_sessions LEFT JOIN users ON name = user
           WHERE digest = ? AND started_at > ? AND seen_at > ?""",
        (_digest(token), _oldest_start(), _in(minutes=-MAX_IDLE_MINUTES)),
    ).fetchall()
    if not found:
        return None
    [(seen_at, actor, role, notice)] = found
    if seen_at < _in(minutes=-1):  # a write on every page would wait for the disk each time
        db.execute("UPDATE console_sessions SET seen_at = ? WHERE digest = ?", (timestamp(), _digest(token)))
    return Session(token, actor, role, notice)


def set_notice(db: Database, session: Session, notice: str | None) -> None:
    db.execute("UPDATE console_sessions SET notice = ? WHERE digest = ?", (notice, _digest(session.token)))


def end(db: Database, session: Session) -> None:
    db.execute("DELETE FROM console_sessions WHERE digest = ?", (_digest(session.token),))


def end_all(db: Database) -> None:
    """End every session, and void every code that has yet to be used."""
    with db.transaction():
        db.execute("DELETE FROM console_codes")
        db.execute("DELETE FROM console_sessions")
        journal.record(db, "console sessions ended", "everyone", {})


def _open(db: Database, token: str, actor: str, user: str | None, way: str) -> None:
    db.execute("DELETE FROM console_sessions WHERE started_at <= ?", (_oldest_start(),))
    db.execute(
        "INSERT INTO console_sessions VALUES (?1, ?2, ?2, NULL, ?3, ?4)",
        (_digest(token), timestamp(), actor, user),
    )
    with actors.acting_as(actor):
        journal.record(db, "console sign-in", actor, {"by": way})


def _actor_of(user: User) -> str:
    return f"user:{user.name}"


def _oldest_start() -> str:
    return _in(minutes=-60 * MAX_SESSION_HOURS)


def _in(*, minutes: int) -> str:
    return timestamp(datetime.now(UTC) + timedelta(minutes=minutes))


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
