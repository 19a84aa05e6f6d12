"""A skill's advisor, from the stored models. The local model is trained again when it is out of date."""

import json

from kp_node.home import Home
from kp_node.learning.advice import Advisor, ModelChoice
from kp_node.learning.local import LocalModel, train_local
from kp_node.store import models, units
from kp_proto import limits
from kp_proto.advisor import Shape, Weights
from kp_proto.errors import NotFoundError

Shared = tuple[Shape, Weights]


def advisor_for(home: Home, skill: str, source: ModelChoice) -> Advisor:
    shared = _shared(home, skill)
    local = None if source == "shared" else _local(home, skill, shared)
    if source == "shared" and shared is None:
        raise NotFoundError(f"no shared model named {skill!r} has reached this node: see `kp-node status`")
    if local is None and (source == "local" or shared is None):
        raise NotFoundError(f"{skill!r} has no traces with tool calls to learn from: see `kp-node ingest`")
    return Advisor(home.encoder, shared, local)


def _shared(home: Home, skill: str) -> Shared | None:
    model = models.read_shared(home.db, skill)
    if model is None:
        return None
    shape = Shape(tuple(model.tools), model.encoder)
    return shape, shape.decode(model.weights)


def _local(home: Home, skill: str, shared: Shared | None) -> LocalModel | None:
    db = home.db
    installed = home.skills().installed.get(skill)
    tools = installed.skill.tool_names if installed else ()
    trained_on = json.dumps([units.last_arrival(db, skill), models.shared_versions(db).get(skill), tools])
    if stored := models.read_local(db, skill, trained_on):
        return LocalModel.from_bytes(stored)
    models.begin_local(db, skill, trained_on)
    model = train_local(
        units.newest_for_advice(db, skill, limits.MAX_LOCAL_UNITS), tools, home.encoder, shared
    )
    if model is not None:
        models.finish_local(db, skill, trained_on, model.to_bytes())
    return model
