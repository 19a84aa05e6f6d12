"""A SKILL.md, rebuilt from the keys that may leave."""

import re
from collections.abc import Iterator

import yaml
from yaml import Node, SequenceNode

from kp_node.sharing.scrubbing.redactor import Redactor, Scrubbed
from kp_proto.errors import Issue, ValidationError
from kp_proto.front_matter import FrontMatter, entries_of, read_front_matter, text_of
from kp_proto.skill_md import parse_skill

_AUTHOR_KEY = re.compile(r"(?i)author|maintainer|owner|creator|created.by|contributor")
_YAML_COMMENT = re.compile(r"(?<!\S)#[^\r\n]*")
_CODE_OR_COMMENT = re.compile(
    r"^ *(?P<fence>```|~~~).*?(?:^ *(?P=fence)|\Z)|`[^`\n]*`|(?P<comment><!--.*?(?:-->|\Z))",
    re.DOTALL | re.MULTILINE,
)


def scrub_skill(text: str) -> Scrubbed:
    """The file as it would leave. Broken YAML raises ValidationError, since it may hide who the author is."""
    skill, front = parse_skill(text), read_front_matter(text)
    if front.syntax_problem:
        raise ValidationError.of(Issue("", front.syntax_problem))
    scalars = list(_scalars(front))
    redactor = Redactor(text_of(node) for node, names_author in scalars if names_author)
    texts = {
        "name": skill.name,
        "description": skill.description,
        "version": skill.version,
        "license": skill.license,
    }
    lists = {"tags": skill.tags, "allowed-tools": skill.allowed_tools}
    kept: dict[str, object] = {key: redactor.text(key, value, key) for key, value in texts.items() if value}
    kept |= {key: redactor.texts(key, values) for key, values in lists.items() if values}
    for key, value in front.entries:
        if (name := text_of(key)) not in kept:
            kind = "author" if _AUTHOR_KEY.search(name) else "settings" if name == "kp" else "front_matter"
            redactor.drop(name, kind, front.written(value).strip())
    for comment in _yaml_comments(front, [node for node, _ in scalars]):
        redactor.drop("front matter", "comment", comment)
    body = redactor.text("body", _without_comments(redactor, skill.body.replace("\r\n", "\n")))
    header = yaml.safe_dump(kept, allow_unicode=True, sort_keys=False, width=float("inf"))
    content = f"---\n{header}---\n{body}"
    parse_skill(content)  # placeholders can push a name or the file past its limit
    return Scrubbed(content, redactor.removed)


def _scalars(front: FrontMatter) -> Iterator[tuple[Node, bool]]:
    """Each scalar, and whether it names an author: files put that at any depth, as text, list or mapping."""
    pending = [(front.entries, False)]
    seen: set[tuple[int, bool]] = set()
    while pending:
        entries, inside = pending.pop()
        for key, value in entries:
            yield key, False
            names_author = inside or bool(_AUTHOR_KEY.search(text_of(key)))
            if (id(value), names_author) in seen:
                continue
            seen.add((id(value), names_author))
            if isinstance(value.value, str):
                yield value, names_author
            elif isinstance(value, SequenceNode):
                pending.append(([(key, item) for item in value.value], names_author))
            else:
                pending.append((entries_of(value), names_author))


def _yaml_comments(front: FrontMatter, scalars: list[Node]) -> Iterator[str]:
    position = 0
    marks = sorted((node.start_mark.index, node.end_mark.index) for node in scalars)
    for start, end in [*marks, (len(front.source), 0)]:
        yield from _YAML_COMMENT.findall(front.source, position, start)
        position = max(position, end)


def _without_comments(redactor: Redactor, body: str) -> str:
    def replace(found: re.Match[str]) -> str:
        redactor.drop("body", "comment", found["comment"])
        return "" if found["comment"] else found[0]

    return _CODE_OR_COMMENT.sub(replace, body)
