"""The node's side of a cycle. It trusts nothing that the coordinator sends (promise 4).

Whether it answers, and with which kind of message, depends on the plan, the round and the node's settings.
It never depends on the traces: a node with none sends noise and masks like any other.
"""

import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from kp_node.base.failures import describe_failure
from kp_node.boundary import budget
from kp_node.boundary.accounting import RoundCost
from kp_node.boundary.anchor import StoppedError
from kp_node.boundary.budget import Channel, Roster, StaleError
from kp_node.boundary.conditions import cost_of, training_policy
from kp_node.boundary.messages import CycleKey, CycleReply, Gradient, Refusal
from kp_node.home import Home
from kp_node.learning import noise
from kp_proto import cycle, limits, masking
from kp_proto.advisor import KIND, Shape
from kp_proto.errors import ForbiddenError, ProtocolError
from kp_proto.identity import PROTOCOL, version_mismatch
from kp_proto.wire import cycle_pb2
from kp_proto.wire.cycle_pb2 import Plan, Round, SignedKey

if TYPE_CHECKING:
    from kp_node.learning.training_set import TrainingSet

log = logging.getLogger(__name__)

Admit = Callable[[CycleReply], object]
"""Hands a reply to the gate."""

CLIP_MARGIN = 0.999  # leaves room for floating-point error in the sum
_IDLE_SECONDS = 900


