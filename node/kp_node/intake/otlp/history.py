"""Fingerprints by which traces that repeat one conversation's history find each other.

An opening in words is no proof: many conversations have the same one, and models answer it alike. So unless
the conversation is named, a history counts only from its first tool call.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic_core import to_json

from kp_node.intake.dialogue import Message, Prompt, Reply
from kp_node.intake.otlp.messages import Exchange, is_system
from kp_proto.transcript import is_provider_id

_PARTICULAR_LENGTH = 60


@dataclass(frozen=True)
class Points:
    """A point stands for everything that was said up to and including one reply of the model."""

    inherited: list[bytes]
    """Those that the trace's first call already had behind it."""
    reached: list[bytes]
    """Those that the trace added."""
    is_linear: bool
    """Whether the last call's history holds all the others."""


def points_of(exchanges: Sequence[Exchange], secret: bytes, *, is_named: bool) -> Points | None:
    """`secret` keys the fingerprints, which outlive the text and match only those made with the same one."""
    if not exchanges:
        return None
    first, last = exchanges[0], exchanges[-1]
    inherited = _points(first.history, secret, is_named)
    points = _points([*last.history, last.reply] if last.reply else last.history, secret, is_named)
    return Points(
        inherited=[point for point in inherited if point],
        reached=[point for point in points[len(inherited) :] if point],
        is_linear=len(points) - len(inherited) == sum(bool(exchange.reply) for exchange in exchanges),
    )


def is_ambiguous(exchanges: Sequence[Exchange], *, is_bare: bool) -> bool:
    """Whether a run that names no conversation may have other traces that nothing ties it to.

    This depends on the run alone, so that no conversation changes the level of another (promise 4).
    """
    if not exchanges:
        return False
    first, asked = exchanges[0], 0
    for message in first.history:
        # A welcome before the user's first words is the application's, and had no call of its own.
        if isinstance(message, Reply) and (asked or message.calls):
            return not _is_proof(message, asked)
        if isinstance(message, Prompt) and not is_system(message):
            asked += len(message.text)
    # A lone call that asks for a tool is followed by another, which may be the one that is labelled.
    is_lone_call = is_bare and len(exchanges) == 1
    return is_lone_call and bool(first.reply and first.reply.calls and not _is_proof(first.reply, asked))


def _points(messages: Sequence[Message], secret: bytes, counts: bool) -> list[bytes | None]:
    """One for each reply, and None for those that do not count."""
    running = hashlib.blake2b(key=secret, digest_size=16)
    points = []
    for message in messages:
        if isinstance(message, Reply):
            running.update(
                to_json([[(call.id, call.name) for call in message.calls] or message.text.strip()])
            )
            counts = counts or bool(message.calls)
            points.append(running.digest() if counts else None)
        elif not is_system(message):  # which often tells the time
            running.update(to_json(message.text))
    return points


def _is_proof(opening: Reply, asked: int) -> bool:
    """Whether a first reply is a tool call that has a provider's id, or follows a request of some length."""
    return any(
        asked >= _PARTICULAR_LENGTH or is_provider_id(call.id or "", call.name) for call in opening.calls
    )
