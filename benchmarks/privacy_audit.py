"""Attack the real round and release code with canary conversations, as shipped and with half the noise.

For gradients the figure is the standardised gap between present and absent canaries, which √(2ρ) bounds. For
patterns it is the ε that the released counts show.
"""

import argparse
import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from unittest.mock import patch

from kp_node.boundary.encoder_download import locate_encoder
from kp_node.demo.canaries import Finding, GradientAudit, audit_patterns
from kp_node.home import Home, create_home
from kp_node.learning import noise


def show(finding: Finding, **setting: object) -> None:
    figures = {name: round(value, 2) for name, value in asdict(finding).items()}
    print(json.dumps(setting | figures | {"fault": finding.shows_a_fault}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--canaries", type=int, default=500)
    parser.add_argument("--runs", type=int, default=8)
    parser.add_argument("--epsilon", type=float, default=4)
    options, encoder, draw = parser.parse_args(), locate_encoder(), noise.draw
    with tempfile.TemporaryDirectory() as scratch:

        def new_home() -> Home:
            return create_home(Path(tempfile.mkdtemp(dir=scratch)), encoder)

        audit = GradientAudit(new_home, options.canaries, options.epsilon)
        for peers in (0, 1, 3):
            show(audit.run(options.runs, peers), channel="gradients", honest_peers=peers, noise=1)
        with patch.object(noise, "draw", lambda count: draw(count) // 2):
            show(audit.run(options.runs, 1), channel="gradients", honest_peers=1, noise=0.5)
        show(audit_patterns(new_home, options.canaries, options.epsilon), channel="patterns", noise=1)


if __name__ == "__main__":
    main()
