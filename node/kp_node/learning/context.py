"""What an agent has seen and done so far, as the advisor's features.

Training and advice both come through here, so they see a history the same way. The features are part of the
protocol: every node must compute the same ones.
"""

import hashlib
import json
import math
from collections import deque
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from kp_node.base.encoder import Encoder, unit_length
from kp_node.learning.toolset import Toolset, Vector
from kp_proto.advisor import CUES, RISK_FEATURES
from kp_proto.limits import MAX_TEXT_CHARACTERS
from kp_proto.units import Step

_TURN_DECAY, _CALL_DECAY, _RECENT_DECAY, _NAMED_DECAY = 0.8, 0.7, 0.3, 0.5
_TURNS_READ, _TURNS_NAMING = 32, 12  # After so many turns, the decays have left under a thousandth
_GLANCE = 600  # Characters read of a tool's arguments and result
_EMPTY_RESULT, _SHORT_RESULT = 4, 63  # Characters
_NAMED, _CALLED = 0.6, 0.3  # The greatest value of a cue from the dialogue, and of one from the calls
_RISK_COORDINATES = np.arange(RISK_FEATURES)


class _Naming(NamedTuple):
    """How much the first `turns` turns named each tool: a fading sum, and the sum of its weights."""

    turns: int
    total: Vector
    weight: float


class _Texts(NamedTuple):
    """The parts of the features that are the same whatever the tools are called."""

    result: Vector
    pairs: Vector
    for_risk: Vector


