"""What was said in a trace, in the form by which the records of one conversation are recognised.

A gateway logs a record for each call to the model, with an id of its own and the history so far. Two things
show that such records belong together: a tool call that one of them made and another repeats, under the id
that the provider gave it; and that one is, word for word, the beginning of another.

Nothing here touches the database.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from kp_proto.transcript import is_provider_id
from kp_proto.units import ReasoningTrace

PATH_STEP = 6
"""The bytes that each message adds to a path."""

_MARK_BYTES = 12
_GREETING_LENGTH = 14
_SHORT_OPENING_LENGTH = 80
_USER, _REPLY, _CALL, _RESULT = b"u", b"a", b"c", b"r"

_sorted_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class _Message(NamedTuple):
    kind: bytes
    text: str


@dataclass(frozen=True)
class History:
    """Keyed hashes of a trace's messages. They outlive the text, as budgets do."""

    path: bytes
    """A running hash after each message, so an earlier record's path is a prefix of a later one's.

    It is empty where the source named the conversation.
    """
    quoted: tuple[bytes, ...]
    """A mark for each call that has a provider's id."""
    issued: tuple[bytes, ...]
    """The marks of what the record itself did. The examples in a prompt, which all repeat, are not."""
    is_greeting: bool
    """It says too little for its words to show anything."""
    is_ambiguous: bool
    """It continues an opening that any conversation may have, and whose record may have been private."""


def history_of(trace: ReasoningTrace, secret: bytes) -> History | None:
    """None for a trace that nothing but its ids can join to another."""
    if not (trace.x_conversation_unnamed or trace.x_call_ids) or not (messages := _messages(trace)):
        return None
    quoted, issued = _call_marks(trace, messages, secret)
    if not trace.x_conversation_unnamed:
        return History(b"", quoted, issued, is_greeting=False, is_ambiguous=False)
    short_opening = _short_opening(messages) if trace.x_single_call else 0
    # Records with a short opening are compared only with each other, so that they restrict no others.
    running = hashlib.blake2b(b"short" if short_opening else b"", key=secret, digest_size=PATH_STEP)
    path = []
    for kind, text in messages:
        running.update(b"\xff" + kind + text.encode())
        path.append(running.digest())
    asked = sum(len(text) for kind, text in messages if kind == _USER)
    return History(
        b"".join(path),
        quoted,
        issued,
        is_greeting=asked <= _GREETING_LENGTH and all(kind != _CALL for kind, _ in messages),
        is_ambiguous=0 < short_opening < len(messages),
    )


def is_small_talk(trace: ReasoningTrace) -> bool:
    """Whether it has no tool call and so few words that many conversations may hold the very same."""
    said = sum(len(step.content or "") for step in trace.steps if step.x_role != "system")
    return said < _SHORT_OPENING_LENGTH and all(step.tool is None for step in trace.steps)


def without_repeats(traces: Sequence[ReasoningTrace]) -> list[ReasoningTrace]:
    """A conversation's traces, less those that another of them repeats from first message to last."""
    if len(traces) < 2:
        return list(traces)
    ordered = sorted((said, number) for number, trace in enumerate(traces) if (said := _messages(trace)))
    repeated = {number for (said, number), (later, _) in pairwise(ordered) if later[: len(said)] == said}
    return [trace for number, trace in enumerate(traces) if number not in repeated]


def overlapping(chosen: Sequence[ReasoningTrace], others: Sequence[ReasoningTrace]) -> list[bool]:
    """For each of the others, whether it is a record of the same exchange as one of the chosen."""
    calls = {mark for trace in chosen for mark in _call_marks(trace, _messages(trace), b"")[0]}
    histories = [said for trace in chosen if (said := _messages(trace))]
    # Many conversations may share an opening, so only one with a tool call leads on to a longer record.
    leading = [said for said in histories if any(kind == _CALL for kind, _ in said)]

    def overlaps(trace: ReasoningTrace) -> bool:
        said = _messages(trace)
        return bool(said) and (
            not calls.isdisjoint(_call_marks(trace, said, b"")[0])
            or any(longer[: len(said)] == said for longer in histories)
            or any(said[: len(shorter)] == shorter for shorter in leading)
        )

    return [overlaps(trace) for trace in others]


def _messages(trace: ReasoningTrace) -> list[_Message]:
    """Empty for a trace that is no dialogue.

    System prompts, which often tell the time, are left out. So are reasoning and the text beside a call,
    which a later request may not repeat.
    """
    messages = []
    is_dialogue = False
    for step in trace.steps:
        if step.type == "tool_call":
            name = step.tool.name if step.tool else ""
            messages.append(_Message(_CALL, f"{name} {_sorted_json(step.input) if step.input else ''}"))
        elif step.x_role == "user":
            messages.append(_Message(_USER, (step.content or "").strip()))
            is_dialogue = True
        elif step.x_role == "assistant" and step.x_group is None:
            if messages and messages[-1].kind == _REPLY:
                messages.pop()  # the reasoning before this reply
            messages.append(_Message(_REPLY, (step.content or "").strip()))
        elif step.type == "observation" and step.x_role is None:
            messages.append(_Message(_RESULT, step.content or ""))
    return messages if is_dialogue else []


def _call_marks(
    trace: ReasoningTrace, messages: Sequence[_Message], secret: bytes
) -> tuple[tuple[bytes, ...], tuple[bytes, ...]]:
    """The quoted and the issued marks.

    A provider that samples with a fixed seed repeats its ids, so a mark also covers the call itself and the
    message that led to it.
    """
    if not trace.x_call_ids:
        return (), ()
    call_ids = iter(trace.x_call_ids)
    marks: list[bytes] = []
    cause, in_last_turn = "", False
    for kind, text in messages:
        if kind != _CALL:
            cause, in_last_turn = text, in_last_turn and kind != _USER
        elif is_provider_id(call_id := next(call_ids, ""), text.partition(" ")[0]):
            marks.append(_mark(secret, call_id.encode(), text.encode(), cause.encode()))
            in_last_turn = True
    if not marks or in_last_turn:
        return tuple(marks), tuple(marks[-1:])
    # A second copy of the whole record is known by its last call together with all that followed.
    whole = _mark(secret, marks[-1], *(text.encode() for kind, text in messages if kind in (_USER, _REPLY)))
    return (*marks, whole), (whole,)


def _mark(secret: bytes, *parts: bytes) -> bytes:
    return hashlib.blake2b(b"\xff".join(parts), key=secret, digest_size=_MARK_BYTES).digest()


def _short_opening(messages: Sequence[_Message]) -> int:
    """How many messages there are up to the model's first reply, if that is text and all are short."""
    length, was_asked = 0, False
    for count, (kind, text) in enumerate(messages, 1):
        was_asked = was_asked or kind == _USER
        length += len(text) if was_asked else 0  # a welcome before the user's first words is not the model's
        if kind == _CALL or length >= _SHORT_OPENING_LENGTH:
            break
        if kind == _REPLY and was_asked:
            return count
    return 0
