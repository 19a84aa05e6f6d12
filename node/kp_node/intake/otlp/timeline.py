"""One account of a run from its two witnesses: the messages that models saw, and the spans of tools."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from kp_node.intake.otlp import payloads
from kp_node.intake.otlp.messages import Exchange, Message, Prompt, Reply, Result, is_system
from kp_node.intake.otlp.span import Span
from kp_proto.units import JsonObject, Role

_MAX_RIVALS = 256  # how far to look among calls that were issued together


@dataclass(eq=False)
class ToolRun:
    name: str
    id: str
    arguments: JsonObject
    result: str | None = None
    failed: bool = False
    span: Span | None = None
    asked_at: int = 0
    """When the model began the reply that asks for it; 0 if only a later history tells of it."""


@dataclass
class Turn:
    at: int
    role: Role
    text: str
    calls: list[ToolRun] = field(default_factory=list)


def turns_of(exchanges: Sequence[Exchange], tool_spans: Sequence[Span]) -> list[Turn]:
    """Both arguments are in order of start."""
    turns = _dialogue(exchanges)
    wanted = [call for turn in turns for call in turn.calls]
    unclaimed = _claim(wanted, _claim(wanted, _tool_runs(tool_spans), "id"), "name")
    for turn in turns:
        if all(call.span for call in turn.calls):
            turn.calls.sort(key=lambda call: call.span.start if call.span else 0)
    return sorted([*turns, *_overlapping(unclaimed)], key=lambda turn: turn.at)


def superseded(exchanges: Sequence[Exchange]) -> list[Span]:
    """The calls that have nothing, but for a system prompt, that the longest one does not repeat."""
    said = [
        Counter(
            _identity(message)
            for message in (*exchange.history, exchange.reply)
            if message and not is_system(message)
        )
        for exchange in exchanges
    ]
    longest = max(said, key=Counter.total, default=Counter())
    return [exchange.span for exchange, own in zip(exchanges, said, strict=True) if own < longest]


def _dialogue(exchanges: Sequence[Exchange]) -> list[Turn]:
    """Each call repeats the history, whole or in part, so a message is new when it outnumbers its copies."""
    turns: list[Turn] = []
    told: Counter[Hashable] = Counter()
    unanswered: list[ToolRun] = []
    previous: Exchange | None = None
    now = 0

    def tell(message: Message, at: int, asked_at: int = 0) -> None:
        told[_identity(message)] += 1
        if isinstance(message, Prompt):
            turns.append(Turn(at, message.role, message.text))
        elif isinstance(message, Result):
            _answer(unanswered, message)
        else:
            calls = [
                ToolRun(name, id_, payloads.arguments_of(arguments), asked_at=asked_at)
                for id_, name, arguments in message.calls
            ]
            turns.append(Turn(at, "assistant", message.text, calls))
            unanswered.extend(reversed(calls))

    for exchange in exchanges:
        span = exchange.span
        seen: Counter[Hashable] = Counter()
        now = max(now, span.start)
        for message in exchange.history:
            seen[identity := _identity(message)] += 1
            if seen[identity] > told[identity]:
                tell(message, now)
        if exchange.reply and not (previous and _is_echo(exchange, previous)):
            tell(exchange.reply, now, span.start)
            previous = exchange
    return turns


def _identity(message: Message) -> Hashable:
    """A history may leave out the ids of a reply's calls and the text beside them."""
    if isinstance(message, Reply):
        return "reply", tuple(call.name for call in message.calls) or message.text.strip()
    if isinstance(message, Result):
        return "result", message.id or message.text
    return message


def _is_echo(inner: Exchange, outer: Exchange) -> bool:
    """Whether two instrumentors, such as the framework's and the model client's, recorded one call."""
    if not (inner.reply and outer.reply and _identity(inner.reply) == _identity(outer.reply)):
        return False
    same_ids = [call.id for call in inner.reply.calls] == [call.id for call in outer.reply.calls]
    return inner.span.parent == outer.span.id or (same_ids and inner.span.start < outer.span.end)


def _answer(unanswered: list[ToolRun], result: Result) -> None:
    places = range(len(unanswered))[::-1][:_MAX_RIVALS]
    by_id = (place for place in places if result.id and unanswered[place].id == result.id)
    by_order = (
        place
        for place in places
        if not (result.id and unanswered[place].id) and result.name in ("", unanswered[place].name)
    )
    if (found := next(by_id, None)) is not None or (found := next(by_order, None)) is not None:
        unanswered.pop(found).result = result.text


def _tool_runs(spans: Sequence[Span]) -> list[ToolRun]:
    names = {span.id: span.content["name"] for span in spans}
    runs = []
    for span in spans:
        content = span.content
        if span.parent != span.id and names.get(span.parent) == content["name"]:
            continue  # a second instrumentor's record of the same call
        result, call_id, failed = payloads.tool_result(content["output"])
        arguments = payloads.tool_arguments(content["input"])
        failed = failed or span.failed
        runs.append(ToolRun(content["name"], content["call_id"] or call_id, arguments, result, failed, span))
    return runs


def _claim(wanted: Sequence[ToolRun], runs: Sequence[ToolRun], by: str) -> list[ToolRun]:
    """Give each run to the call that asked for it, and return the rest.

    It goes backwards, since a history may open with calls that were run in an earlier trace.
    """
    waiting: dict[str, list[ToolRun]] = {}
    for call in wanted:
        if call.span is None and (key := getattr(call, by)):
            waiting.setdefault(key, []).append(call)
    rest = []
    for run in reversed(runs):
        calls = waiting.get(getattr(run, by), [])
        while calls and run.span and calls[-1].asked_at > run.span.start:
            calls.pop()
        rivals = [
            call
            for call in reversed(calls[-_MAX_RIVALS:])
            if call.asked_at == calls[-1].asked_at and (call.id == run.id or not (call.id and run.id))
        ]
        if not rivals:
            rest.append(run)
            continue
        call = next((rival for rival in rivals if rival.arguments == run.arguments), rivals[0])
        del calls[calls.index(call, -_MAX_RIVALS)]
        call.span, call.failed = run.span, run.failed
        call.arguments = call.arguments or run.arguments
        call.result = run.result or call.result
    return rest[::-1]


def _overlapping(runs: Iterable[ToolRun]) -> list[Turn]:
    """Runs that no message asked for. Those that overlap, neither inside the other, were issued together."""
    turns: list[Turn] = []
    until = 0
    together: set[str] = set()
    for run in runs:
        if span := run.span:
            if not turns or span.start >= until or span.parent in together:
                turns.append(Turn(span.start, "assistant", ""))
                until, together = 0, set()
            turns[-1].calls.append(run)
            together.add(span.id)
            until = max(until, span.end)
    return turns
