"""Other members. The coordinator can invent them, so only one that the operator pinned is trusted."""

import re
from collections.abc import Iterable, Mapping

from kp_node.store import journal
from kp_proto.errors import NotFoundError, ValidationError
from kp_proto.identity import fingerprint
from kp_runtime.database import Database


def pin(db: Database, name: str, typed: str, own: str) -> None:
    """Trust the holder of a fingerprint, typed with or without colons and spaces."""
    value = re.sub(r"[\s:]", "", typed).lower()
    if not re.fullmatch(r"[0-9a-f]{64}", value):
        raise ValidationError("a fingerprint is 64 hexadecimal digits: the peer's `kp-node status` shows it")
    if value == own:
        raise ValidationError("that is this node's own fingerprint")
    with db.transaction():
        other = db.value("SELECT name FROM pinned_peers WHERE fingerprint = ? AND name != ?", (value, name))
        if other is not None:
            raise ValidationError(f"that fingerprint is already pinned as {other!r}")
        db.sql.table("pinned_peers").upsert({"name": name, "fingerprint": value}, pk="name")
        journal.record(db, "peer trusted", name, {"fingerprint": value})


def unpin(db: Database, name: str) -> None:
    with db.transaction():
        if not db.execute("DELETE FROM pinned_peers WHERE name = ?", (name,)).rowcount:
            raise NotFoundError(f"no pinned peer is named {name!r}: see `kp-node peers`")
        journal.record(db, "peer untrusted", name, {})


def count_trusted(db: Database, identities: Iterable[bytes]) -> int:
    pinned = {value for (value,) in db.execute("SELECT fingerprint FROM pinned_peers")}
    return len(pinned & set(map(fingerprint, identities)))


def replace_listed(db: Database, fingerprints: Mapping[str, str]) -> None:
    with db.transaction():
        db.execute("DELETE FROM listed_peers")
        db.sql.conn.executemany("INSERT INTO listed_peers VALUES (?, ?)", fingerprints.items())


def describe(db: Database) -> list[dict[str, str]]:
    """Every peer that is listed or pinned, with its name, fingerprint and state."""
    listed = dict(db.execute("SELECT name, fingerprint FROM listed_peers").fetchall())
    pinned = dict(db.execute("SELECT name, fingerprint FROM pinned_peers").fetchall())
    trusted, members = set(pinned.values()), set(listed.values())
    found = []
    for name, value in listed.items():
        state = "trusted" if value in trusted else "differs from the pin" if name in pinned else "not pinned"
        found.append({"name": name, "fingerprint": value, "state": state})
    for name, value in pinned.items():
        if value not in members:
            found.append({"name": name, "fingerprint": value, "state": "pinned, not listed"})
    return sorted(found, key=lambda peer: peer["name"])


def differs_from_pin(db: Database, name: str) -> bool:
    """Whether the coordinator lists another fingerprint under a pinned name."""
    return any(peer["name"] == name and peer["state"] == "differs from the pin" for peer in describe(db))
