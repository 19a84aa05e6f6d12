"""The console in headless Chromium."""

import csv
import json
import re

import pytest

from kp_node.audit.resolving import resolve
from kp_node.audit.verification import verify
from kp_node.boundary import anchor, ledger
from kp_node.sharing import review
from kp_node.store import approvals, console_sessions, facts, units
from tests.builders import chat_log, install, sop, store
from tests.node.api.running import RunningNode

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="alert(1)"></pre><script>alert(2)</script>{{ 7 * 7 }}'
FORMULA = "=SUM(A1:A9)"


@pytest.fixture
def page(chromium):
    with chromium.new_context() as context:
        page, violations = context.new_page(), []
        page.on(
            "console", lambda line: "Content Security Policy" in line.text and violations.append(line.text)
        )
        yield page
        assert violations == []


def sign_in(page, node):
    page.goto(f"{node.url}/console/sign-in?code={console_sessions.new_code(node.home.db)}")
    page.wait_for_selector("#code:focus")
    press(page, "Enter")
    assert page.inner_text("h1") == "Overview"


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def tab_to(page, text):
    for _ in range(40):
        page.keyboard.press("Tab")
        label, outline = page.evaluate(
            """() => { const at = document.activeElement;
                       return [(at.labels?.[0] ?? at).innerText, getComputedStyle(at).outlineStyle] }"""
        )
        if label.startswith(text):
            assert outline == "solid"
            return
    pytest.fail(f"the keyboard does not reach {text!r}")


def click(page, role, name):
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).click()


def list_vote(home, **more):
    with home.db.transaction():
        entry = {"destination": "coordinator:1", "kind": "vote", "entry": "kp:sop:1", "valid": True}
        number = ledger.append(home.db, entry | more, b"")
    anchor.advance(home)
    return number


def test_a_skills_level_is_changed_by_keyboard_alone(page, node):
    home = node.home
    install(home, "claims")
    store(home, *(chat_log(f"claim-{number}") for number in range(3)), skill="claims")
    sign_in(page, node)
    tab_to(page, "Skills")
    press(page, "Enter")
    tab_to(page, "Skip to content")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.id") == "main"
    tab_to(page, "claims")
    press(page, "Enter")
    tab_to(page, "Federated")
    page.keyboard.press("ArrowUp")
    tab_to(page, "Preview the change")
    press(page, "Enter")
    assert "3 stored units will be tightened" in page.inner_text("main")
    assert home.skills().policy("claims").privacy_level == "federated"

    tab_to(page, "Apply the change")
    press(page, "Enter")
    assert "claims is private" in page.get_by_role("status").inner_text()
    assert [entry.privacy_level for entry in units.entries(home.db, None, "skill = 'claims'")] == [
        "private"
    ] * 3


def test_a_procedure_is_approved_as_it_was_shown(page, node):
    home = node.home
    install(home, "returns", level="aggregated", visibility="network")
    procedure = sop(instruction="Refund the order, then write to refunds@example.com")
    procedure["decision_tree"][0]["conditions"] = {"Over 500": {"action": "Ask a supervisor", "sla_min": 45}}
    store(home, procedure, skill="returns")
    sign_in(page, node)
    click(page, "link", "Review")
    click(page, "link", "Refunds")
    assert "45 min" in page.get_by_role("table", name="Conditions").inner_text()
    assert "refunds@example.com" in page.get_by_role("table", name="Removed").inner_text()
    shown = page.text_content("#bytes")
    assert "refunds@example.com" not in shown and approvals.unsent(home.db) == []

    click(page, "button", "Approve these bytes")
    assert page.inner_text("#state") == "approved"
    assert [approval.content for approval in approvals.unsent(home.db)] == [shown]
    click(page, "button", "Cancel the approval")
    assert {item.state for item in review.queue(home)} == {"waiting"}


def test_the_ledger_is_verified_and_a_changed_entry_stops_sharing(page, home):
    for _ in range(3):
        list_vote(home)
    with RunningNode(home) as node:
        sign_in(page, node)
        click(page, "link", "Ledger")
        click(page, "button", "Verify")
        page.wait_for_selector("h2:text-is('Result')")
        assert page.inner_text("#result").startswith("Intact 3 entries")
        assert facts.read(home.db, "verification")["ok"]

        home.db.execute("UPDATE ledger SET entry = replace(entry, 'true', 'false') WHERE number = 2")
        click(page, "button", "Verify")
        page.wait_for_selector("#result:has-text('at fault from entry 2')")
        click(page, "link", "Overview")
        assert "Sharing is stopped" in page.get_by_role("alert").inner_text()
        click(page, "link", "2")
        assert "at fault" in page.inner_text("main")


