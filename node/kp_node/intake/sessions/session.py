"""What the readers of sessions share: the threads of a session, and the traces that they make.

A thread is the work of the main agent or of one sub-agent. A long one is cut into several traces of one
conversation. Where it is cut depends only on the lines before, so a file that grows changes only the last.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

from kp_node.intake.conversation import MessageReader, read_message
from kp_node.intake.dialogue import Dialogue
from kp_node.intake.own_privacy import privacy_fields
from kp_node.intake.traces import Entry, build_trace, definitions_in, moment_of, trace_id
from kp_proto.levels import PrivacyLevel
from kp_proto.limits import MAX_NAME_LENGTH, MAX_SESSION_PART_BYTES
from kp_proto.transcript import NO_OBJECTIVE, SUMMARY_LENGTH
from kp_proto.units import JsonObject


@dataclass
class Part:
    """The messages of one trace. They stay open to change, since a later line may complete an earlier one."""

    number: int
    started: object = None
    messages: list[JsonObject] = field(default_factory=list)
    usage: dict[object, object] = field(default_factory=dict)
    """For each call to the model, which several lines may report."""
    size: int = 0
    changed: bool = False


class Thread:
    def __init__(self, *identity: object, is_delegated: bool = False) -> None:
        self.identity, self.is_delegated = identity, is_delegated
        self.parts = [Part(0)]
        self.last_request = NO_OBJECTIVE
        """That of the finished parts, which the next may still be working on."""

    @property
    def part(self) -> Part:
        return self.parts[-1]

    def cut_if_long(self, *, at_prompt: bool) -> None:
        """Call this only where no call awaits its result. A user's turn is the better place to cut."""
        if self.part.size >= MAX_SESSION_PART_BYTES // (2 if at_prompt else 1):
            self.parts.append(Part(self.part.number + 1))

    def add(self, message: JsonObject, moment: object) -> None:
        verify(message)
        self.part.messages.append(message)
        self.part.started = self.part.started or moment
        self.part.changed = True


def verify(message: JsonObject) -> None:
    """Read a message on trial, so that a fault is reported at its line and costs no other."""
    read_message(Dialogue(), message)


class Session(ABC):
    """The reader of one file."""

    def __init__(self) -> None:
        self.conversation: str | None = None
        self.skills: dict[str, None] = {}
        self.is_damaged = False
        """Whether a line was lost. It may have loaded a private skill, so the session is private."""
        self.threads: list[Thread] = []
        self.tools: object = None

    @staticmethod
    @abstractmethod
    def recognises(record: JsonObject) -> bool: ...

    @abstractmethod
    def add(self, record: JsonObject, size: int) -> None:
        """Read the next line, which may be bookkeeping of a kind that `recognises` does not know."""

    @abstractmethod
    def ends_before(self, record: JsonObject) -> bool:
        """Whether the line begins another session, as it does where files have been joined."""

    @property
    def is_under_way(self) -> bool:
        """Whether there is more than a request and the start of its first reply."""
        return any(thread.part.number or len(thread.part.usage) > 1 for thread in self.threads)

    def use_skill(self, name: object) -> None:
        if isinstance(name, str) and (name := name.rpartition(":")[2].strip("/ ")):  # less a plugin's prefix
            self.skills[name[: MAX_NAME_LENGTH + 1]] = None

    def entries(self) -> Iterator[Entry]:
        """The traces that have changed since the last call."""
        for thread in self.threads:
            parts, thread.parts = thread.parts, thread.parts[-1:]
            for part in parts:
                if (part.changed or part is not thread.part) and (entry := self._entry(thread, part)):
                    yield entry

    def _entry(self, thread: Thread, part: Part) -> Entry | None:
        part.changed = False
        reader = MessageReader()
        reader.extend(part.messages)
        steps = reader.transcript.fields
        requests = [step["content"][:SUMMARY_LENGTH] for step in steps if step.get("x_role") == "user"]
        requests = requests or [thread.last_request]
        if part is not thread.part:
            thread.last_request = requests[-1]
        if all(step.get("x_role") in ("system", "user") for step in steps):
            return None  # the model has not answered yet
        for usage in part.usage.values():
            reader.usage.add(usage)
        conversation = self.conversation or trace_id(*thread.identity)
        privacy = privacy_fields([PrivacyLevel.PRIVATE] if self.is_damaged else [], [])
        trace = build_trace(
            trace_id(*thread.identity, part.number),
            reader.transcript,
            reader.call_ids,
            {"created_at": moment_of(part.started), **privacy},
            objective=requests[0],
            x_conversation_id=conversation,
            x_token_usage=reader.usage.fields(),
            x_tool_definitions=definitions_in([self.tools]),
        )
        return Entry(
            trace,
            revises=True,
            session=conversation,
            skills=tuple(self.skills),
            is_delegated=thread.is_delegated,
        )
