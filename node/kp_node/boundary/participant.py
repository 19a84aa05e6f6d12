"""The node's side of a cycle. It trusts nothing that the coordinator sends (promise 4).

Whether it answers, and with which kind of message, depends on the plan, the round and the node's settings.
It never depends on the traces: a node with none sends noise and masks like any other. `pacing` decides when.
"""

import logging
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from kp_node.base.failures import describe_failure
from kp_node.boundary import budget, definitions, pacing
from kp_node.boundary.accounting import RoundCost
from kp_node.boundary.anchor import StoppedError
from kp_node.boundary.budget import Channel, Roster, StaleError
from kp_node.boundary.conditions import RefusedError, cost_of, training_policy, verify_offer, verify_recipe
from kp_node.boundary.messages import CycleKey, CycleReply, Gradient, Refusal
from kp_node.boundary.preparation import Preparation, Preparations
from kp_node.home import Home
from kp_node.learning import noise
from kp_node.learning.recipe import Recipe
from kp_node.skills.mapping import tools_of
from kp_proto import cycle, limits, masking
from kp_proto.advisor import KIND, Shape
from kp_proto.errors import ForbiddenError, ProtocolError
from kp_proto.identity import PROTOCOL, version_mismatch
from kp_proto.wire import cycle_pb2
from kp_proto.wire.cycle_pb2 import Plan, Round, SignedKey

log = logging.getLogger(__name__)

Admit = Callable[[CycleReply], object]
"""Hands a reply to the gate."""

CLIP_MARGIN = 0.999  # leaves room for floating-point error in the sum
_IDLE_SECONDS = 900


@dataclass
class _Session:
    """One cycle. It lives in memory alone, so that no key outlasts it."""

    plan: Plan
    shape: Shape
    masker: masking.Masker
    key: SignedKey
    preparation: Preparation
    roster: Roster | None = None
    """Fixed in the first round, and only narrowed after that."""
    answered: int = 0
    verified: set[bytes] = field(default_factory=set)
    pace: pacing.RoundPace = field(default_factory=pacing.RoundPace)
    used_at: float = field(default_factory=time.monotonic)


