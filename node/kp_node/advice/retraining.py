"""Training a skill's local model for the daemon."""

from kp_node.advice import children
from kp_node.advice.advisors import Inputs, local_model, shared_model
from kp_node.advice.local import LocalModel
from kp_node.home import Home

_NICENESS = 10


async def retrain(home: Home, skill: str, urgent: bool) -> LocalModel | None:
    model = await children.run(__name__, home, skill, 0 if urgent else _NICENESS, "train the local model")
    return LocalModel.from_bytes(model) if model else None


def _train(home: Home, skill: str) -> bytes | None:
    inputs = Inputs.of(home, skill)
    model = local_model(home, inputs, shared_model(home, inputs.tools))
    return model.to_bytes() if model else None


if __name__ == "__main__":
    children.serve(_train)
