"""Ledgers written by the real gate, and evidence signed as a witness would sign it."""

import secrets
from types import SimpleNamespace

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kp_node.audit import entries
from kp_node.boundary import anchor, ledger, outbox
from kp_node.boundary.gate import Gate
from kp_node.boundary.messages import Authored, Vote
from kp_node.sharing import review
from kp_node.store import approvals
from kp_proto import checkpoints
from kp_proto.wire.pool_pb2 import KIND_UNIT, Ballot, Contribution
from kp_proto.wire.witness_pb2 import Receipt
from tests.node.boundary.scripted import Member, plan_of, round_of

POOL_ENTRY = "kp:pattern:" + "a" * 32


def door(home):
    return SimpleNamespace(gate=Gate(home, "pool.example:2"))


def train(home, rounds=4, answered=None, between=lambda: None):
    member, plan = Member(home), plan_of(cycle_id=secrets.token_bytes(16), rounds=rounds)
    cohort = member.join(plan)
    for number in range(1, (answered or rounds) + 1):
        between()
        member.ask(round_of(plan, cohort, number))


def vote(home, valid=True):
    door(home).gate.admit(Vote(Ballot(entry_id=POOL_ENTRY, valid=valid)))


def approve(home, source):
    review.approve(home, next(item.id for item in review.queue(home) if item.source == source))


def contribute(home):
    [approval] = approvals.unsent(home.db)
    number = outbox.post(home, door(home), Authored(Contribution(kind=KIND_UNIT, content=approval.content)))
    approvals.mark_sent(home.db, approval, number)
    return number


def append(home, body=b"", **facts):
    with home.db.transaction():
        return ledger.append(home.db, {"destination": "coordinator:1", "kind": "vote"} | facts, body)


def cosign(home):
    checkpoint = anchor.advance(home)
    note = checkpoints.cosign(checkpoint.signed(home.keys.identity), Ed25519PrivateKey.generate(), 0)
    home.db.execute("INSERT INTO checkpoints VALUES (?, ?, ?)", (checkpoint.size, checkpoint.origin, note))


def receive(home, *numbers):
    receipt = Receipt(last=max(numbers))
    for number in numbers:
        entry, _ = entries.read(home.db, number)
        receipt.messages.add(sha256=bytes.fromhex(entry["sha256"]), time=entry["time"])
    home.db.execute("INSERT INTO receipts VALUES (?, ?)", (receipt.last, receipt.SerializeToString()))
