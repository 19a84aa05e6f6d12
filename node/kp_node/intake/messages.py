"""OpenAI chat messages, Anthropic messages and OpenAI Responses items, read into a transcript.

The three differ in where they put calls and results, and never clash, so a log need not say which it is.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from kp_node.intake.failures import looks_failed
from kp_node.intake.fields import below, call_of, identifier, part_text, result_text, text_of, wrong
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_STEPS
from kp_proto.transcript import Call, Transcript
from kp_proto.units import JsonObject, Role

_SPEAKERS: dict[str, Role] = {"system": "system", "developer": "system", "user": "user"}
_SILENT_ITEMS = (
    "item_reference",
    "compaction",
    "mcp_list_tools",
    "mcp_approval_request",
    "mcp_approval_response",
)


def transcript_of(sections: Mapping[str, object]) -> Transcript:
    """Read a message, or a list of them, from each place in a log. The keys name the places in errors."""
    reader = _Reader()
    for path, section in sections.items():
        for index, message in enumerate(section) if isinstance(section, list) else [("", section)]:
            try:
                reader.add(message)
            except ValidationError as error:
                raise below(f"{path}.{index}".rstrip("."), error) from None
            if len(reader.transcript.fields) > MAX_STEPS:
                break
        reader.end_reply()
        if len(reader.transcript.fields) > MAX_STEPS:
            raise wrong(path, f"more than {MAX_STEPS:,} steps; split the log")
    return reader.transcript


class _Reader:
    """A reply stays open until someone else speaks, since Responses spreads one over several items."""

    def __init__(self) -> None:
        self.transcript = Transcript()
        self._thinking: list[str] = []
        self._text: list[str] = []
        self._calls: list[Call] = []

    def add(self, message: object) -> None:
        if not isinstance(message, dict):
            raise wrong("", "should be an object with a role")
        role, kind = message.get("role"), message.get("type")
        role = role.strip().lower() if isinstance(role, str) else ""
        if role == "assistant":
            self._add_reply(message)
        elif role in _SPEAKERS:
            self._add_prompt(_SPEAKERS[role], message.get("content"))
        elif role in ("tool", "function"):
            self._add_result(message, "content", "tool_call_id")
        elif role or not isinstance(kind, str) or not self._add_item(kind, message):
            raise wrong("role", "should be system, developer, user, assistant, tool or function")

    def end_reply(self) -> None:
        thinking, text = "\n".join(self._thinking), "\n".join(self._text)
        if self._calls:
            self.transcript.add_reply(
                f"{thinking}\n{text}" if thinking and text else thinking or text, self._calls
            )
        elif thinking or text:
            self.transcript.add_reply(thinking, [])
            self.transcript.add_reply(text, [])
        self._thinking, self._text, self._calls = [], [], []

    def _add_prompt(self, role: Role, content: object) -> None:
        self.end_reply()
        texts = []
        for path, kind, part in _parts(content):
            if kind.endswith("tool_result"):
                self._add_result(part, "content", "tool_use_id", f"{path}.")
            elif kind.endswith("tool_use"):
                raise wrong(path, "a tool call belongs in an assistant's message")
            else:
                texts.append(part_text(part, path))
        self.transcript.add_prompt(role, "\n".join(texts))

    def _add_reply(self, message: JsonObject) -> None:
        if self._text or self._calls:
            self.end_reply()
        calls = list(_chat_calls(message))
        for path, kind, part in _parts(message.get("content") or message.get("refusal")):
            if kind.endswith("tool_use"):
                call = call_of(part, path, identifier(part.get("id"), f"{path}.id"))
                # Some libraries keep the blocks and list the same calls again.
                if not any(call.id == listed.id for listed in calls):
                    self._calls.append(call)
            elif kind.endswith("tool_result"):  # of a tool that the provider ran itself
                self._add_result(part, "content", "tool_use_id", f"{path}.")
            elif kind == "thinking":
                self._thinking.append(text_of(part.get("thinking"), f"{path}.thinking"))
            elif kind != "redacted_thinking":
                self._text.append(part_text(part, path))
        self._calls += calls

    def _add_item(self, kind: str, item: JsonObject) -> bool:
        """Add a Responses item that is not a message. Returns whether its kind is known."""
        if kind == "reasoning":
            key = "content" if item.get("content") else "summary"
            self._thinking += filter(None, [text_of(item.get(key), key)])
        elif kind.endswith("_call_output"):
            self._add_result(item, "output", "call_id")
        elif kind.endswith("_call"):
            self._calls.append(_item_call(kind, item))
            if kind != "function_call" and item.get("call_id") is None:  # the provider ran it itself
                key = next(
                    (key for key in ("error", "output", "outputs", "results") if item.get(key)), "output"
                )
                self._add_result(item, key, "id")
        else:
            return kind in _SILENT_ITEMS
        return True

    def _add_result(self, result: JsonObject, content_key: str, id_key: str, prefix: str = "") -> None:
        self.end_reply()
        text = result_text(result.get(content_key))
        name = result.get("name")
        self.transcript.add_result(
            text,
            call_id=identifier(result.get(id_key), prefix + id_key),
            name=name if isinstance(name, str) else None,
            failed=_failed(result, text),
        )


def _parts(content: object) -> Iterator[tuple[str, str, Any]]:
    """The path, type and value of each part of a message."""
    if not isinstance(content, list):
        if text := text_of(content):
            yield "content", "text", text
        return
    for index, part in enumerate(content):
        yield f"content.{index}", str(part.get("type")) if isinstance(part, dict) else "text", part


def _failed(result: JsonObject, text: str) -> bool:
    if isinstance(stated := result.get("is_error"), bool):
        return stated
    if isinstance(content := result.get("content"), dict) and "error_code" in content:
        return bool(content["error_code"])
    return result.get("status") in ("error", "failed") or bool(result.get("error")) or looks_failed(text)


def _item_call(kind: str, item: JsonObject) -> Call:
    key = "id" if item.get("call_id") is None else "call_id"
    if kind not in ("function_call", "custom_tool_call", "mcp_call"):
        given = {key: item[key] for key in ("action", "queries", "code", "operation") if item.get(key)}
        item = item | {"name": kind.removesuffix("_call"), "arguments": item.get("arguments", given)}
    return call_of(item, "", identifier(item.get(key), key))


def _chat_calls(message: JsonObject) -> Iterator[Call]:
    calls = message.get("tool_calls")
    if calls is not None and not isinstance(calls, list):
        raise wrong("tool_calls", "should be a list")
    for index, call in enumerate(calls or ()):
        path = f"tool_calls.{index}"
        if not isinstance(call, dict):
            raise wrong(path, "should be an object")
        kind = "custom" if call.get("type") == "custom" else "function"
        yield call_of(call.get(kind), f"{path}.{kind}", identifier(call.get("id"), f"{path}.id"))
    if not calls and (legacy := message.get("function_call")) is not None:
        yield call_of(legacy, "function_call", None)
