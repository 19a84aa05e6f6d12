"""A skill's advisor, from the stored models. The local model is trained again when it is out of date."""

import json
from dataclasses import asdict
from typing import NamedTuple, Self

from kp_node.advice.advisor import Advisor, ModelChoice
from kp_node.advice.local import LocalModel, train_local
from kp_node.home import Home
from kp_node.store import accuracy, live_models, models, units
from kp_proto import limits
from kp_proto.advisor import Shape
from kp_proto.errors import NotFoundError
from kp_proto.layout import Weights

Shared = tuple[Shape, Weights]


def advisor_for(home: Home, skill: str, source: ModelChoice) -> Advisor:
    shared = shared_model(home, skill)
    # The local model also knows how far the shared one can be believed on this node.
    local = None if source == "shared" and shared is None else local_model(home, skill, shared)
    verify_answerable(skill, source, shared, local)
    return Advisor(home.encoder, shared, local)


def verify_answerable(
    skill: str, source: ModelChoice, shared: Shared | None, local: LocalModel | None
) -> None:
    if source == "shared" and shared is None:
        raise NotFoundError(f"no shared model named {skill!r} has reached this node: see `kp-node status`")
    if local is None and (source == "local" or shared is None):
        raise NotFoundError(f"{skill!r} has no traces with tool calls to learn from: see `kp-node ingest`")


def shared_model(home: Home, skill: str) -> Shared | None:
    model = models.read_shared(home.db, skill)
    if model is None:
        return None
    shape = Shape(tuple(model.tools), model.encoder)
    return shape, shape.decode(model.weights)


class Inputs(NamedTuple):
    """What a local model is made from. While it stays the same, so does the model."""

    withdrawals: int
    last_arrival: int
    shared_version: int | None
    tools: tuple[str, ...]

    @classmethod
    def of(cls, home: Home, skill: str) -> Self:
        installed = home.skills().installed.get(skill)
        tools = installed.skill.tool_names if installed else ()
        db = home.db
        return cls(
            live_models.withdrawals(db, skill),
            units.last_arrival(db, skill),
            models.shared_versions(db).get(skill),
            tools,
        )

    def label(self) -> str:
        return json.dumps(self)

    def allows(self, label: str) -> bool:
        """Whether a model with that label, however old, learned from no trace that was since withdrawn."""
        return bool(json.loads(label)[0] == self.withdrawals)


def local_model(home: Home, skill: str, shared: Shared | None) -> LocalModel | None:
    db, inputs = home.db, Inputs.of(home, skill)
    tools, trained_on = inputs.tools, inputs.label()
    if stored := models.read_local(db, skill, trained_on):
        return LocalModel.from_bytes(stored)
    models.begin_local(db, skill, trained_on)
    model = train_local(
        units.newest_for_advice(db, skill, limits.MAX_LOCAL_UNITS), tools, home.encoder, shared
    )
    if model is not None:
        models.finish_local(db, skill, trained_on, model.to_bytes())
        if model.held_out and shared and inputs.shared_version is not None:
            accuracy.record(db, skill, inputs.shared_version, asdict(model.held_out))
    return model
