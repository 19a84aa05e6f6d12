"""The one model of a conversation that every format is read onto: prompts, replies and results."""

from collections.abc import Collection
from typing import NamedTuple

from kp_node.intake.failures import looks_failed
from kp_node.intake.usage import UsageTotal
from kp_proto.transcript import Call
from kp_proto.units import Role


class Prompt(NamedTuple):
    role: Role
    text: str


class Reply(NamedTuple):
    text: str
    calls: tuple[Call, ...]
    thinking: str = ""


class Result(NamedTuple):
    id: str | None
    name: str | None
    text: str
    failed: bool = False


Message = Prompt | Reply | Result


def result_of(call_id: str | None, name: object, text: str, stated: bool | None = None) -> Result:
    """Where the log does not state whether the call failed, the result's text decides."""
    failed = looks_failed(text) if stated is None else stated
    return Result(call_id, name if isinstance(name, str) else None, text, failed)


class Dialogue:
    """A reply stays open until someone else speaks, since some formats spread one over several items."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.usage = UsageTotal()
        self.conversation: str | None = None
        """Its id, in a format whose messages carry one."""
        self.calls: list[Call] = []
        """Those of the open reply."""
        self._thinking: list[str] = []
        self._text: list[str] = []
        self._results: list[Result] = []
        self._instructions = ""

    def prompt(self, role: Role, text: str) -> None:
        self.end_reply()
        if text:
            self.messages.append(Prompt(role, text))

    def instruct(self, text: str) -> None:
        """Add a system prompt that the format repeats with every request."""
        if text and text != self._instructions:
            self._instructions = text
            self.prompt("system", text)

    def begin_reply(self) -> None:
        """Reasoning that stands alone belongs to the reply that follows it."""
        if self._text or self.calls:
            self.end_reply()

    def think(self, text: str) -> None:
        if self._results:
            self.end_reply()
        self._thinking.append(text)

    def say(self, text: str) -> None:
        if self._results:
            self.end_reply()
        self._text.append(text)

    def call(self, call: Call | None, result: Result | None = None) -> None:
        """A result that the format keeps with its call comes after all the calls of the reply."""
        if call:
            self.calls.append(call)
            if result:
                self._results.append(result)

    def drop_calls(self, ids: Collection[str | None]) -> None:
        self.calls = [call for call in self.calls if call.id not in ids]

    def result(self, result: Result) -> None:
        self.end_reply()
        self.messages.append(result)

    def end_reply(self) -> None:
        if self.calls or self._text or self._thinking:
            reply = Reply("\n".join(self._text), tuple(self.calls), "\n".join(self._thinking))
            self.messages += [reply, *self._results] if any(reply) else []
            self._thinking, self._text, self.calls, self._results = [], [], [], []