class _RefusedError(ProtocolError):
    def __init__(self, reason: cycle_pb2.Refusal, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass
class _Session:
    """One cycle. It lives in memory alone, so that no key outlasts it."""

    plan: Plan
    shape: Shape
    masker: masking.Masker
    key: SignedKey
    roster: Roster
    data: "TrainingSet"
    answered: int = 0
    verified: set[bytes] = field(default_factory=set)
    used_at: float = field(default_factory=time.monotonic)


class Participant:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._session: _Session | None = None

    def answer_offer(self, body: bytes, admit: Admit) -> None:
        _answer(lambda: self._join(Plan.FromString(body), admit), admit)

    def answer_round(self, body: bytes, admit: Admit) -> None:
        _answer(lambda: self._train(Round.FromString(body), admit), admit)

    def forget_abandoned_cycle(self) -> None:
        if self._session and time.monotonic() - self._session.used_at > _IDLE_SECONDS:
            self._session = None

    def _join(self, plan: Plan, admit: Admit) -> None:
        from kp_node.learning.training_set import TrainingSet  # torch is loaded only by a node that trains

        home, self._session = self._home, None
        home.apply_policy()
        shape = _verified_shape(plan, home.encoder_id)
        if not home.config.federation.trains_at(datetime.now(UTC)):
            raise _RefusedError(cycle_pb2.REFUSAL_HOURS, "it is outside federation.hours")
        cost = RoundCost.of(training_policy(home, plan.model), plan.rounds, shape.update_size)
        if cost.clip <= 0:
            raise ProtocolError(f"{plan.rounds} rounds leave no room for a signal at this skill's ε")
        roster = budget.eligible(home.db, Channel.GRADIENT, plan.model, cost.rho)
        data = TrainingSet(home, plan.model, shape, list(roster.units))
        noise.table()  # built now, so that the first round takes no longer than the rest
        secret = X25519PrivateKey.from_private_bytes(secrets.token_bytes(32))
        key = cycle.sign_key(home.keys.identity, cycle.hash_plan(plan), secret)
        admit(CycleKey(plan, key))
        self._session = _Session(plan, shape, masking.Masker(secret, key), key, roster, data)
        log.info("joined a cycle of %d rounds for %s", plan.rounds, plan.model)

    def _train(self, round_: Round, admit: Admit) -> None:
        session = self._session
        if session is None or round_.plan_hash != cycle.hash_plan(session.plan):
            raise _RefusedError(cycle_pb2.REFUSAL_NO_KEY, "this node holds no key for the round's plan")
        _verify_round(round_, session)
        weights = session.shape.decode(round_.weights)
        session.answered, session.used_at = round_.number, time.monotonic()
        if round_.number == session.plan.rounds:
            self._session = None

        home, plan, size = self._home, session.plan, session.shape.update_size
        with suppress(StaleError):
            admit(self._gradient(session, round_, weights, cost_of(home, plan, round_, size)))
            return
        # Again under the write lock, so that no unit that keeps changing can hold back the others.
        with home.db.transaction():
            home.apply_policy()
            cost = cost_of(home, plan, round_, size)
            session.roster = session.roster.within(
                budget.eligible(home.db, Channel.GRADIENT, plan.model, cost.rho)
            )
            admit(self._gradient(session, round_, weights, cost))

    def _gradient(
        self, session: _Session, round_: Round, weights: NDArray[np.float32], cost: RoundCost
    ) -> Gradient:
        if cost.clip <= 0:
            raise ForbiddenError("the skill's ε is now too small for this plan")
        signal = quantise(session.data.clipped_sum(weights, session.roster.units), cost)
        round_hash = cycle.hash_round(round_)
        noised = signal + noise.draw(len(signal))
        values = session.masker.mask(noised, round_.cohort, round_hash)
        update = cycle.sign_update(self._home.keys.identity, round_hash, values)
        return Gradient(session.plan, round_, cost, session.roster, update)


def quantise(clipped_sum: NDArray[np.float64], cost: RoundCost) -> NDArray[np.int64]:
    """Scale a sum of vectors, each of norm at most 1, to the round's clipping bound, and round it."""
    return np.rint(clipped_sum * (CLIP_MARGIN * cost.clip)).astype(np.int64)


def _verified_shape(plan: Plan, encoder_id: str) -> Shape:
    if plan.protocol != PROTOCOL:
        raise _RefusedError(
            cycle_pb2.REFUSAL_VERSION, version_mismatch(node=PROTOCOL, coordinator=plan.protocol)
        )
    if plan.kind != KIND:
        raise ProtocolError(f"the plan names a kind of model other than {KIND}")
    if plan.encoder != encoder_id:
        raise _RefusedError(cycle_pb2.REFUSAL_ENCODER, "the plan names another encoder than this node's")
    if len(plan.cycle_id) != cycle.CYCLE_ID_BYTES or len(plan.model) > limits.MAX_NAME_LENGTH:
        raise ProtocolError("the plan's id or name is malformed")
    if not 1 <= plan.rounds <= limits.MAX_ROUNDS:
        raise ProtocolError(f"a plan has 1 to {limits.MAX_ROUNDS} rounds, not {plan.rounds}")
    return Shape(tuple(plan.tools), plan.encoder)


def _verify_round(round_: Round, session: _Session) -> None:
    # 1. A key answers each round once: a second answer under the same masks would strip them.
    if not session.answered < round_.number <= session.plan.rounds:
        raise ProtocolError(f"round {round_.number} does not follow round {session.answered} within the plan")
    # 2. The cohort is large enough, and nobody is in it twice.
    identities = {member.identity for member in round_.cohort}
    if len(identities) != len(round_.cohort):
        raise ProtocolError("the cohort names a member twice")
    if not limits.MIN_COHORT <= len(identities) <= limits.MAX_COHORT:
        raise ProtocolError(f"a cohort has {limits.MIN_COHORT} to {limits.MAX_COHORT} members")
    # 3. This node is in it, with the key that it made.
    if session.key not in round_.cohort:
        raise ProtocolError("the cohort does not hold this node's key")
    # 4. Every key was signed, for this plan, by the identity that it is listed under.
    verified = set()
    for member in round_.cohort:
        if (signed := member.SerializeToString()) not in session.verified:
            cycle.verify_key(member, round_.plan_hash)
        verified.add(signed)
    session.verified = verified


def _answer(step: Callable[[], None], admit: Admit) -> None:
    """Run a step, or send a fixed code in its place. The cause is logged here and never leaves."""
    try:
        step()
    except (ProtocolError, ForbiddenError, DecodeError) as error:
        log.warning("refused the coordinator: %s", error)
        usual = cycle_pb2.REFUSAL_POLICY if isinstance(error, ForbiddenError) else cycle_pb2.REFUSAL_INVALID
        admit(Refusal(error.reason if isinstance(error, _RefusedError) else usual))
    except StoppedError:
        raise  # not even a refusal can be listed
    except Exception as error:
        log.error("could not answer the coordinator: %s", describe_failure(error))
        admit(Refusal(cycle_pb2.REFUSAL_INTERNAL))
