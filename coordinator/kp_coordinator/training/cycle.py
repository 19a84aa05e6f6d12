"""The coordinator's side of one cycle, with no I/O: what to send, and what to make of the replies.

Flower authenticates only a timestamp, so every key and update is checked against its member's identity.
A reply that is missing, refused or invalid costs its sender its place, and the others one round.
One that was only absent is offered the plan again when it returns, and goes on under a fresh key.
"""

import secrets
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from google.protobuf.message import DecodeError

from kp_coordinator.membership.members import Member
from kp_coordinator.training import sums
from kp_coordinator.training.cycle_queue import Attendance
from kp_coordinator.training.drafts import Draft
from kp_coordinator.training.optimiser import Optimiser
from kp_proto.advisor import KIND, Shape
from kp_proto.cycle import CYCLE_ID_BYTES, hash_plan, hash_round, verify_key, verify_update
from kp_proto.errors import KPError, ProtocolError
from kp_proto.identity import PROTOCOL, version_mismatch
from kp_proto.layout import UNITS
from kp_proto.limits import MAX_IMPOSSIBLE_ROUNDS, MAX_OFFERS_PER_CYCLE, MIN_COHORT
from kp_proto.masking import unmask
from kp_proto.wire import cycle_pb2
from kp_proto.wire.cycle_pb2 import Plan, Reply, Round, SignedKey

NOT_CONNECTED = "it is not connected"

_REFUSALS = {
    cycle_pb2.REFUSAL_POLICY: "its privacy policy does not allow this model",
    cycle_pb2.REFUSAL_ENCODER: "it has another text encoder",
    cycle_pb2.REFUSAL_INVALID: "it found that the plan or round breaks a rule",
    cycle_pb2.REFUSAL_INTERNAL: "it failed, and its own log says why",
    cycle_pb2.REFUSAL_HOURS: "it is outside the hours in which it trains",
    cycle_pb2.REFUSAL_PEERS: "it has pinned too few of the other members: see `kp-node peers` there",
    cycle_pb2.REFUSAL_MODEL: "it has not accepted this model or mapped its tools: see `kp-node status` there",
    cycle_pb2.REFUSAL_LIMIT: "it has joined as many cycles today as it allows",
}


class CycleError(KPError):
    """The cycle cannot go on."""

    code = "CYCLE_ERROR"


class _RefusalError(ProtocolError):
    pass


class _AbsenceError(ProtocolError):
    """The member went away or restarted, which is no reason to keep it out."""


@dataclass(frozen=True)
class _Seat:
    member: Member
    key: SignedKey


