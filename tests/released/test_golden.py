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
from kp_proto.advisor import Shape
from kp_proto.identity import PROTOCOL
from kp_proto.units import load_unit

HERE = Path(__file__).parent
GOLDEN = HERE / f"golden-protocol-{PROTOCOL}.npz"


def computed(encoder):
    shape = Shape(("find_order", "find_customer", "refund_order"), encoder.id)
    examples = examples_of([[load_unit((HERE / "golden-trace.json").read_text())]], shape, encoder)
    weights = np.sin(np.arange(shape.weight_count)).astype(np.float32)
    gradient = clipped_sum(examples, weights, np.ones(1, bool)).astype(np.float32)
    return {"features": examples.table().stored, "cues": examples.table().cues, "gradient": gradient}


def test_features_and_gradient_are_those_of_this_protocol(home):
    golden, found = np.load(GOLDEN), computed(home.encoder)
    for name in ("features", "cues"):
        # Another processor may round a few values the other way.
        differences = np.abs(found[name].astype(int) - golden[name])
        assert differences.max() <= 1 and differences.sum() <= 5, name
    assert np.linalg.norm(found["gradient"] - golden["gradient"]) < 0.01 * np.linalg.norm(golden["gradient"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        encoder_id = install_encoder(locate_encoder(), Path(folder))
        np.savez_compressed(GOLDEN, **computed(Encoder(Path(folder), encoder_id)))
