"""The SuperLink's state, and what Flower lacks beside it: who is waiting for whom.

Stock Flower polls on both sides. Here the Fleet API (on the event loop) and the Grid (on the trainer's
thread) wake each other through a Session, which lasts from a node's activation until it is known to be gone.
"""

import asyncio
import logging
import os
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID
from flwr.proto.control_pb2 import RegisterNodeRequest
from flwr.server.superlink.linkstate import LinkState
from flwr.supercore.auth.typing import AccountInfo
from flwr.supercore.constant import NodeStatus
from flwr.superlink.main import create_app
from flwr.superlink.servicer.control import control_handlers

from kp_coordinator.membership.members import Member

ACCOUNT = AccountInfo(flwr_aid=NOOP_FLWR_AID, account_name=NOOP_ACCOUNT_NAME)

_log = logging.getLogger(__name__)


@dataclass
class Letter:
    """A message to a node, from its posting until the Grid stops waiting for the reply."""

    id: str
    delivered: bool = False
    answered: bool = False


@dataclass
class Session:
    node_id: int
    member: Member
    letter: Letter | None = None
    ended: bool = False
    is_parked: bool = False
    bell: asyncio.Event = field(default_factory=asyncio.Event)
    """Wakes the node's parked pull."""

    @property
    def has_mail(self) -> bool:
        letter = self.letter
        return letter is not None and not letter.delivered


class Link:
    """Make it on the event loop, which alone begins and ends sessions."""

    def __init__(self) -> None:
        # Flower prints every call through a handler of its own, and would obey this variable.
        logging.getLogger("flwr").handlers.clear()
        logging.getLogger("flwr").setLevel(logging.WARNING)
        os.environ.pop("FLWR_DATABASE", None)
        self.app = create_app()
        self.app.state.enable_supernode_auth = True
        self.state: LinkState = self.app.state.linkstate_factory.state()
        self.closed = False
        self._loop = asyncio.get_running_loop()
        self._sessions: dict[int, Session] = {}
        self._news = threading.Condition()

    def register(self, member: Member) -> int:
        """The member's node id. Flower's state is in memory, so each daemon registers a member anew."""
        if node_id := self.state.get_node_id_by_public_key(member.flower_key):
            return node_id
        request = RegisterNodeRequest(public_key=member.flower_key)
        return control_handlers.register_node(request, ACCOUNT, self.state).node_id

    def session(self, node_id: int) -> Session | None:
        return self._sessions.get(node_id)

    def sessions(self) -> list[Session]:
        return list(self._sessions.copy().values())

    def online(self) -> dict[int, Member]:
        return {node_id: session.member for node_id, session in self._sessions.copy().items()}

    def has(self, members: Collection[Member]) -> bool:
        return set(members) <= set(self.online().values())

    def begin(self, node_id: int, member: Member) -> None:
        self._sessions[node_id] = Session(node_id, member)
        _log.info("%s connected", member.name)
        self.notify()

    def end(self, session: Session, why: str) -> None:
        if session.ended:
            return
        session.ended = True
        del self._sessions[session.node_id]
        self.state.deactivate_node(session.node_id)
        _log.info("%s %s", session.member.name, why)
        session.bell.set()
        self.notify()

    def end_revoked(self, members: Collection[Member]) -> None:
        for session in list(self._sessions.values()):
            if session.member not in members:
                self.end(session, "was revoked")

    def end_silent(self) -> None:
        """End the sessions whose heartbeats, by Flower's reckoning, have stopped.

        A node that owes a reply has until the round's or the offer's timeout instead.
        """
        for node in self.state.get_node_info(statuses=[NodeStatus.OFFLINE]):
            if (session := self.session(node.node_id)) and not session.letter:
                self.end(session, "fell silent")

    def close(self) -> None:
        """Release every parked pull, and the trainer."""
        self.closed = True
        for session in self._sessions.values():
            session.bell.set()
        self.notify()

    def ring(self, sessions: Collection[Session]) -> None:
        """From any thread: these nodes have mail."""

        def ring_all() -> None:
            for session in sessions:
                session.bell.set()

        self._loop.call_soon_threadsafe(ring_all)

    def notify(self) -> None:
        with self._news:
            self._news.notify_all()

    def wait(self, done: Callable[[], object], seconds: float) -> None:
        """Block the trainer until `done`, the timeout, or the link's closing."""
        with self._news:
            self._news.wait_for(lambda: self.closed or done(), seconds)
