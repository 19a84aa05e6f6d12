"""`audit verify`: the ledger, its checkpoints, the kept bytes, the budget and the coordinator's receipts."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError

from kp_node.audit.findings import Findings
from kp_node.audit.replay import Replay
from kp_node.audit.spending import verify_spending
from kp_node.boundary import anchor, ledger
from kp_node.home import ANCHOR, Home
from kp_node.store import facts, membership
from kp_node.store.journal_checks import verify_journal
from kp_node.store.membership import Membership
from kp_proto import merkle
from kp_proto.checkpoints import Note, verify_receipt
from kp_proto.clock import timestamp
from kp_proto.errors import NotFoundError, ProtocolError
from kp_proto.identity import fingerprint
from kp_proto.wire.witness_pb2 import Receipt
from kp_runtime.database import Database

_UNCONFIRMED_SHOWN = 10


def verify(home: Home, *, online: bool = False, act: bool = True) -> dict[str, Any]:
    """Check everything. With `act`, remember the result, and stop sharing on a fault in this epoch."""
    db, findings, joined = home.db, Findings(), membership.read(home.db)
    notes, receipts = _testimony(home, joined) if online else ([], None)
    replay = Replay(findings, merkle.Frontier(), anchor.identities(home))
    # The anchor is read first and the database at one moment, so a running daemon does not disturb them.
    anchor_note = _anchor_note(home)
    with db.snapshot():
        size = ledger.size(db)
        if anchor_note is None:
            findings.fault(size + 1, f"{ANCHOR} is missing, so entries may have been cut from the end")
        else:
            replay.expect([anchor_note], None)
        replay.expect(_column(db, "SELECT note FROM checkpoints"), membership.witness_keys(db))
        _verify_entries(db, replay, size)
        if not findings.faults:  # the charges of a damaged ledger would only point at sound entries
            verify_spending(db, replay.charges, findings, size)
        _verify_bytes(db, findings)
        _verify_witness(db, replay, notes)
        if joined:
            _reconcile(
                db, joined, _stored_receipts(db, findings) if receipts is None else receipts, findings, size
            )
        epoch = _last_epoch(db)[0]

    if act and findings.last_fault > epoch:
        with suppress(anchor.StoppedError):
            anchor.stop(home, "`audit verify` found a fault")
    journal = verify_journal(home.db, home.keys)
    findings.notices += journal.notices
    findings.facts |= {
        "journal_entries": journal.entries,
        "journal_fault": journal.fault,
        "node_fingerprint": home.keys.fingerprint,
        "witness_fingerprint": joined and fingerprint(joined.witness),
        "online": online,
        "verified_at": timestamp(),
        "stopped": anchor.why_stopped(home),
    }
    result = findings.to_dict()
    result["ok"] &= journal.fault is None
    if act:
        facts.write(db, "verification", result)
    return result


def _testimony(home: Home, joined: Membership | None) -> tuple[list[Note], list[Receipt]]:
    from kp_node.boundary import witness
    from kp_node.boundary.rpc import Coordinator

    if joined is None:
        raise NotFoundError("this node belongs to no federation, so there is no witness to ask")
    with Coordinator(home, joined) as coordinator:
        return witness.latest_notes(coordinator), list(witness.receipts(home, coordinator, 0))


def _anchor_note(home: Home) -> str | None:
    try:
        return (home.path / ANCHOR).read_text(encoding="utf-8", errors="replace")
    except FileNotFoundError:
        return None


def _verify_entries(db: Database, replay: Replay, size: int) -> None:
    findings = replay.findings
    for position, leaf, text in db.execute(
        """SELECT position, hash, CAST(entry AS BLOB) FROM ledger_tree
           LEFT JOIN ledger ON number = position + 1 WHERE height = 0 ORDER BY position"""
    ):
        if position != replay.frontier.size:
            break
        replay.add(text, leaf)
    read = replay.frontier.size
    if read < size or db.value("SELECT 1 FROM ledger WHERE number < 1"):
        findings.fault(read + 1 if read < size else 1, "the entry is missing, or was not written by the gate")
    elif ledger.frontier(db, read).root() != replay.frontier.root():
        findings.fault(1, "the stored Merkle tree is not the tree of these entries")
    replay.finish()


def _verify_bytes(db: Database, findings: Findings) -> None:
    kept = 0
    query = "SELECT number, sha256, body FROM ledger_bytes LEFT JOIN ledger USING (number)"
    for number, sha256, body in db.execute(query):
        kept += 1
        if hashlib.sha256(body).hexdigest() != sha256:
            findings.fault(number, "the bytes kept for it are not the ones that were sent")
    findings.facts["bytes_kept"] = kept


def _verify_witness(db: Database, replay: Replay, notes: list[Note]) -> None:
    """Hold the ledger to what the coordinator last cosigned, for each epoch."""
    findings, (number, _, epoch) = replay.findings, _last_epoch(db)
    for note in notes:
        seen = replay.verified(note, None)
        if ledger.reaches(db, seen):
            findings.witnessed = max(findings.witnessed, seen.size)
        elif number and seen.epoch != epoch:
            findings.notices.append(
                f"the witness saw {seen.size} entries of an earlier epoch, which this ledger lost"
            )
        else:
            first = min(findings.witnessed + 1, seen.size)
            findings.fault(first, f"the witness cosigned {seen.size} entries, and these are not they")


def _stored_receipts(db: Database, findings: Findings) -> Iterator[Receipt]:
    for stored in _column(db, "SELECT receipt FROM receipts ORDER BY received"):
        try:
            yield Receipt.FromString(stored)
        except DecodeError:
            findings.fault(1, "a receipt cannot be read")


def _reconcile(
    db: Database, joined: Membership, receipts: Iterable[Receipt], findings: Findings, size: int
) -> None:
    """Received but not listed is a fault. Listed but not received may have been lost on the way."""
    confirmed, previous, lost = bytearray(size + 1), 0, 0
    last_epoch_at, connection = _last_epoch(db)[1], db.sql.conn
    earlier_keys = membership.witness_keys(db)[1:]
    for receipt in receipts:
        try:
            verify_receipt(receipt, joined.witness, *earlier_keys)
        except ProtocolError:
            findings.fault(previous + 1, "a receipt is not genuine")
            continue
        for message in receipt.messages:
            listed = connection.execute(
                "SELECT number FROM ledger WHERE sha256 = ?", (message.sha256.hex(),)
            ).fetchall()
            for (previous,) in listed:
                confirmed[max(previous, 0)] = 1
            if not listed and message.time < last_epoch_at:
                lost += 1
            elif not listed:
                findings.fault(
                    previous + 1, f"the coordinator received a message at {message.time} that is not listed"
                )
    if lost:
        findings.notices.append(
            f"the coordinator received {lost} messages before the last epoch that this ledger lost"
        )

    unconfirmed, number = [], 0
    ports = (joined.rpc_address, joined.fleet_address)
    while (number := confirmed.find(0, number + 1)) > 0:
        sent_to = connection.execute(
            "SELECT json_extract(entry, '$.destination') FROM ledger WHERE number = ?", (number,)
        )
        unconfirmed += [number for (destination,) in sent_to if destination in ports]
    findings.facts["receipted"] = confirmed.count(1)
    findings.facts["without_receipt"] = len(unconfirmed)
    if unconfirmed:
        shown = ", ".join(map(str, unconfirmed[:_UNCONFIRMED_SHOWN])) + ", …" * (
            len(unconfirmed) > _UNCONFIRMED_SHOWN
        )
        findings.notices.append(f"no receipt yet for entries {shown}: they are recent, or never arrived")


def _last_epoch(db: Database) -> tuple[int, str, str]:
    """The number, time and epoch of the entry that last declared a break in the record."""
    query = """SELECT number, time, json_extract(entry, '$.epoch') FROM ledger
               WHERE kind = 'epoch' ORDER BY number DESC LIMIT 1"""
    found: list[tuple[int, str, str]] = db.execute(query).fetchall()
    return found[0] if found else (0, "", "")


def _column(db: Database, query: str) -> Iterator[Any]:
    return (value for (value,) in db.execute(query))
