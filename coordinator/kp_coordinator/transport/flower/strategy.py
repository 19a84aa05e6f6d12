"""A cycle as a Flower Strategy: our messages in Flower's envelopes."""

import math
import time
from collections.abc import Callable, Collection, Iterable

from flwr.app import ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from kp_coordinator.base.home import Home
from kp_coordinator.membership import members
from kp_coordinator.membership.members import Member
from kp_coordinator.training.cycle import Cycle, CycleError
from kp_coordinator.training.cycle_queue import STOPPED
from kp_coordinator.transport.flower.grid import LinkGrid
from kp_coordinator.transport.flower.link import Link, Session
from kp_proto.cycle import FIELD, OFFER, RECORD, ROUND
from kp_proto.limits import MIN_COHORT

_LOOK_SECONDS = 0.25


class MaskedSum(Strategy):
    """The weights stay with the cycle's optimiser, so Flower's arrays go unused.

    There is no evaluation: how well a model does on a node's traces never leaves that node.
    """

    def __init__(
        self,
        cycle: Cycle,
        link: Link,
        home: Home,
        after_round: Callable[[], None],
        tell: Callable[[str], None],
    ) -> None:
        self._cycle, self._link, self._after_round, self._tell = cycle, link, after_round, tell
        self._database, self._settings = home.database, home.settings
        self._sessions: dict[Member, Session] = {}
        """The session in which each member made its key. A node does not keep a key beyond it."""
        self._given_up: set[str] = set()
        self._next_timeout = self._settings.round_timeout_seconds

    def offer(self, grid: LinkGrid) -> None:
        sessions = {session.member: session for session in self._connected()}
        asked = self._cycle.choose(members.active(self._database), sessions)
        self._offer(grid, [sessions[member] for member in asked])

    def train(self, grid: Grid) -> None:
        self.start(grid, ArrayRecord(), num_rounds=self._cycle.plan.rounds, timeout=math.inf)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        assert isinstance(grid, LinkGrid)
        self._await_returns(grid)
        grid.longest_wait = self._next_timeout
        self._next_timeout = self._settings.round_timeout_seconds
        round_ = self._cycle.next_round(self._present())
        return self._messages(self._cycle.cohort, ROUND, round_.SerializeToString())

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> tuple[None, None]:
        bodies = self._bodies(replies)
        if self._link.closed and len(bodies) < len(self._cycle.cohort):
            raise CycleError(STOPPED)  # the round is void through no node's fault
        self._cycle.take_updates(bodies)
        self._after_round()
        return None, None

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> None:
        return None

    def summary(self) -> None:
        """The trainer logs the plan."""

    def _offer(self, grid: LinkGrid, sessions: Collection[Session]) -> None:
        self._sessions |= {session.member: session for session in sessions}
        asked = [session.member for session in sessions]
        messages = self._messages(asked, OFFER, self._cycle.plan.SerializeToString())
        grid.longest_wait = self._settings.offer_timeout_seconds
        self._cycle.take_keys(asked, self._bodies(grid.send_and_receive(messages)))
        if not set(asked).isdisjoint(self._cycle.cohort):  # a node may read its traces in its first round
            self._next_timeout = max(grid.longest_wait, self._settings.round_timeout_seconds)

    def _await_returns(self, grid: LinkGrid) -> None:
        """Seat the absent members that are back, and give those that were lost a while to come back."""
        cycle, began, told = self._cycle, time.monotonic(), False
        while True:
            cycle.keep(self._present())
            if not (absent := cycle.may_return()):
                return
            # One that is connected but not asking for messages would hold up the others for a whole timeout.
            if back := [one for one in self._connected() if one.member.name in absent and one.is_parked]:
                self._given_up -= {session.member.name for session in back}
                self._offer(grid, back)
                continue
            awaited, patience = self._awaited(absent)
            if not awaited or time.monotonic() - began >= patience:
                self._given_up |= awaited
                return
            if not told:
                self._tell(f"waiting up to {patience:.0f} s for {', '.join(sorted(awaited))} to return")
                told = True
            grid.keep_alive()
            self._link.wait(lambda: False, _LOOK_SECONDS)

    def _awaited(self, absent: set[str]) -> tuple[set[str], float]:
        """Whom to wait for, and for how many seconds."""
        cycle, longest = self._cycle, self._settings.rejoin_timeout_seconds
        if cycle.has_quorum:  # a member that restarts gets as long as one that is slow
            absent = (absent & set(cycle.members)) - self._given_up
            longest = min(longest, self._settings.round_timeout_seconds)
        if not (absent and cycle.rounds):
            return set(), 0
        absent &= {member.name for member in members.active(self._database)}
        return absent if len(cycle.cohort) + len(absent) >= MIN_COHORT else set(), longest

    def _connected(self) -> list[Session]:
        if self._link.closed:
            raise CycleError(STOPPED)
        return self._link.sessions()

    def _present(self) -> set[Member]:
        return {one.member for one in self._connected() if self._sessions.get(one.member) is one}

    def _messages(self, cohort: Iterable[Member], message_type: str, body: bytes) -> list[Message]:
        content = RecordDict({RECORD: ConfigRecord({FIELD: body})})
        return [Message(content, self._sessions[member].node_id, message_type) for member in cohort]

    def _bodies(self, replies: Iterable[Message]) -> dict[str, bytes]:
        """Errors, whether a node's or Flower's own, count as no answer."""
        names = {session.node_id: member.name for member, session in self._sessions.items()}
        bodies = {}
        for reply in replies:
            if reply.has_content():
                body = reply.content.config_records.get(RECORD, ConfigRecord()).get(FIELD)
                bodies[names[reply.metadata.src_node_id]] = body if isinstance(body, bytes) else b""
        return bodies
