"""Taking an operator's excluded words out of traces before any feature is computed for a round.

The budget hides one conversation, not a name that recurs in hundreds, so such names are removed instead.
"""

import re
import unicodedata
from collections.abc import Container, Iterable
from typing import Any

from kp_proto.units import ReasoningTrace, Step

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_SEPARATOR = r"[\W_]"
_SHORT = 3  # "AI" should not cut "email", so Latin words this short match only on their own


class _Visible(dict[int, int | None]):
    """A table for `str.translate` that drops what tokenisers ignore: accents and invisible characters."""

    def __missing__(self, code: int) -> int | None:
        ignored = unicodedata.category(chr(code)) in ("Mn", "Cf", "Cc", "Cs") and not chr(code).isspace()
        return self.setdefault(code, None if ignored else code)


_VISIBLE = _Visible()


def fold(text: str) -> str:
    """One spelling for every case, width and accent, and for the escapes in a tool's JSON."""
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
    return unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text).casefold().translate(_VISIBLE))


def parts_of(phrase: str) -> list[str]:
    """The runs of letters and digits that are matched, whatever stands between them."""
    return [part for part in re.split(_SEPARATOR, fold(phrase)) if part]


class ExcludedWords:
    """A word is found inside others too, as in "AcmeCorp" or before a Korean particle."""

    def __init__(self, phrases: Iterable[str]) -> None:
        longest_first = sorted(filter(None, map(parts_of, phrases)), key=lambda parts: -len("".join(parts)))
        self._patterns = [(max(parts, key=len), _pattern(parts)) for parts in longest_first]

    def remove_from(self, trace: ReasoningTrace, mapped_tools: Container[str]) -> ReasoningTrace:
        """A mapped tool keeps its name, since features know it only by the shared model's name."""
        if not self._patterns:
            return trace
        changes = {
            "task": trace.task.model_copy(update={"objective": self.remove(trace.task.objective)}),
            "steps": [self._step(step, mapped_tools) for step in trace.steps],
            "outcome": trace.outcome.model_copy(
                update={"result_summary": self.remove(trace.outcome.result_summary)}
            ),
        }
        return trace.model_copy(update=changes)

    def remove(self, text: str) -> str:
        """A text that holds an excluded word comes back folded, and any other as it was."""
        folded = rest = fold(text)
        while True:
            before = rest
            for part, pattern in self._patterns:
                if part in rest:
                    rest = pattern.sub(" ", rest)
            if rest == before:  # taking one out can bring the words of a phrase together
                return text if rest == folded else rest

    def _step(self, step: Step, mapped_tools: Container[str]) -> Step:
        changes = {name: self._value(getattr(step, name)) for name in ("content", "input", "output_summary")}
        if step.tool is not None and step.tool.name not in mapped_tools:
            changes["tool"] = step.tool.model_copy(update={"name": self.remove(step.tool.name)})
        return step.model_copy(update=changes)

    def _value(self, value: Any) -> Any:
        match value:
            case str():
                return self.remove(value)
            case dict():
                return {self.remove(key): self._value(item) for key, item in value.items()}
            case list():
                return [self._value(item) for item in value]
            case int() | float() if (rest := self.remove(str(value))) != str(value):
                return rest
        return value


def _pattern(parts: list[str]) -> re.Pattern[str]:
    body, letters = f"{_SEPARATOR}*".join(map(re.escape, parts)), "".join(parts)
    return re.compile(f"(?<![a-z]){body}(?![a-z])" if letters.isascii() and len(letters) <= _SHORT else body)
