"""The conversations that agents are asking about, held in memory so that only what is new is read.

An agent sends a whole history, whose known beginning is skipped, or appends to the one that is held.
Nothing here is written to disk.
"""

import asyncio
import secrets
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Collection, Hashable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any

import pydantic

from kp_node.api.bodies import Question
from kp_node.base.encoder import Encoder
from kp_node.home import Home
from kp_node.intake.chat import steps_of
from kp_node.learning.context import Context
from kp_node.store import lookups
from kp_proto.errors import ConflictError, Issue, NotFoundError, ValidationError
from kp_proto.limits import MAX_HELD_BYTES, MAX_HELD_CONVERSATIONS, MAX_HELD_MINUTES, MAX_STEPS
from kp_proto.units import ReasoningTrace, Step, load_unit

_QUICK_ITEMS = 64  # fewer are read sooner than a thread is woken
_OPENING_ITEMS = 16  # tell apart the long histories that come with no id
_SWEEP_SECONDS = 60

_STEPS = pydantic.TypeAdapter(dict[str, list[Step]])


class HeldConversation:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self.lock = asyncio.Lock()
        self.used_at = time.monotonic()
        self.cursor = ""
        self.tools: Sequence[str] | None = None
        """All the tools that the agent has, once it has named them."""
        self.stored: list[tuple[str, int]] | None = None
        """The id and length of each stored trace that the history is known to include."""
        self._offer: dict[str, None] = {}
        self.clear()

    def clear(self) -> None:
        self.steps: list[Step] = []
        self.context = Context(self._encoder)
        self.whole: list[Any] | None = None
        """The history as it was sent, unless it has been appended to."""
        self.size = 0
        self._called: set[str] = set()
        self._groups = 0

    def extend(self, steps: Iterable[Step], *, continues_groups: bool = False) -> None:
        """A slice of messages numbers its groups of calls from 0, so they are moved past the earlier ones."""
        first_group = 0 if continues_groups else self._groups
        for step in steps:
            if step.x_group is not None:
                step.x_group += first_group
                self._groups = max(self._groups, step.x_group + 1)
            if step.tool:
                self._called.add(step.tool.name)
            self.steps.append(step)
            self.context.add(step)

    def offer(self, shortlist: Iterable[str], known: Collection[str]) -> list[str]:
        """The agent's tools to show its model: those shown or called before, and then the shortlist.

        The list only grows, so that a prompt cache holds. A tool that the advisor does not know is always in.
        """
        tools = self.tools or ()
        wanted = self._called.union(shortlist, set(tools).difference(known))
        self._offer.update((name, None) for name in tools if name in wanted)
        available = set(tools)
        return [name for name in self._offer if name in available]


class Histories:
    """For use on one event loop."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._held: OrderedDict[Hashable, tuple[HeldConversation, int]] = OrderedDict()
        self._size = 0

    @asynccontextmanager
    async def updated(
        self, agent: str, skill: str, question: Question, size: int
    ) -> AsyncIterator[HeldConversation]:
        """The conversation with the question's part in it. `size` is the question's length in bytes."""
        key = _key(agent, skill, question)
        held = self._held[key][0] if key in self._held else HeldConversation(self._home.encoder)
        async with held.lock:
            if question.appends:
                await self._append(held, agent, question)
                held.size += size
            else:
                await _replace(held, question)
                held.size = size
            held.tools = held.tools if question.tools is None else question.tools
            held.cursor = secrets.token_hex(8)
            if key is not None:
                self._keep(key, held)
            yield held

    async def drop_idle(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            oldest = time.monotonic() - 60 * MAX_HELD_MINUTES
            for key in [key for key, (held, _) in self._held.items() if held.used_at < oldest]:
                self._size -= self._held.pop(key)[1]

    async def _append(self, held: HeldConversation, agent: str, question: Question) -> None:
        if question.cursor not in (None, held.cursor):
            raise ConflictError("the node does not hold this conversation at this cursor: send all of it")
        steps = await _read(question, 0)
        if question.cursor is None:
            await self._catch_up(held, agent, question.conversation_id or "")
        if not (held.steps or question.append or question.cursor):
            raise NotFoundError("the node knows no conversation of yours with this id: send its messages")
        _verify_length(len(held.steps) + len(steps))
        held.extend(steps, continues_groups=question.steps is not None)
        held.whole = None

    async def _catch_up(self, held: HeldConversation, agent: str, conversation_id: str) -> None:
        """When a conversation's stored traces change, by arrival or erasure, they become its history."""

        def load() -> list[tuple[ReasoningTrace, int]]:
            entries = lookups.conversation_of(self._home.db, self._home.keys, agent, conversation_id)
            loaded = ((load_unit(entry.json), len(entry.json)) for entry in entries)
            return [(unit, size) for unit, size in loaded if isinstance(unit, ReasoningTrace)]

        traces = await asyncio.to_thread(load)
        stored = [(trace.id, len(trace.steps)) for trace, _ in traces]
        known = stored if held.stored is None and held.steps else held.stored
        if stored != known:
            held.clear()
            for trace, size in traces:
                held.extend(trace.steps)
                held.size += size
        held.stored = stored

    def _keep(self, key: Hashable, held: HeldConversation) -> None:
        held.used_at = time.monotonic()
        size = held.size + sum(map(len, held.tools or ()))
        self._size += size - self._held.pop(key, (None, 0))[1]
        self._held[key] = held, size
        while self._size > MAX_HELD_BYTES or len(self._held) > MAX_HELD_CONVERSATIONS:
            self._size -= self._held.popitem(last=False)[1][1]


def _key(agent: str, skill: str, question: Question) -> Hashable:
    """None for a history that is not worth holding."""
    if question.conversation_id is not None:
        return agent, skill, question.conversation_id
    if len(question.items) > _OPENING_ITEMS and question.tools is None:
        return agent, skill, hash(repr(question.items[:_OPENING_ITEMS]))
    return None


async def _replace(held: HeldConversation, question: Question) -> None:
    known = len(held.whole) if held.whole and question.items[: len(held.whole)] == held.whole else 0
    steps = await _read(question, known)
    _verify_length(len(steps) + (len(held.steps) if known else 0))
    if not known:
        held.clear()
    held.extend(steps, continues_groups=question.steps is not None)
    held.whole, held.stored = question.items, None


async def _read(question: Question, start: int) -> list[Step]:
    def read(items: list[Any]) -> list[Step]:
        if question.steps is None:
            return steps_of(items)
        try:
            return _STEPS.validate_python({"steps": items})["steps"]
        except pydantic.ValidationError as error:
            raise ValidationError.from_pydantic(error) from None

    new = question.items[start:]
    try:
        return read(new) if len(new) <= _QUICK_ITEMS else await asyncio.to_thread(read, new)
    except ValidationError:
        if start:
            await _read(question, 0)  # raises it again, with the place counted from the beginning
        raise


def _verify_length(steps: int) -> None:
    if steps > MAX_STEPS:
        raise ValidationError.of(Issue("messages", f"a conversation has at most {MAX_STEPS:,} steps"))
