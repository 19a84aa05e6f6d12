"""Replace what must not leave with typed placeholders, and keep a list for the operator."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kp_node.sharing.scrubbing import credentials, personal
from kp_node.sharing.scrubbing.identities import recurrences
from kp_node.sharing.scrubbing.spans import Span, merged

_RULES = personal.RULES + credentials.RULES
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_LABEL_LENGTH = 40
_WRAPPERS = ("value", "default", "example", "const")


@dataclass(frozen=True)
class Removal:
    path: str
    kind: str
    text: str = field(repr=False)
    """What was removed. It is for the operator's eyes only, so no `repr` can carry it into a log."""


@dataclass(frozen=True)
class Scrubbed:
    content: str
    """The exact text that would leave."""
    removed: list[Removal]


class Redactor:
    """Scrubs the texts of one unit or skill."""

    def __init__(self, people: Iterable[str], ids: Iterable[str] = ()) -> None:
        self.removed: list[Removal] = []
        self._identities = recurrences(map(_plain, people), map(_plain, ids))
        self._known: dict[str, list[Span]] = {}

    def drop(self, path: str, kind: str, value: object) -> None:
        """Record something that the caller leaves out."""
        if value not in (None, "", []):
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            self.removed.append(Removal(path, kind, text))

    def text(self, path: str, text: str, label: str = "") -> str:
        """`label` is the key that the text stands under, which tells a phone number from an amount."""
        lead = f"{label[-_LABEL_LENGTH:]}: " if label else ""
        pieces, position = [], 0
        for span in self._spans(lead + text):
            start, end = max(0, span.start - len(lead)), span.end - len(lead)
            if end > 0:
                pieces += [text[position:start], self._replace(path, span.kind, text[start:end])]
                position = end
        return "".join(pieces) + text[position:]

    def texts(self, path: str, texts: Sequence[str]) -> list[str]:
        return [self.text(f"{path}.{index}", text) for index, text in enumerate(texts)]

    def mapping(
        self, path: str, mapping: Mapping[str, Any], scrub: Callable[[str, Any, str], object]
    ) -> dict[str, object]:
        """Scrub keys that the author chose, and each value with `scrub(path, value, key)`."""
        result: dict[str, object] = {}
        for position, (key, value) in enumerate(mapping.items(), 1):
            if key.startswith("x_"):
                self.drop(f"{path}.{key}", "extension", value)
                continue
            name = self.text(path, key)
            # Two addresses get one placeholder, and neither entry may be lost.
            while name in result:
                name += f" ({position})"
            result[name] = scrub(f"{path}.{name}", value, key)
        return result

    def template(self, path: str, value: object, label: str = "") -> object:
        """Scrub any JSON value. A number that had to go becomes its placeholder."""
        if isinstance(value, dict):
            # In {"password": {"value": …}} it is the outer key that says what the value is.
            return self.mapping(
                path, value, lambda at, item, key: self.template(at, item, label if key in _WRAPPERS else key)
            )
        if isinstance(value, list):
            return [self.template(f"{path}.{index}", item, label) for index, item in enumerate(value)]
        if value is None or isinstance(value, bool):
            return value
        text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
        if credentials.SECRET_NAME.search(label) and not credentials.is_stand_in(text):
            return self._replace(path, "secret", text)
        scrubbed = self.text(path, text, label)
        return value if scrubbed == text else scrubbed

    def _replace(self, path: str, kind: str, text: str) -> str:
        self.drop(path, kind, text)
        return f"[{kind.upper()}]"

    def _spans(self, text: str) -> list[Span]:
        if text not in self._known:
            plain = _plain(text)
            spans = [span for rule in _RULES for span in rule.spans(plain)]
            spans += [Span(*found.span(), "author") for found in self._identities.finditer(plain)]
            self._known[text] = merged(spans)
        return self._known[text]


def _plain(text: str) -> str:
    """Character for character, with the dashes, spaces, quotes and digits of word processors made ASCII."""
    return _NOT_ASCII.sub(lambda found: _plain_character(found[0]), text)


def _plain_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Nd":
        return str(unicodedata.digit(character))
    if category == "Pd" or character == "\u2212":
        return "-"
    if character in "“”‘’":
        return '"' if character in "“”" else "'"
    compatible = unicodedata.normalize("NFKC", character)
    return compatible if len(compatible) == 1 else character
