"""A cycle with no sockets: real homes, participants, gates and masks, and the coordinator's own Cycle."""

import shutil
from pathlib import Path

import numpy as np

from kp_coordinator.membership.members import Member
from kp_coordinator.training.cycle import Cycle
from kp_coordinator.training.optimiser import Optimiser
from kp_node.base.policy import Ceiling
from kp_node.demo.direct import DirectNode
from kp_node.home import Home
from kp_node.store import models, skills, tools
from kp_proto.advisor import DEFAULT_ROUNDS, Shape
from kp_proto.cycle import sign_update
from kp_proto.identity import identity_of
from kp_proto.layout import COUNT_WEIGHT, UNITS
from kp_proto.tools import Tool
from kp_proto.wire.cycle_pb2 import Plan, Reply, Round
from kp_proto.wire.membership_pb2 import Model

_POISON_LENGTH = 2.0**34  # Far longer than the honest sum


def trained_copies(
    originals: list[Path], folder: Path, skill: str, shape: Shape, epsilon: float, *, poisoned: bool = False
) -> list[Home]:
    """A cycle spends its traces' whole budget, so it runs on copies of the homes. They get its model."""
    homes = [Home(shutil.copytree(path, folder / path.name)) for path in originals]
    for home in homes:
        skills.change(home.db, home.config.privacy, skill, Ceiling.parse({"epsilon": epsilon}))
        if not tools.read_model(home.db, skill):
            tools.save_model(home.db, skill, "", list(map(Tool, shape.tools)))
    nodes = [_Node(home) for home in homes]
    members = [node.member for node in nodes]
    cycle = Cycle(skill, shape, Optimiser(shape.layout(), None, DEFAULT_ROUNDS), DEFAULT_ROUNDS)
    cycle.take_keys(members, {node.member.name: node.answer(cycle.plan) for node in nodes})
    for _ in range(DEFAULT_ROUNDS):
        round_ = cycle.next_round(members)
        replies = {node.member.name: node.answer(round_) for node in nodes}
        if poisoned:
            replies[members[-1].name] = _poison(replies[members[-1].name], homes[-1], shape)
        cycle.take_updates(replies)
    if cycle.void_rounds or cycle.left_out:
        raise RuntimeError(f"{cycle.void_rounds} rounds were void ({cycle.absences()})")
    model = Model(
        name=skill, version=1, tools=shape.tools, encoder=shape.encoder, weights=cycle.draft().weights
    )
    for home in homes:
        models.save_shared(home.db, model)
    return homes


class _Node(DirectNode):
    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self.member = Member(home.path.name, identity_of(home.keys.identity), flower_key=b"")

    def answer(self, instruction: Plan | Round) -> bytes:
        return self.ask(instruction).SerializeToString()


def _poison(reply: bytes, home: Home, shape: Shape) -> bytes:
    """Push the tool head one random way in every round, with a count that gets it past the coordinator."""
    poison = np.zeros(shape.update_size)
    shape.rows(poison)[:] = np.random.default_rng(0).normal(size=shape.rows(poison).shape)
    poison *= 0.9 * _POISON_LENGTH / np.linalg.norm(poison)
    poison[UNITS] = COUNT_WEIGHT * _POISON_LENGTH
    update = Reply.FromString(reply).update
    values = np.frombuffer(update.values, "<i8") + poison.astype("<i8")
    return Reply(
        update=sign_update(home.keys.identity, update.round_hash, values.tobytes())
    ).SerializeToString()
