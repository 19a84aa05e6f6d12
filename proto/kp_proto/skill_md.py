"""SKILL.md files: reading one, and changing its `kp` settings."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from yaml import MappingNode, Node, SequenceNode

from kp_proto.errors import Issue, ValidationError
from kp_proto.front_matter import FrontMatter, entries_of, read_front_matter, text_of
from kp_proto.levels import PrivacyLevel, Visibility
from kp_proto.limits import MAX_TOOLS
from kp_proto.names import NAME_RULE, is_name
from kp_proto.skill_settings import (
    METADATA_PREFIX,
    SkillSettings,
    read_setting,
    read_settings,
    statements_of,
)

__all__ = ["Skill", "SkillSettings", "parse_skill", "skill_name_of", "skill_reference", "with_settings"]

_REFERENCE_PREFIX = "kp:skill:"
_WHEN_IN_DOUBT = {
    "knowledge_capture": False,
    "privacy_level": PrivacyLevel.PRIVATE,
    "visibility": Visibility.PRIVATE,
}


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    version: str | None = None
    author: str | None = None
    license: str | None = None
    tags: tuple[str, ...] = ()
    allowed_tools: tuple[str, ...] = ()
    """The entries as written, such as `Bash(git add:*)`."""
    tool_names: tuple[str, ...] = ()
    """The tools that those entries name, each once, such as `Bash`."""
    body: str = ""
    kp: SkillSettings = SkillSettings()  # noqa: RUF009 (frozen)
    declared: frozenset[str] = frozenset()
    """The settings that the file gives a value."""
    problems: tuple[str, ...] = ()
    """What is wrong, by line. With any problem, `kp` is private and captures nothing."""


def parse_skill(text: str) -> Skill:
    """Read a SKILL.md. Only a file without front matter, a name or a description raises ValidationError."""
    front = read_front_matter(text)
    name, description = _required(front, "name"), _required(front, "description")
    if not is_name(name):
        raise ValidationError.of(Issue("name", f"should be {NAME_RULE}"))
    reading = read_settings(front)
    allowed_tools = _allowed_tools(front)
    problems = reading.problems + list(_tool_problems(front, allowed_tools))
    return Skill(
        name=name,
        description=description,
        version=_optional(front, "version"),
        author=_optional(front, "author"),
        license=_optional(front, "license"),
        tags=_tags(front),
        allowed_tools=allowed_tools,
        tool_names=tuple(dict.fromkeys(filter(None, map(_tool_name, allowed_tools)))),
        body=front.body,
        kp=SkillSettings(**(reading.values | _WHEN_IN_DOUBT if problems else reading.values)),
        declared=frozenset(key for key, value in reading.values.items() if value is not None),
        problems=tuple(problems),
    )


def skill_reference(name: str, version: str | None) -> str:
    """What a trace's `source_skill` holds. The version is whatever follows the last colon."""
    return f"{_REFERENCE_PREFIX}{name}:{(version or '0').replace(':', '-')}"


def skill_name_of(reference: str) -> str:
    """The name in a `source_skill`, which may lack the version or be a bare name."""
    if not reference.startswith(_REFERENCE_PREFIX):
        return reference
    return reference.removeprefix(_REFERENCE_PREFIX).rsplit(":", 1)[0]


def _scalar(node: Node) -> str:
    text = text_of(node).strip()
    # YAML's escapes can spell half of a surrogate pair, which no database stores.
    return "" if text in ("null", "~") else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _required(front: FrontMatter, key: str) -> str:
    if text := next(map(_scalar, front.values(key)), ""):
        return text
    cause = f" ({front.syntax_problem})" if front.syntax_problem else ""
    raise ValidationError.of(Issue(key, f"the front matter needs a {key}, as text{cause}"))


def _optional(front: FrontMatter, key: str) -> str | None:
    """Agent Skills files keep the version and author under `metadata`."""
    nested = [v for block in front.values("metadata") for k, v in entries_of(block) if text_of(k) == key]
    return next(filter(None, map(_scalar, front.values(key) + nested)), None)


def _tags(front: FrontMatter) -> tuple[str, ...]:
    for node in front.values("tags"):
        tags = map(_scalar, node.value) if isinstance(node, SequenceNode) else _scalar(node).split(",")
        return tuple(filter(None, map(str.strip, tags)))
    return ()


