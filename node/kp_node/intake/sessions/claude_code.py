"""Claude Code's transcripts under ~/.claude/projects, and what `claude -p` streams as JSON."""

import re

from kp_node.intake.conversation import is_message
from kp_node.intake.fields import first_of, identifier, object_of, wrong
from kp_node.intake.sessions.session import Session, Thread, verify
from kp_proto.units import JsonObject

_BOOKKEEPING = ("file-history-snapshot", "queue-operation")
# What the program writes in the user's name. Its own commands start with their name, and a skill's do not.
_NOTICE = re.compile(
    r"\s*(?:<(?:command-name|local-command-\w+|system-reminder|task-notification|ide_\w+|bash-\w+)>"
    r"|\[Request interrupted by user|Caveat: The messages below)"
)
_COMMAND = re.compile(
    r"<command-message>[^<]*</command-message>\s*<command-name>([^<]*)</command-name>"
    r"(?:\s*<command-args>(.*)</command-args>)?",
    re.DOTALL,
)
_SKILL_FOLDER = re.compile(r"Base directory for this skill: ([^\n]+)")


class ClaudeCode(Session):
    def __init__(self) -> None:
        super().__init__()
        self._threads: dict[tuple[str | None, str | None], Thread] = {}
        self._thread_of_line: dict[str, Thread] = {}
        self._replies: dict[Thread, JsonObject] = {}

    @staticmethod
    def recognises(record: JsonObject) -> bool:
        kind = record.get("type")
        if kind in ("user", "assistant"):
            return "message" in record and (is_message(record["message"]) or "sessionId" in record)
        return kind in _BOOKKEEPING or (kind == "summary" and "leafUuid" in record)

    def ends_before(self, record: JsonObject) -> bool:
        """A resumed session may begin with a copy of an earlier one, whose last line it then continues."""
        session = first_of(record, "sessionId", "session_id")
        if "message" not in record or not self._threads or any(session == own for own, _ in self._threads):
            return False
        return str(record.get("parentUuid")) not in self._thread_of_line

    def add(self, record: JsonObject, size: int) -> None:
        line = identifier(record.get("uuid"), "uuid")
        kind, attached = record.get("type"), record.get("attachment")
        if line in self._thread_of_line or (kind not in ("user", "assistant") and line is None):
            return
        thread = self._thread(record)
        if line:
            self._thread_of_line[line] = thread
        if kind == "assistant":
            self._add_reply(thread, record)
        elif kind == "user":
            self._add_turn(thread, record, object_of(record.get("message"), "message").get("content"))
        elif isinstance(attached, dict) and attached.get("type") == "queued_command":
            self._add_turn(thread, record, attached.get("prompt") or [])
        else:
            return
        thread.part.size += size

    def _thread(self, record: JsonObject) -> Thread:
        session = identifier(first_of(record, "sessionId", "session_id"), "sessionId")
        self.conversation = self.conversation or session
        agent = identifier(first_of(record, "agentId", "parent_tool_use_id"), "agentId")
        if record.get("isSidechain") and not agent:
            # Sub-agents that write into one file are told apart only by the chain of their lines.
            parent = self._thread_of_line.get(str(record.get("parentUuid")))
            if parent and parent.is_delegated:
                return parent
            agent = str(record.get("uuid"))
        if (session, agent) not in self._threads:
            first = (session and record.get("uuid")) or record  # a file may have been stripped of its ids
            thread = Thread("claude code", session, agent, first, is_delegated=bool(agent))
            self._threads[session, agent] = thread
            self.threads.append(thread)
        return self._threads[session, agent]

    def _add_reply(self, thread: Thread, record: JsonObject) -> None:
        message = object_of(record.get("message"), "message")
        if message.get("model") == "<synthetic>" or record.get("isApiErrorMessage"):
            return
        reply_id = identifier(message.get("id"), "message.id")
        blocks = _blocks(message.get("content"))
        reply = {"role": "assistant", "id": reply_id, "content": blocks}
        if reply_id and (begun := self._replies.get(thread)) and begun["id"] == reply_id:
            # Each block has a line, and a quick tool's result may come before the reply's next call.
            verify(reply)
            begun["content"] += [block for block in blocks if block not in begun["content"]]
            thread.part.changed = True
        else:
            thread.cut_if_long(at_prompt=False)
            thread.add(reply, record.get("timestamp"))
            self._replies[thread] = reply
        thread.part.usage[reply_id or str(record.get("uuid"))] = message.get("usage")
        for block in blocks:
            if block.get("name") == "Skill" and isinstance(given := block.get("input"), dict):
                self.use_skill(first_of(given, "skill", "command"))

    def _add_turn(self, thread: Thread, record: JsonObject, content: object) -> None:
        injected = record.get("isMeta") or record.get("isCompactSummary") or record.get("isSynthetic")
        results: list[JsonObject] = []
        notices: list[JsonObject] = []
        said: list[JsonObject] = []
        for block in _blocks(content):
            text = str(block.get("text", ""))
            if folder := _SKILL_FOLDER.match(text):
                self.use_skill(folder[1].replace("\\", "/").rstrip("/ \r").rpartition("/")[2])
            if block.get("type") == "tool_result":
                results.append(block)
            elif command := _COMMAND.match(text):
                said.append({"type": "text", "text": " ".join(filter(None, command.groups()))})
            else:
                (notices if injected or folder or _NOTICE.match(text) else said).append(block)
        if said and not results and record["type"] == "user":
            thread.cut_if_long(at_prompt=True)
            self._replies.pop(thread, None)
        for role, blocks in (("user", results), ("system", notices), ("user", said)):
            if blocks:
                thread.add({"role": role, "content": blocks}, record.get("timestamp"))


def _blocks(content: object) -> list[JsonObject]:
    if isinstance(content, str):
        content = [content]
    if not isinstance(content, list):
        raise wrong("message.content", "should be text or a list of blocks")
    return [
        {"type": "text", "text": block} if isinstance(block, str) else object_of(block, "message.content")
        for block in content
    ]
