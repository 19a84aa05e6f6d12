"""One Flower run, and a Grid over it that calls Flower's handlers directly and waits instead of polling."""

import io
import math
import secrets
import time
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from flwr.app import Message, RecordDict
from flwr.common.constant import SUPERLINK_NODE_ID, SubStatus
from flwr.common.serde import message_from_proto, message_to_proto, run_from_proto
from flwr.proto import runtime_pb2
from flwr.proto.control_pb2 import StartRunRequest
from flwr.proto.fab_pb2 import Fab
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.task_pb2 import Task
from flwr.server.superlink.linkstate import InMemoryLinkState, LinkState
from flwr.serverapp import Grid
from flwr.supercore.constant import TaskType
from flwr.supercore.run import Run
from flwr.supercore.servicer.runtime import runtime_handlers as task_handlers
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.servicer.control import control_handlers
from flwr.superlink.servicer.runtime import runtime_handlers

from kp_coordinator.transport.flower.link import ACCOUNT, Letter, Link, Session

_TASK_HEARTBEAT_SECONDS = 10  # Flower fails a run after 60 s without one

# Flower starts no run without an app bundle. This one holds no code, and no node can fetch it.
_MANIFEST = """
[project]
name = "cycle"
version = "1.0.0"
[tool.flwr.app]
publisher = "knowledgepulse"
[tool.flwr.app.components]
serverapp = "resident:app"
clientapp = "resident:app"
"""


class LinkGrid(Grid):
    """Each node has one message outstanding at most. Content rides in the envelope, not the object store."""

    def __init__(self, link: Link, task: Task, run: Run) -> None:
        self.longest_wait = math.inf
        """Seconds. Flower's Strategy has one timeout for all its rounds, and this shortens it for some."""
        self._link, self._task, self._run = link, task, run
        self._awaited: dict[str, tuple[Session, Letter]] = {}

    @property
    def run(self) -> Run:
        return self._run

    def set_run(self, run: Run) -> None:
        self._run = run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> list[int]:
        return list(self._link.online())

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        """Post the messages whose nodes are connected."""
        posted: dict[str, tuple[Session, Letter]] = {}
        for message in messages:
            if not (session := self._link.session(message.metadata.dst_node_id)):
                continue
            letter = Letter(secrets.token_hex(32))  # shaped like Flower's content hash, without the hashing
            request = runtime_pb2.PushAppMessagesRequest(
                messages_list=[message_to_proto(message)],
                message_object_trees=[ObjectTree(object_id=letter.id)],
            )
            request.messages_list[0].metadata.message_id = letter.id
            runtime_handlers.push_messages(request, self._link.state, self._task)
            session.letter = letter
            posted[letter.id] = session, letter
        self._awaited |= posted
        self._link.ring([session for session, _ in posted.values()])
        return list(posted)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        request = runtime_pb2.PullAppMessagesRequest(message_ids=message_ids)
        response = runtime_handlers.pull_messages(request, self._link.state, self._task)
        return [message_from_proto(message) for message in response.messages_list]

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        """Wait until each node has answered or is known to be gone."""
        deadline = time.monotonic() + min(self.longest_wait, math.inf if timeout is None else timeout)
        replies: list[Message] = []
        self.push_messages(messages)
        while self._awaited and not self._link.closed and (left := deadline - time.monotonic()) > 0:
            self.keep_alive()
            self._link.wait(self._settled, min(left, _TASK_HEARTBEAT_SECONDS))
            # Collect replies as they come: Flower withholds the reply of a node that has since gone.
            settled = self._settled()
            if answered := [id_ for id_ in settled if self._awaited[id_][1].answered]:
                replies += self.pull_messages(answered)
            self._forget(settled)
        self._forget(list(self._awaited))
        return replies

    def keep_alive(self) -> None:
        request = runtime_pb2.SendTaskHeartbeatRequest()
        task_handlers.send_task_heartbeat(request, self._link.state, self._task)

    def _settled(self) -> list[str]:
        return [id_ for id_, (session, letter) in self._awaited.items() if letter.answered or session.ended]

    def _forget(self, message_ids: list[str]) -> None:
        for id_ in message_ids:
            session, _ = self._awaited.pop(id_)
            session.letter = None
        self._link.state.delete_messages(set(message_ids))


@contextmanager
def open_run(link: Link) -> Iterator[LinkGrid]:
    """Flower keeps a task's identity for the whole process, so only one run may be open at a time."""
    state = link.state
    control_handlers.start_run(StartRunRequest(fab=Fab(content=_bundle())), ACCOUNT, state, None)
    wanted = runtime_pb2.AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP])
    task = task_handlers.acquire_task(wanted, state).task
    output = runtime_pb2.PushTaskOutputRequest(sub_status=SubStatus.FAILED)
    try:
        run = runtime_handlers.pull_task_input(runtime_pb2.PullTaskInputRequest(), state, task).run
        TaskIdentity.task_id, TaskIdentity.run_id = task.task_id, task.run_id
        TaskIdentity.node_id = SUPERLINK_NODE_ID
        yield LinkGrid(link, task, run_from_proto(run))
        output.sub_status = SubStatus.COMPLETED
    finally:
        runtime_handlers.push_task_output(output, state, task)
        state.cleanup_run(task.run_id)
        _forget_runs(state)


def _forget_runs(state: LinkState) -> None:
    """Flower has no call that deletes a finished run, and would keep these records of each for ever."""
    assert isinstance(state, InMemoryLinkState)
    with state.lock:
        for records in (
            state.run_ids,
            state.flwr_aid_to_run_ids,
            state.run_series_store,
            state.run_series_context_store,
            state.run_connector_store,
            state.task_store,
            state.task_token_store,
            state.task_token_to_task_id,
            state.task_logs,
            state.task_usage_store,
            state.task_event_store,
        ):
            records.clear()


def _bundle() -> bytes:
    """The same bytes every time, so that Flower stores them once."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("pyproject.toml"), _MANIFEST)
    return buffer.getvalue()
