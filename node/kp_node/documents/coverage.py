"""Which lines of a document reached no node of a tree, whoever built the tree."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from kp_node.documents.document import Heading, ParseResult, Table
from kp_node.documents.labels import split_label
from kp_node.documents.time_limits import limits_in_cell
from kp_node.documents.titles import title_heading
from kp_proto.units import DecisionNode

# Words that a tree's shape can stand in for. "Not", "no" and numbers are never among them.
_GLUE = frozenset(["a", "an", "the", "if", "then", "when", "is", "are", "만약", "만일"])
_WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+|[<>≤≥]")


def missing_text(parsed: ParseResult, decision_tree: Sequence[DecisionNode]) -> list[str]:
    """The headings, paragraphs, list items and table rows that no node holds, in the document's order.

    A line has reached a node if one line of its instruction, or one condition, has all the line's words;
    or if the node has them all in order. So a reworded line is listed: only a person can tell that it
    still means the same. The title, which names the SOP, and a table's header row are not looked for.
    """
    index = _Index(decision_tree)
    title = title_heading(parsed.blocks)
    missing = []
    for block in parsed.blocks:
        if isinstance(block, Table):
            rows = block.rows or [block.headers]
            missing += [" | ".join(row) for row in rows if not index.has_row(block.headers, row)]
        elif isinstance(block, Heading):
            if block.text != title and not index.has(split_label(block.text)[1]):
                missing.append(block.text)
        elif not index.has(block.text):
            missing.append(block.text)
    return missing


def _words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text.casefold()) if word not in _GLUE]


class _Index:
    def __init__(self, nodes: Sequence[DecisionNode]) -> None:
        self._places: dict[str, set[int]] = defaultdict(set)
        self._limits: dict[float | None, set[int]] = defaultdict(set)
        self._nodes: dict[str, set[int]] = defaultdict(set)
        self._texts: list[str] = []
        place = 0
        for number, node in enumerate(nodes):
            words = _words(f"{node.step} {node.instruction}")
            self._texts.append(f" {' '.join(words)} ")
            for word in words:
                self._nodes[word].add(number)
            for text, limit in _statements(node):
                place += 1
                self._limits[limit].add(place)
                for word in _words(text):
                    self._places[word].add(place)

    def has(self, text: str) -> bool:
        words = _words(text)
        if not words or any(_common(self._places[word] for word in words)):
            return True
        run = f" {' '.join(words)} "
        return any(run in self._texts[n] for n in _common(self._nodes[word] for word in words))

    def has_row(self, headers: list[str], row: list[str]) -> bool:
        """A cell that states a time limit may have become `sla_min`, and a step's cells its node."""
        if self.has(" ".join(row)):
            return True
        needed = []
        for header, cell in zip(headers, row, strict=True):
            limits = limits_in_cell(cell, header) if len(cell.split()) <= 4 else []
            needed += [self._limits[limits[0]]] if limits else [self._places[w] for w in _words(cell)]
        return any(_common(needed))


def _common(sets: Iterable[set[int]]) -> Iterator[int]:
    """The members that all the sets share, found lazily from the smallest."""
    smallest, *others = sorted(sets, key=len)
    return (member for member in smallest if all(member in other for other in others))


def _statements(node: DecisionNode) -> Iterator[tuple[str, float | None]]:
    criteria = node.criteria or {}
    number = node.step.rpartition(" › ")[2]
    yield node.step, None
    lines = node.instruction.split("\n")
    yield " ".join([number, *lines[:2]]), None
    yield from ((line, None) for line in lines)
    yield from ((f"{name} {text}", None) for name, text in criteria.items())
    yield from ((f"{tool.name} {tool.when}", None) for tool in node.tool_suggestions or [])
    for name, condition in (node.conditions or {}).items():
        yield f"{name} {condition.action} {criteria.get(name, '')}", condition.sla_min
