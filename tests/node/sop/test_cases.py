import pytest

from kp_node.sop import extract_by_rules, parse_markdown, run_test_cases, to_sop
from kp_proto.units import Validation, ValidationCase

SEVERITIES = (
    "| Severity | Action | SLA |\n|-|-|-|\n| High | Page on-call | 5 min |\n| Low | File it | 1 day |"
)


def run(document, given, expected):
    sop = to_sop(extract_by_rules(parse_markdown(document.encode())), "kp:sop:1")
    assert run_test_cases(sop) == []
    sop.validation = Validation(test_cases=[ValidationCase(input=given, expected_output=expected)])
    (result,) = run_test_cases(sop)
    return result


@pytest.mark.parametrize(
    ("condition", "given", "verdict"),
    [
        ("the amount is over $1,000", {"amount": 1001}, "pass"),
        ("the amount is over $1,000", {"amount": 1000}, "fail"),
        ("amount >= 1000", {"order": {"amount": 1000}}, "pass"),
        ("the amount is no more than 5", {"amount": 5}, "pass"),
        ("the amount is not over 5", {"amount": 9}, "undecided"),
        ("the amount is 5 or more", {"amount": 4}, "fail"),
        ("the amount is between 5 and 9", {"amount": 7}, "pass"),
        ("the amount is over 5 and under 9", {"amount": 9}, "fail"),
        ("the amount is over 5 and the tier is gold", {"amount": 6, "tier": "Gold"}, "pass"),
        ("the amount is over 5 and the tier is gold", {"amount": 6}, "undecided"),
        ("the amount is over 5 or the tier is gold", {"amount": 6}, "pass"),
        ("the tier is gold and the amount is over 5", {"amount": 6}, "undecided"),
        ("the tier is gold or the amount is over 5", {"amount": 1, "tier": "gold"}, "pass"),
        ("the tier is not gold", {"tier": "gold"}, "fail"),
        ("the card is stolen", {"card_stolen": True}, "pass"),
        ("the card is stolen", {"card_stolen": False}, "fail"),
        ("the card is not stolen", {"card_stolen": True}, "undecided"),
        ("the delay is over 2 hours", {"delay": 90}, "undecided"),
        ("the delay is over 2 hours", {"delay_hours": 3}, "pass"),
        ("the amount is over 5", {"age": 9}, "undecided"),
        ("the amount is over 5", {"amount": True}, "undecided"),
        ("금액이 100만원 이상인 경우", {"금액": 1_000_000}, "pass"),
        ("금액이 10만원 이상 100만원 미만", {"금액": 1_000_000}, "fail"),
        ("금액이 10만원 이상 100만원 미만", {"금액": 5}, "fail"),
        ("금액이 1억 5천만원 이상", {"금액": 60_000_000}, "undecided"),
        ("len('abc') == 3", {"amount": 3}, "undecided"),
    ],
)
def test_conditions(condition, given, verdict):
    assert (
        run(f"| If | Then |\n|-|-|\n| {condition} | Approve |", given, {"action": "approve"}).verdict
        == verdict
    )


@pytest.mark.parametrize(
    ("given", "expected", "verdict", "reason"),
    [
        ({"severity": "high"}, {"action": "page_on_call", "sla_min": 5}, "pass", "Page on-call"),
        ({"severity": "high"}, {"action": "Page on-call", "sla_min": 10}, "fail", "5 min"),
        ({"severity": "low"}, {"action": "Page on-call"}, "fail", "File it"),
        ({"severity": "odd"}, {"action": "Page on-call"}, "undecided", "whether “High” holds"),
        ({"severity": "high", "cost": "low"}, {"action": "File it"}, "undecided", "Two conditions"),
        ({"severity": "high"}, {"action": "Page on-call", "team": "ops"}, "undecided", "no team"),
        ({"severity": "high"}, {}, "undecided", "has none of"),
    ],
)
def test_verdicts_give_their_reason(given, expected, verdict, reason):
    result = run(SEVERITIES, given, expected)
    assert result.verdict == verdict
    assert reason in result.reason


@pytest.mark.parametrize(
    ("given", "verdict"), [({"age": 9}, "pass"), ({"age": 30}, "fail"), ({}, "undecided")]
)
def test_otherwise(given, verdict):
    assert run("1. If age >= 18, sell. Otherwise, refuse.", given, {"action": "refuse"}).verdict == verdict
