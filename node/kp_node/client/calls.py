"""The node's calls, for plain and for asyncio code."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypedDict, TypeVar, Unpack

from kp_node.client.capture import Capture
from kp_node.client.connection import Connection
from kp_node.client.open_conversations import finish_runs
from kp_node.client.questions import Questions, post
from kp_node.client.sender import sender_for
from kp_node.client.steps import Labels

if TYPE_CHECKING:
    from kp_proto.units import Unit

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Filters(TypedDict, total=False):
    mode: str | None
    domain: str | None
    types: Sequence[str] | None
    skill: str | None
    min_quality: float | None
    limit: int | None
    offset: int | None


class _Base:
    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 10,
        ca_file: str | None = None,
    ) -> None:
        """The defaults come from KP_NODE_URL, KP_API_KEY and KP_NODE_CA_FILE. Nothing is sent yet."""
        self._connection = Connection(url, api_key, timeout, ca_file)
        self._questions = Questions(self._connection)

    def capture(
        self,
        skill: str,
        *,
        conversation_id: str | None = None,
        subject_id: str | None = None,
        privacy_level: str | None = None,
        visibility: str | None = None,
    ) -> Capture:
        """Record runs of an agent: a decorator, and a context manager for `with` or `async with`."""
        return Capture(
            self._connection, Labels.of(skill, privacy_level, visibility), conversation_id, subject_id
        )


class Client(_Base):
    """An agent's own node. A call that fails raises a KPError."""

    def contribute(
        self: _Base, unit_or_log: "Mapping[str, Any] | Unit", skill: str | None = None
    ) -> dict[str, Any]:
        """Store a unit or a chat log. The answer has its `id` and `quality_score`."""
        return self._connection.request("POST", "/v1/knowledge", {"skill": skill}, unit_or_log)

    def advise(
        self: _Base,
        skill: str,
        messages: Sequence[Any] | None = None,
        model: str = "both",
        *,
        coverage: float | None = None,
        conversation_id: str | None = None,
        append: bool = False,
        limit: int | None = None,
    ) -> dict[str, Any]:
        """The `shortlist` of tools to offer next, `reply_probability`, ranked `tools` and `failure_risk`.

        With a `conversation_id`, only the messages that the node lacks are sent. With `append`, or with no
        messages, the history begins with what the node holds or has stored of that conversation.
        """
        question = {
            "skill": skill,
            "model": model,
            "coverage": coverage,
            "conversation_id": conversation_id,
            "limit": limit,
        }
        if append or (messages is None and conversation_id is not None):
            return post(self._connection, question | {"messages": messages, "append": append})
        return self._questions.ask(question, "messages", () if messages is None else messages)

    def search(self: _Base, text: str = "", **filters: Unpack[Filters]) -> list[dict[str, Any]]:
        """The units that match, best first."""
        return list(self._connection.request("GET", "/v1/knowledge", _query(text, filters))["data"])

    def few_shot(self: _Base, text: str = "", **filters: Unpack[Filters]) -> str:
        """The units that match, as text for a prompt."""
        return str(self._connection.request("GET", "/v1/few-shot", _query(text, filters))["text"])

    def report_outcome(
        self: _Base,
        trace_id: str | None = None,
        *,
        conversation_id: str | None = None,
        success: bool,
        confidence: float | None = None,
    ) -> int:
        """Say how a trace or conversation ended, even before it arrives. Returns how many traces changed."""
        fields = {
            "trace_id": trace_id,
            "conversation_id": conversation_id,
            "success": success,
            "confidence": confidence,
        }
        outcome = {name: value for name, value in fields.items() if value is not None}
        return int(self._connection.request("POST", "/v1/outcomes", body=outcome)["updated"])

    def flush(self: _Base, timeout: float = 10) -> bool:
        """Try to deliver what was captured or spooled. Returns whether nothing is left waiting."""
        finish_runs(lambda conversation: conversation.connection.identity == self._connection.identity)
        return sender_for(self._connection).flush(timeout)

    def close(self: _Base) -> None:
        """Close the idle connections. Captured runs are still delivered."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _query(text: str, filters: Filters) -> dict[str, Any]:
    if unknown := filters.keys() - Filters.__annotations__:
        raise TypeError(f"{min(unknown)} is not a filter; they are {', '.join(Filters.__annotations__)}")
    types = filters.get("types") or ()
    return {"q": text, **filters, "types": (types if isinstance(types, str) else ",".join(types)) or None}


def _on_a_thread(
    call: Callable[Concatenate[_Base, _P], _R],
) -> Callable[Concatenate[_Base, _P], Coroutine[Any, Any, _R]]:
    @wraps(call)
    async def method(self: _Base, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        return await asyncio.to_thread(call, self, *args, **kwargs)

    return method


class AsyncClient(_Base):
    """Client's calls as coroutines. It is bound to no event loop, so one can serve a whole program."""

    contribute = _on_a_thread(Client.contribute)
    advise = _on_a_thread(Client.advise)
    search = _on_a_thread(Client.search)
    few_shot = _on_a_thread(Client.few_shot)
    report_outcome = _on_a_thread(Client.report_outcome)
    flush = _on_a_thread(Client.flush)
    close = _on_a_thread(Client.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
