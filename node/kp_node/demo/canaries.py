"""Measure what a dishonest coordinator learns about one conversation, from the bytes that the gate admits.

Each canary conversation is put in a throwaway node, or left out, on the toss of a coin. The observer knows
all of them, holds the keys of every member that the node does not count on, and tries to tell the coins.
A figure above the claim shows a fault. One below it is no proof of privacy.
"""

import json
import math
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, permutations
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from numpy.typing import NDArray

from kp_node.base.policy import DEFAULT_DELTA
from kp_node.boundary.accounting import RHO_UNIT, lifetime_rho
from kp_node.boundary.gate import Gate
from kp_node.demo.direct import DirectNode, StandIn, pin_all
from kp_node.home import CONFIG, ENCODER, Home
from kp_node.ingest import arrivals
from kp_node.intake.files import unit_of
from kp_node.learning import patterns
from kp_node.learning.recipe import Recipe
from kp_node.learning.training_set import TrainingSet
from kp_node.sharing import releases
from kp_node.store import skills, tools
from kp_proto import cycle, masking
from kp_proto.advisor import KIND
from kp_proto.identity import PROTOCOL
from kp_proto.tools import Tool
from kp_proto.wire.cycle_pb2 import Plan, Round, SignedKey
from kp_proto.wire.pool_pb2 import PatternRelease

NewHome = Callable[[], Home]
Log = dict[str, Any]

SKILL = "canaries"
TOOLS = tuple(f"tool_{letter}" for letter in "abcdefghijklmnop")

_ROUNDS, _INVENTED = 2, 8
_STANDARD_ERRORS = 4  # a sound build is blamed about once in 30,000 audits


@dataclass(frozen=True)
class Finding:
    claimed: float
    measured: float
    at_least: float
    """What is left of the measured figure once chance is allowed for."""

    @property
    def shows_a_fault(self) -> bool:
        return self.at_least > self.claimed


class GradientAudit:
    """The gap between the scores of present and absent canaries, in standard deviations.

    Under ρ-zCDP from Gaussian noise it is at most √(2ρ). Unlike a count of right guesses, it shows a modest
    loss of noise with a few thousand canaries.
    """

    def __init__(self, new_home: NewHome, count: int, epsilon: float, seed: int = 0) -> None:
        self._new_home, self._epsilon, self._random = new_home, epsilon, random.Random(seed)
        home = federated_node(new_home(), epsilon)
        words = words_of(home)
        self._canaries = [
            log_of(f"canary-{number}", " ".join(self._random.sample(words, 12)), [self._random.choice(TOOLS)])
            for number in range(count)
        ]
        store_logs(home, self._canaries)
        recipe, conversations = Recipe.of(home, SKILL), range(1, count + 1)
        known = TrainingSet.read(home, recipe, dict.fromkeys(conversations, 0))
        weights = recipe.shape.initial()
        self._gradients = np.array([known.clipped_sum(weights, {each}) for each in conversations], np.float32)
        self._overlaps = self._gradients @ self._gradients.T

    def run(self, repeats: int, honest_peers: int) -> Finding:
        """With no honest peer, the node is one that has opted out of needing any."""
        coins = np.array([[self._random.random() < 0.5 for _ in self._canaries] for _ in range(repeats)])
        # Least squares gives each canary's share of the sum, free of the others'.
        seen = np.array([self._observe(present, honest_peers) for present in coins])
        scores = np.linalg.solve(self._overlaps, self._gradients @ seen.T).T
        present, absent = scores[coins], scores[~coins]
        gap = float((present.mean() - absent.mean()) / math.sqrt((present.var() + absent.var()) / 2))
        error = math.sqrt(1 / len(present) + 1 / len(absent) + gap**2 / (2 * coins.size))
        claimed = math.sqrt(2 * lifetime_rho(self._epsilon, DEFAULT_DELTA) * RHO_UNIT)
        return Finding(claimed, gap, gap - _STANDARD_ERRORS * error)

    def _observe(self, present: NDArray[np.bool_], honest_peers: int) -> NDArray[np.float32]:
        """The honest members' updates over a whole cycle, summed, with every other mask taken off."""
        homes = [federated_node(self._new_home(), self._epsilon) for _ in range(1 + honest_peers)]
        store_logs(homes[0], (log for log, kept in zip(self._canaries, present, strict=True) if kept))
        colluder, *invented = (Ed25519PrivateKey.generate() for _ in range(1 + _INVENTED))
        for home in homes:
            pin_all(home, [colluder, *(peer.keys.identity for peer in homes if peer is not home)])
        if not honest_peers:
            (homes[0].path / CONFIG).write_text("federation.allow_unpinned_rounds = true")
        plan, nodes = plan_of(homes[0], _ROUNDS), list(map(DirectNode, homes))
        dishonest = [StandIn(plan, identity) for identity in (colluder, *invented)]
        cohort = [*(node.ask(plan).key for node in nodes), *(member.key for member in dishonest)]
        size, updates = self._gradients.shape[1], []
        for number in range(1, _ROUNDS + 1):
            round_ = round_of(homes[0], plan, cohort, number)
            updates += [node.ask(round_).update.values for node in nodes]
            updates += [member.update(round_, np.zeros(size, np.int64)) for member in dishonest]
        return masking.unmask(updates, size).astype(np.float32)


