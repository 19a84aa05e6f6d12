"""Messages of any format, read onto one dialogue and from there into a transcript.

Formats borrow one another's parts: a LangChain message may hold Anthropic's blocks, and a span Bedrock's. So
each message and each part is told by its own shape, and a log need not say which format it has.
"""

import re
from collections.abc import Callable, Iterable

import pydantic

from kp_node.intake.dialogue import Dialogue, Prompt, Reply, Result
from kp_node.intake.fields import below, first_of, part_text, text_of, wrong
from kp_node.intake.messages import anthropic, bedrock, gemini, genai, langchain, openai, pydantic_ai, vercel
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_STEPS
from kp_proto.transcript import Transcript
from kp_proto.units import JsonObject, Role, Step

_Reader = Callable[[Dialogue, JsonObject], None]

# Parts that are not plain text, by their type or, in formats whose parts have none, by their key.
_PARTS_BY_TYPE: dict[str, _Reader] = {**openai.PARTS, **anthropic.PARTS, **vercel.PARTS, **genai.PARTS}
_PARTS_BY_KEY: dict[str, _Reader] = {**gemini.KEYS, **bedrock.KEYS}
_MEDIA_KEYS = ("inlineData", "inline_data", "fileData", "file_data", "image", "document", "video", "audio")
_UNREAD_KEYS = ("cachePoint", "guardContent", "citationsContent", "thoughtSignature", "thought_signature")
_RESULT_PARTS = ("tool-result", "tool-approval-response", "tool_call_response")
_RESULT_KEYS = ("toolResult", "functionResponse", "function_response")
_CALL_LIKE = re.compile("tool|function", re.IGNORECASE)

_SPEAKERS: dict[str, Role] = {"system": "system", "developer": "system", "user": "user", "human": "user"}
_ASSISTANTS = ("assistant", "model", "ai")
_TOOLS = ("tool", "function", "ipython")
_STEPS = pydantic.TypeAdapter(list[Step])


class MessageReader:
    """Reads a conversation as it grows. Each message is read once."""

    def __init__(self) -> None:
        self.transcript = Transcript()
        self._dialogue = Dialogue()
        self.usage = self._dialogue.usage
        self.call_ids: list[str] = []
        """The provider's id of each call, or an empty text."""
        self.advice: list[JsonObject] = []
        """The advice that the node's own client noted on messages."""

    def extend(self, messages: object, path: str = "messages") -> None:
        """Read a list of messages, or one. `path` names their place in errors."""
        dialogue = self._dialogue
        for index, message in enumerate(messages) if isinstance(messages, list) else [("", messages)]:
            if isinstance(message, dict) and isinstance(advice := message.get("x_advice"), dict):
                self._write()
                self.advice.append(advice | {"after_steps": len(self.transcript.fields)})
            try:
                read_message(dialogue, message)
            except ValidationError as error:
                raise below(f"{path}.{index}".strip("."), error) from None
            if len(dialogue.messages) > MAX_STEPS:
                break
        self._write()
        if len(self.transcript.fields) > MAX_STEPS:
            raise wrong(path, f"more than {MAX_STEPS:,} steps; split the log")

    @property
    def conversation(self) -> str | None:
        return self._dialogue.conversation

    def steps(self) -> list[Step]:
        try:
            return _STEPS.validate_python(self.transcript.fields)
        except pydantic.ValidationError as error:
            raise ValidationError.from_pydantic(error) from None

    def _write(self) -> None:
        self._dialogue.end_reply()
        transcript = self.transcript
        for message in self._dialogue.messages:
            if isinstance(message, Prompt):
                transcript.add_prompt(message.role, message.text)
            elif isinstance(message, Result):
                transcript.add_result(
                    message.text, call_id=message.id, name=message.name, failed=message.failed
                )
            else:
                write_reply(transcript, message)
                self.call_ids += [call.id or "" for call in message.calls]
        self._dialogue.messages.clear()


def write_reply(transcript: Transcript, reply: Reply) -> None:
    text, calls, thinking = reply
    if thinking and calls:
        text = f"{thinking}\n{text}" if text else thinking
    elif thinking:
        transcript.add_reply(thinking, ())
    transcript.add_reply(text, calls)


def is_message(value: object) -> bool:
    if not isinstance(value, dict) or "messages" in value:
        return False
    return "role" in value or any(recognises(value) for recognises, _ in _WITHOUT_ROLE)


