"""One entry in full: what its exact bytes hold, and what they can reveal."""

import hashlib
import json
import struct
from collections.abc import Callable
from dataclasses import dataclass

from google.protobuf.message import DecodeError

from kp_node.audit import entries, wording
from kp_node.audit.entries import Entry
from kp_node.audit.lines import Line, line_of
from kp_node.audit.states import Evidence, State
from kp_proto.errors import NotFoundError, ProtocolError, ValidationError
from kp_proto.identity import fingerprint
from kp_proto.wire import pool_pb2
from kp_proto.wire.cycle_pb2 import Refusal, Reply
from kp_proto.wire.membership_pb2 import EnrolRequest
from kp_runtime.database import Database

Content = dict[str, object]


@dataclass(frozen=True)
class Detail:
    entry: Entry
    line: Line
    received_at: str | None
    reveals: str
    conceals: str
    bytes_match: bool | None
    """Whether the kept bytes have the entry's hash. None once they are no longer kept."""
    content: Content | None
    """None unless the bytes are kept, match and can be decoded."""


def detail(db: Database, number: int) -> Detail:
    entry, body = entries.read(db, number)
    [listing] = Evidence(db).listings([number])
    match = None if body is None else matches(entry, body)
    if match is False and listing.state is not State.AT_FAULT:
        listing.state, listing.cause = State.AT_FAULT, "the bytes kept for it are not the ones that were sent"
    kind = wording.kind_of(listing.record.kind)
    content = decode(entry, body) if match and body is not None else None
    return Detail(entry, line_of([listing]), listing.received_at, kind.reveals, kind.conceals, match, content)


def matches(entry: Entry, body: bytes) -> bool:
    return hashlib.sha256(body).hexdigest() == entry.get("sha256")


def decode(entry: Entry, body: bytes) -> Content | None:
    try:
        return _DECODERS[entry["kind"]](body)
    except (DecodeError, ProtocolError, LookupError, ValueError, RecursionError):
        return None


def _enrolment(body: bytes) -> Content:
    request = EnrolRequest.FromString(body)
    return {
        "protocol": request.protocol,
        "fingerprint": fingerprint(request.identity),
        "certificate_request": request.certificate_request.hex(),
        "flower_key": request.flower_key.decode(),
        "signature": request.signature.hex(),
    }


def _reply(body: bytes) -> Content:
    from kp_node.boundary.flower.app import pushed_payload  # Flower is slow to import

    reply = Reply.FromString(pushed_payload(body))
    if reply.HasField("key"):
        key = reply.key
        return {
            "fingerprint": fingerprint(key.identity),
            "key": key.key.hex(),
            "signature": key.signature.hex(),
        }
    if reply.HasField("update"):
        values = reply.update.values
        count = len(values) // 8
        return {
            "round_hash": reply.update.round_hash.hex(),
            "masked_values": count,
            "first_values": [f"{value:016x}" for value in struct.unpack_from(f"<{min(count, 4)}Q", values)],
            "signature": reply.update.signature.hex(),
        }
    return {"refusal": Refusal.Name(reply.refusal)} | ({"protocol": reply.protocol} if reply.protocol else {})


def _patterns(body: bytes) -> Content:
    release = pool_pb2.PatternRelease.FromString(body)
    return {
        "random_id": release.id.hex(),
        "skill": release.skill,
        "domain": release.domain,
        "reward_eligible": release.reward_eligible,
        "patterns": [
            {
                "tools": " → ".join(
                    " + ".join(stage.tools) + " (after a failed call)" * stage.recovery
                    for stage in pattern.stages
                ),
                "noised_uses": pattern.uses,
                "noised_success_rate": pattern.success_rate if pattern.HasField("success_rate") else None,
                "noised_average_ms": pattern.average_ms if pattern.HasField("average_ms") else None,
            }
            for pattern in release.patterns
        ],
    }


def _authored(body: bytes) -> Content:
    contribution = pool_pb2.Contribution.FromString(body)
    return {
        "random_id": contribution.id.hex(),
        "form": "SKILL.md" if contribution.kind == pool_pb2.KIND_SKILL else "pattern or procedure",
        "reward_eligible": contribution.reward_eligible,
        "text": contribution.content,
    }


def _vote(body: bytes) -> Content:
    ballot = pool_pb2.Ballot.FromString(body)
    return {"pool_entry": ballot.entry_id, "valid": ballot.valid}


_DECODERS: dict[str, Callable[[bytes], Content]] = {
    "enrolment": _enrolment,
    "rotation": _enrolment,
    "cycle_key": _reply,
    "gradient": _reply,
    "refusal": _reply,
    "patterns": _patterns,
    "authored": _authored,
    "withdrawal": lambda body: {"pool_entry": pool_pb2.Withdrawal.FromString(body).entry_id},
    "vote": _vote,
    "document": lambda body: {"request": json.loads(body)},
    "epoch": lambda _: {},
}


def exact_bytes(db: Database, number: int) -> bytes:
    entry, body = entries.read(db, number)
    if body is None:
        raise NotFoundError(f"the bytes of entry {number} are no longer kept; its hash is")
    if not matches(entry, body):
        raise ValidationError(f"the bytes kept for entry {number} do not match it: run `audit verify`")
    return body
