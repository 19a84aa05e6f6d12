"""A skill's advisor, from the stored models. The local model is trained again when it is out of date."""

import json
from typing import NamedTuple, Self

from kp_node.advice.advisor import Advisor, ModelChoice
from kp_node.advice.local import LocalModel
from kp_node.advice.shared import SharedModel
from kp_node.advice.training import train_local
from kp_node.home import Home
from kp_node.skills.mapping import SkillTools, tools_of
from kp_node.store import live_models, models, units
from kp_proto import limits
from kp_proto.advisor import KIND, Shape
from kp_proto.errors import NotFoundError


class Inputs(NamedTuple):
    """What a local model is made from. While it stays the same, so does the model."""

    withdrawals: int
    tools: SkillTools
    last_arrival: int
    shared_version: int | None

    @classmethod
    def of(cls, home: Home, skill: str) -> Self:
        db = home.db
        return cls(
            live_models.withdrawals(db, skill),
            tools_of(db, skill),
            units.last_arrival(db, skill),
            live_models.shared_version(db, skill),
        )

    @property
    def basis(self) -> str:
        """An older model serves while this holds: it has these tools, and learned from no withdrawn trace."""
        return f"{KIND} {self.withdrawals} {self.tools.revision}"

    def label(self) -> str:
        return json.dumps([self.basis, self.last_arrival, self.shared_version])

    def allows(self, label: str) -> bool:
        return bool(json.loads(label)[0] == self.basis)


def advisor_for(home: Home, skill: str, source: ModelChoice) -> Advisor:
    inputs = Inputs.of(home, skill)
    shared = shared_model(home, inputs.tools)
    # The local model also knows how far the shared one can be believed on this node.
    local = None if source == "shared" and shared is None else local_model(home, inputs, shared)
    verify_answerable(skill, source, shared is not None, local is not None)
    return Advisor(home.encoder, inputs.tools.own, shared, local)


def verify_answerable(skill: str, source: ModelChoice, has_shared: bool, has_local: bool) -> None:
    if source == "shared" and not has_shared:
        raise NotFoundError(f"no shared model named {skill!r} has reached this node: see `kp-node status`")
    if not has_local and (source == "local" or not has_shared):
        raise NotFoundError(f"{skill!r} has no traces with tool calls to learn from: see `kp-node ingest`")


def shared_model(home: Home, tools: SkillTools) -> SharedModel | None:
    model = models.read_shared(home.db, tools.skill)
    if model is None:
        return None
    shape = Shape(tuple(model.tools), model.encoder)
    mapping = tools.mapping_to(shape.tools) if tools.own else None
    return SharedModel(shape, shape.decode(model.weights), tools.model, mapping)


def local_model(home: Home, inputs: Inputs, shared: SharedModel | None) -> LocalModel | None:
    db, skill, trained_on = home.db, inputs.tools.skill, inputs.label()
    if stored := models.read_local(db, skill, trained_on):
        return LocalModel.from_bytes(stored)
    models.begin_local(db, skill, trained_on)
    conversations = units.newest_for_advice(db, skill, limits.MAX_LOCAL_UNITS)
    model = train_local(conversations, inputs.tools.own, home.encoder, shared)
    if model is not None:
        models.finish_local(db, skill, trained_on, model.to_bytes())
    return model
