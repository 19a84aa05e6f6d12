from html.parser import HTMLParser

import pytest

from kp_node.audit.report import write_report
from kp_node.boundary import anchor
from kp_node.store import journal
from tests.builders import chat_log, install, store
from tests.node.audit.records import append, train
from tests.programs import node

pytestmark = pytest.mark.slow

MARKUP = '<script>alert(1)</script><img src="x">'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.names, self.text = set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *dict(attributes)}

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_markup_stays_text(home, tmp_path):
    install(home)
    store(home, chat_log("talk", "my card is 4111"), skill="support")
    train(home)
    append(home, kind="document", skill=MARKUP, destination=MARKUP, model=MARKUP, provider="p")
    journal.record(home.db, "peer trusted", MARKUP, {MARKUP: MARKUP})
    node(home.path, "audit", "report", tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert not page.names & {"script", "img", "link", "src", "href"}
    assert page.text.count(MARKUP) == 7
    for words in ("The record is intact", home.keys.fingerprint, "4 masked model updates", "4.00"):
        assert words in page.text
    assert "my card" not in page.text


def test_the_verdict_is_fresh(home, tmp_path):
    append(home)
    assert write_report(home, tmp_path / "report.html")
    home.db.execute("UPDATE ledger SET entry = json_set(entry, '$.size', 9)")
    node(home.path, "audit", "report", tmp_path / "report.html", status=1)
    assert "at fault from entry 1" in Page(tmp_path / "report.html").text


def test_the_period_decides_the_totals_and_a_longer_ledger_gives_no_longer_report(home, tmp_path):
    with home.db.transaction():
        for day, count in (("01", 150), ("02", 1500)):
            for _ in range(count):
                append(home, time=f"2020-01-{day}T12:00:00.000Z")
    anchor.advance(home)
    write_report(home, short := tmp_path / "short.html", until="2020-01-02T00:00:00.000Z")
    write_report(home, long := tmp_path / "long.html", since="2020-01-02T00:00:00.000Z")
    assert ("1,500" in Page(short).text, "1,500" in Page(long).text) == (False, True)
    assert long.stat().st_size < 1.05 * short.stat().st_size


def test_the_nodes_own_files_are_not_overwritten(home):
    assert "own files" in node(home.path, "audit", "report", home.path / "node.db", status=1).stderr
