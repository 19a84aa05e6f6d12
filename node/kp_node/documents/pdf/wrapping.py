"""Where a line was broken only because it was full, and how to mend it."""

import re
from collections import Counter
from itertools import pairwise

from kp_node.documents.pdf.rows import Line

_UNSPACED = re.compile(r"[가-힣\u3040-\u30ff\u4e00-\u9fff]")
_WORD = re.compile(r"\w+(?:-\w+)*")
_ENDS_A_WORD = tuple("은는이가을를의에로와과고며면서도만여게다요,.)")
_STARTS_NO_WORD = re.compile(
    r"(?:[은는을를의에로와과고며면다요]|니다|습니다|에서|에게|으로|[하되][고며면여는지]|[한된]다|합니다)\W*$"
)
_KEEPS_ITS_HYPHEN = {
    "e",
    "non",
    "self",
    "follow",
    "on",
    "off",
    "sign",
    "third",
    "cross",
    "well",
    "high",
    "low",
}


class Wrapping:
    """What a whole document shows of its line spacing and spelling."""

    def __init__(self, lines: list[Line]) -> None:
        self._words = {word.lower() for line in lines for word in _WORD.findall(line.text)[1:-1]}
        full = [(a, b) for a, b in pairwise(lines) if a.limit - a.right < 3 * a.size and not b.label]
        steps = Counter(
            round((b.baseline - a.baseline) / a.size, 1) for a, b in full if not a.text.endswith(".")
        )
        self._leading = max(
            (step for step in steps if 0.9 < step < 2.6), key=lambda s: (steps[s], -s), default=1.5
        )
        self._draws_spaces = sum(a.words[-1].spaced for a, _ in full) >= len(full) / 10

    def is_close(self, above: Line, below: Line) -> bool:
        return (
            above.column != below.column
            or below.baseline - above.baseline < (self._leading + 0.25) * above.size
        )

    def wraps(self, above: Line, below: Line) -> bool:
        """Whether the first word of `below` had no room on `above`."""
        first = below.words[0]
        return above.right + above.size * 0.6 + first.right - first.left > above.limit

    def mend(self, lines: list[Line]) -> str:
        texts = [lines[0].text]
        for above, below in pairwise(lines):
            if not self.wraps(above, below):
                texts.append(" ")
            elif re.search(r"\w[-‐\xad]$", above.words[-1].text) and not above.words[-1].spaced:
                if self._is_hyphenation(above.words[-1].text, below.words[0].text):
                    texts[-1] = texts[-1][:-1]
            elif not self._is_inside_a_word(above, below):
                texts.append(" ")
            texts.append(below.text)
        return "".join(texts)

    def _is_hyphenation(self, before: str, after: str) -> bool:
        head, tail = _WORD.findall(before)[-1].lower(), "".join(_WORD.findall(after)[:1]).lower()
        if before.endswith("\xad") or head + tail in self._words:
            return True
        if not (head.isalpha() and after[0].islower()) or f"{head}-{tail}" in self._words:
            return False
        return head not in _KEEPS_ITS_HYPHEN and not {head, tail} <= self._words

    def _is_inside_a_word(self, above: Line, below: Line) -> bool:
        """Korean may break between any two syllables."""
        head, tail = above.words[-1], below.words[0].text
        if head.spaced or (below.label and not _STARTS_NO_WORD.match(tail)):
            return False
        if "://" in head.text and head.text.endswith("/"):
            return self._draws_spaces
        if not (_UNSPACED.match(head.text[-1]) or _UNSPACED.match(tail)) or head.text.endswith((".", ",")):
            return False
        if above.limit - above.right > 2.2 * above.size:  # Another syllable had room
            return False
        if _STARTS_NO_WORD.match(tail) or (head.text + tail).strip(".,") in self._words:
            return True
        if self._draws_spaces:
            return not {head.text, tail.strip(".,")} <= self._words
        return not (head.text.endswith(_ENDS_A_WORD) or head.text in self._words)
