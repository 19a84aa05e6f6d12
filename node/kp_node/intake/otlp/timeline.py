"""One account of a run from its two witnesses: the messages that models saw, and the spans of tools."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from kp_node.intake.dialogue import Message, Prompt, Reply, Result
from kp_node.intake.otlp import payloads
from kp_node.intake.otlp.messages import Exchange, is_system
from kp_node.intake.otlp.span import Span
from kp_proto.transcript import is_provider_id
from kp_proto.units import JsonObject, Role

_MAX_RIVALS = 256  # how far to look among calls that were issued together
_MAX_OVERLAP = 16  # and among calls to models that run at the same time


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
    thinking: str = ""
    inherited: bool = False
    """Whether it belongs to an earlier turn of the conversation, which the first history repeats."""


def turns_of(exchanges: Sequence[Exchange], spans: Sequence[Span], *, is_bare: bool) -> list[Turn]:
    """Both sequences are in order of start.

    Unless the run `is_bare`, each earlier turn of its conversation had a trace of its own. The words of those
    turns stay as context, and their calls are left to those traces.
    """
    turns = _dialogue(exchanges)
    wanted = [call for turn in turns for call in turn.calls]
    unclaimed = _claim(
        wanted, _claim(wanted, _tool_runs([span for span in spans if span.kind == "tool"]), "id"), "name"
    )
    # A framework may give the span an id of its own making. Then only the arguments can tell.
    asked_here = [call for call in wanted if call.asked_at]
    unclaimed = _claim(asked_here, unclaimed, "name", ids_may_differ=True)
    for turn in turns:
        if turn.inherited and not is_bare:
            turn.calls = [call for call in turn.calls if call.span]
        if all(call.span for call in turn.calls):
            turn.calls.sort(key=lambda call: call.span.start if call.span else 0)
    return sorted([*turns, *_overlapping(unclaimed, spans)], key=lambda turn: turn.at)


def echoes(exchanges: Sequence[Exchange]) -> dict[str, Exchange]:
    """For the span id of each second record of a call to a model, the first record."""
    found: dict[str, Exchange] = {}
    firsts: list[Exchange] = []
    for exchange in exchanges:
        if first := next((each for each in firsts[:-_MAX_OVERLAP:-1] if _is_echo(exchange, each)), None):
            found[exchange.span.id] = first
        else:
            firsts.append(exchange)
    return found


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
    issued: set[tuple[str | None, str]] = set()
    repeats = echoes(exchanges)
    turn_of: dict[str, Turn] = {}
    now = 0

    def tell(message: Message, at: int, asked_at: int = 0) -> None:
        told[_identity(message)] += 1
        if isinstance(message, Prompt):
            turns.append(Turn(at, message.role, message.text))
        elif isinstance(message, Result):
            _answer(unanswered, message)
        else:
            calls = [ToolRun(name, id_ or "", given, asked_at=asked_at) for id_, name, given in message.calls]
            turns.append(Turn(at, "assistant", message.text, calls, message.thinking))
            unanswered.extend(reversed(calls))
            issued.update((call.id, call.name) for call in calls if is_provider_id(call.id, call.name))

    for exchange in exchanges:
        span, first = exchange.span, repeats.get(exchange.span.id)
        seen: Counter[Hashable] = Counter()
        now = max(now, span.start)
        for message in exchange.history if not (first and first.history) else ():
            seen[identity := _identity(message)] += 1
            if seen[identity] > told[identity] and not _is_issued(message, issued):
                tell(message, now)
        if exchange is exchanges[0]:
            _mark_inherited(turns)
        if exchange.reply and first:
            for call, again in zip(turn_of[first.span.id].calls, exchange.reply.calls, strict=False):
                call.id = call.id or again.id or ""
        elif exchange.reply:
            tell(exchange.reply, now, span.start)
            turn_of[span.id] = turns[-1]
            for message in exchange.rest:
                tell(message, now, span.start)
    return turns


def _is_issued(message: Message, issued: set[tuple[str | None, str]]) -> bool:
    """A history may give the parallel calls of one reply as several replies."""
    calls = message.calls if isinstance(message, Reply) else ()
    return bool(calls) and all((call.id, call.name) in issued for call in calls)


def _mark_inherited(turns: list[Turn]) -> None:
    """Calls after the user's last turn are this run's, though their own spans may be missing."""
    asked = max((place for place, turn in enumerate(turns) if turn.role == "user"), default=0)
    answered = max(
        (place for place, turn in enumerate(turns[:asked]) if turn.role == "assistant"), default=-1
    )
    for turn in turns[: answered + 1]:
        turn.inherited = True


def _identity(message: Message) -> Hashable:
    """A history may leave out the ids of a reply's calls and the text beside them."""
    if isinstance(message, Reply):
        return "reply", tuple(call.name for call in message.calls) or message.text.strip()
    if isinstance(message, Result):
        return "result", message.id or message.text
    return message