class Participant:
    """Each answer is handed to the gate at once. It may be sent from the time that is returned."""

    def __init__(self, home: Home, preparations: Preparations | None = None) -> None:
        self._home = home
        self._preparations = preparations or Preparations(home)
        self._session: _Session | None = None

    def answer_offer(self, body: bytes, admit: Admit) -> float:
        asked_at = time.monotonic()
        with _refusing(admit):
            self._join(Plan.FromString(body), admit)
        return pacing.offer_due(asked_at)

    def answer_round(self, body: bytes, admit: Admit) -> float:
        with _refusing(admit):
            return self._train(Round.FromString(body), admit)
        return time.monotonic()

    def forget_abandoned_cycle(self) -> None:
        if self._session and time.monotonic() - self._session.used_at > _IDLE_SECONDS:
            self._end_cycle()

    def _end_cycle(self) -> None:
        if self._session and self._session.roster:
            self._session.preparation.survey_next()
        self._session = None

    def _join(self, plan: Plan, admit: Admit) -> None:
        """Nothing here reads a trace."""
        self._end_cycle()
        home, shape = self._home, _verified_shape(plan, self._home.encoder_id)
        if RoundCost.of(training_policy(home, plan.model), plan.rounds, shape.update_size).clip <= 0:
            raise ProtocolError(f"{plan.rounds} rounds leave no room for a signal at this skill's ε")
        if shape.tools != tools_of(home.db, plan.model).model_names:
            definitions.refresh(home)  # the model may have been added a moment ago
        recipe = Recipe.of(home, plan.model)
        secret = X25519PrivateKey.from_private_bytes(secrets.token_bytes(32))
        key = cycle.sign_key(home.keys.identity, cycle.hash_plan(plan), secret)
        verify_offer(home, plan, recipe)
        preparation = self._preparations.of(recipe)
        admit(CycleKey(plan, recipe, key))
        self._session = _Session(plan, shape, masking.Masker(secret, key), key, preparation)
        log.info("joined a cycle of %d rounds for %s", plan.rounds, plan.model)

    def _train(self, round_: Round, admit: Admit) -> float:
        home, session = self._home, self._session
        if session is None or round_.plan_hash != cycle.hash_plan(session.plan):
            raise RefusedError(cycle_pb2.REFUSAL_NO_KEY, "this node holds no key for the round's plan")
        _verify_round(round_, session)
        weights, size = session.shape.decode(round_.weights), session.shape.update_size
        session.answered, session.used_at = round_.number, time.monotonic()
        plan, recipe, round_hash = session.plan, session.preparation.recipe, cycle.hash_round(round_)
        cost = cost_of(home, plan, round_, size)
        verify_recipe(home, plan, recipe)
        # The coordinator decides how long the masks take, so they stay out of the time that is padded.
        cover = np.frombuffer(session.masker.mask(noise.draw(size), round_.cohort, round_hash), "<i8")

        def gradient(cost: RoundCost, roster: Roster) -> Gradient:
            signal = quantise(session.preparation.data.clipped_sum(weights, roster.units), cost)
            values = (cover + signal).astype("<i8").tobytes()  # wraps modulo 2⁶⁴
            update = cycle.sign_update(home.keys.identity, round_hash, values)
            return Gradient(plan, recipe, round_, cost, roster, update)

        began_at = time.monotonic()
        if session.roster is None:
            home.apply_policy()
            session.preparation.survey_next()
            session.preparation.catch_up()
            session.roster = self._able_to_pay(Roster(session.preparation.data.contributors()), plan, cost)
        try:
            admit(gradient(cost, session.roster))
        except StaleError:
            # Again under the write lock, so that no conversation that keeps changing holds back the others.
            with home.db.transaction():
                home.apply_policy()
                cost = cost_of(home, plan, round_, size)
                session.roster = self._able_to_pay(session.roster, plan, cost)
                admit(gradient(cost, session.roster))
        if round_.number == plan.rounds:
            self._end_cycle()
        return max(session.pace.due(began_at), session.preparation.ready_at)

    def _able_to_pay(self, roster: Roster, plan: Plan, cost: RoundCost) -> Roster:
        return roster.within(budget.eligible(self._home.db, Channel.GRADIENT, plan.model, cost.rho))


def quantise(clipped_sum: NDArray[np.float64], cost: RoundCost) -> NDArray[np.int64]:
    """Scale a sum of vectors, each of norm at most 1, to the round's clipping bound, and round it."""
    return np.rint(clipped_sum * (CLIP_MARGIN * cost.clip)).astype(np.int64)


def _verified_shape(plan: Plan, encoder_id: str) -> Shape:
    if plan.protocol != PROTOCOL:
        raise RefusedError(
            cycle_pb2.REFUSAL_VERSION, version_mismatch(node=PROTOCOL, coordinator=plan.protocol)
        )
    if plan.kind != KIND:
        raise ProtocolError(f"the plan names a kind of model other than {KIND}")
    if plan.encoder != encoder_id:
        raise RefusedError(cycle_pb2.REFUSAL_ENCODER, "the plan names another encoder than this node's")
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


@contextmanager
def _refusing(admit: Admit) -> Iterator[None]:
    """Send a fixed code in place of an answer that fails. The cause is logged here and never leaves."""
    try:
        yield
    except (ProtocolError, ForbiddenError, DecodeError) as error:
        log.warning("refused the coordinator: %s", error)
        usual = cycle_pb2.REFUSAL_POLICY if isinstance(error, ForbiddenError) else cycle_pb2.REFUSAL_INVALID
        admit(Refusal(error.reason if isinstance(error, RefusedError) else usual))
    except StoppedError:
        raise  # not even a refusal can be listed
    except Exception as error:
        log.error("could not answer the coordinator: %s", describe_failure(error))
        admit(Refusal(cycle_pb2.REFUSAL_INTERNAL))
