"""Words that share a baseline."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from kp_node.documents.document import BULLET
from kp_node.documents.labels import split_label
from kp_node.documents.pdf.canvas import UNREADABLE, Word


@dataclass
class Line:
    words: list[Word]
    margin: float = 0
    """The left edge of its column or cell."""
    limit: float = 0
    """The right edge."""
    column: int = 0
    """Counts columns through the whole document."""
    note: bool = False

    @cached_property
    def text(self) -> str:
        return " ".join(_linked(word) for word in self.words)

    @property
    def left(self) -> float:
        return self.words[0].left

    @property
    def right(self) -> float:
        return self.words[-1].right

    @cached_property
    def baseline(self) -> float:
        return max(self.words, key=lambda word: len(word.text)).baseline

    @cached_property
    def label(self) -> str:
        wide = len(self.words) > 1 and _apart(*self.words[:2])
        return split_label(self.text.replace(" ", "\t", wide))[0]

    @cached_property
    def worded(self) -> list[Word]:
        """Its words after the label."""
        return self.words[len(self.label.split()) :] or self.words

    @cached_property
    def size(self) -> float:
        return usual_size(self.worded)

    @cached_property
    def bold(self) -> bool:
        return all(word.bold for word in self.worded if any(map(str.isalnum, word.text)))

    @cached_property
    def runs(self) -> list["Line"]:
        """The line cut at every gap that is wider than a space."""
        runs = [[self.words[0]]]
        for word in self.words[1:]:
            if _apart(runs[-1][-1], word):
                runs.append([])
            runs[-1].append(word)
        return [Line(words) for words in runs]

    @cached_property
    def cells(self) -> list["Line"]:
        """The same, with a label kept beside its text."""
        cells: list[Line] = []
        for run in self.runs:
            if (
                cells
                and split_label(cells[-1].text + " ")[1] == ""
                and run.left - cells[-1].right < 3 * run.size
            ):
                run = Line(cells.pop().words + run.words)
            cells.append(run)
        return cells


def rows_of(words: Iterable[Word]) -> list[Line]:
    rows: list[list[Word]] = []
    for word in sorted(words, key=lambda word: word.baseline):
        if not rows or word.baseline - rows[-1][0].baseline > 0.5 * max(word.size, rows[-1][0].size):
            rows.append([])
        rows[-1].append(word)
    lines = [Line(_once(sorted(row, key=lambda word: word.left))) for row in rows]
    for line in lines:
        if line.words[0].text == UNREADABLE:  # Symbol fonts seldom name their bullets
            line.words[0].text = BULLET
    return lines


def usual_size(words: Iterable[Word]) -> float:
    sizes: Counter[float] = Counter()
    for word in words:
        sizes[word.size] += len(word.text)
    return max(sizes, key=sizes.__getitem__, default=0)


def _once(words: list[Word]) -> list[Word]:
    """Some programs make a word bold by drawing it twice."""
    kept = words[:1]
    for word in words[1:]:
        if word.text == kept[-1].text and word.left - kept[-1].left < 1:
            kept[-1].bold = True
        else:
            kept.append(word)
    return kept


def _apart(before: Word, word: Word) -> bool:
    # Justified text stretches its spaces, so a gap after a space must be wider to count.
    return word.left - before.right > (1.6 if before.spaced else 0.8) * max(before.size, word.size)


def _linked(word: Word) -> str:
    if not word.link:
        return word.text
    stem = word.text.rstrip(".,;:")
    return f"{stem} ({word.link}){word.text[len(stem) :]}"
