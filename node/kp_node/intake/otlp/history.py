"""Fingerprints by which traces that repeat one conversation's history find each other."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic_core import to_json

from kp_node.intake.otlp.messages import Exchange, Message, Reply, is_system

_MAX_POINTS = 64
# Providers issue long random ids. A short one, such as call_1, is a counter that any conversation may have.
_UNIQUE_ID_LENGTH = 20


@dataclass(frozen=True)
class History:
    """A point stands for everything that was said up to and including one reply of the model."""

    start: int
    inherited: list[bytes]
    """The points that the trace's first call already had behind it, latest first."""
    tip: bytes
    issued: list[bytes]
    """The unique ids of calls that the model asked for in this trace."""
    quoted: list[bytes]
    """Those that it had asked for before."""
    is_linear: bool
    """Whether the last call's history holds all the others."""


def history_of(exchanges: Sequence[Exchange], secret: bytes) -> History | None:
    """`secret` keys the fingerprints, which outlive the text and match only those made with the same one."""
    if not exchanges:
        return None
    first, last = exchanges[0], exchanges[-1]
    inherited, _ = _points(first.history, secret)
    points, tip = _points([*last.history, last.reply] if last.reply else last.history, secret)
    replies = [exchange.reply for exchange in exchanges if exchange.reply]
    quoted = [message for message in first.history if isinstance(message, Reply)]
    return History(
        start=first.span.start,
        inherited=inherited[::-1][:_MAX_POINTS],
        tip=tip,
        issued=_call_marks(replies, secret),
        quoted=_call_marks(quoted, secret),
        is_linear=len(points) - len(inherited) == len(replies),
    )


def _points(messages: Sequence[Message], secret: bytes) -> tuple[list[bytes], bytes]:
    running = hashlib.blake2b(key=secret, digest_size=16)
    points = []
    for message in messages:
        if isinstance(message, Reply):
            running.update(to_json([[call[:2] for call in message.calls] or message.text.strip()]))
            points.append(running.digest())
        elif not is_system(message):  # which often tells the time
            running.update(to_json(message.text))
    return points, running.digest()


def _call_marks(replies: Sequence[Reply], secret: bytes) -> list[bytes]:
    ids = [reply.calls[0].id for reply in replies if reply.calls]
    unique = [id_ for id_ in ids if len(id_) >= _UNIQUE_ID_LENGTH][-_MAX_POINTS:]
    return [hashlib.blake2b(id_.encode(), key=secret, digest_size=16).digest() for id_ in unique]