class Context:
    """It depends on no model and stays small. Text is encoded only when features are asked for."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._unread: deque[tuple[str, int]] = deque(maxlen=_TURNS_READ)
        self._tokens: deque[list[int]] = deque(maxlen=_TURNS_NAMING)
        self._turns = self._calls = self._calls_at_last_turn = 0
        self._dialogue = self._recent = self._topic = np.zeros(encoder.width, np.float32)
        self._naming: WeakKeyDictionary[Toolset, _Naming] = WeakKeyDictionary()
        self._group: int | None = None
        self._last: set[str] = set()
        self._earlier: list[set[str]] = [set()] * 3
        self._used: set[str] = set()
        self._served: set[str] = set()
        self._arguments: object = None
        self._reasoning = self._result = ""
        self._result_length = 0
        self._embedded: dict[str, tuple[str, Vector]] = {}
        self._known_texts: _Texts | None = None
        self._spoken = self._failed = self._ever_failed = False

    def hear(self, text: str) -> None:
        """Take in a turn of the dialogue."""
        self._unread.append((text[:MAX_TEXT_CHARACTERS], self._calls))
        self._spoken, self._known_texts = True, None

    def add(self, step: Step) -> None:
        self._known_texts = None
        if step.type == "tool_call" and step.tool is not None:
            if step.x_group is None or step.x_group != self._group:
                self._begin_calls(step.x_group)
            for called in (self._last, self._used, self._served):
                called.add(step.tool.name)
            self._arguments = step.input
            if step.output_summary:
                self._take_result(step.output_summary)
        elif step.type == "thought" and step.x_group is not None:
            self._reasoning = (step.content or "")[:MAX_TEXT_CHARACTERS]
        elif step.content and (step.type == "thought" or step.x_role == "user"):
            self.hear(step.content)
            if step.x_role == "user":
                self._served.clear()
        elif step.content and step.type == "observation" and step.x_role is None:
            self._take_result(step.content)
        self._failed |= bool(step.x_failed) or step.type == "error_recovery"
        self._ever_failed |= self._failed

    def features(self, toolset: Toolset) -> Vector:
        """The tool head's features, which begin with the dialogue, then the risk head's: two unit vectors.

        Parts share coordinates. Multiplying by signs keyed by a name turns a vector nearly at right angles to
        everything under another name, so the model can give one text a different meaning in each situation.
        """
        last, texts = toolset.renamed(self._last), self._texts()
        situation = f"{_key(last)} {self._spoken}"
        state = self._state(toolset, last, situation)
        tool = [
            self._topic + 0.2 * toolset.vector_of(last),
            0.7 * _keyed(self._topic, situation) + texts.result,
            texts.pairs + state,
        ]
        seen = texts.for_risk + state
        risk = unit_length(seen.take(_RISK_COORDINATES, mode="wrap"))
        risk += 0.1 * min(self._calls, 6) * _code("progress", RISK_FEATURES)
        risk += 0.6 * self._ever_failed * _code("ever failed", RISK_FEATURES)
        return np.concatenate([unit_length(np.concatenate(tool)), unit_length(risk)], dtype=np.float32)

    def reply_features(self, toolset: Toolset) -> Vector:
        """The reply head's features: a unit vector, mostly of what was last called and what came of it."""
        self._read_turns()
        last, before = (_key(toolset.renamed(called)) for called in (self._last, self._earlier[0]))
        size = (self._result_length > _EMPTY_RESULT) + (self._result_length > _SHORT_RESULT)
        facts = _reply_facts(
            last, before, self._spoken, self._calls > 0, self._outcome(), self._encoder.width
        )
        if self._spoken:
            said = _keyed(unit_length(self._recent), "just said") + 0.5 * _keyed(self._topic, f"after {last}")
        else:
            said = 0.5 * self._embed(self._result, "result") + 0.5 * _keyed(self._topic, f"size {size}")
            said += 0.4 * _keyed(self._topic, f"during {last}")
        return unit_length(facts + said)

    def cues(self, toolset: Toolset) -> NDArray[np.float32]:
        """What the history says about each tool in particular: a row for each cue, a column for each tool.

        Every tool shares one weight for each cue. All examples train those few weights, so they are learned
        through noise that drowns a rare tool's own row.
        """
        columns, values = toolset.columns, np.zeros((CUES, len(toolset)), np.float32)
        named, waiting, last_then_spoken, last_in_silence, again, used, akin = values
        last, before, ever, served = (
            {columns[name] for name in called if name in columns}
            for called in (self._last, self._earlier[0], self._used, self._served)
        )
        named[:] = waiting[:] = _NAMED * self._named(toolset)
        waiting[list(served)] = 0
        if ever:
            places = sorted(ever)
            akin[:] = _CALLED * (toolset.vectors @ unit_length(toolset.vectors[places].sum(axis=0))).clip(
                min=0
            )
            akin[places], used[places] = 0, _CALLED
            (last_then_spoken if self._spoken else last_in_silence)[list(last)] = _CALLED
            again[list(last & before)] = _CALLED
        return values

    def _begin_calls(self, group: int | None) -> None:
        self._group = group
        self._calls += 1
        self._earlier = [self._last, *self._earlier[:-1]]
        self._last = set()
        self._take_result("")
        self._spoken = self._failed = False

    def _take_result(self, text: str) -> None:
        self._result, self._result_length = text[:_GLANCE], len(text)

    def _read_turns(self) -> None:
        if not self._unread:
            return
        for text, calls in self._unread:
            tokens = self._encoder.tokens(text)
            turn = self._encoder.mean(tokens)
            fading = _TURN_DECAY * _CALL_DECAY ** (calls - self._calls_at_last_turn)
            self._dialogue = fading * self._dialogue + turn
            self._recent = _RECENT_DECAY * self._recent + turn
            self._tokens.append(tokens)
            self._turns, self._calls_at_last_turn = self._turns + 1, calls
        self._unread.clear()
        self._topic = unit_length(unit_length(self._dialogue) + 0.7 * unit_length(self._recent))

    def _named(self, toolset: Toolset) -> Vector:
        self._read_turns()
        turns, total, weight = self._naming.get(toolset) or _Naming(0, np.zeros(len(toolset), np.float32), 0)
        if turns < self._turns:
            unread = list(self._tokens)[turns - self._turns :]
            weights = [_NAMED_DECAY**age for age in reversed(range(len(unread)))]
            fading = _NAMED_DECAY ** len(unread)
            total, weight = fading * total + toolset.named_by(unread, weights), fading * weight + sum(weights)
            self._naming[toolset] = _Naming(self._turns, total, weight)
        return total / max(weight, 1)

    def _texts(self) -> _Texts:
        if self._known_texts is None:
            self._read_turns()
            arguments = json.dumps(self._arguments, ensure_ascii=False)[:_GLANCE] if self._arguments else ""
            dialogue, result = unit_length(self._dialogue), self._embed(self._result, "result")
            pairs = _keyed(_pairs(dialogue), f"pairs {self._calls > 0} {self._spoken}")
            for_risk = 0.6 * dialogue + 0.8 * result + self._embed(self._reasoning, "reasoning")
            for_risk += 0.4 * self._embed(arguments, "arguments")
            self._known_texts = _Texts(0.5 * result, 0.5 * pairs, for_risk)
        return self._known_texts

    def _embed(self, text: str, key: str) -> Vector:
        """For the texts of the last calls, which often serve for several turns."""
        if (held := self._embedded.get(key)) is None or held[0] != text:
            vector = self._encoder.mean(self._encoder.tokens(text)) if text else np.zeros_like(self._topic)
            held = self._embedded[key] = text, _keyed(vector, key)
        return held[1]

    def _outcome(self) -> str:
        return f"{self._failed} {(self._result_length.bit_length() + 1) // 2}"

    def _state(self, toolset: Toolset, called: frozenset[str], situation: str) -> Vector:
        earlier, used = [toolset.renamed(tools) for tools in self._earlier], toolset.renamed(self._used)
        last, before = _key(called), _key(earlier[0])
        repeats = next((count for count, tools in enumerate(earlier) if tools != called), 3)
        facts = {
            f"last {last}": 0.2,
            f"before {before}": 0.1,
            f"last two {before} {last}": 0.2,
            f"situation {situation}": 0.3,
            f"repeats {situation} {repeats}": 0.2,
            f"result {last} {self._outcome()}": 0.3,
            "failed": 0.2 * self._failed,
        } | {f"used {tool}": 0.3 / math.sqrt(len(used)) for tool in sorted(used)}
        return _blend(facts, self._encoder.width)


@lru_cache(maxsize=1024)
def _reply_facts(last: str, before: str, spoken: bool, begun: bool, outcome: str, size: int) -> Vector:
    facts = {
        f"situation {last} {spoken}": 1.0,
        f"result {last} {spoken} {outcome}": 1.0,
        f"any result {spoken} {outcome}": 1.0,
        f"last two {before} {last} {spoken}": 0.5,
        f"stage {spoken} {begun}": 1.0,
    }
    return unit_length(_blend(facts, size))


def _blend(facts: dict[str, float], size: int) -> Vector:
    blend: Vector = np.array(list(facts.values()), np.float32) @ np.array(
        [_code(fact, size) for fact in facts]
    )
    return blend


def _key(tools: frozenset[str]) -> str:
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
