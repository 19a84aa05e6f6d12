import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kp_node.sop import extract_by_rules, missing_text, parse_document, parse_markdown, to_sop
from kp_proto.errors import ValidationError
from kp_proto.units import Condition, DecisionNode

TABLE = "| Condition | Action | {} |\n|---|---|---|\n| Late | Call | {} |"
SAMPLE = "Before.\n\n# Refunds\n\n## Check\n\n1. Do not refund 500.\n\n" + TABLE.format("SLA", "2 hours")
LINES = st.lists(
    st.tuples(
        st.sampled_from(
            ["", "# ", "## ", "1. ", "   a) ", "- ", "가. ", "① ", "Step 2: ", "If ", "| ", "|-|-|\n| "]
        ),
        st.lists(
            st.sampled_from(
                ["pay", "Action", "Condition", "Step", "|", ",", "then", "5 days", "경우", "not", ":", "\t"]
            )
        ),
    ).map(lambda line: line[0] + " ".join(line[1])),
    max_size=25,
).map(lambda lines: "\n".join(["Start", *lines]).encode())


def extract(text):
    return extract_by_rules(parse_markdown(text.encode()))


def conditions(text):
    nodes = extract(text).decision_tree
    return [(name, c.action, c.sla_min) for node in nodes for name, c in (node.conditions or {}).items()]


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("If it fails then retry within 5 min.", [("it fails", "retry within 5 min", 5)]),
        ("If it fails, retry in 5 min.", [("it fails", "retry in 5 min", None)]),
        ("If it is late, extend it by 2 days.", [("it is late", "extend it by 2 days", None)]),
        ("If it is hot, do not open it immediately.", [("it is hot", "do not open it immediately", None)]),
        ("If it is lost, tell your immediate boss.", [("it is lost", "tell your immediate boss", None)]),
        ("If it is late, the clerk signs it.", [("it is late", "the clerk signs it", None)]),
        ("If it is late, the claim is refused.", [("it is late", "the claim is refused", None)]),
        ("Is the door shut? If not, shut it.", [("the door is not shut", "shut it", None)]),
        ("Does the sum match? If so, go on.", [("the sum matches", "go on", None)]),
        ("Did both of them sign? If so, file it.", [("Did both of them sign? Yes", "file it", None)]),
        (
            "The lamp should turn green. If it does not, stop.",
            [("the lamp does not turn green", "stop", None)],
        ),
        ("Watch the queue to find if any job is stuck.", []),
        ("When did it start, and how often since?", []),
        ("Use this folder (the script fails if you open the other).", []),
        ("When you press stop, the door might not open immediately.", []),
        ("The liquid is harmful if it is swallowed.", []),
        ("Cover it if possible to keep the fumes down.", []),
        ("Shake it. Otherwise, it could settle.", []),
        ("If it is too close, a red light will turn on.", []),
        ("If it is calibrated, the screen prompts you to choose.", []),
        ("Use a code name so if anyone overhears they learn nothing.", []),
        ("If it is misused, its protection may be impaired.", []),
        ("May be harmful if it is swallowed.", []),
        ("Leave the room if there are fumes and warn the others.", []),
        ("If the yield is low:\n   - The sample may have been too small.", []),
        ("If this happens, add water.", []),
        ("If you list the folder, you should see a new file.", []),
        ("When you edit the list, each line can be used as a task.", []),
        ("If you look closely, when you are logged on, the prompt is green.", []),
        ("If it fails, stop and call us, then wait.", []),
        ("If it is late and if it is paid, ship it.", []),
        ("If it fails, log it, then retry.", [("it fails", "log it, then retry", None)]),
        ("If it fails, stop, call us and wait.", [("it fails", "stop, call us and wait", None)]),
        ("If it is red, green, or blue, stop.", [("it is red, green, or blue", "stop", None)]),
        ("If over $1,000, lock it for 2 hours.", [("over $1,000", "lock it for 2 hours", None)]),
        ("If 3 days have passed, close it.", [("3 days have passed", "close it", None)]),
        ("If late → call within two (2) days", [("late", "call within two (2) days", 2880)]),
        ("If late, reply within 2-3 days.", [("late", "reply within 2-3 days", 4320)]),
        ("Call the bank if the card is stolen.", [("the card is stolen", "Call the bank", None)]),
        ("Count it and if it is short, call us.", [("it is short", "call us", None)]),
        ("If A, go, but if B, stay.", [("A", "go", None), ("B", "stay", None)]),
        ("Check if the card is stolen.", []),
        ("Do not refund, even if they insist.", []),
        ("If A, go; otherwise stay.", [("A", "go", None), ("otherwise", "stay", None)]),
        ("재고가 없으면 3영업일 이내에 알린다.", [("재고가 없으면", "3영업일 이내에 알린다", 4320)]),
        ("연체된 경우 3월 5일까지 납부한다.", [("연체된 경우", "3월 5일까지 납부한다", None)]),
        ("연체된 경우 매월 25일까지 납부한다.", [("연체된 경우", "매월 25일까지 납부한다", None)]),
        ("화면 오른쪽의 서면 양식을 연다.", []),
    ],
)
def test_sentences(sentence, expected):
    assert conditions(f"1. {sentence}") == expected


