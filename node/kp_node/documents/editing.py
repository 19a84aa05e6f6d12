"""An SOP as YAML for a person to edit. It holds content alone: no edit can change who may read the SOP.

YAML's guesses are off. `no`, `1.10` and `12:30` are text, and a number is read only where one can stand.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import pydantic
import yaml
from pydantic import BaseModel, ConfigDict, Field

from kp_proto.errors import Issue, ValidationError
from kp_proto.limits import MAX_NESTING, MAX_RECORD_BYTES
from kp_proto.units import DecisionNode, ExpertSOP, Fraction, Text, Validation
from kp_runtime.files import decode_text

_Path = tuple[str | int, ...]

_HEADER = """\
# Edit, then run `kp-node sop load FILE`. Put text that holds ": " or " #" in quotes.
#
# A step may have:                          A test, for `kp-node sop test`:
#   conditions:                               validation:
#     amount over 500:                          test_cases:
#       action: Ask a manager                   - input: {amount: 900}
#       sla_min: 60                               expected_output: {action: Ask a manager}

"""
_JSON_SCALAR = re.compile(r"(?ai)true|false|null|-?(0|[1-9][0-9]{0,400})(\.[0-9]+)?(e[+-]?[0-9]{1,3})?")
_COMMENT = re.compile(r"[ \t]+#")
_SHOWN_ISSUES = 10


class Form(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", hide_input_in_errors=True)

    id: Text
    name: Text
    domain: Text
    expert_id: str
    quality_score: Fraction
    decision_tree: list[DecisionNode] = Field(min_length=1)
    validation: Validation | None = None

    @classmethod
    def of(cls, sop: ExpertSOP) -> "Form":
        return cls(
            id=sop.id,
            name=sop.name,
            domain=sop.domain,
            expert_id=sop.source.expert_id,
            quality_score=sop.metadata.quality_score,
            decision_tree=sop.decision_tree,
            validation=sop.validation,
        )

    def applied_to(self, stored: ExpertSOP) -> ExpertSOP:
        content = {name: getattr(self, name) for name in ("name", "domain", "decision_tree", "validation")}
        sop = stored.model_copy(update=content, deep=True)
        sop.source.expert_id, sop.metadata.quality_score = self.expert_id, self.quality_score
        if self.domain != stored.domain:
            sop.metadata.task_domain = self.domain
        return sop


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    style = "|" if "\n" in text else "'" if _JSON_SCALAR.fullmatch(text) else None
    legible = text.replace("\n", "").isprintable()
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style if legible else '"')


_Dumper.add_representer(str, _text)


def write_form(form: Form) -> str:
    fields = form.model_dump(exclude_none=True)
    return _HEADER + yaml.dump(fields, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


def read_form(content: bytes) -> Form:
    """Each error names its line, and its field where it has one."""
    if len(content) > MAX_RECORD_BYTES:
        raise ValidationError(f"it is larger than {MAX_RECORD_BYTES:,} bytes")
    try:
        reader = _Reader(decode_text(content))
        given = reader.document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValidationError(f"line {line}: not valid YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise ValidationError(f"line {line}: not valid YAML: {error.reason}") from None
    try:
        form = Form.model_validate(given)
    except pydantic.ValidationError as error:
        raise reader.error(*((found["loc"], found["msg"]) for found in error.errors())) from None
    # A unit drops the keys that it does not know, which here would lose a mistyped one's text.
    if unknown := list(_dropped(given, form.model_dump(), ())):
        raise reader.error(*((path, "No field has this name") for path in unknown))
    return form


def _dropped(given: Any, kept: Any, path: _Path) -> Iterator[_Path]:
    if isinstance(given, dict | list):
        for key, value in given.items() if isinstance(given, dict) else enumerate(given):
            if isinstance(kept, dict) and key not in kept:
                yield (*path, key)
            else:
                yield from _dropped(value, kept[key], (*path, key))


def _holds_number(path: _Path) -> bool:
    return path == ("quality_score",) or path[::2] == ("decision_tree", "conditions", "sla_min")


def _holds_json(path: _Path) -> bool:
    match path:
        case ("validation", *_):
            return True
        case ("decision_tree", _, "criteria" | "conditions", _):
            return False
    return any(str(key).startswith("x_") for key in path[2:3] + path[4:5])


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._events: Iterator[Any] = yaml.parse(text, yaml.CBaseLoader)
        self._lines: dict[_Path, int] = {(): 1}

    def document(self) -> dict[str, Any]:
        roots: Iterator[Any] = (event for event in self._events if isinstance(event, yaml.NodeEvent))
        if not isinstance(next(roots, None), yaml.MappingStartEvent):
            raise ValidationError("this is not what `kp-node sop export` writes")
        fields = self._mapping(())
        if root := next(roots, None):
            raise ValidationError(f"line {root.start_mark.line + 1}: a file holds one SOP")
        return fields

    def error(self, *problems: tuple[_Path, str]) -> ValidationError:
        issues, told = [], []
        for path, message in problems[:_SHOWN_ISSUES]:
            nearest = next(path[:end] for end in range(len(path), -1, -1) if path[:end] in self._lines)
            issues.append(Issue(".".join(map(str, path)), message))
            told.append(f"line {self._lines[nearest]}: {issues[-1]}")
        return ValidationError("; ".join(told), issues)

    def _value(self, event: Any, path: _Path) -> Any:
        self._lines.setdefault(path, event.start_mark.line + 1)
        if event.anchor or event.tag:
            raise self.error((path, "Put text that starts with *, & or ! in quotes"))
        if len(path) > MAX_NESTING:
            raise self.error((path[:3], f"Nested more than {MAX_NESTING} levels deep"))
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(path)
        if isinstance(event, yaml.SequenceStartEvent):
            return [self._value(item, (*path, index)) for index, item in enumerate(self._members())]
        typed = _holds_number(path) or (not event.style and _holds_json(path))
        if typed and _JSON_SCALAR.fullmatch(event.value):
            return json.loads(event.value.lower())
        if event.style:
            return event.value
        if event.value and path != ("id",) and _COMMENT.match(self._text, event.end_mark.index):
            raise self.error((path, "Is the # text or a comment? Put the text in quotes"))
        return event.value or None

    def _mapping(self, path: _Path) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key in self._members():
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarEvent) or key.anchor or key.tag:
                raise ValidationError(f"line {line}: put this name in quotes")
            place = (*path, key.value)
            self._lines[place] = line
            if key.value in fields:
                raise self.error((place, "Given twice"))
            fields[key.value] = self._value(next(self._events), place)
        return fields

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event