class Cycle:
    """Replies are the bytes of a Reply, by member's name; a member that did not answer has no entry."""

    def __init__(self, model: str, shape: Shape, optimiser: Optimiser, rounds: int) -> None:
        self.plan = Plan(
            protocol=PROTOCOL,
            cycle_id=secrets.token_bytes(CYCLE_ID_BYTES),
            kind=KIND,
            model=model,
            tools=shape.tools,
            encoder=shape.encoder,
            rounds=rounds,
        )
        self.members: list[str] = []
        self.rounds = self.used_rounds = self.impossible_rounds = 0
        self.refused: dict[str, str] = {}
        self.left_out: dict[str, str] = {}
        """Why each member is not in the cohort, refusals included."""
        self.answered: Counter[str] = Counter()
        """The rounds for which each member sent a valid update."""
        self._absent: set[str] = set()
        self._offers: Counter[str] = Counter()
        self._shape, self._optimiser = shape, optimiser
        self._plan_hash = hash_plan(self.plan)
        self._round_hash = b""
        self._seats: list[_Seat] = []

    @property
    def cohort(self) -> list[Member]:
        return [seat.member for seat in self._seats]

    @property
    def void_rounds(self) -> int:
        return self.rounds - self.used_rounds

    @property
    def had_usable_data(self) -> bool:
        return self._optimiser.is_fed(UNITS)

    @property
    def dropped(self) -> list[str]:
        return [name for name in self.members if name in self.left_out]

    @property
    def has_quorum(self) -> bool:
        return len(self._seats) >= MIN_COHORT

    def choose(self, members: Collection[Member], online: Collection[Member]) -> list[Member]:
        """Those who can be offered the plan now."""
        self._note_absent(members, online)
        chosen = [member for member in members if member in online]
        self._require(len(chosen))
        return chosen

    def take_keys(self, asked: Collection[Member], replies: Mapping[str, bytes]) -> None:
        """Seat those who answered an offer, at the start or on their return."""
        for member in asked:
            self._offers[member.name] += 1
            self._absent.discard(member.name)
            try:
                key = self._verified_key(member, _answer(replies.get(member.name), "key").key)
            except ProtocolError as error:
                self._leave_out(member, error)
            else:
                self._seats.append(_Seat(member, key))
                self.left_out.pop(member.name, None)
        self._seats.sort(key=lambda seat: seat.member.identity)
        self.members = sorted({*self.members, *(member.name for member in self.cohort)})

    def keep(self, online: Collection[Member]) -> None:
        """Leave out those who have gone since the last round, which saves a void one."""
        self._note_absent(self.cohort, online)
        self._seats = [seat for seat in self._seats if seat.member in online]

    def may_return(self) -> set[str]:
        """The absent members that will be offered the plan again. Every loss voids a round for all."""
        if self.has_quorum and 4 * self.void_rounds > self.plan.rounds:
            return set()  # the others have lost enough rounds
        return {name for name in self._absent if self._offers[name] < MAX_OFFERS_PER_CYCLE}

    def next_round(self, online: Collection[Member]) -> Round:
        self.keep(online)
        self._require(len(self._seats))
        self.rounds += 1
        round_ = Round(
            plan_hash=self._plan_hash,
            number=self.rounds,
            weights=self._shape.encode(self._optimiser.query()),
            cohort=[seat.key for seat in self._seats],
        )
        self._round_hash = hash_round(round_)
        return round_

    def take_updates(self, replies: Mapping[str, bytes]) -> None:
        size, updates = self._shape.update_size, []
        for member in self.cohort:
            try:
                update = _answer(replies.get(member.name), "update").update
                verify_update(update, member.identity, self._round_hash, size)
                updates.append(update.values)
                self.answered[member.name] += 1
            except ProtocolError as error:
                self._leave_out(member, error)
        if len(updates) < len(self._seats):
            self._seats = [seat for seat in self._seats if seat.member.name not in self.left_out]
        elif sums.is_possible(total := unmask(updates, size), len(updates)):
            self._optimiser.update(total, len(updates))
            self.used_rounds += 1
        else:
            # The masks hide whose fault it is, so nobody can be left out, and going on only wastes budget.
            self.impossible_rounds += 1
            if self.impossible_rounds == MAX_IMPOSSIBLE_ROUNDS:
                names = ", ".join(sorted(member.name for member in self.cohort))
                raise CycleError(
                    f"{MAX_IMPOSSIBLE_ROUNDS} rounds had impossible sums: one of {names} is faulty"
                )

    def draft(self) -> Draft:
        weights = self._shape.encode(self._optimiser.result()) if self.used_rounds else None
        return Draft(self._shape, weights, self.rounds, self.plan.rounds, self._optimiser.signal())

    def attendance(self) -> dict[str, Attendance]:
        names = sorted({*self.members, *self.left_out})
        return {name: Attendance(self.answered[name], self.left_out.get(name)) for name in names}

    def absences(self) -> str:
        return "; ".join(f"{name}: {reason}" for name, reason in sorted(self.left_out.items()))

    def _note_absent(self, members: Collection[Member], online: Collection[Member]) -> None:
        for member in members:
            if member not in online:
                self._leave_out(member, _AbsenceError(NOT_CONNECTED))

    def _require(self, size: int) -> None:
        if size < MIN_COHORT:
            why = self.absences() or "invite more with `kp-coordinator invite`"
            raise CycleError(f"a round needs {MIN_COHORT} nodes and has {size} ({why})")

    def _leave_out(self, member: Member, error: ProtocolError) -> None:
        self.left_out[member.name] = str(error)
        if isinstance(error, _AbsenceError):
            self._absent.add(member.name)
        if isinstance(error, _RefusalError):
            self.refused[member.name] = str(error)

    def _verified_key(self, member: Member, signed: SignedKey) -> SignedKey:
        if signed.identity != member.identity:
            raise ProtocolError("its key is signed by another identity")
        verify_key(signed, self._plan_hash)
        try:
            # Every honest node would refuse a cohort that held an unusable key.
            X25519PrivateKey.generate().exchange(X25519PublicKey.from_public_bytes(signed.key))
        except ValueError:
            raise ProtocolError("its key is not a usable X25519 key") from None
        # A fresh message, so that no unknown field of one member's is passed on to the others.
        return SignedKey(identity=signed.identity, key=signed.key, signature=signed.signature)


def _answer(body: bytes | None, expected: str) -> Reply:
    if body is None:
        raise _AbsenceError("it went away or did not answer in time")
    try:
        reply = Reply.FromString(body)
    except DecodeError:
        raise ProtocolError("its reply cannot be read") from None
    if reply.refusal == cycle_pb2.REFUSAL_VERSION:
        raise _RefusalError(version_mismatch(node=reply.protocol, coordinator=PROTOCOL))
    if reply.refusal == cycle_pb2.REFUSAL_NO_KEY:
        raise _AbsenceError("it no longer holds its key for this cycle")
    if reply.HasField("refusal"):
        raise _RefusalError(_REFUSALS.get(reply.refusal, "it refused for a reason that this release lacks"))
    if reply.WhichOneof("answer") != expected:
        raise ProtocolError(f"its reply holds no {expected}")
    return reply