@pytest.mark.parametrize(
    ("header", "cell", "minutes"),
    [
        ("SLA", "1.5 h", 90),
        ("SLA", "1h30m", 90),
        ("SLA", "15m", 15),
        ("SLA", "Twenty four hours", 1440),
        ("SLA", "seventy-two hours", 4320),
        ("SLA", "nineteen minutes", 19),
        ("SLA (hours)", "4", 240),
        ("기한(일)", "2", 2880),
        ("SLA", "Next business day", 1440),
        ("SLA", "1주일 이내", 10080),
        ("SLA", "4", None),
        ("SLA", "1,5 hours", None),
        ("SLA", "2 months", None),
        ("SLA", "3 days before the trip", None),
    ],
)
def test_a_time_limit_is_read_or_listed(header, cell, minutes):
    assert conditions(TABLE.format(header, cell)) == [("Late", "Call", minutes)]
    warnings = extract(TABLE.format(header, cell)).warnings
    assert any("Could not read a time limit" in warning for warning in warnings) == (minutes is None)


def test_a_number_and_a_dash_label_a_step_but_a_range_does_not():
    tree = extract("1- Plug it in.\n\n2 - Turn it on.\n\n3- and 4-pin plugs both fit.").decision_tree
    assert [node.step for node in tree] == ["1", "2"]


def test_what_is_not_placed_is_kept_and_listed():
    result = extract(
        "Draft.\n\n# A\n\n1. If in doubt ask.\n\n| Name | Desk |\n|-|-|\n| Sales | 4 |\n\nThanks."
    )
    kept = "\n".join(node.instruction for node in result.decision_tree)
    for text in ("Draft.", "If in doubt ask.", "Sales | 4", "Thanks."):
        assert text in kept
        assert any(text in warning for warning in result.warnings)
    assert result.confidence < extract("# A\n\n1. Ask.").confidence


def test_the_sop_is_private_and_scored_by_confidence():
    result = extract(SAMPLE)
    sop = to_sop(result, "kp:sop:refunds")
    assert (sop.name, sop.metadata.privacy_level, sop.metadata.visibility) == (
        "Refunds",
        "private",
        "private",
    )
    assert sop.metadata.quality_score == result.confidence
    with pytest.raises(ValidationError, match="id"):
        to_sop(result, "refunds")


@pytest.mark.parametrize(
    ("instruction", "minutes", "missing"),
    [
        ("Before.\nDo not refund 500!", 120, []),
        ("Before.\nDo refund 500.", 120, ["Do not refund 500."]),
        ("Before.\nDo not refund 5000.", 120, ["Do not refund 500."]),
        ("Do not refund 500.", 2, ["Before.", "Late | Call | 2 hours"]),
    ],
)
def test_missing_text_in_another_extractors_tree(instruction, minutes, missing):
    node = DecisionNode(
        step="check", instruction=instruction, conditions={"late": Condition(action="call", sla_min=minutes)}
    )
    assert missing_text(parse_markdown(SAMPLE.encode()), [node]) == missing


def test_the_protocols_shape():
    found = parse_markdown(b"\xef\xbb\xbf" + SAMPLE.replace("\n", "\r\n").encode()).to_dict()
    assert [(s["heading"], s["level"]) for s in found["sections"]] == [("", 1), ("Refunds", 1), ("Check", 2)]
    assert found["tables"] == [
        {"headers": ["Condition", "Action", "SLA"], "rows": [["Late", "Call", "2 hours"]]}
    ]
    assert found["metadata"] == {"title": "Refunds"}


def test_a_long_table_is_split_under_its_heading_and_header():
    parts = parse_markdown((SAMPLE + "\n| Lost | Write | 1 day |" * 30).encode()).markdown_parts(200)
    with_rows = [part for part in parts if "Lost" in part]
    assert sum(part.count("Lost") for part in with_rows) == 30
    assert all("## Check" in part and "| Condition |" in part for part in with_rows)


@pytest.mark.slow
@settings(max_examples=200, derandomize=True, deadline=None)
@given(LINES, st.integers(100, 400))
def test_no_text_is_lost_by_the_rules_or_by_splitting(content, room):
    parsed = parse_markdown(content)
    tree = extract_by_rules(parsed).decision_tree
    assert missing_text(parsed, tree) == []
    assert len({node.step for node in tree}) == len(tree)
    parts = parsed.markdown_parts(room)
    assert max(map(len, parts)) <= room
    remaining = iter(" ".join(parts).split())
    assert all(word in remaining for word in parsed.text.split())


def test_a_condition_in_doubt_is_listed_and_lowers_the_confidence():
    unsure, sure = extract("1. If the lamp is red press stop."), extract("1. If the lamp is red, press stop.")
    assert unsure.decision_tree[0].instruction == "If the lamp is red press stop."
    assert "possible condition" in unsure.warnings[0]
    assert unsure.confidence < sure.confidence - 0.2


@pytest.mark.parametrize("header", ["Phase of incident", "Who"])
def test_a_checklist_table_holds_no_conditions(header):
    assert (
        conditions(f"| {header} | Action |\n|-|-|\n| Contain | Lock it. |\n| Recover | Restore it. |") == []
    )


def test_a_document_without_a_title_is_named_after_its_file(tmp_path):
    (path := tmp_path / "Closing the shop.md").write_text("## Till\n\n1. Count.\n\n## Doors\n\n1. Lock.")
    assert extract_by_rules(parse_document(path)).name == "Closing the shop"
