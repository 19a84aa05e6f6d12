"""Run an SOP's `validation.test_cases` against its conditions."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from kp_node.documents.conditions import OTHERWISE
from kp_node.documents.document import quoted
from kp_node.documents.predicates import Facts, facts_of, holds, is_named, same_words
from kp_proto.units import DecisionNode, ExpertSOP, ValidationCase

_CHECKED = ("action", "sla_min", "condition", "step")
_REPEAT = re.compile(r" \(\d+\)$")


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class CaseResult:
    index: int
    """The case's place in `validation.test_cases`, from 0."""
    verdict: Verdict
    reason: str


@dataclass(frozen=True)
class _Branch:
    step: str
    condition: str
    action: str
    sla_min: float | None
    holds: bool | None

    def gives(self, expected: dict[str, Any]) -> bool:
        return all(_agrees(getattr(self, key), wanted) for key, wanted in expected.items())

    def __str__(self) -> str:
        limit = "no time limit" if self.sla_min is None else f"{self.sla_min:g} min"
        return f"{quoted(self.condition)} in {quoted(self.step)} gives {quoted(self.action)} ({limit})"


def run_test_cases(sop: ExpertSOP) -> list[CaseResult]:
    cases = sop.validation.test_cases if sop.validation else []
    return [CaseResult(index, *_run(case, sop.decision_tree)) for index, case in enumerate(cases)]


def _run(case: ValidationCase, tree: list[DecisionNode]) -> tuple[Verdict, str]:
    expected = {key: value for key, value in case.expected_output.items() if key in _CHECKED}
    if not expected:
        return Verdict.UNDECIDED, f"expected_output has none of {', '.join(_CHECKED)}"
    facts = facts_of(case.input)
    nodes = [_branches(node, facts) for node in tree if node.conditions]
    branches = [branch for node in nodes for branch in node]
    for node in nodes:
        holding = [branch for branch in node if branch.holds]
        if met := next((branch for branch in holding if branch.gives(expected)), None):
            if rival := next((branch for branch in holding if not branch.gives(expected)), None):
                return Verdict.UNDECIDED, f"Two conditions hold: {met}, but {rival}"
            if unchecked := sorted(case.expected_output.keys() - expected.keys()):
                return Verdict.UNDECIDED, f"{met}, but a condition has no {', '.join(unchecked)} to compare"
            return Verdict.PASS, str(met)
    wanted = [branch for branch in branches if branch.gives(expected)]
    if unknown := next((branch for branch in wanted if branch.holds is None), None):
        return Verdict.UNDECIDED, f"The input does not say whether {quoted(unknown.condition)} holds"
    if taken := next((branch for branch in branches if branch.holds), None):
        return Verdict.FAIL, f"{taken}, which is not what was expected"
    if wanted:
        return Verdict.FAIL, f"{quoted(wanted[0].condition)} does not hold for the input"
    return Verdict.FAIL, "No condition gives the expected output"


def _branches(node: DecisionNode, facts: Facts) -> list[_Branch]:
    conditions = node.conditions or {}
    texts = {name: _REPEAT.sub("", name) for name in conditions}
    named = {name for name, text in texts.items() if is_named(text, facts)}
    branches: list[_Branch] = []
    since_otherwise: list[bool | None] = []
    for name, condition in conditions.items():
        answer: bool | None
        if name in named:
            answer = True
        elif OTHERWISE.fullmatch(texts[name]):
            undecided = None in since_otherwise or not since_otherwise
            answer = False if True in since_otherwise else None if undecided else True
        else:
            answer = holds(texts[name], facts, node.instruction)
            # A criterion may define the condition. "Owner: …" is only another cell of its row.
            if answer is None and (criterion := (node.criteria or {}).get(name)) and ": " not in criterion:
                answer = holds(criterion, facts, node.instruction)
            if answer is None and named:  # The input chose another of this node's alternatives
                answer = False
        since_otherwise = [] if OTHERWISE.fullmatch(texts[name]) else [*since_otherwise, answer]
        branches.append(_Branch(node.step, name, condition.action, condition.sla_min, answer))
    return branches


def _agrees(actual: str | float | None, wanted: object) -> bool:
    if isinstance(actual, str):
        return isinstance(wanted, str) and same_words(actual, wanted)
    return not isinstance(wanted, bool) and actual == wanted