def test_markup_and_formulas_stay_text_in_pages_and_downloads(page, node):
    home = node.home
    store(home, chat_log("marked", request=MARKUP, tools=["<b>tool</b>"], result=FORMULA), skill="support")
    number = list_vote(home, skill=FORMULA, destination=MARKUP)
    sign_in(page, node)

    def shows(*texts):
        assert page.locator("main img, script, b").count() == 0
        return all(text in page.inner_text("main") for text in texts)

    click(page, "link", "Traces")
    page.get_by_label("Words or meaning").fill(MARKUP)
    click(page, "button", "Search")
    assert page.input_value("#q") == MARKUP and shows(MARKUP)
    click(page, "link", MARKUP)
    assert shows(MARKUP, FORMULA, "<b>tool</b>", "Novelty", "Tool diversity")
    click(page, "link", "Ledger")
    assert shows(MARKUP, FORMULA)

    with page.expect_download() as saved:
        page.get_by_role("button", name="Download CSV").click()
    [row] = csv.DictReader(saved.value.path().read_text(encoding="utf-8-sig").splitlines())
    assert (row["skill"], row["destination"]) == (f"'{FORMULA}", MARKUP)
    with page.expect_download() as saved:
        page.get_by_role("button", name="Download report").click()
    report = saved.value.path().read_text()
    assert FORMULA in report and "<script" not in report and "<img" not in report

    click(page, "link", str(number))
    page.get_by_text("The entry as recorded").click()
    assert shows(MARKUP, json.dumps(MARKUP))


def test_downloads_follow_the_typed_dates_over_a_ledger_that_spans_days(page, home, monkeypatch):
    for time in ("2026-03-01T23:59:59", "2026-03-02T00:00:00", "2026-03-02T23:59:59", "2026-03-03T00:00:00"):
        monkeypatch.setattr(ledger, "timestamp", lambda time=time: f"{time}.000Z")
        list_vote(home)
    with RunningNode(home) as node:
        sign_in(page, node)
        click(page, "link", "Ledger")
        page.fill("#since", "2026-03-02")
        page.fill("#until", "2026-03-02")
        saved = {}
        for name in ("CSV", "report"):
            with page.expect_download() as download:
                page.get_by_role("button", name=f"Download {name}").click()
            saved[name] = download.value.path().read_text(encoding="utf-8-sig")
        assert [row["entry"] for row in csv.DictReader(saved["CSV"].splitlines())] == ["2", "3"]
        assert "2026-03-02 23:59:59" in saved["report"] and "2026-03-01 23:59:59" not in saved["report"]

        page.fill("#until", "2026-03-01")
        click(page, "button", "Download report")
        assert "must start before it ends" in page.get_by_role("alert").inner_text()


def test_the_verdict_follows_a_fault_and_its_resolution(page, home):
    for _ in range(3):
        list_vote(home)
    verify(home)
    with RunningNode(home) as node:
        sign_in(page, node)

        def verdicts():
            for section in ("Ledger", "Overview"):
                click(page, "link", section)
                yield from re.findall(r"Intact|Fault \w+", page.inner_text("main"))

        assert set(verdicts()) == {"Intact"}
        home.db.execute("UPDATE ledger SET entry = replace(entry, 'true', 'false') WHERE number = 2")
        assert set(verdicts()) == {"Fault found"}
        verify(home)
        assert set(verdicts()) == {"Fault found"}
        resolve(home.path)
        assert set(verdicts()) == {"Fault resolved"}


def test_right_to_left_text_keeps_its_order(page, node):
    store(node.home, chat_log("hebrew", request="שלום ABC עולם!"), skill="support")
    sign_in(page, node)
    click(page, "link", "Traces")
    click(page, "link", "שלום ABC עולם!")
    first, middle, last = page.locator("p.text").first.evaluate(
        """text => [0, 5, 13].map(at => { const range = new Range();
               range.setStart(text.firstChild, at); range.setEnd(text.firstChild, at + 1);
               return range.getBoundingClientRect().x })"""
    )
    assert first > middle > last


@pytest.mark.parametrize("width", [1280, 800, 375])
def test_every_section_fits_and_every_field_has_a_label(page, node, width):
    page.set_viewport_size({"width": width, "height": 800})
    sign_in(page, node)
    sections = page.get_by_role("navigation", name="Sections").get_by_role("link").all_inner_texts()
    assert len(sections) >= 10
    for section in sections:
        click(page, "link", section)
        assert page.inner_text("h1") == section
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert (
            page.locator(".scroll").evaluate_all("all => all.every(box => box.scrollWidth <= 375)")
            or width > 375
        )
        fields = page.locator("input:not([type=hidden]), select")
        assert fields.evaluate_all("all => all.filter(field => !field.labels.length).length") == 0
