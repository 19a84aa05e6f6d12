"""Other members. The coordinator can invent them, so only one that the operator pinned is trusted.

A pin stands for an organisation, and holds its one present key: it moves when the key is replaced.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping

from kp_node.store import journal, membership
from kp_proto.errors import NotFoundError, ValidationError
from kp_proto.identity import fingerprint
from kp_proto.names import verify_name
from kp_proto.roster import parse_roster_fingerprint, roster_fingerprint
from kp_runtime.database import Database


def pin(db: Database, name: str, typed: str, own: str) -> None:
    """Trust the holder of a fingerprint, typed with or without colons and spaces."""
    name, value = name.strip(), re.sub(r"[\s:]", "", typed).lower()
    verify_name(name, "the peer's")
    if not re.fullmatch(r"[0-9a-f]{64}", value):
        raise ValidationError("a fingerprint is 64 hexadecimal digits: the peer's `kp-node status` shows it")
    with db.transaction():
        value = _replaced(db).get(value, value) or own
        if value == own:
            raise ValidationError("that is this node's own fingerprint")
        pinned, listed = _pinned(db), _listed(db)
        if (other := _name_of(value, pinned)) and _folded(other) != _folded(name):
            raise ValidationError(f"that fingerprint is already pinned as {other!r}")
        listed_as = _name_of(value, listed)
        if listed_as and _folded(listed_as) != _folded(name) and _named(name, listed):
            raise ValidationError(f"the coordinator lists that fingerprint for {listed_as!r}, not {name!r}")
        if (earlier := _named(name, pinned)) and pinned[earlier] != value and not listed_as:
            raise ValidationError(
                f"{earlier!r} is pinned with another fingerprint, and the coordinator does not list this "
                "one: check each digit. To replace the pin all the same, unpin it first"
            )
        # Under either name, an earlier pin holds an earlier key of the same organisation.
        for replaced in {earlier, listed_as and _named(listed_as, pinned)} - {None}:
            db.execute("DELETE FROM pinned_peers WHERE name = ?", (replaced,))
        _insert_pin(db, name, value)


def roster(db: Database, own: str) -> str | None:
    """The members' fingerprint as this node sees them. Its own entry is never the coordinator's word."""
    joined, listed = membership.read(db), _listed(db)
    return roster_fingerprint([(joined.name, own), *listed.items()]) if joined and listed else None


def pin_roster(db: Database, typed: str, own: str) -> list[str]:
    """Trust every listed member and nobody else, if the roster has this fingerprint. Returns their names."""
    expected = parse_roster_fingerprint(typed)
    with db.transaction():
        listed, joined = _listed(db), membership.read(db)
        if not (joined and listed):
            raise ValidationError("this node knows of no other member yet: see `kp-node peers`")
        names = sorted([joined.name, *listed])
        if roster(db, own) != expected:
            raise ValidationError(
                f"this node's roster ({', '.join(names)}) has another fingerprint, so nothing was pinned. "
                "Check each character, and that nobody has joined or changed keys since. Otherwise the "
                "coordinator is showing members different keys"
            )
        if len(set(map(_folded, names))) < len(names) or _replaced(db).keys() & listed.values():
            raise ValidationError("the roster lists one organisation twice, or a key that was replaced")
        pinned = _pinned(db)
        for name, _ in pinned.items() - listed.items():
            _delete_pin(db, name)
        for name, value in sorted(listed.items() - pinned.items()):
            _insert_pin(db, name, value)
    return sorted(listed)


def unpin(db: Database, name: str) -> None:
    """Remove a pin, given the name that it was pinned under or the one that the coordinator lists."""
    with db.transaction():
        pinned, listed = _pinned(db), _listed(db)
        listed_as = _named(name, listed)
        found = {_named(name, pinned), listed_as and _name_of(listed[listed_as], pinned)}
        if not (names := sorted(filter(None, found))):
            raise NotFoundError(f"no pinned peer is named {name!r}: see `kp-node peers`")
        for pinned_as in names:
            _delete_pin(db, pinned_as)


def count_pinned(db: Database) -> int:
    return len(_pinned(db))


def count_trusted(db: Database, identities: Iterable[bytes]) -> int:
    """How many pinned organisations hold one of these keys."""
    return len(set(_pinned(db).values()) & set(map(fingerprint, identities)))


def replace_listed(db: Database, fingerprints: Mapping[str, str]) -> None:
    with db.transaction():
        db.execute("DELETE FROM listed_peers")
        db.sql.conn.executemany("INSERT INTO listed_peers VALUES (?, ?)", fingerprints.items())
        db.execute(
            """DELETE FROM replaced_keys WHERE successor IS NOT NULL
               AND successor NOT IN (SELECT fingerprint FROM pinned_peers)"""
        )


def follow_rotation(db: Database, predecessors: Collection[str], successor: str) -> None:
    """Move an organisation's pin to its present key. The caller has verified the successions."""
    with db.transaction():
        for previous in predecessors:
            db.execute("UPDATE replaced_keys SET successor = ? WHERE successor = ?", (successor, previous))
            db.execute("INSERT OR IGNORE INTO replaced_keys VALUES (?, ?)", (previous, successor))
            pinned = _pinned(db)
            if name := _name_of(previous, pinned):
                db.execute("DELETE FROM pinned_peers WHERE name = ?", (name,))
                if successor not in pinned.values():
                    db.execute("INSERT INTO pinned_peers VALUES (?, ?)", (name, successor))
                journal.record(db, "peer rotated", name, {"previous": previous, "fingerprint": successor})


