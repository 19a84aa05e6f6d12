"""What an agent has seen and done so far, as the advisor's features.

Training and advice both come through here, so they see a history the same way. The features are part of the
protocol: every node must compute the same ones.
"""

import hashlib
import json
import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from kp_node.base.encoder import Encoder, unit_length
from kp_node.learning.cues import Cues, ToolNames, Vector, words_of
from kp_proto.advisor import RISK_FEATURES, Shape
from kp_proto.layout import Weights
from kp_proto.units import Step

_TURN_DECAY, _CALL_DECAY, _RECENT_DECAY = 0.8, 0.7, 0.3
_GLANCE = 600  # Characters read of a tool's arguments and result
_NAME_PRIOR = 20
_RISK_COORDINATES = np.arange(RISK_FEATURES)


class Context:
    def __init__(self, names: ToolNames) -> None:
        self._encoder = encoder = names.encoder
        self._cues = Cues(names)
        self._dialogue = self._recent = np.zeros(encoder.width, np.float32)
        self._group: int | None = None
        self._calls = 0
        self._last: set[str] = set()
        self._earlier: list[set[str]] = [set()] * 3
        self._used: set[str] = set()
        self._arguments: object = None
        self._reasoning = self._result = ""
        self._spoken = self._failed = self._ever_failed = False

    def hear(self, text: str) -> None:
        """Take in a turn of the dialogue."""
        tokens = self._encoder.tokens(text)
        turn = self._encoder.mean(tokens)
        self._cues.hear(tokens)
        self._dialogue = _TURN_DECAY * self._dialogue + turn
        self._recent = _RECENT_DECAY * self._recent + turn
        self._spoken = True

    def add(self, step: Step) -> None:
        if step.type == "tool_call" and step.tool is not None:
            if step.x_group is None or step.x_group != self._group:
                self._begin_calls(step.x_group)
            self._last.add(step.tool.name)
            self._used.add(step.tool.name)
            self._cues.call(step.tool.name)
            self._arguments, self._result = step.input, step.output_summary or self._result
        elif step.type == "thought" and step.x_group is not None:
            self._reasoning = step.content or ""
        elif step.content and (step.type == "thought" or step.x_role == "user"):
            self.hear(step.content)
            if step.x_role == "user":
                self._cues.begin_request()
        elif step.content and step.type == "observation" and step.x_role is None:
            self._result = step.content
        self._failed |= bool(step.x_failed) or step.type == "error_recovery"
        self._ever_failed |= self._failed

    def cues(self) -> NDArray[np.float32]:
        return self._cues.values(self._spoken)

    def features(self) -> Vector:
        """The tool head's features, which begin with the dialogue, then the risk head's: two unit vectors.

        Parts share coordinates. Multiplying by signs keyed by a name turns a vector nearly at right angles to
        everything under another name, so the model can give one text a different meaning in each situation.
        """
        arguments = json.dumps(self._arguments, ensure_ascii=False)[:_GLANCE] if self._arguments else ""
        texts = [words_of(self._last), self._result[:_GLANCE], arguments, self._reasoning]
        names, result, argued, reasoning = self._encoder.embed(texts)
        result = _keyed(result, "result")
        dialogue = unit_length(self._dialogue)
        topic = unit_length(dialogue + 0.7 * unit_length(self._recent))
        situation = f"{_key(self._last)} {self._spoken}"
        state = self._state(situation)
        pairs = _keyed(_pairs(dialogue), f"pairs {self._calls > 0} {self._spoken}")
        tool = [
            topic + 0.2 * names,
            0.7 * _keyed(topic, situation) + 0.5 * result,
            0.5 * pairs + state,
        ]
        seen = 0.6 * dialogue + state + 0.8 * result + _keyed(reasoning, "reasoning")
        seen += 0.4 * _keyed(argued, "arguments")
        risk = unit_length(seen.take(_RISK_COORDINATES, mode="wrap"))
        risk += 0.1 * min(self._calls, 6) * _code("progress", RISK_FEATURES)
        risk += 0.6 * self._ever_failed * _code("ever failed", RISK_FEATURES)
        return np.concatenate([unit_length(np.concatenate(tool)), unit_length(risk)], dtype=np.float32)

    def _begin_calls(self, group: int | None) -> None:
        self._group = group
        self._calls += 1
        self._cues.begin_calls()
        self._earlier = [self._last, *self._earlier[:-1]]
        self._last, self._result = set(), ""
        self._spoken = self._failed = False
        self._dialogue = _CALL_DECAY * self._dialogue

    def _state(self, situation: str) -> Vector:
        last, before = _key(self._last), _key(self._earlier[0])
        repeats = next((count for count, tools in enumerate(self._earlier) if tools != self._last), 3)
        facts = {
            f"last {last}": 0.2,
            f"before {before}": 0.1,
            f"last two {before} {last}": 0.2,
            f"situation {situation}": 0.3,
            f"repeats {situation} {repeats}": 0.2,
            f"result {last} {self._failed} {(len(self._result).bit_length() + 1) // 2}": 0.3,
            "failed": 0.2 * self._failed,
        } | {f"used {tool}": 0.3 / math.sqrt(len(self._used)) for tool in sorted(self._used)}
        codes = np.array([_code(fact, self._encoder.width) for fact in facts])
        state: Vector = np.array(list(facts.values()), np.float32) @ codes
        return state


def prior_of(shape: Shape, encoder: Encoder) -> Weights:
    """What is known before any training: a tool is likelier when the dialogue resembles its name.

    The shared weights are learned on top of this, so it costs no budget and covers a tool that is new.
    """
    encoder.check_fits(shape)
    prior = shape.initial()
    shape.rows(prior)[:, : encoder.width] = _NAME_PRIOR * encoder.embed(
        [words_of([tool]) for tool in shape.tools]
    )
    return prior


def _key(tools: set[str]) -> str:
    return "\n".join(sorted(tools))


def _pairs(vector: Vector) -> Vector:
    """Products of coordinates, so that two words together can mean what neither means alone."""
    twice, size = np.concatenate([vector, vector]), len(vector)
    first, second, third = (twice[shift % size :][:size] for shift in (1, 7, 30))
    return unit_length(_keyed(vector * first, "near pairs") + _keyed(second * third, "far pairs"))


def _keyed(vector: Vector, name: str) -> Vector:
    return vector * _signs(name, len(vector))


@lru_cache(maxsize=2048)
def _code(name: str, size: int) -> Vector:
    """A direction of unit length, nearly at right angles to that of any other name."""
    return _signs(name, size) / np.float32(math.sqrt(size))


@lru_cache(maxsize=1024)
def _signs(name: str, size: int) -> Vector:
    stream = hashlib.shake_128(name.encode(errors="replace")).digest(size)
    return np.where(np.frombuffer(stream, np.uint8) & 1, 1, -1).astype(np.float32)
