"""Ways of setting text that the sample documents do not reach."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kp_node.documents.outline import outline
from kp_node.documents.pdf.__main__ import read
from kp_node.sop import ListItem, extract_by_rules, parse_docx, parse_pdf
from tests.node.sop.pdfs import pdf, stream, text
from tests.node.sop.writing import Draft, run

pytestmark = pytest.mark.slow

PLACES = st.tuples(
    st.sampled_from([72, 90, 200, 320, 450]),
    st.integers(3, 62).map(lambda line: 12 * line),
    st.sampled_from([8, 11, 16]),
    st.sampled_from(["{}", "1. {}", "{} wraps-", "- {}", "1 {}", "{} " + "long " * 12]),
    st.booleans(),
)
# A letter that is printed over itself is read once, since some programs make bold text that way.
PAGE = st.lists(PLACES, min_size=1, max_size=20, unique_by=lambda place: place[:2])


def test_lists_of_one_scheme_count_on_until_one_restarts():
    draft = Draft()
    first = draft.scheme(("upperRoman", "%1."), ("decimal", "%1-%2"))
    second, third = draft.list_of(first), draft.list_of(first, start=9)
    for list_id, depth in [(first, 0), (first, 1), (second, 0), (second, 1), (third, 0), (third, 0)]:
        draft.step("", "Go on.", list_id, depth)
    labels = [block.label for block in parse_docx(draft.content()).blocks]
    assert labels == ["I.", "I-1", "II.", "II-1", "IX.", "X."]


def test_word_text_that_a_reader_does_not_see_is_listed():
    draft = Draft()
    white = '<w:color w:val="FFFFFF"/>'
    draft.raw(f"<w:p>{run('Pay.')}{run('Pay twice.', white)}</w:p>")
    draft.raw(f'<w:p><w:pPr><w:shd w:fill="000080"/></w:pPr>{run("On blue.", white)}</w:p>')
    draft.raw(
        f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent><w:p>{run('Click')}</w:p></w:sdtContent></w:sdt>"
    )
    draft.raw("<w:p><w:r><w:drawing/></w:r></w:p>")
    parsed = parse_docx(draft.content())
    assert parsed.text == "Pay.\n\nOn blue."
    assert parsed.warnings == [
        "Left out hidden text: “Pay twice.”",
        "Left out the prompt of an empty form field: “Click”",
        "Left out picture 1",
    ]


def test_a_wrapped_line_is_no_step_and_keeps_only_a_real_hyphen():
    lead = "Write to the customer about the delay, say what you will do about it, and offer a"
    lines = [
        f"1. {lead} fair compen-",
        "sation.",
        f"2. {lead} quick follow-",
        "up call.",
        f"3. {lead} discount of",
        "15. Then close it.",
    ]
    page = b"".join(text(line, y=600 - 13 * number) for number, line in enumerate(lines))
    assert parse_pdf(pdf(stream(page))).blocks == [
        ListItem(f"{lead} fair compensation.", "1."),
        ListItem(f"{lead} quick follow-up call.", "2."),
        ListItem(f"{lead} discount of 15. Then close it.", "3."),
    ]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(PAGE, min_size=1, max_size=3))
def test_no_word_of_a_pdf_is_lost_wherever_it_stands(pages):
    drawn, names = [], {"w0x"}
    for page in pages:
        content = text("w0x", y=400)
        for x, y, size, pattern, boxed in page:
            names.add(name := f"w{len(names)}x")
            content += text(pattern.format(name), x, y, size)
            content += f"{x - 4} {y - 3} 130 12 re {x + 126} {y - 3} 60 12 re S\n".encode() * boxed
        drawn.append(stream(content))
    parsed = outline(*read(pdf(*drawn)))
    assert set(re.findall(r"w\d+x", parsed.text + " ".join(parsed.warnings))) == names


def steps_of(parsed):
    return [node.step for node in extract_by_rules(parsed).decision_tree]


def test_numbered_lists_in_a_grid_are_steps_under_their_titles():
    page = b""
    for x, title in ((72, "Prepare"), (272, "Detect")):
        page += f"{x} 600 200 20 re {x} 540 200 60 re S\n".encode() + text(title, x + 5, 606)
        page += text("1. Read it.", x + 5, 580) + text("2. Sign it.", x + 5, 565)
    steps = steps_of(parse_pdf(pdf(stream(page))))
    assert steps == ["Prepare", "Prepare › 1", "Prepare › 2", "Detect", "Detect › 1", "Detect › 2"]


def test_columns_that_are_drawn_line_by_line_are_not_interleaved():
    left, right = ["1. Lock the account and", "tell its owner."], ["2. Restore the files and", "check them."]
    page = b"".join(text(left[n], 72, 600 - 13 * n) + text(right[n], 320, 600 - 13 * n) for n in range(2))
    assert parse_pdf(pdf(stream(page + text("Recovery", y=640, size=16)))).text.split("\n\n") == [
        "# Recovery",
        "1. Lock the account and tell its owner.",
        "2. Restore the files and check them.",
    ]


def test_struck_through_words_of_a_pdf_are_left_out():
    parsed = parse_pdf(pdf(stream(text("Pay.", y=600) + text("Twice.", y=500) + b"72 503 m 110 503 l S")))
    assert (parsed.text, parsed.warnings) == ("Pay.", ["Left out struck-through text on page 1: “Twice.”"])


def test_a_large_bullet_is_no_heading():
    draft = Draft()
    draft.text("First plate", size=18)
    draft.text("Pick the left arm", size=18, style="List Bullet")
    draft.text("Teach a new carrier with a plate from one that the arm already knows.")
    assert steps_of(parse_docx(draft.content())) == ["First plate"]


@pytest.mark.parametrize(
    ("header", "steps"),
    [
        (("Finding", "Comment"), ["Introduction", "Introduction › 1", "Introduction › 2"]),
        (("Problem", "Remedy"), ["Introduction"]),
    ],
)
def test_numbered_rows_are_steps_unless_they_are_conditions(header, steps):
    draft = Draft()
    draft.table(header, ("1. Too cold", "Warm it."), ("2. Too dry", "Add water."))
    assert steps_of(parse_docx(draft.content())) == steps


def test_a_turned_page_and_text_inside_a_drawing_are_read():
    turned = b"0 1 -1 0 612 0 cm " + text("1. Open it.", y=400) + b"/X0 Do"
    content = pdf(stream(turned), drawings=[text("2. Shut it.", y=380)])
    parsed = parse_pdf(content.replace(b"/MediaBox", b"/Rotate 90/MediaBox"))
    assert (parsed.text, parsed.warnings) == ("1. Open it.\n\n2. Shut it.", [])
