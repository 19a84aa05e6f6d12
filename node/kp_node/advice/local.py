"""What a node learns from its own traces alone: a model, and how far each model can be trusted here.

Nothing here leaves the node or feeds what does.
"""

import io
import json
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np

from kp_node.advice.calibration import Calibration
from kp_node.advice.mixing import Experience, Mix
from kp_node.advice.shortlists import CalledChances
from kp_node.learning.prediction import Heads
from kp_node.learning.toolset import Toolset
from kp_proto.advisor import CUES, RISK_FEATURES


@dataclass(frozen=True)
class LocalModel:
    tools: tuple[str, ...]
    heads: Heads
    experience: Experience
    temperature: float = 1.0
    calibration: Calibration = field(default_factory=Calibration)
    """Of the shared model."""
    mix: Mix = field(default_factory=Mix)
    chances: dict[str, CalledChances] = field(default_factory=dict)
    """Of the local model, the shared one and both, as far as they were measured."""

    @classmethod
    def untrained(cls, toolset: Toolset) -> Self:
        """It goes by the tools' definitions, and trusts nothing enough to leave a tool out."""
        width = toolset.encoder.width
        rest = (np.zeros(size, np.float32) for size in (CUES, RISK_FEATURES, width))
        experience = Experience(np.zeros(len(toolset), np.float32), np.zeros((0, width), np.float32))
        heads = Heads(np.pad(toolset.prior, ((0, 0), (0, 2 * width))), *rest)
        return cls(toolset.names, heads, experience, mix=Mix(shared_risk=True))

    def to_bytes(self) -> bytes:
        header = {
            "tools": self.tools,
            "nearness": self.experience.nearness,
            "strength": self.experience.strength,
            "temperature": self.temperature,
            "calibration": asdict(self.calibration),
            "mix": asdict(self.mix),
            "measured": list(self.chances),
        }
        saved = io.BytesIO()
        np.savez(
            saved,
            *vars(self.heads).values(),
            self.experience.practice,
            self.experience.landmarks,
            *(chances.values for chances in self.chances.values()),
            header=json.dumps(header).encode(),
        )
        return saved.getvalue()

    @classmethod
    def from_bytes(cls, saved: bytes) -> Self:
        with np.load(io.BytesIO(saved), allow_pickle=False) as file:
            header = json.loads(file["header"].item())
            arrays = (file[f"arr_{number}"] for number in range(len(file) - 1))
            rows, cues, risk, reply, practice, landmarks, *chances = arrays
        return cls(
            tuple(header["tools"]),
            Heads(rows, cues, risk, reply),
            Experience(practice, landmarks, tuple(header["nearness"]), tuple(header["strength"])),
            header["temperature"],
            Calibration(**header["calibration"]),
            Mix(**header["mix"]),
            dict(zip(header["measured"], map(CalledChances, chances), strict=True)),
        )
