"""The background thread that takes finished runs off the agent's hands: one for each node and key."""

import atexit
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence

from kp_node.client.connection import Connection
from kp_node.client.delivery import Delivery
from kp_node.client.steps import Finished, log
from kp_proto.errors import KPError, RateLimitError
from kp_proto.limits import MAX_QUEUE_LENGTH, MIB

_RUN_LENGTH = 512  # what a run counts for beside its values
_BATCH_LENGTH = 1 * MIB
_EXIT_SECONDS = 2
_LONGEST_PAUSE = 30


class Sender:
    def __init__(self, connection: Connection) -> None:
        self._delivery = Delivery(connection)
        self._changed = threading.Condition()
        self._queue: deque[Finished] = deque()  # a run stays here until it is on the node or on disk
        self._length = 0
        self._dropped = 0
        self._spooled = True  # an earlier process may have left something
        self._retry_at = 0.0
        self._pause = 0.0
        self._flushes_asked = self._flushes_done = 0
        self._thread: threading.Thread | None = None

    def submit(self, recording: Finished) -> None:
        with self._changed:
            if self._length + _length(recording) > MAX_QUEUE_LENGTH:
                self._dropped += 1
                return
            self._queue.append(recording)
            self._length += _length(recording)
            running = self._wake()
        if not running or _exiting:
            self.close()

    def flush(self, timeout: float) -> bool:
        with self._changed:
            self._flushes_asked = asked = self._flushes_asked + 1
            self._retry_at, self._spooled = 0, True
            done = self._wake() and self._changed.wait_for(lambda: self._flushes_done >= asked, timeout)
            return done and not self._spooled

    def close(self) -> None:
        """Give the node a moment, then leave the rest on disk."""
        with self._changed:
            if self._thread and not self._pause:
                self._changed.wait_for(lambda: not self._queue, _EXIT_SECONDS)
            left = list(self._queue)
        self._spool(left)

    def _wake(self) -> bool:
        if self._thread is None:
            thread = threading.Thread(target=self._work, name="kp-node sender", daemon=True)
            try:
                thread.start()
            except RuntimeError:  # the interpreter is shutting down, or is out of threads
                return False
            self._thread = thread
            if multiprocessing := sys.modules.get("multiprocessing.util"):
                multiprocessing.Finalize(None, _close_all, exitpriority=0)  # its children skip atexit
        self._changed.notify_all()
        return True

    def _work(self) -> None:
        while True:
            with self._changed:
                while not self._queue and not (self._spooled and self._due()):
                    self._flushes_done = self._flushes_asked
                    self._changed.notify_all()
                    self._changed.wait(self._retry_at - time.monotonic() if self._spooled else None)
                batch = self._next_batch()
                dropped, self._dropped = self._dropped, 0
            if dropped:
                log.warning("%d traces were dropped: runs ended faster than they could be sent", dropped)
            if not (self._due() and self._deliver(batch)):
                self._spool(batch)
                self._spooled = True
            with self._changed:
                for _ in batch:
                    self._length -= _length(self._queue.popleft())
                self._changed.notify_all()

    def _due(self) -> bool:
        return time.monotonic() >= self._retry_at

    def _next_batch(self) -> list[Finished]:
        batch, room = [], _BATCH_LENGTH
        for recording in self._queue:
            batch.append(recording)
            if (room := room - _length(recording)) <= 0:
                break
        return batch

    def _deliver(self, batch: list[Finished]) -> bool:
        """Send the batch and a part of the spool. Returns whether the node has answered for the batch."""
        sent = False
        try:
            self._delivery.send(batch)
            sent = True
            if self._spooled:
                self._spooled = self._delivery.send_spooled()
        except OSError as error:
            log.warning("the spool cannot be read: %s", error)
            self._spooled = False
        except Exception as error:  # whatever it is, the thread must live on and the traces be kept
            if not self._pause:
                cause = error if isinstance(error, KPError) else type(error).__name__
                log.warning("traces wait on disk until the node takes them: %s", cause)
            self._pause = min(2 * self._pause or 0.5, _LONGEST_PAUSE)
            asked = min(error.retry_after, 3600) if isinstance(error, RateLimitError) else 0
            self._retry_at = time.monotonic() + max(self._pause, asked)
        else:
            self._pause = 0
        return sent

    def _spool(self, recordings: Sequence[Finished]) -> None:
        try:
            self._delivery.spool(recordings)
        except Exception as error:
            log.warning("%d traces were dropped: %s; set KP_SPOOL_DIR", len(recordings), error)


def _length(recording: Finished) -> int:
    return recording.length + _RUN_LENGTH


_senders: dict[str, Sender] = {}
_exiting = False


def sender_for(connection: Connection) -> Sender:
    return _senders.get(connection.identity) or _senders.setdefault(connection.identity, Sender(connection))


@atexit.register
def _close_all() -> None:
    global _exiting
    _exiting = True
    while _senders:
        _senders.popitem()[1].close()


# The threads do not survive a fork, and what they held is the parent's to send.
os.register_at_fork(after_in_child=_senders.clear)
