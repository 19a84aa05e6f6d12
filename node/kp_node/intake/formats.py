"""Every format that `ingest` reads. A record belongs to the first that recognises it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from kp_node.intake import atif, chat
from kp_node.intake.exchange import is_chat_log
from kp_node.intake.exports import jaeger, langfuse, langsmith, phoenix
from kp_node.intake.otlp.files import is_otlp_document
from kp_node.intake.otlp.from_json import read_document
from kp_node.intake.otlp.wire import RawSpan, Request
from kp_node.intake.sessions.claude_code import ClaudeCode
from kp_node.intake.sessions.codex import Codex
from kp_node.intake.sessions.gemini_cli import GeminiCli
from kp_node.intake.sessions.session import Session
from kp_node.intake.traces import Entry
from kp_proto.units import JsonObject, parse_unit

Reader = Callable[[JsonObject], list[Entry] | Request]


class Format(NamedTuple):
    name: str
    recognises: Callable[[JsonObject], bool]
    read: Reader | None = None
    """For a format whose records stand alone, or are spans."""
    session: type[Session] | None = None
    """For one whose records are the lines of a session."""


def is_unit(record: JsonObject) -> bool:
    return "@type" in record or "@context" in record


def _spans(spans_of: Callable[[JsonObject], Iterable[RawSpan]]) -> Reader:
    return lambda record: Request(list(spans_of(record)))


FORMATS = (
    Format("knowledge units", is_unit, lambda record: [Entry(parse_unit(record))]),
    Format("Gemini CLI", GeminiCli.recognises, session=GeminiCli),
    Format("Langfuse", langfuse.recognises, _spans(langfuse.spans_of)),
    Format("LangSmith", langsmith.recognises, _spans(langsmith.spans_of)),
    Format("chat logs", is_chat_log, chat.read_log),
    Format("Claude Code", ClaudeCode.recognises, session=ClaudeCode),
    Format("Codex", Codex.recognises, session=Codex),
    Format("OTLP", is_otlp_document, read_document),
    Format("Phoenix", phoenix.recognises, _spans(phoenix.spans_of)),
    Format("Jaeger", jaeger.recognises, _spans(jaeger.spans_of)),
    Format("MLflow", phoenix.is_mlflow_trace, _spans(phoenix.spans_of_mlflow_trace)),
    Format("ATIF", atif.is_trajectory, atif.read_trajectory),
)
UNKNOWN = f"of no known format ({', '.join(each.name for each in FORMATS)})"


def format_of(record: object) -> Format | None:
    if isinstance(record, dict):
        for candidate in FORMATS:
            if candidate.recognises(record):
                return candidate
    return None
