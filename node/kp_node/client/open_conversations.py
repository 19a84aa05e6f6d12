"""The conversations that adapters are following in this process, and the runs that they have yet to send.

Adapters share them, so a conversation outlives a handoff, or an agent that is built anew for each request.
"""

import atexit
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import uuid4

from kp_node.client.connection import Connection
from kp_node.client.messages import Message
from kp_node.client.sender import sender_for
from kp_node.client.steps import Labels
from kp_proto.limits import MAX_OPEN_CONVERSATIONS, MAX_RUN_IDLE_SECONDS


class LoggedRun(NamedTuple):
    """A run as a chat log."""

    labels: Labels
    length: int
    log: dict[str, Any]

    def trace(self) -> dict[str, Any]:
        return self.log


@dataclass(eq=False)
class OpenConversation:
    connection: Connection
    labels: Labels
    id: str
    subject_id: str | None
    owner: Hashable
    """The node, key, skill, privacy settings and stated ids. Only an adapter with the same may go on."""
    endings: tuple[Hashable, ...] = ()
    """Fingerprints of the model's last reply, one of which the next request will show."""
    busy: bool = True
    used_at: float = field(default_factory=time.monotonic)

    # What the model is shown
    offered: dict[str, None] = field(default_factory=dict)
    searches: int = 0
    left_out_calls: set[str | None] = field(default_factory=set)
    """The ids of calls that are kept from the node, so that their results are too."""

    # What the node holds
    cursor: str | None = None
    tool_names: tuple[str, ...] = ()
    unsent: list[Message] = field(default_factory=list)

    # The run so far
    captures: bool = True
    messages: list[Message] = field(default_factory=list)
    prompt: list[Message] = field(default_factory=list)
    """What the model has been sent since its last reply. A retry replaces it."""
    length: int = 0
    usage: Counter[str] = field(default_factory=Counter)
    experiment_arm: str | None = None

    def finish_run(self, success: bool | None = None) -> None:
        with _lock:
            messages, self.messages, self.prompt = self.messages + self.prompt, [], []
            length, usage, self.length, self.usage, self.searches = self.length, self.usage, 0, Counter(), 0
        if not (messages and self.captures):
            return
        log = {
            "id": uuid4().hex,
            "conversation_id": self.id,
            "subject_id": self.subject_id,
            "success": success,
            "messages": messages,
            "x_token_usage": dict(usage) or None,
            "x_experiment_arm": self.experiment_arm,
        }
        if self.labels != Labels.of(self.labels.skill, None, None):
            log |= {"privacy_level": self.labels.privacy_level, "visibility": self.labels.visibility}
        sender_for(self.connection).submit(LoggedRun(self.labels, length, log))


_lock = threading.RLock()
_open: dict[OpenConversation, None] = {}  # the least recently used first


def resume(owner: Hashable, ending: Hashable) -> OpenConversation | None:
    """Take the conversation that ends in this way, until `release`."""
    with _lock:
        for found in reversed(_open):
            if ending in found.endings and found.owner == owner and not found.busy:
                found.busy = True
                return found
    return None


def latest(owner: Hashable) -> OpenConversation | None:
    with _lock:
        return next((found for found in reversed(_open) if found.owner == owner), None)


def release(conversation: OpenConversation) -> None:
    """Also sends the runs that were abandoned, as by an error in a tool or a limit on turns."""
    now = time.monotonic()
    with _lock:
        conversation.busy, conversation.used_at = False, now
        _open.pop(conversation, None)
        _open[conversation] = None
        if len(_open) > MAX_OPEN_CONVERSATIONS:
            del _open[oldest := next(iter(_open))]
            oldest.finish_run()
    finish_runs(lambda other: now - other.used_at > MAX_RUN_IDLE_SECONDS)


@atexit.register  # after the sender's, so it runs before that
def finish_runs(chosen: Callable[[OpenConversation], bool] = lambda _: True) -> None:
    with _lock:
        for conversation in _open:
            if (
                (conversation.messages or conversation.prompt)
                and not conversation.busy
                and chosen(conversation)
            ):
                conversation.finish_run()


def _forget_after_fork() -> None:
    """The runs are the parent's to send, and another of its threads may have held the lock."""
    global _lock
    _lock = threading.RLock()
    _open.clear()


os.register_at_fork(after_in_child=_forget_after_fork)
