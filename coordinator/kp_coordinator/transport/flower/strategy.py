"""A cycle as a Flower Strategy: our messages in Flower's envelopes."""

from collections.abc import Callable, Collection, Iterable

from flwr.app import ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from kp_coordinator.membership.members import Member
from kp_coordinator.training.cycle import Cycle, CycleError
from kp_coordinator.training.cycle_queue import STOPPED
from kp_coordinator.transport.flower.link import Link
from kp_proto.cycle import FIELD, OFFER, RECORD, ROUND


class MaskedSum(Strategy):
    """The weights stay with the cycle's optimiser, so Flower's arrays go unused.

    There is no evaluation: how well a model does on a node's traces never leaves that node.
    """

    def __init__(self, cycle: Cycle, link: Link, after_round: Callable[[], None]) -> None:
        self._cycle, self._link, self._after_round = cycle, link, after_round
        self._node_ids: dict[Member, int] = {}

    def offer(self, grid: Grid, members: Collection[Member], timeout: float) -> None:
        self._node_ids = {member: node_id for node_id, member in self._online().items()}
        asked = self._cycle.choose(members, self._node_ids)
        messages = self._messages(asked, OFFER, self._cycle.plan.SerializeToString())
        self._cycle.take_keys(asked, self._bodies(grid.send_and_receive(messages, timeout=timeout)))

    def train(self, grid: Grid, timeout: float) -> None:
        self.start(grid, ArrayRecord(), num_rounds=self._cycle.plan.rounds, timeout=timeout)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        round_ = self._cycle.next_round(set(self._online().values()))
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

    def _online(self) -> dict[int, Member]:
        if self._link.closed:
            raise CycleError(STOPPED)
        return self._link.online()

    def _messages(self, members: Iterable[Member], message_type: str, body: bytes) -> list[Message]:
        content = RecordDict({RECORD: ConfigRecord({FIELD: body})})
        return [Message(content, self._node_ids[member], message_type) for member in members]

    def _bodies(self, replies: Iterable[Message]) -> dict[str, bytes]:
        """Errors, whether a node's or Flower's own, count as no answer."""
        names = {node_id: member.name for member, node_id in self._node_ids.items()}
        bodies = {}
        for reply in replies:
            if reply.has_content():
                body = reply.content.config_records.get(RECORD, ConfigRecord()).get(FIELD)
                bodies[names[reply.metadata.src_node_id]] = body if isinstance(body, bytes) else b""
        return bodies
