"""Gemini CLI's chats under ~/.gemini/tmp: one object, or a header and then a line for each change."""

from kp_node.intake.fields import below, first_of, identifier, list_of, object_of, objects_in, result_text
from kp_node.intake.messages.gemini import response_text
from kp_node.intake.sessions.session import Session, Thread, verify
from kp_proto.errors import ValidationError
from kp_proto.units import JsonObject

_NOTICES = ("<session_context>", "This is the Gemini CLI. We are setting up", "System: ")


class GeminiCli(Session):
    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()
        self._replies: dict[str, JsonObject] = {}

    @staticmethod
    def recognises(record: JsonObject) -> bool:
        return "sessionId" in record and "projectHash" in record

    def ends_before(self, record: JsonObject) -> bool:
        return self.threads[0].identity != _identity(record)

    def add(self, record: JsonObject, _size: int) -> None:
        """What a rewind takes back has still happened, so it stays."""
        if not self.threads:
            self.threads.append(Thread(*_identity(record), is_delegated=record.get("kind") == "subagent"))
            self.conversation = identifier(record.get("sessionId"), "sessionId")
        if "type" in record:
            self._add_message(record)
        listed = object_of(record.get("$set", record), "$set").get("messages")
        for index, message in enumerate(list_of(listed, "messages")):
            try:
                self._add_message(object_of(message, ""))
            except ValidationError as error:
                raise below(f"messages.{index}", error) from None

    def _add_message(self, record: JsonObject) -> None:
        """A reply is written again under its id each time that it gains a call, a result or its usage."""
        id_ = identifier(record.get("id"), "id") or str(len(self._seen))
        content = record.get("content") or []
        parts = content if isinstance(content, list) else [content]
        if record.get("type") == "gemini":
            self._add_reply(id_, record, parts)
        # Results are kept with their calls, and may be here too.
        elif (
            record.get("type") == "user"
            and id_ not in self._seen
            and (said := _without(parts, "functionResponse"))
        ):
            opening = str(said[0].get("text") if isinstance(said[0], dict) else said[0])
            role = "system" if opening.startswith(_NOTICES) else "user"
            self._append({"role": role, "content": said}, record)
        self._seen.add(id_)

    def _add_reply(self, id_: str, record: JsonObject, parts: list[object]) -> None:
        calls = [self._call(call) for call in objects_in(record, "toolCalls")]
        thoughts = map(_thought, list_of(record.get("thoughts"), "thoughts"))
        content = [*thoughts, *(_without(parts, "functionCall") if calls else parts), *calls]
        reply = {"role": "assistant", "content": content}
        if id_ not in self._seen:
            self._append(reply, record)
            self._replies[id_] = reply
        elif id_ in self._replies and (calls or record.get("tokens")):
            verify(reply)
            self._replies[id_].update(reply)
            self.threads[0].part.changed = True
        else:
            return
        self.threads[0].part.usage[id_] = record.get("tokens")

    def _append(self, message: JsonObject, record: JsonObject) -> None:
        thread = self.threads[0]
        # Lines repeat one another, so a part's size is that of its finished messages.
        part = thread.part
        part.size += len(result_text(part.messages[-1])) if part.messages else 0
        thread.cut_if_long(at_prompt=message["role"] == "user")
        if thread.part is not part:
            self._replies.clear()
        thread.add(message, record.get("timestamp"))

    def _call(self, call: JsonObject) -> JsonObject:
        """As a part of Vercel's UI messages, which also keep a result with its call."""
        if call.get("name") == "activate_skill" and isinstance(call.get("args"), dict):
            self.use_skill(call["args"].get("name"))
        result, status = call.get("result"), call.get("status")
        responses = (
            response_text(part["functionResponse"].get("response"))
            for part in (result if isinstance(result, list) else [result])
            if isinstance(part, dict) and isinstance(part.get("functionResponse"), dict)
        )
        state = "output-available" if result is not None or status == "success" else "input-available"
        return {
            "type": "dynamic-tool",
            "toolCallId": call.get("id"),
            "toolName": call.get("name"),
            "input": call.get("args"),
            "state": "output-error" if status in ("error", "cancelled") else state,
            "output": next(responses, first_of(call, "result", "resultDisplay")),
        }


def _identity(header: JsonObject) -> tuple[object, ...]:
    """A sub-agent may have its parent's session id."""
    return "gemini cli", header.get("sessionId"), header.get("startTime")


def _without(parts: list[object], key: str) -> list[object]:
    return [part for part in parts if not (isinstance(part, dict) and key in part)]


def _thought(thought: object) -> JsonObject:
    if isinstance(thought, dict):
        thought = ": ".join(str(thought[key]) for key in ("subject", "description") if thought.get(key))
    return {"type": "thinking", "thinking": thought}
