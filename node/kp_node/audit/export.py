"""One signed file for a period of the ledger, as README.md here defines it, and its verification."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

import pydantic
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from kp_node.audit.findings import Findings
from kp_node.audit.replay import Replay
from kp_node.boundary import anchor, ledger
from kp_node.home import Home
from kp_node.store import membership
from kp_proto import limits, merkle
from kp_proto.checkpoints import Checkpoint, Note, origin_of
from kp_proto.clock import timestamp
from kp_proto.errors import ProtocolError, ValidationError
from kp_proto.identity import fingerprint, identity_of
from kp_runtime.files import writing_private
from kp_runtime.inputs import open_input

_SIGNED_PREFIX = b"kp-audit/1\n"
_SIGNATURE_LINE_BYTES = len('{"signature":""}\n') + 128

Hex32 = Annotated[str, pydantic.Field(pattern="^[0-9a-f]{64}$")]


class _Header(pydantic.BaseModel):
    format: Literal["kp-audit/1"] = "kp-audit/1"
    member: str | None
    made_at: str
    since: str | None
    until: str | None
    node_keys: Annotated[list[Hex32], pydantic.Field(min_length=1)]
    witness_key: Hex32 | None
    before: Annotated[int, pydantic.Field(ge=0)]
    frontier: list[Hex32]


def export(home: Home, path: Path, since: str | None = None, until: str | None = None) -> int:
    """Write the entries from `since` up to `until`, as one unbroken run. Returns how many there are."""
    db, origin = home.db, origin_of(identity_of(home.keys.identity), anchor.read(home).epoch)
    size, joined = ledger.size(db), membership.read(db)
    [(first, last)] = db.execute(
        "SELECT min(number), max(number) FROM ledger WHERE time >= ? AND time < ? AND number <= ?",
        (since or "", until or "~", size),
    )
    if first is None:
        last = db.value("SELECT coalesce(max(number), 0) FROM ledger WHERE time < ?", (until or "~",))
        first = last + 1
    header = _Header(
        member=joined.name if joined else None,
        made_at=timestamp(),
        since=since,
        until=until,
        node_keys=[identity.hex() for identity in anchor.identities(home).values()],
        witness_key=next((key.hex() for key in membership.witness_keys(db)), None),
        before=first - 1,
        frontier=[value.hex() for value in ledger.frontier(db, first - 1).hashes],
    )
    own = Checkpoint(origin, last, ledger.frontier(db, last).root()).signed(home.keys.identity)
    digest = hashlib.sha256()
    with writing_private(path) as file:
        for line in _lines(home, header, own, last):
            digest.update(content := f"{line}\n".encode())
            file.write(content)
        file.write(_signature_line(home.keys.identity.sign(_SIGNED_PREFIX + digest.digest())))
    return int(last - first + 1)


def verify_file(path: Path) -> Findings:
    """Needs no home and no network. The reader must still compare the fingerprints with ones they trust."""
    with open_input(path) as file:
        try:
            header = _Header.model_validate_json(file.readline(limits.MAX_AUDIT_LINE_BYTES))
        except pydantic.ValidationError:
            raise ValidationError(
                f"{path}:1: this is not an audit export, or its first line is damaged"
            ) from None
        keys = [bytes.fromhex(key) for key in header.node_keys]
        witness = bytes.fromhex(header.witness_key or "")
        findings = Findings(facts=header.model_dump(include={"member", "made_at", "since", "until"}))
        findings.facts |= {
            "first_entry": header.before + 1,
            "node_fingerprint": fingerprint(keys[-1]),
            "witness_fingerprint": fingerprint(witness) if witness else None,
        }
        findings.notices += (f"an earlier key of the node was {fingerprint(key)}" for key in keys[:-1])
        if not _is_signed(file, keys[-1]):
            findings.fault(
                header.before + 1, "the file is not as the node signed it: a byte has been changed"
            )
            return findings
        frontier = merkle.Frontier(header.before, [bytes.fromhex(value) for value in header.frontier])
        try:
            _replay(file, Replay(findings, frontier, {fingerprint(key): key for key in keys}), witness)
        except (ProtocolError, ValueError, LookupError, TypeError) as error:
            findings.fault(frontier.size + 1, f"the node signed a file that does not hold together: {error}")
    return findings


def _lines(home: Home, header: _Header, own: str, last: int) -> Iterator[str]:
    db, period = home.db, (header.before, last)
    # A reader can check only the witness's present key, whose first checkpoint covers all that went before.
    witness = bytes.fromhex(header.witness_key or "")
    yield header.model_dump_json()
    yield _line(checkpoint=own)
    for (note,) in db.execute("SELECT note FROM checkpoints WHERE size > ? AND size <= ?", period):
        if Note.parse(note).names_witness(witness):
            yield _line(witnessed=note)
    for (entry,) in db.execute(
        "SELECT entry FROM ledger WHERE number > ? AND number <= ? ORDER BY number", period
    ):
        yield entry
    # The period may end between two checkpoints. The next one then vouches for the rest, through a proof.
    with closing(
        db.execute("SELECT size, note FROM checkpoints WHERE size >= ? ORDER BY size", (last,))
    ) as later:
        size, note = next((row for row in later if Note.parse(row[1]).names_witness(witness)), (0, ""))
    if size > last > 0:
        yield _line(extended=note, proof=[value.hex() for value in ledger.consistency_proof(db, last, size)])


def _replay(file: BinaryIO, replay: Replay, witness: bytes) -> None:
    frontier, findings = replay.frontier, replay.findings
    if len(frontier.hashes) != frontier.size.bit_count():
        raise ProtocolError("its frontier has the wrong length")
    file.seek(0)
    lines = iter(lambda: file.readline(limits.MAX_AUDIT_LINE_BYTES), b"")
    next(lines)
    own = json.loads(next(lines))["checkpoint"]
    replay.expect([own], None)
    for line in lines:
        if line.startswith(b'{"number":'):
            replay.add(line.removesuffix(b"\n"))
        elif "witnessed" in (record := json.loads(line)):
            replay.expect([record["witnessed"]], [witness])
        elif "signature" not in record:
            later = replay.verified(Note.parse(record["extended"]), [witness])
            proof = [bytes.fromhex(value) for value in record["proof"]]
            merkle.verify_consistency(frontier.size, frontier.root(), later.size, later.root, proof)
            findings.witnessed = frontier.size
    replay.finish()
    if frontier.size > Note.parse(own).checkpoint.size:
        raise ProtocolError("it has entries past its own checkpoint")


def _is_signed(file: BinaryIO, key: bytes) -> bool:
    left = max(0, file.seek(0, 2) - _SIGNATURE_LINE_BYTES)
    file.seek(0)
    digest = hashlib.sha256()
    while left and (block := file.read(min(left, limits.MIB))):
        digest.update(block)
        left -= len(block)
    line = file.read()
    try:
        signature = bytes.fromhex(line[len('{"signature":"') : -len('"}\n')].decode())
        Ed25519PublicKey.from_public_bytes(key).verify(signature, _SIGNED_PREFIX + digest.digest())
    except (ValueError, InvalidSignature):
        return False
    return line == _signature_line(signature)


def _signature_line(signature: bytes) -> bytes:
    return f"{_line(signature=signature.hex())}\n".encode()


def _line(**fields: Any) -> str:
    return json.dumps(fields, separators=(",", ":"))
