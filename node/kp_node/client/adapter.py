"""What every adapter does around a call to a model: choose the tools to show, and record the run.

1. Within a conversation the list of tools only grows, in a stable order, so that prompt caches hold.
2. While any tool is hidden, `find_more_tools` is shown. Its second call in a run shows them all.
3. If the node gives no advice in time, or anything here fails, the model is shown every tool.
"""

import json
import time
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self, TypedDict, Unpack
from uuid import uuid4

from kp_node.client import open_conversations
from kp_node.client.calls import AsyncClient, Client
from kp_node.client.finding import FIND_TOOLS, matches, searches_of
from kp_node.client.messages import Message, calls_of, copy_of, is_reply, text_of, without_calls
from kp_node.client.open_conversations import OpenConversation
from kp_node.client.questions import post
from kp_node.client.steps import Labels, log
from kp_proto.errors import ConflictError, KPError, ValidationError
from kp_proto.limits import DEFAULT_COVERAGE, MAX_LOGGED_RUN_LENGTH, MAX_RUN_EVENTS, MIN_COVERAGE

_TIMEOUT_SECONDS = 0.25
_REST_SECONDS = 5  # after the node has failed, so that an outage does not cost every call a timeout

_STATED_IDS: ContextVar[tuple[str | None, str | None]] = ContextVar("kp_ids", default=(None, None))
_resting_until: dict[tuple[str, str], float] = {}


@contextmanager
def conversation(conversation_id: str | None, *, subject_id: str | None = None) -> Iterator[None]:
    """Name the conversation, and the customer, for the adapters within this block."""
    outer = _STATED_IDS.get()
    _STATED_IDS.set((conversation_id, subject_id))
    try:
        yield
    finally:
        _STATED_IDS.set(outer)


class Options(TypedDict, total=False):
    client: Client | AsyncClient
    coverage: float
    timeout: float
    """Seconds to wait for advice."""
    always: Collection[str]
    """Tools that are never hidden."""
    capture: bool
    """False where the runs reach the node in another way, such as OpenTelemetry."""
    privacy_level: str
    visibility: str


class Tokens(NamedTuple):
    """Of one call. Cached tokens are part of `input_tokens`."""

    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None


@dataclass
class Request:
    """A call to a model, in its framework's own terms."""

    history: Sequence[Any]
    tools: Mapping[str, str]
    """The description of each tool that may be hidden."""
    convert: Callable[[Any], list[Message]] = lambda message: [message]
    tool_choice: object = None
    conversation_id: object = None
    subject_id: object = None
    previous_response_id: str | None = None
    """Where the provider keeps the history, and `history` is only what is new."""
    answer_tools: Collection[str] = ()
    """Tools through which the model gives a structured answer. They are none of the agent's work."""
    ends_runs: bool = True
    """Whether a reply that calls no tool ends the run. False where the framework says when a run ends."""

    def messages(self, start: int = 0, stop: int | None = None) -> list[Message]:
        return [copy_of(message) for each in self.history[start:stop] for message in self.convert(each)]


class Adapter:
    def __init__(self, skill: str, **options: Unpack[Options]) -> None:
        if unknown := options.keys() - Options.__annotations__:
            raise TypeError(f"{min(unknown)} is not an option; they are {', '.join(Options.__annotations__)}")
        self.coverage = options.get("coverage", DEFAULT_COVERAGE)
        if not MIN_COVERAGE <= self.coverage <= 1:
            raise ValidationError(f"coverage should be from {MIN_COVERAGE} to 1")
        self.connection = (options.get("client") or Client())._connection
        self.labels = Labels.of(skill, options.get("privacy_level"), options.get("visibility"))
        self.timeout = options.get("timeout", _TIMEOUT_SECONDS)
        self.captures = options.get("capture", True)
        always = options.get("always", ())
        self.always = {always} if isinstance(always, str) else set(always)

    def prepare(self, request: Request) -> "ModelCall":
        """Ask the node, which may take up to the timeout. Make the call within `with` what this returns."""
        call = ModelCall(self, request)
        with _never_failing():
            call.begin()
        return call