def audit_patterns(new_home: NewHome, count: int, epsilon: float, seed: int = 0) -> Finding:
    """The ε that released counts show. Under ε, a guess at a coin is right with odds of at most e^ε.

    Each canary has a sequence of its own, which enough known conversations share to pass the threshold.
    """
    home, toss = new_home(), random.Random(seed)
    _install(home, f"privacy_level: aggregated, visibility: network, epsilon: {epsilon}")
    known = patterns.threshold(epsilon, DEFAULT_DELTA) + 3
    coins = {calls: toss.random() < 0.5 for calls in islice(permutations(TOOLS, 3), count)}
    copies = ((calls, copy) for calls, present in coins.items() for copy in range(known + present))
    store_logs(home, (log_of(f"run-{n}", f"Case {n}", calls) for n, (calls, _) in enumerate(copies)))
    message = releases.draw(home, SKILL)
    released = PatternRelease.FromString(Gate(home, "coordinator:1").admit(message)).patterns
    uses = {tuple(stage.tools[0] for stage in pattern.stages): pattern.uses for pattern in released}
    right = sum((uses.get(calls, 0) > known) == present for calls, present in coins.items())
    # Wilson's lower bound on the chance of a right guess
    square = _STANDARD_ERRORS**2
    spread = _STANDARD_ERRORS * math.sqrt(right * (count - right) / count + square / 4)
    lowest = (right + square / 2 - spread) / (count + square)
    measured = math.log((right + 0.5) / (count - right + 0.5))
    return Finding(patterns.COUNT_SHARE * epsilon, measured, math.log(lowest / (1 - lowest)))


def federated_node(home: Home, epsilon: float) -> Home:
    _install(home, f"privacy_level: federated, epsilon: {epsilon}")
    tools.save_model(home.db, SKILL, "", list(map(Tool, TOOLS)))
    return home


def plan_of(home: Home, rounds: int) -> Plan:
    plan = Plan(
        protocol=PROTOCOL, kind=KIND, model=SKILL, tools=TOOLS, encoder=home.encoder_id, rounds=rounds
    )
    plan.cycle_id = random.randbytes(cycle.CYCLE_ID_BYTES)
    return plan


def round_of(home: Home, plan: Plan, cohort: Sequence[SignedKey], number: int) -> Round:
    shape = Recipe.of(home, SKILL).shape
    weights = shape.encode(shape.initial())
    return Round(plan_hash=cycle.hash_plan(plan), number=number, weights=weights, cohort=cohort)


def words_of(home: Home) -> list[str]:
    vocabulary = json.loads((home.path / ENCODER / "tokenizer.json").read_bytes())["model"]["vocab"]
    return sorted(word for word in vocabulary if word.isascii() and word.isalpha())


def log_of(id_: str, request: str, calls: Sequence[str], result: str = "done") -> Log:
    messages: list[Log] = [{"role": "user", "content": request}]
    for number, tool in enumerate(calls):
        call = {"id": f"{id_}-{number}", "type": "function", "function": {"name": tool, "arguments": "{}"}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return {"id": id_, "messages": messages}


def store_logs(home: Home, logs: Iterable[Log]) -> None:
    arrivals.add(home, [unit_of(log) for log in logs], SKILL)


def _install(home: Home, settings: str) -> None:
    front = f"name: {SKILL}\ndescription: An audit\nallowed-tools: {' '.join(TOOLS)}"
    skills.install(
        home.db, home.config.privacy, [f"---\n{front}\nkp: {{knowledge_capture: true, {settings}}}\n---\n"]
    )
