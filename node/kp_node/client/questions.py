"""Asking for advice without sending again what the node already holds of a conversation."""

from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from kp_node.client.connection import Connection
from kp_proto.errors import ConflictError

_REMEMBERED = 256  # conversations; one that has dropped out is sent whole


class _Sent(NamedTuple):
    items: list[Any]
    cursor: str


class Questions:
    """Safe to share between threads."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sent: OrderedDict[tuple[str, ...], _Sent] = OrderedDict()

    def ask(
        self, question: dict[str, Any], field: str, items: Sequence[Any], timeout: float | None = None
    ) -> dict[str, Any]:
        """Ask about a whole history. `field` says whether its items are "messages" or "steps"."""
        if question.get("conversation_id") is None or not isinstance(items, list | tuple):
            return post(self._connection, question | {field: items}, timeout)
        key, items = (question["skill"], question["conversation_id"], field), list(items)
        known, cursor = self._sent.pop(key, ([], None))
        answer = None
        if cursor and items[: len(known)] == known:
            with suppress(ConflictError):
                new = {field: items[len(known) :], "cursor": cursor}
                answer = post(self._connection, question | new, timeout)
        if answer is None:
            known, answer = [], post(self._connection, question | {field: items}, timeout)
        # Copies, so that a message which the agent later rewrites in place is seen to differ.
        copies = [dict(item) if type(item) is dict else item for item in items[len(known) :]]
        self._sent[key] = _Sent(known + copies, answer.pop("cursor"))
        if len(self._sent) > _REMEMBERED:
            self._sent.popitem(last=False)
        return answer


def post(connection: Connection, question: dict[str, Any], timeout: float | None = None) -> dict[str, Any]:
    given = {name: value for name, value in question.items() if value is not None}
    return connection.request("POST", "/v1/advise", body=given, timeout=timeout)
