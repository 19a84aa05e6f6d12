"""Nodes on two releases must compute the same features and gradients, or speak different protocols.

If this fails, either undo the change, or raise PROTOCOL and record the new values by running this file.
The file of a released protocol is never recorded again.
"""

import tempfile
from pathlib import Path

import numpy as np

from kp_node.base.encoder import Encoder, install_encoder
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.learning.features import examples_of
from kp_node.learning.gradients import clipped_sum
from kp_node.learning.toolset import Toolset
from kp_proto.identity import PROTOCOL
from kp_proto.tools import Tool
from kp_proto.units import load_unit

HERE = Path(__file__).parent
GOLDEN = HERE / f"golden-protocol-{PROTOCOL}.npz"


def golden_examples(encoder, description=""):
    tools = Tool("find_order", description), Tool("find_customer"), Tool("refund_order")
    return examples_of([[load_unit((HERE / "golden-trace.json").read_text())]], Toolset(encoder, tools))


def computed(encoder):
    examples = golden_examples(encoder, "Look up an order by its number")
    weights = np.sin(np.arange(examples.shape.weight_count)).astype(np.float32)
    gradient = clipped_sum(examples, weights, np.ones(1, bool)).astype(np.float32)
    table, replies = examples.table(), examples.replies[0].features
    return {"features": table.stored, "cues": table.cues, "replies": replies, "gradient": gradient}


def assert_same_features(found, golden):
    # Another processor may round a few values the other way.
    differences = np.abs(found.astype(int) - golden)
    assert differences.max() <= 1 and differences.sum() <= 5


def test_features_and_gradient_are_those_of_this_protocol(home):
    golden, found = np.load(GOLDEN), computed(home.encoder)
    for name in ("features", "cues", "replies"):
        assert_same_features(found[name], golden[name])
    assert np.linalg.norm(found["gradient"] - golden["gradient"]) < 0.01 * np.linalg.norm(golden["gradient"])


def test_weights_of_protocol_1_still_mean_what_they_did(home):
    """Its features are the same, and so is the direction of the gradient at its weights."""
    golden, examples = np.load(HERE / "golden-protocol-1.npz"), golden_examples(home.encoder)
    assert_same_features(examples.table().stored, golden["features"])
    assert_same_features(examples.table().cues, golden["cues"])
    shape, stored = examples.shape, np.sin(np.arange(len(golden["gradient"]) - 1)).astype("<f4").tobytes()
    weights = shape.decode(stored)
    assert not shape.reply_head(weights).any()
    gradient = clipped_sum(examples, weights, np.ones(1, bool))
    for head in (shape.rows, shape.cues, shape.risk_head):
        now, then = (head(vector) / np.linalg.norm(head(vector)) for vector in (gradient, golden["gradient"]))
        assert np.linalg.norm(now - then) < 0.02


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        encoder_id = install_encoder(locate_encoder(), Path(folder))
        np.savez_compressed(GOLDEN, **computed(Encoder(Path(folder), encoder_id)))