def _allowed_tools(front: FrontMatter) -> tuple[str, ...]:
    for node in front.values("allowed-tools"):
        entries = map(_scalar, node.value) if isinstance(node, SequenceNode) else _split_tools(_scalar(node))
        return tuple(filter(None, entries))
    return ()


def _split_tools(text: str) -> Iterator[str]:
    """Split at commas and spaces, except inside parentheses."""
    start = depth = 0
    for index, character in enumerate(text):
        depth = max(0, depth + (character == "(") - (character == ")"))
        if depth == 0 and (character == "," or character.isspace()):
            yield text[start:index]
            start = index + 1
    yield text[start:]


def _tool_name(entry: str) -> str:
    return entry.partition("(")[0].strip()


def _tool_problems(front: FrontMatter, entries: tuple[str, ...]) -> Iterator[str]:
    for node in front.values("allowed-tools")[:1]:
        items = node.value if isinstance(node, SequenceNode) else [node]
        if not all(isinstance(item.value, str) for item in items):
            yield front.problem(node, "allowed-tools should list names; quote an entry that has a colon")
        if len(set(map(_tool_name, entries))) > MAX_TOOLS:
            yield front.problem(node, f"a skill has at most {MAX_TOOLS:,} tools; split it in two")
        if not all(is_name(name) for name in map(_tool_name, entries) if name):
            yield front.problem(node, f"a tool's name should be {NAME_RULE}")


def with_settings(text: str, changes: Mapping[str, object]) -> str:
    """The file with these settings changed where they stand, and every other character kept.

    None returns `domain`, `epsilon` or `delta` to its default. Raises ValidationError for a wrong setting,
    and for a file that would still have problems, since the change would then have no effect.
    """
    before = parse_skill(text).problems
    for name, value in changes.items():
        try:
            checked = read_setting(name, "null" if value is None else str(value))
        except ValueError as error:
            raise ValidationError(str(error), [Issue(f"kp.{name}", str(error))]) from None
        text = _with_setting(text, name, checked)
    if after := parse_skill(text).problems:
        # The lines of the file as it stands are the ones that its author can look up.
        raise ValidationError.of(*(Issue("", problem) for problem in before or after))
    return text


def _with_setting(text: str, name: str, value: object) -> str:
    front = read_front_matter(text)
    if front.syntax_problem:
        return text
    statements = list(statements_of(front))
    # Agent Skills allows only strings under `metadata`.
    plain = value if isinstance(value, str) else json.dumps(value)
    quoted = json.dumps(plain, ensure_ascii=False)
    in_block = plain if re.fullmatch(r"\w[\w.+-]*", plain) else quoted

    edits = [
        _replacement(front, found.value, quoted if found.in_metadata else in_block)
        for found in statements
        if found.name == name
    ]
    if not edits:
        if blocks := front.values("kp"):
            edits = _insertion(front, blocks[0], f"{name}: {in_block}")
        elif statements:
            edits = _insertion(front, front.values("metadata")[0], f"{METADATA_PREFIX}{name}: {quoted}")
        else:
            end, newline = len(front.source), _newline(front)
            margin = " " * front.entries[0][0].start_mark.column if front.entries else ""
            edits = [(end, end, f"{margin}kp:{newline}{margin}  {name}: {in_block}{newline}")]
    for start, end, new in sorted(edits, reverse=True):
        text = text[: front.start + start] + new + text[front.start + end :]
    return text


_Edit = tuple[int, int, str]


def _newline(front: FrontMatter) -> str:
    return "\r\n" if front.source.endswith("\r\n") else "\n"


def _replacement(front: FrontMatter, node: Node, new: str) -> _Edit:
    old = front.written(node).rstrip()
    return node.start_mark.index, node.start_mark.index + len(old), new if old else f" {new}"


def _insertion(front: FrontMatter, block: Node, entry: str) -> list[_Edit]:
    """Add an entry at the head of a mapping. What is no mapping stays, to be reported."""
    if not isinstance(block, MappingNode):
        return []
    if block.flow_style:
        place = front.source.index("{", block.start_mark.index) + 1
        return [(place, place, f"{entry}, " if block.value else entry)]
    first = block.value[0][0].start_mark
    place = first.index - first.column
    return [(place, place, " " * first.column + entry + _newline(front))]
