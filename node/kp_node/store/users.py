"""The people who may sign in to the console."""

from dataclasses import dataclass
from typing import Literal

from kp_node.store import journal
from kp_proto.clock import timestamp
from kp_proto.errors import NotFoundError
from kp_proto.names import verify_name
from kp_runtime.database import Database

Role = Literal["operator", "auditor"]


@dataclass(frozen=True)
class User:
    name: str
    role: Role
    added_at: str


def add(db: Database, typed: str, role: Role) -> User:
    """Add a user, or give one another role. A new role holds from the user's next request."""
    name = _canonical(typed)
    verify_name(name, "a user's")
    with db.transaction():
        known = find(db, name)
        db.execute(
            "INSERT INTO users VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET role = ?2",
            (name, role, timestamp()),
        )
        journal.record(db, "user changed" if known else "user added", name, {"role": role})
        return require(db, name)


def remove(db: Database, typed: str) -> User:
    """Remove a user, and with them their sessions and unused links."""
    with db.transaction():
        user = require(db, typed)
        db.execute("DELETE FROM users WHERE name = ?", (user.name,))
        journal.record(db, "user removed", user.name, {})
    return user


def listing(db: Database) -> list[User]:
    return [User(*row) for row in db.execute("SELECT name, role, added_at FROM users ORDER BY name")]


def find(db: Database, typed: str) -> User | None:
    return next((user for user in listing(db) if user.name == _canonical(typed)), None)


def require(db: Database, typed: str) -> User:
    if user := find(db, typed):
        return user
    raise NotFoundError(f"there is no user {typed!r}: see `kp-node users list`")


def _canonical(name: str) -> str:
    """Only ASCII ignores case. Unicode's folding would give two people's addresses one name."""
    return "".join(letter.lower() if letter.isascii() else letter for letter in name.strip())
