"""The YAML front matter of a SKILL.md, as nodes that keep their text, their place and their repeats.

Nothing is constructed from the YAML: every scalar stays text, and aliases are never expanded.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import yaml
from yaml import MappingNode, Node, ScalarNode

from kp_proto.errors import Issue, ValidationError
from kp_proto.limits import MAX_FRONT_MATTER_LENGTH, MAX_NESTING, MAX_SKILL_BYTES

Entry = tuple[Node, Node]

_OPENING = re.compile(r"\ufeff?\s*---[ \t]*\r?\n")
_CLOSING = re.compile(r"^---[ \t]*(?:\r?\n|\Z)", re.MULTILINE)
# Keys whose values people write as free text, such as `argument-hint: [order] [reason]`, which YAML refuses.
_FREE_TEXT_KEYS = ("argument-hint", "description", "when_to_use", "compatibility")
# The value, with the indented lines after it that cannot be taken for keys.
_FREE_TEXT = r"^{}:[ \t]+([^\s|>][^\r\n]*(?:\r?\n[ \t]+(?![\w.-]+[ \t]*:)\S[^\r\n]*)*)"
_TOP_LEVEL_ENTRY = re.compile(r"^\w.*(?:\n(?!\w).*)*", re.MULTILINE)


@dataclass
class FrontMatter:
    source: str
    start: int
    """Where `source` starts in the file. Nodes' marks count from there."""
    first_line: int
    body: str
    entries: list[Entry] = field(default_factory=list)
    syntax_problem: str | None = None
    """Set when the YAML is broken. `entries` then holds only those that can be read alone."""
    indirection: int | None = None
    """The offset of the first alias or tag, behind which a value may differ from what a reader sees."""

    def problem(self, place: Node | int, message: str) -> str:
        offset = place if isinstance(place, int) else place.start_mark.index
        line = self.first_line + self.source.count("\n", 0, offset)
        return f"line {line}: {message}"

    def values(self, key: str) -> list[Node]:
        return [value for name, value in self.entries if text_of(name) == key]

    def written(self, node: Node) -> str:
        return self.source[node.start_mark.index : node.end_mark.index]


def text_of(node: Node) -> str:
    """A scalar's text. A list or a mapping has none."""
    return str(node.value) if isinstance(node, ScalarNode) else ""


def entries_of(node: Node) -> list[Entry]:
    return list(node.value) if isinstance(node, MappingNode) else []


def read_front_matter(text: str) -> FrontMatter:
    if len(text) > MAX_SKILL_BYTES or len(text.encode(errors="replace")) > MAX_SKILL_BYTES:
        raise _unreadable(f"a SKILL.md may hold at most {MAX_SKILL_BYTES:,} bytes")
    if not (opening := _OPENING.match(text)):
        raise _unreadable("no front matter: start the file with a --- line, name and description, then ---")
    if not (closing := _CLOSING.search(text, opening.end())):
        raise _unreadable("the front matter has no closing --- line")
    source = text[opening.end() : closing.start()]
    if len(source) > MAX_FRONT_MATTER_LENGTH:
        raise _unreadable(f"the front matter may hold at most {MAX_FRONT_MATTER_LENGTH:,} characters")
    front = FrontMatter(source, opening.end(), opening[0].count("\n") + 1, text[closing.end() :])
    try:
        front.entries, front.indirection = _compose_leniently(source)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        offset = mark.index if mark else getattr(error, "position", 0)
        cause = getattr(error, "problem", None) or "a control character"
        front.syntax_problem = front.problem(min(offset, len(source) - 1), f"not valid YAML: {cause}")
        front.entries = list(_salvage(source))
    return front


def _unreadable(message: str) -> ValidationError:
    return ValidationError.of(Issue("", message))


def _compose(source: str) -> tuple[list[Entry], int | None]:
    depth, indirection = 0, None
    for event in yaml.parse(source, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_NESTING:
            raise _unreadable(f"the front matter is nested more than {MAX_NESTING} levels deep")
        indirect = isinstance(event, yaml.AliasEvent) or getattr(event, "tag", None)
        if indirect and indirection is None and event.start_mark:
            indirection = event.start_mark.index
    root = yaml.compose(source, yaml.BaseLoader)
    return entries_of(root) if root else [], indirection


def _compose_leniently(source: str) -> tuple[list[Entry], int | None]:
    """Also take free text that should have been quoted, as people write it."""
    try:
        return _compose(source)
    except yaml.YAMLError:
        found = (re.search(_FREE_TEXT.format(key), source, re.MULTILINE) for key in _FREE_TEXT_KEYS)
        unquoted = [value for value in found if value and not _is_yaml(source, value)]
        if not unquoted:
            raise
    for value in unquoted:
        # Masking letter for letter keeps every offset true.
        source = source[: value.start(1)] + re.sub(r"[^\r\n ]", "x", value[1]) + source[value.end(1) :]
    entries, indirection = _compose(source)
    texts = {value.start(1): " ".join(value[1].split()) for value in unquoted}
    for _, node in entries:
        node.value = texts.get(node.start_mark.index, node.value)
    return entries, indirection


def _is_yaml(source: str, value: re.Match[str]) -> bool:
    """Whether the entry is valid by itself, with all the lines that belong to it."""
    entry = _TOP_LEVEL_ENTRY.match(source, value.start())
    try:
        _compose(entry[0] if entry else value[0])
    except yaml.YAMLError:
        return False
    return True


def _salvage(source: str) -> Iterator[Entry]:
    """The entries that name and describe a skill, so that it can still be listed with its problem."""
    wanted = {"name", "description", "version", "allowed-tools"}
    for found in _TOP_LEVEL_ENTRY.finditer(source):
        if (key := found[0].partition(":")[0]) not in wanted:
            continue
        wanted.remove(key)
        for attempt in (found[0], found[0].partition("\n")[0]):
            try:
                yield from _compose_leniently(attempt)[0]
                break
            except yaml.YAMLError:
                continue
