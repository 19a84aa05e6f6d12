"""The extractor that needs no language model.

Each heading and each numbered step opens a node, and all other text joins the node that is open.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import takewhile

from kp_node.documents.conditions import Branch, branches_in
from kp_node.documents.coverage import missing_text
from kp_node.documents.document import BULLET, Block, Heading, ListItem, Paragraph, ParseResult, Table, quoted
from kp_node.documents.extraction import ExtractionResult, unique
from kp_node.documents.tables import Role, branch_in_row, headed, labelled, roles_of
from kp_node.documents.titles import name_of, title_heading
from kp_proto.errors import ValidationError
from kp_proto.units import GENERAL_DOMAIN, Condition, DecisionNode

_OPENING = "Introduction"
_LONGEST_BRANCH = 30  # Items after "If …:" that are read as its action


@dataclass
class _Node:
    step: str
    depth: int = -1
    """That of its list item; -1 for a heading."""
    heading: str = ""
    lines: list[str] = field(default_factory=list)
    conditions: dict[str, Condition] = field(default_factory=dict)
    criteria: dict[str, str] = field(default_factory=dict)
    names: Counter[str] = field(default_factory=Counter)


def extract_by_rules(parsed: ParseResult) -> ExtractionResult:
    if not parsed.blocks:
        raise ValidationError("the document holds no text")
    title = title_heading(parsed.blocks)
    tree = _Tree()
    for index, block in enumerate(parsed.blocks):
        tree.add(block, parsed.blocks[index + 1 : index + 1 + _LONGEST_BRANCH])
    nodes = [
        DecisionNode(
            step=node.step,
            instruction="\n".join(node.lines) or node.heading,
            conditions=node.conditions or None,
            criteria=node.criteria or None,
        )
        for node in tree.nodes
        if node.lines or node.heading != title or len(tree.nodes) == 1
    ]
    warnings = parsed.warnings + tree.warnings
    warnings += [f"Reached no step: {quoted(line)}" for line in missing_text(parsed, nodes)]
    structured = any(node.depth >= 0 or node.conditions for node in tree.nodes)
    if not structured:
        warnings.append("Found no numbered steps and no conditions")
    prose = (block.text for block in parsed.blocks if isinstance(block, Paragraph))
    sure = sum(len(node.conditions) for node in tree.nodes) + 1
    share = (1 - tree.doubts / (2 * tree.lines)) * (1 - tree.unsure / (3 * (tree.unsure + sure)))
    return ExtractionResult(
        name=name_of(parsed),
        domain=GENERAL_DOMAIN,
        description=next(prose, ""),
        decision_tree=nodes,
        confidence=round((0.9 if structured else 0.4) * share, 2),
        warnings=warnings,
    )


class _Tree:
    def __init__(self) -> None:
        self.nodes: list[_Node] = []
        self.warnings: list[str] = []
        self.lines = self.doubts = self.unsure = 0
        self._branched = False  # Whether the last line held a condition
        self._path: list[_Node] = []  # The open section, then the open steps from the outermost
        self._steps: Counter[str] = Counter()

    def add(self, block: Block, following: list[Block]) -> None:
        self.lines += 1
        match block:
            case Heading(text):
                self._path = []
                self._open(text, -1).heading = text
            case ListItem(text, label, depth) if label != BULLET:
                self._write(self._open_step(label, depth), text, following, depth)
            case ListItem(text, _, depth):
                self._close(depth)
                node = self._current()
                self._write(node, text, following, depth, "  " * max(0, depth - node.depth - 1) + "- ")
            case Paragraph(text):
                node = self._current()
                ahead = next((other for other in following if not isinstance(other, Paragraph)), None)
                if not self._write(node, text, following, -1):
                    if node.depth < 0 and not node.heading:
                        self._doubt(f"Kept text before the first heading in {quoted(node.step)}", text)
                    elif node.depth >= 0 and not isinstance(ahead, ListItem):
                        self._doubt(f"Kept text after the last step with {quoted(node.step)}", text)
            case Table():
                self._table(headed(block))

    def _current(self) -> _Node:
        return self._path[-1] if self._path else self._open(_OPENING, -1)

    def _open(self, name: str, depth: int) -> _Node:
        self.nodes.append(node := _Node(unique(name, self._steps), depth))
        self._path.append(node)
        return node

    def _close(self, depth: int) -> None:
        self._path = [node for node in self._path if node.depth < depth]

    def _open_step(self, label: str, depth: int) -> _Node:
        self._close(depth)
        number = label.rstrip(".:–—- ") if label.startswith("(") else label.rstrip(".:)–—- ")
        parent = self._path[-1].step[-200:] if self._path else ""
        return self._open(f"{parent} › {number}" if parent else number, depth)

    def _write(self, node: _Node, text: str, following: list[Block], depth: int, bullet: str = "") -> bool:
        """Add a line to a node, and tell whether it states a condition."""
        node.lines.append(bullet + text)
        nested = takewhile(lambda item: isinstance(item, ListItem) and item.depth > depth, following)
        listed = [item.text for item in nested if isinstance(item, ListItem)]
        rules, unclear = branches_in(text, listed, self._branched)
        self._branched = bool(rules)
        self.unsure += len(unclear)
        for rule in rules:
            self._branch(node, rule)
        for sentence in unclear:
            self._doubt(f"Kept a possible condition as text in {quoted(node.step)}", sentence)
        return bool(rules)

    def _branch(self, node: _Node, rule: Branch) -> None:
        name = unique(rule.condition, node.names)
        if name != rule.condition:
            self._doubt(f"A condition appears again in {quoted(node.step)}, and is kept as", name)
        node.conditions[name] = Condition(action=rule.action, sla_min=min(rule.limits, default=None))
        if rule.details:
            node.criteria[name] = rule.details
        if len(set(rule.limits)) > 1:
            self._doubt(f"Took the shortest of several time limits in {quoted(node.step)}", name)
        if rule.unread_limit:
            self._doubt(f"Could not read a time limit as minutes in {quoted(node.step)}", rule.unread_limit)

    def _table(self, table: Table) -> None:
        roles = roles_of(table)
        self.lines += len(table.rows)
        decides = "condition" in roles and "action" in roles
        if roles[0] == "step" and not decides and table.rows:
            self._step_table(table, roles)
            return
        node = self._current()
        if any(table.headers):
            node.lines.append(" | ".join(filter(None, table.headers)))
        if any(table.headers) and not (decides and table.rows):
            self._doubt(f"Kept a table row as text in {quoted(node.step)}", node.lines[-1])
        for row in table.rows:
            if decides and (rule := branch_in_row(table, roles, row)):
                self._branch(node, rule)
            else:
                node.lines.append(" | ".join(row).strip(" |"))
                self._doubt(f"Kept a table row as text in {quoted(node.step)}", node.lines[-1])

    def _step_table(self, table: Table, roles: list[Role]) -> None:
        columns = range(1, len(roles))
        longest = max(columns, key=lambda column: sum(len(row[column]) for row in table.rows), default=0)
        main = roles.index("action") if "action" in roles else longest
        for count, row in enumerate(table.rows, 1):
            node = self._open_step(row[0] or str(count), 0)
            self._write(node, row[main], [], 0)
            if others := labelled([(table.headers[c], row[c]) for c in columns if c != main]):
                node.lines.append(others)

    def _doubt(self, what: str, text: str) -> None:
        self.doubts = min(self.doubts + 1, self.lines)
        self.warnings.append(f"{what}: {quoted(text)}")