def _is_echo(inner: Exchange, outer: Exchange) -> bool:
    """Whether two instrumentors, such as the framework's and the model client's, recorded one call."""
    if outer.reply and inner.span.parent == outer.span.id and not (inner.reply and inner.reply.calls):
        return not (inner.reply and outer.reply.calls)
    if not (inner.reply and outer.reply and _identity(inner.reply) == _identity(outer.reply)):
        return False
    same_calls = all(
        one.id == other.id if one.id and other.id else one.arguments == other.arguments
        for one, other in zip(inner.reply.calls, outer.reply.calls, strict=True)
    )
    return inner.span.parent == outer.span.id or (same_calls and inner.span.start < outer.span.end)


def _answer(unanswered: list[ToolRun], result: Result) -> None:
    places = range(len(unanswered))[::-1][:_MAX_RIVALS]
    by_id = (place for place in places if result.id and unanswered[place].id == result.id)
    by_order = (
        place
        for place in places
        if not (result.id and unanswered[place].id) and result.name in (None, "", unanswered[place].name)
    )
    if (found := next(by_id, None)) is not None or (found := next(by_order, None)) is not None:
        call = unanswered.pop(found)
        call.result, call.failed = result.text, result.failed


def _tool_runs(spans: Sequence[Span]) -> list[ToolRun]:
    """One for each call, though an agent, its MCP client and the server may each have a span for it."""
    runs: list[ToolRun] = []
    records: dict[ToolRun, list[Span]] = {}
    holders: dict[str, ToolRun] = {}
    running: list[ToolRun] = []
    for span in spans:
        content = span.content
        result, call_id, failed = payloads.tool_result(content["output"])
        arguments = payloads.tool_arguments(content["input"])
        run = ToolRun(
            content["name"], content["call_id"] or call_id, arguments, result, failed or span.failed, span
        )
        running = [each for each in running[-_MAX_RIVALS:] if records[each][0].end > span.start]
        first = holders.get(span.parent)
        if not (first and _is_named_as(first, run)):
            first = next((each for each in running if _records_again(run, span, each, records[each])), None)
        if first:
            first.id, first.arguments = first.id or run.id, first.arguments or run.arguments
            first.result, first.failed = first.result or run.result, first.failed or run.failed
        else:
            runs.append(first := run)
            running.append(run)
        records.setdefault(first, []).append(span)
        holders[span.id] = first
    return runs


def _records_again(run: ToolRun, span: Span, earlier: ToolRun, records: list[Span]) -> bool:
    """For a span that starts during an earlier run. The spans between the two are not kept.

    One instrumentor records a call once, so its second span is a parallel call.
    """
    if not _is_named_as(earlier, run):
        return False
    if any((each.service, each.recorder) == (span.service, span.recorder) for each in records):
        return False
    if run.id and earlier.id:
        return run.id == earlier.id
    return run.arguments == earlier.arguments or not (run.arguments and earlier.arguments)


def _is_named_as(outer: ToolRun, inner: ToolRun) -> bool:
    """An agent may put the server's name in front of an MCP tool's."""
    is_mcp = inner.span is not None and "mcp" in inner.span.recorder
    return outer.name == inner.name or (is_mcp and outer.name.endswith(inner.name))


def _claim(
    wanted: Sequence[ToolRun], runs: Sequence[ToolRun], by: str, *, ids_may_differ: bool = False
) -> list[ToolRun]:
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
            if call.asked_at == calls[-1].asked_at
            and (
                call.arguments == run.arguments
                if ids_may_differ
                else call.id == run.id or not (call.id and run.id)
            )
        ]
        if not rivals:
            rest.append(run)
            continue
        call = next((rival for rival in rivals if rival.arguments == run.arguments), rivals[0])
        del calls[calls.index(call, -_MAX_RIVALS)]
        call.span, call.failed, call.id = run.span, run.failed or call.failed, call.id or run.id
        call.arguments = call.arguments or run.arguments
        call.result = run.result or call.result
    return rest[::-1]


def _overlapping(runs: Iterable[ToolRun], spans: Sequence[Span]) -> list[Turn]:
    """Runs that no message asked for. Those that overlap, neither inside the other, were issued together."""
    inside: dict[str, str] = {}  # the innermost tool span that a span is, or lies in
    for each in spans:
        inside[each.id] = each.id if each.kind == "tool" else inside.get(each.parent, "")
    turns: list[Turn] = []
    until = 0
    together: set[str] = set()
    for run in runs:
        if span := run.span:
            if not turns or span.start >= until or inside.get(span.parent) in together:
                turns.append(Turn(span.start, "assistant", ""))
                until, together = 0, set()
            turns[-1].calls.append(run)
            together.add(span.id)
            until = max(until, span.end)
    return turns