def retire_own_key(db: Database, previous: str) -> None:
    db.execute("INSERT OR REPLACE INTO replaced_keys VALUES (?, NULL)", (previous,))


def forget_all(db: Database) -> None:
    for name in _pinned(db):
        _delete_pin(db, name)
    replace_listed(db, {})


def describe(db: Database) -> list[dict[str, str]]:
    """Every peer that is listed or pinned, with its name, fingerprint and state."""
    listed, pinned, found = _listed(db), _pinned(db), []
    trusted, members, names = set(pinned.values()), set(listed.values()), set(map(_folded, pinned))
    for name, value in listed.items():
        unmatched = "differs from the pin" if _folded(name) in names else "not pinned"
        found.append(
            {"name": name, "fingerprint": value, "state": "trusted" if value in trusted else unmatched}
        )
    for name, value in pinned.items():
        if value not in members:
            found.append({"name": name, "fingerprint": value, "state": "pinned, not listed"})
    return sorted(found, key=lambda peer: peer["name"])


def differs_from_pin(db: Database, name: str) -> bool:
    """Whether the coordinator lists another fingerprint under a pinned name."""
    differing = (peer["name"] for peer in describe(db) if peer["state"] == "differs from the pin")
    return _folded(name) in map(_folded, differing)


def _pinned(db: Database) -> dict[str, str]:
    return dict(db.execute("SELECT name, fingerprint FROM pinned_peers").fetchall())


def _listed(db: Database) -> dict[str, str]:
    return dict(db.execute("SELECT name, fingerprint FROM listed_peers").fetchall())


def _replaced(db: Database) -> dict[str, str | None]:
    return dict(db.execute("SELECT fingerprint, successor FROM replaced_keys").fetchall())


def _insert_pin(db: Database, name: str, value: str) -> None:
    db.execute("INSERT OR REPLACE INTO pinned_peers VALUES (?, ?)", (name, value))
    journal.record(db, "peer trusted", name, {"fingerprint": value})


def _delete_pin(db: Database, name: str) -> None:
    db.execute("DELETE FROM pinned_peers WHERE name = ?", (name,))
    journal.record(db, "peer untrusted", name, {})


def _name_of(value: str, peers: Mapping[str, str]) -> str | None:
    return next((name for name, held in peers.items() if held == value), None)


def _named(name: str, peers: Mapping[str, str]) -> str | None:
    """The peer of this name: spelled exactly so or, failing that, in another case or spacing."""
    if name in peers:
        return name
    folded = _folded(name)
    return next((known for known in peers if _folded(known) == folded), None)


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
