"""What stops sharing when the ledger or the budget cannot be relied on. Local work is never stopped.

The anchor is the node's latest signed checkpoint, kept outside the database and moved before each send.
A database that does not reach it has been cut short, rewritten or swapped for an older one.
"""

import secrets
from typing import NoReturn

from kp_node.boundary import ledger
from kp_node.home import ANCHOR, Home
from kp_proto.checkpoints import Checkpoint, Note, origin_of
from kp_proto.clock import timestamp
from kp_proto.errors import KPError, ProtocolError
from kp_proto.identity import fingerprint, identity_of
from kp_runtime.files import write_private

_STOPPED = "sharing.stopped"
_REMEDY = "See `kp-node audit verify`; `kp-node audit resolve` starts sharing again"


class StoppedError(KPError):
    code = "SHARING_STOPPED"


def identities(home: Home) -> dict[str, bytes]:
    """The keys that have signed this ledger, by fingerprint. The present one is last."""
    query = "SELECT entry ->> '$.previous_identity' FROM ledger WHERE kind = 'rotation' ORDER BY number"
    present = identity_of(home.keys.identity)
    earlier = [bytes.fromhex(identity) for (identity,) in home.db.execute(query)]
    return {fingerprint(key): key for key in (*(key for key in earlier if key != present), present)}


def read(home: Home) -> Checkpoint:
    try:
        note = Note.parse((home.path / ANCHOR).read_text(encoding="utf-8", errors="replace"))
        note.verify_node(identities(home).get(note.checkpoint.signer, b""))
    except (FileNotFoundError, ProtocolError):
        raise ProtocolError(f"{home.path / ANCHOR} is missing or damaged") from None
    return note.checkpoint


def verify(home: Home) -> Checkpoint:
    """Raise unless sharing may go on."""
    if (home.path / _STOPPED).exists():
        raise StoppedError(f"sharing is stopped: {(home.path / _STOPPED).read_text()}. {_REMEDY}")
    try:
        anchor = read(home)
    except ProtocolError as error:
        stop(home, str(error))
    if not ledger.reaches(home.db, anchor):
        stop(home, f"the ledger no longer holds the {anchor.size} entries that this node last signed")
    return anchor


def why_stopped(home: Home) -> str | None:
    try:
        verify(home)
    except StoppedError as error:
        return str(error)
    return None


def advance(home: Home) -> Checkpoint:
    """Sign the ledger as it stands. Call it outside any transaction: the anchor must never get ahead."""
    with home.db.transaction():  # so that two processes cannot move it backwards
        anchor = verify(home)
        if anchor.size == ledger.size(home.db) and anchor.signer == home.keys.fingerprint:
            return anchor
        return _write(home, anchor.epoch)


def stop(home: Home, reason: str) -> NoReturn:
    """Stop sharing until the operator has seen why, even if the cause goes away."""
    if not (home.path / _STOPPED).exists():
        write_private(home.path / _STOPPED, reason.encode())
    raise StoppedError(f"sharing is stopped: {reason}. {_REMEDY}")


def open_epoch(home: Home, reason: str) -> None:
    """Start again after a break in the record, and say so in the ledger.

    What was spent in the break is unknown, so everything dated before now counts as spent.
    """
    db, epoch = home.db, secrets.token_hex(8)
    with db.transaction():
        db.execute("UPDATE privacy_units SET epsilon = 0")
        db.execute("INSERT OR REPLACE INTO facts VALUES ('spent_before', ?)", (timestamp(),))
        db.execute("DELETE FROM outbox")
        db.execute("DELETE FROM ledger_tree WHERE (position + 1) << height > ?", (ledger.size(db),))
        ledger.append(db, {"destination": None, "kind": "epoch", "epoch": epoch, "reason": reason}, b"")
    with db.transaction():
        _write(home, epoch)
    (home.path / _STOPPED).unlink(missing_ok=True)


def _write(home: Home, epoch: str) -> Checkpoint:
    origin = origin_of(identity_of(home.keys.identity), epoch)
    checkpoint = Checkpoint(origin, ledger.size(home.db), ledger.root(home.db))
    write_private(home.path / ANCHOR, checkpoint.signed(home.keys.identity).encode())
    return checkpoint