def read_message(dialogue: Dialogue, message: object) -> None:
    if not isinstance(message, dict):
        raise wrong("", "should be an object with a role")
    role = message.get("role")
    role = role.strip().lower() if isinstance(role, str) else ""
    text = message.get("content") if len(message) == 2 else None
    if type(text) is str and role in _SPEAKERS:  # the two commonest messages, by a short way
        dialogue.prompt(_SPEAKERS[role], text)
    elif type(text) is str and text and role == "assistant":
        dialogue.begin_reply()
        dialogue.say(text)
    elif role in _ASSISTANTS:
        _read_reply(dialogue, message)
    elif role in _SPEAKERS:
        _read_prompt(dialogue, _SPEAKERS[role], message)
    elif role in _TOOLS:
        _read_results(dialogue, message)
    else:
        read = next((read for recognises, read in _WITHOUT_ROLE if recognises(message)), None)
        if role or not read:
            raise wrong("role", "should be system, developer, user, assistant, tool or function")
        read(dialogue, message)


_WITHOUT_ROLE: tuple[tuple[Callable[[JsonObject], bool], _Reader], ...] = (
    (openai.is_item, openai.read_item),
    (langchain.is_message, lambda dialogue, given: read_message(dialogue, langchain.as_chat_message(given))),
    (pydantic_ai.is_message, pydantic_ai.read_message),
    # Gemini takes a content with no role as the user's.
    (lambda given: "parts" in given, lambda dialogue, given: _read_prompt(dialogue, "user", given)),
)


def _read_prompt(dialogue: Dialogue, role: Role, message: JsonObject) -> None:
    dialogue.end_reply()
    texts: list[str] = []
    _read_content(dialogue, *_content_of(message), texts.append)
    if dialogue.calls:
        raise wrong("content", "a tool call belongs in an assistant's message")
    dialogue.prompt(role, "\n".join(texts))


def _read_reply(dialogue: Dialogue, message: JsonObject) -> None:
    dialogue.begin_reply()
    listed = openai.listed_calls(message)
    key, content = _content_of(message)
    if key == "parts" or message.get("toolInvocations"):
        content = list(vercel.ui_parts(message))
    _read_content(dialogue, key, content or message.get("refusal"), dialogue.say)
    if listed:
        if dialogue.calls:  # some libraries keep the provider's blocks and list the same calls again
            dialogue.drop_calls({None, *(call.id for call in listed)})
        dialogue.calls += listed
    if usage := message.get("usage"):
        dialogue.usage.add(usage)


def _read_results(dialogue: Dialogue, message: JsonObject) -> None:
    key, content = _content_of(message)
    if isinstance(content, list) and any(map(_is_result_part, content)):
        _read_content(dialogue, key, content, str)
    else:
        id_key = "toolCallId" if "toolCallId" in message else "tool_call_id"
        dialogue.result(openai.tool_result(message, key, id_key))


def _is_result_part(part: object) -> bool:
    return isinstance(part, dict) and (part.get("type") in _RESULT_PARTS or first_of(part, *_RESULT_KEYS))


def _content_of(message: JsonObject) -> tuple[str, object]:
    if parts := message.get("parts"):
        return "parts", parts if isinstance(parts, list) else [parts]
    return "content", message.get("content")


def _read_content(dialogue: Dialogue, key: str, content: object, say: Callable[[str], object]) -> None:
    if not isinstance(content, list):
        if text := text_of(content):
            say(text)
        return
    for index, part in enumerate(content):
        try:
            if isinstance(part, dict) and (read := _reader_of(part)):
                read(dialogue, part)
            elif (said := _text_in(part)) is not None:
                say(said)
        except ValidationError as error:
            raise below(f"{key}.{index}", error) from None


def _reader_of(part: JsonObject) -> _Reader | None:
    kind = part.get("type")
    if not isinstance(kind, str):
        return next((_PARTS_BY_KEY[key] for key in part if key in _PARTS_BY_KEY and part[key]), None)
    if kind in _PARTS_BY_TYPE or not _CALL_LIKE.search(kind):
        return _PARTS_BY_TYPE.get(kind)
    if kind.endswith("tool_result"):
        return anthropic.read_result
    if vercel.is_ui_call(part):
        return vercel.read_ui_call
    # Kept as text, it would give a trace that lacks a call, and nobody would notice.
    raise wrong("type", f"{kind[:40]!r} is a kind of call or result that cannot be read")


def _text_in(part: object) -> str | None:
    if isinstance(part, dict) and "type" not in part and part.get("text") is None:
        if media := _first_key(part, _MEDIA_KEYS):
            return f"[{media}]"
        if _first_key(part, _UNREAD_KEYS) or not any(part.values()):
            return None
    return part_text(part, "")


def _first_key(part: JsonObject, keys: Iterable[str]) -> str | None:
    return next((key for key in keys if part.get(key)), None)
