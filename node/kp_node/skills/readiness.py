"""Why a node would decline a cycle, and what would make one a poor use of its budget."""

from kp_node.home import Home
from kp_proto.encoders import encoder_name, known_encoder


def encoder_problem(home: Home, needed: str | None) -> str | None:
    """What to do if the federation reads text with another encoder than this node."""
    if not needed or needed == home.encoder_id:
        return None
    known = known_encoder(needed)
    remedy = f"`kp-node encoder {known.name}`" if known else "`kp-node encoder FOLDER` on a member's copy"
    return (
        f"the federation's text encoder is {encoder_name(needed)} and this node's is "
        f"{encoder_name(home.encoder_id)}: stop the daemon and run {remedy}"
    )
