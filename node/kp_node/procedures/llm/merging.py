"""One tree from the drafts of a document's parts, checked against the document in both directions."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kp_node.documents.coverage import missing_text
from kp_node.documents.document import ParseResult, quoted
from kp_node.documents.extraction import ExtractionResult, unique
from kp_node.documents.titles import title_heading
from kp_node.procedures.llm.draft import Draft, DraftNode
from kp_proto.errors import ProtocolError
from kp_proto.units import GENERAL_DOMAIN, Condition, DecisionNode, ToolSuggestion

LEFT_OUT = "Text that the model left out"

_WORD = re.compile(r"\d+|[^\W\d_]+")


@dataclass(frozen=True)
class Part:
    text: str
    answer: Draft | str
    """The model's draft, or why there is none."""


def merge(parsed: ParseResult, parts: Sequence[Part]) -> ExtractionResult:
    drafts = [part.answer for part in parts if isinstance(part.answer, Draft)]
    if not drafts:
        raise ProtocolError(f"the model gave no tree: {parts[0].answer}. The rules need no model")
    nodes: list[DecisionNode] = []
    warnings, doubted = list(parsed.warnings), 0
    for number, part in enumerate(parts, 1):
        if isinstance(part.answer, Draft):
            nodes += map(_node, part.answer.decision_tree)
            added = list(_added(part.text, part.answer))
            warnings += [f"Has words that are not the document's: {quoted(line)}" for line in added]
            doubted += sum(map(len, added))
        else:
            nodes.append(DecisionNode(step=f"Part {number}", instruction=part.text))
            warnings.append(f"Kept part {number} as it is, since {part.answer}: {quoted(part.text)}")
            doubted += len(part.text)
    if missing := missing_text(parsed, nodes):
        nodes.append(DecisionNode(step=LEFT_OUT, instruction="\n".join(missing)))
        warnings += [f"The model left out or reworded, kept in the last step: {quoted(x)}" for x in missing]
        doubted += sum(map(len, missing))
    for node, step in zip(nodes, _distinct(node.step for node in nodes), strict=True):
        node.step = step
    return ExtractionResult(
        name=title_heading(parsed.blocks) or drafts[0].name.strip() or nodes[0].step,
        domain=Counter(draft.domain.strip() for draft in drafts).most_common(1)[0][0] or GENERAL_DOMAIN,
        description=drafts[0].description,
        decision_tree=nodes,
        confidence=round(0.9 * max(0, 1 - doubted / sum(len(part.text) for part in parts)), 2),
        warnings=warnings,
    )


def _node(draft: DraftNode) -> DecisionNode:
    whens = _distinct(each.when for each in draft.conditions)
    conditions = (Condition(action=each.action, sla_min=each.sla_min) for each in draft.conditions)
    names = _distinct(each.name for each in draft.criteria)
    return DecisionNode(
        step=draft.step,
        instruction=draft.instruction,
        conditions=dict(zip(whens, conditions, strict=True)) or None,
        criteria=dict(zip(names, (each.text for each in draft.criteria), strict=True)) or None,
        tool_suggestions=[ToolSuggestion(name=tool.name, when=tool.when) for tool in draft.tools] or None,
    )


def _distinct(names: Iterable[str]) -> list[str]:
    taken: Counter[str] = Counter()
    return [unique(name, taken) for name in names]


def _added(text: str, draft: Draft) -> Iterator[str]:
    """The statements that have a number, or most of their words, from elsewhere than the document."""
    known = set(_WORD.findall(text.casefold()))
    for node in draft.decision_tree:
        lines = node.instruction.splitlines()
        lines += [f"{each.when}: {each.action}" for each in node.conditions]
        lines += [f"{each.name}: {each.text}" for each in node.criteria]
        for line in lines:
            words = _WORD.findall(line.casefold())
            new = [word for word in words if word not in known]
            if 2 * len(new) > len(words) or any(map(str.isdigit, new)):
                yield line