class ModelCall:
    def __init__(self, adapter: Adapter, request: Request) -> None:
        self.shown: list[str] = list(request.tools)
        """The names of the tools to show the model, in order."""
        self.conversation: OpenConversation | None = None
        self._adapter, self._request = adapter, request
        self._left_out = {FIND_TOOLS, *request.answer_tools}
        self._is_named = False
        self._advice: dict[str, Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.conversation:
            with _never_failing():
                open_conversations.release(self.conversation)

    def begin(self) -> None:
        request = self._request
        last_reply, start = _last_reply(request)
        self.conversation = held = self._resume(last_reply, start)
        new = without_calls(request.messages(start), self._left_out, held.left_out_calls)
        held.prompt = new
        self._advice = self._ask(held, held.unsent + new)
        wanted = self._advice["offer"] if self._advice else request.tools
        forced = str(request.tool_choice or "")
        kept = (name for name in request.tools if name in self._adapter.always or name in forced)
        self._show(held, [*wanted, *kept])

    def searched(self, replies: Sequence[Message], tokens: Tokens | None) -> None:
        """Count the tokens, and show from now on the tools that the replies search for."""
        if (held := self.conversation) is None:
            return
        counts = {name: count for name, count in tokens._asdict().items() if count} if tokens else {}
        held.usage.update(counts, model_calls=1)
        queries = searches_of(replies)
        for query in queries:
            hidden = {name: text for name, text in self._request.tools.items() if name not in held.offered}
            self._show(held, matches("" if held.searches else query, hidden))
        held.searches += bool(queries)

    def replied(
        self, replies: Sequence[Message], tokens: Tokens | None, response_id: str | None = None
    ) -> None:
        """Record the model's reply."""
        with _never_failing():
            if (held := self.conversation) is None or not replies:
                return
            replies, shown = copy_of(replies), self.shown
            self.searched(replies, tokens)
            held.cursor = self._advice["cursor"] if self._advice else None
            held.endings = (self._ending(replies[-1], None), *filter(None, [response_id]))
            calls = [call for reply in replies for call in calls_of(reply)]
            held.unsent = without_calls(replies, self._left_out, held.left_out_calls)
            answers = [call for call in calls if call.name in self._request.answer_tools]
            held.unsent += ({"role": "assistant", "content": _as_text(call.arguments)} for call in answers)
            recorded = held.prompt + held.unsent
            if self._advice and held.unsent and held.experiment_arm != "withheld":
                recorded[len(held.prompt)] = held.unsent[0] | {
                    "x_advice": self._advice_given(self._advice, shown)
                }
            held.messages, held.prompt = held.messages + recorded, []
            held.length += len(json.dumps(recorded))
            too_long = held.length > MAX_LOGGED_RUN_LENGTH or len(held.messages) > MAX_RUN_EVENTS
            if too_long or (self._request.ends_runs and len(answers) == len(calls)):
                held.finish_run()

    def _resume(self, last_reply: Message | None, start: int) -> OpenConversation:
        adapter, request = self._adapter, self._request
        stated, own = _STATED_IDS.get(), (request.conversation_id, request.subject_id)
        id_, subject_id = (_identifier(first, second) for first, second in zip(stated, own, strict=True))
        self._is_named = id_ is not None
        owner = (adapter.connection.identity, adapter.labels, adapter.captures, id_, subject_id)
        ending = request.previous_response_id or self._ending(last_reply, start if last_reply else None)
        if held := open_conversations.resume(owner, ending):
            return held
        labels = adapter.labels
        if id_ is None and (last_reply or request.previous_response_id):
            # Its earlier turns may have a budget already, and under a new id it would get a second.
            labels = Labels.of(labels.skill, "private", labels.visibility)
            _warn_of_no_id()
        held = OpenConversation(adapter.connection, labels, id_ or uuid4().hex, subject_id, owner, (ending,))
        held.captures = adapter.captures
        without_calls([last_reply] if last_reply else [], self._left_out, held.left_out_calls)
        if id_ is not None and (earlier := open_conversations.latest(owner)):
            held.offered = dict(earlier.offered)
        return held

    def _ending(self, reply: Message | None, stop: int | None) -> Hashable:
        """However a reply is kept, its text and ids stay. If no id is stated, the user's turns count too."""
        said = reply and (text_of(reply), *(call.id for call in calls_of(reply)))
        if self._is_named and reply:
            return hash(said)
        asked = (text_of(each) for each in self._request.messages(0, stop) if each.get("role") == "user")
        return hash((said, *filter(None, asked)))

    def _ask(self, held: OpenConversation, new: list[Message]) -> dict[str, Any] | None:
        adapter, names = self._adapter, tuple(self._request.tools)
        node = (adapter.connection.identity, adapter.labels.skill)
        # The next cursor holds only once the model has replied, or a retry would append the same twice.
        cursor, held.cursor = held.cursor, None
        if not names or time.monotonic() < _resting_until.get(node, 0):
            return None
        question = {"skill": node[1], "conversation_id": held.id, "coverage": adapter.coverage, "limit": 0}
        advice = None
        try:
            if cursor:
                changes = {"messages": new, "tools": None if names == held.tool_names else names}
                with suppress(ConflictError):
                    advice = post(
                        adapter.connection, question | changes | {"cursor": cursor}, adapter.timeout
                    )
            if advice is None:
                whole = {
                    "messages": without_calls(self._request.messages(), self._left_out, set()),
                    "tools": names,
                }
                advice = post(adapter.connection, question | whole, adapter.timeout)
        except KPError as error:
            if node not in _resting_until:
                log.warning("no advice, so the model is shown every tool: %s", error)
            # A refusal of this conversation says nothing about the others.
            _resting_until[node] = (
                0 if isinstance(error, ValidationError) else time.monotonic() + _REST_SECONDS
            )
            return None
        _resting_until.pop(node, None)
        held.tool_names, held.experiment_arm = names, advice.get("experiment_arm")
        return advice

    def _show(self, held: OpenConversation, names: Sequence[str]) -> None:
        offered, tools = held.offered, self._request.tools
        if not offered and not tools.keys() <= set(names):
            offered[FIND_TOOLS] = None  # first, so that what is added later comes at the end
        offered.update(dict.fromkeys(names))
        if not tools.keys() <= offered.keys():
            offered[FIND_TOOLS] = None
        self.shown = [name for name in offered if name in tools or name == FIND_TOOLS]

    def _advice_given(self, advice: dict[str, Any], shown: list[str]) -> dict[str, Any]:
        return {
            "shortlist": advice["shortlist"],
            "offered": [name for name in shown if name != FIND_TOOLS],
            "tool_count": len(self._request.tools),
            "reply_probability": advice["reply_probability"],
        }


def _last_reply(request: Request) -> tuple[Message | None, int]:
    """The model's last message in the history, and the place after it."""
    for place in reversed(range(len(request.history))):
        if replies := list(filter(is_reply, request.messages(place, place + 1))):
            return replies[-1], place + 1
    return None, 0


def _identifier(*choices: object) -> str | None:
    return next((str(choice) for choice in choices if choice not in (None, "")), None)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@contextmanager
def _never_failing() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its message could quote a customer
        log.warning("the adapter failed with %s; the agent goes on without it", type(error).__name__)


@cache
def _warn_of_no_id() -> None:
    log.warning(
        "a conversation that began elsewhere has no id, so its runs are private: "
        "call the agent within `with kp_node.client.conversation(ID)`"
    )
