"""Codex's rollouts under ~/.codex/sessions: Responses items, among events that mostly repeat them."""

import re
from typing import Any

from kp_node.intake.conversation import is_message
from kp_node.intake.fields import first_of, identifier, object_of, part_text
from kp_node.intake.sessions.session import Session, Thread
from kp_proto.units import JsonObject

_KINDS = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
# What the program writes in the user's name.
_NOTICE = re.compile(
    r"\s*(?:<(?:environment_context|user_instructions|skill|turn_aborted|user_shell_command|user_action"
    r"|subagent_notification|recommended_plugins|goal_context|codex_internal_context)\b"
    r"|# AGENTS\.md instructions|Warning: (?:apply_patch was|The maximum number of unified))"
)
_TIME_ORDERED_ID = re.compile("[0-9a-f]{8}-[0-9a-f]{4}-7")  # a UUID of version 7
_TIME_DIGITS = 13
_SKILL = re.compile(r"\s*<skill>\s*<name>([^<]+)</name>")
# A skill that the user did not name is loaded by reading its file.
_READING = re.compile(r"\b(?:cat|sed|head|nl|Get-Content)\b[^|;&>\n]{0,300}")
_SKILL_FILE = re.compile(r"([\w.-]+)[/\\]+SKILL\.md")


class Codex(Session):
    def __init__(self) -> None:
        super().__init__()
        self._ids: list[object] = []
        self._has_items = False
        self._own_from = 0
        self._in_copy = False
        self._total: object = None
        self._failed: dict[str, bool] = {}
        self._open: set[str] = set()

    @staticmethod
    def recognises(record: JsonObject) -> bool:
        if "payload" in record:
            return record.get("type") in _KINDS
        # Early versions wrote bare items, after a line such as this.
        return {"id", "timestamp"} < record.keys() <= {"id", "timestamp", "instructions", "git"}

    def ends_before(self, record: JsonObject) -> bool:
        """A fork's own header is followed at once by the headers of what it copies."""
        if record.get("type") != "session_meta" or not self._has_items:
            return False
        return _at(record, "payload", "id") not in self._ids

    def add(self, record: JsonObject, size: int) -> None:
        kind = record.get("type")
        payload = object_of(record.get("payload", record), "payload")
        if not self.threads:
            self._begin(payload if kind in ("session_meta", None) else {"first": record})
        if kind == "session_meta":
            self._ids.append(payload.get("id"))
        if self._is_copied(record, payload):
            return
        if kind == "event_msg":
            self._add_event(payload)
        elif (kind == "response_item" or "payload" not in record) and is_message(payload):
            self._add_item(payload, record.get("timestamp"))
            self.threads[0].part.size += size
            self._has_items = True

    def _is_copied(self, record: JsonObject, payload: JsonObject) -> bool:
        """The file of a fork or a sub-agent may start with a copy of its parent's lines."""
        if self._own_from and type(ordinal := record.get("ordinal")) is int:
            return ordinal < self._own_from
        ids = str(payload.get("turn_id")), str(self._ids and self._ids[0])
        if len(set(map(str, self._ids))) > 1 and all(map(_TIME_ORDERED_ID.match, ids)):
            self._in_copy = (
                ids[0][:_TIME_DIGITS] < ids[1][:_TIME_DIGITS]
            )  # the turn is older than this thread
        return self._in_copy

    def _begin(self, meta: JsonObject) -> None:
        own = identifier(meta.get("id"), "payload.id")
        spawned_by = _at(meta, "source", "subagent", "thread_spawn", "parent_thread_id")
        parent = meta.get("parent_thread_id") or spawned_by
        root = meta.get("session_id") if meta.get("session_id") != own else None
        self.conversation = identifier(root or parent or meta.get("forked_from_id"), "payload") or own
        self.threads.append(Thread("codex", own or meta, is_delegated=bool(parent)))
        self.tools = meta.get("dynamic_tools")
        if type(start := meta.get("subagent_history_start_ordinal")) is int:
            self._own_from = start

    def _add_event(self, event: JsonObject) -> None:
        if event.get("type") == "token_count":
            if (total := _at(event, "info", "total_token_usage")) not in (
                None,
                self._total,
            ):  # it is repeated
                self._total, part = total, self.threads[0].part
                part.usage[len(part.usage)] = _at(event, "info", "last_token_usage")
                part.changed = True
            return
        ended = event["item"] if isinstance(event.get("item"), dict) else event
        call_id = str(first_of(ended, "call_id", "id"))
        if call_id in self._open and (failed := _has_failed(ended)) is not None:
            self._failed[call_id] = failed

    def _add_item(self, item: JsonObject, moment: object) -> None:
        thread, call_id = self.threads[0], str(item.get("call_id"))
        if item.get("role") == "user":
            self._add_turn(item, moment)
        elif str(item.get("type")).endswith("_output"):
            self._open.discard(call_id)
            thread.add(item | {"is_error": self._failed.pop(call_id, None)}, moment)
        else:
            if not self._open and thread.part.messages and "output" in thread.part.messages[-1]:
                thread.cut_if_long(at_prompt=False)
            if item.get("call_id"):
                self._open.add(call_id)
            if isinstance(namespace := item.get("namespace"), str) and namespace.startswith("mcp__"):
                item = item | {"name": f"{namespace.removesuffix('__')}__{str(item.get('name')).lstrip('_')}"}
            if item.get("name") != "apply_patch":
                self._note_skills(str(first_of(item, "arguments", "input", "action")))
            thread.add(item, moment)

    def _note_skills(self, arguments: str) -> None:
        for command in _READING.findall(arguments) if "SKILL.md" in arguments else ():
            for name in _SKILL_FILE.findall(command):
                self.use_skill(name)

    def _add_turn(self, item: JsonObject, moment: object) -> None:
        content = item.get("content") or []
        parts = enumerate(content if isinstance(content, list) else [content])
        texts = [part_text(part, f"payload.content.{index}") for index, part in parts]
        for skill in filter(None, map(_SKILL.match, texts)):
            self.use_skill(skill[1])
        if said := [text for text in texts if not _NOTICE.match(text)]:
            self._open.clear()
            self.threads[0].cut_if_long(at_prompt=True)
        self.threads[0].add({"role": "system", "content": list(filter(_NOTICE.match, texts))}, moment)
        self.threads[0].add({"role": "user", "content": said}, moment)


def _has_failed(event: JsonObject) -> bool | None:
    """What the event at the end of a command, a patch or an MCP call says, which its output may not."""
    if type(event.get("exit_code")) is int:
        return bool(event["exit_code"])
    if isinstance(event.get("success"), bool):
        return not event["success"]
    if (
        _at(event, "result", "Err")
        or _at(event, "result", "Ok", "isError")
        or event.get("status") == "failed"
    ):
        return True
    return None


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
