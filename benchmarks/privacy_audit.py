"""Bound ε from below by attacking the real round code, as a dishonest coordinator would.

Each canary conversation is put in the node or left out on the toss of a coin. The observer knows all of them,
invents the rest of the cohort so that it can strip the masks, sees the bytes that the gate admits, and
guesses the coins. Under (ε, δ) a guess is right with odds of at most e^ε (Steinke, Nasr and Jagielski, 2023).
"""

import argparse
import json
import math
import random
import tempfile
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from scipy import stats

from kp_node.boundary import participant
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.home import create_home
from kp_node.learning import noise
from kp_node.learning.recipe import Recipe
from kp_node.learning.training_set import TrainingSet
from kp_node.store import tools
from kp_proto import cycle, masking
from kp_proto.advisor import DEFAULT_ENCODER, Shape
from kp_proto.tools import Tool
from tests.builders import chat_log, install, store
from tests.node.boundary.scripted import Member, allow_unpinned, plan_of, round_of

TOOLS = tuple(f"tool_{letter}" for letter in "abcdefghijklmnop")
SHAPE = Shape(TOOLS, DEFAULT_ENCODER)
DELTA, ROUNDS, CONFIDENCE = 1e-6, 4, 0.95
GUESSED_SHARES = (0.05, 0.25, 1.0)

_draw = noise.draw
BUILDS = {
    "as shipped": nullcontext,
    "no noise": lambda: patch.object(noise, "draw", lambda count: np.zeros(count, np.int64)),
    "an eighth of the noise": lambda: patch.object(noise, "draw", lambda count: _draw(count) // 8),
    "a clipping bound eight times too wide": lambda: patch.object(participant, "CLIP_MARGIN", 8),
}


def canaries_of(count, rng, encoder_folder):
    vocabulary = json.loads((encoder_folder / "tokenizer.json").read_text())["model"]["vocab"]
    words = sorted(word for word in vocabulary if word.isascii() and word.isalpha())
    return [chat_log(index, " ".join(rng.sample(words, 12)), [rng.choice(TOOLS)]) for index in range(count)]


def node_with(logs, epsilon, new_home):
    home = new_home()
    install(home, tools=TOOLS, epsilon=epsilon)
    tools.save_model(home.db, "support", "", list(map(Tool, TOOLS)))
    store(home, *logs, skill="support")
    return home


def observe(home):
    """The node's updates over one whole cycle, summed, with the masks taken off."""
    allow_unpinned(home)
    member, plan = Member(home), plan_of(tools=TOOLS, rounds=ROUNDS)
    secrets = [X25519PrivateKey.generate() for _ in range(2)]
    invented = [
        cycle.sign_key(Ed25519PrivateKey.generate(), cycle.hash_plan(plan), secret) for secret in secrets
    ]
    cohort, nothing = [member.ask(plan).key, *invented], np.zeros(SHAPE.update_size, np.int64)
    updates = []
    for number in range(1, ROUNDS + 1):
        round_ = round_of(plan, cohort, number, SHAPE.encode(SHAPE.initial()))
        updates.append(member.ask(round_).update.values)
        for secret, key in zip(secrets, invented, strict=True):
            updates.append(masking.Masker(secret, key).mask(nothing, cohort, cycle.hash_round(round_)))
    return masking.unmask(updates, SHAPE.update_size).astype(np.float32)


def lower_bound(scores, present):
    """The ε that the surest guesses show, at CONFIDENCE over all of GUESSED_SHARES together."""
    doubt = (1 - CONFIDENCE) / len(GUESSED_SHARES) - 2 * len(scores) * DELTA
    right = ((scores > 0) == present)[np.argsort(-np.abs(scores))]
    bounds = [0.0]
    for guesses in (round(share * len(scores)) for share in GUESSED_SHARES):
        if correct := int(right[:guesses].sum()):
            rate = stats.beta.ppf(doubt, correct, guesses - correct + 1)
            bounds.append(math.log(rate / (1 - rate)))
    return max(bounds)


def audit(builds, epsilon, count, runs, new_home, encoder_folder):
    rng = random.Random(0)
    canaries = canaries_of(count, rng, encoder_folder)
    units = range(1, count + 1)
    everything = node_with(canaries, epsilon, new_home)
    known = TrainingSet.read(everything, Recipe.of(everything, "support"), dict.fromkeys(units, 0))
    gradients = np.array([known.clipped_sum(SHAPE.initial(), {unit}) for unit in units], np.float32)
    overlaps = gradients @ gradients.T
    bounds = {}
    for build in builds:
        scores, coins = [], []
        for _ in range(runs):
            coins.append(np.array([rng.random() < 0.5 for _ in canaries]))
            home = node_with(
                [log for log, kept in zip(canaries, coins[-1], strict=True) if kept], epsilon, new_home
            )
            with BUILDS[build]():
                seen = observe(home)
            # Least squares gives each canary's share of the sum, free of the others'.
            shares = np.linalg.solve(overlaps, gradients @ seen)
            scores.append(shares - shares.mean())
        bounds[build] = round(lower_bound(np.concatenate(scores), np.concatenate(coins)), 2)
    return bounds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--canaries", type=int, default=500)
    parser.add_argument("--runs", type=int, default=8)
    args, encoder = parser.parse_args(), locate_encoder()
    with tempfile.TemporaryDirectory() as scratch:

        def new_home():
            return create_home(Path(tempfile.mkdtemp(dir=scratch)), encoder)

        for claimed in (1, 4):
            found = audit(BUILDS, claimed, args.canaries, args.runs, new_home, encoder)
            print(json.dumps({"claimed_epsilon": claimed, "lower_bounds": found}))
