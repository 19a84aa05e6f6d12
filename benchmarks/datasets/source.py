"""Where a set comes from, and the chat messages that every converter writes."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]

_RESULT_LENGTH = 4000


class Source(NamedTuple):
    url: str
    commit: str
    credit: str
    licence_file: str
    paths: tuple[str, ...]
    """Patterns for the files that `runs` reads from a checkout."""
    runs: Callable[[Path], Iterable[Json]]


def said(role: str, text: str) -> Json:
    return {"role": role, "content": text}


def call(id_: str, name: str, arguments: object, text: str | None = None) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments)}
    calls = [{"id": id_, "type": "function", "function": function}]
    return {"role": "assistant", "content": text, "tool_calls": calls}


def result(id_: str, value: object) -> Json:
    text = value if isinstance(value, str) else json.dumps(value)
    return {"role": "tool", "tool_call_id": id_, "content": text[:_RESULT_LENGTH]}
