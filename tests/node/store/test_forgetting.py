import gc
import random
import re
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest

from kp_node.erasure import forgetting
from kp_node.erasure.forgetting import apply_retention, forget
from kp_node.home import Home
from kp_node.ingest import arrivals
from kp_node.intake.files import unit_of
from kp_node.search import Query, blocks, search
from kp_node.store import exports, journal, models, outcomes, pool, residue, units
from kp_proto.errors import ValidationError
from kp_proto.units import load_unit
from tests.builders import chat_log, install, kp_trace, store
from tests.pages import decrypted, read_elsewhere, readable
from tests.programs import node, node_json

pytestmark = pytest.mark.slow

A, B = "kp:agent:zwick", "kp:agent:b"
SECRET = "Xqzlorp Vrumbx 쀍뛣쒧"
TRACES = ["Xqzlorp", "xqzlorp", "vrumbx", "qzlorp", "쀍뛣", "뛣쒧", "conv-77331", "trace:55417", "olddraftq"]


def files_of(home):
    files = [file for file in home.path.rglob("*") if file.is_file() and "encoder" not in file.parts]
    return read_elsewhere(*files) + readable(home.db)


def left_in(home):
    content = files_of(home)
    return [text for text in TRACES if text.encode() in content]


@pytest.fixture
def home(home):
    install(home)
    store(home, *(chat_log(str(n)) for n in range(30)), skill="support", owner=B)
    for text in ("olddraftq", SECRET):
        trace = unit_of(kp_trace(55417, task={"objective": text}, x_conversation_id="conv-77331"))
        arrivals.add(home, [trace], owner=A, replace=True)
    outcomes.report(home.db, home.keys, A, conversation_id="conv-77331", success=False)
    outcomes.report(home.db, home.keys, A, unit_id="kp:trace:55417", success=False)
    return home


@pytest.mark.parametrize(
    "arguments", [["kp:trace:55417"], ["conv-77331"], ["--conversation", "conv-77331"], ["--agent", "zwick"]]
)
def test_nothing_is_left_in_any_file_while_another_process_has_it_open(home, arguments):
    models.begin_local(home.db, "support", "everything")
    vector = home.db.value("SELECT vector FROM vectors_0 ORDER BY seq DESC")
    body_key = home.db.value("SELECT key FROM body_keys ORDER BY seq DESC")
    assert search(home, None, Query(SECRET, "words")).total == 1
    assert body_key in files_of(home) and vector in files_of(home)
    assert left_in(home) == TRACES
    assert node_json(home.path, "forget", *arguments) == {"erased": 1, "complete": True}
    assert left_in(home) == []
    assert body_key not in files_of(home) and vector not in files_of(home)
    assert A.encode() not in files_of(home)
    assert search(home, None, Query(SECRET, "words")).total == 0
    assert search(home, None, Query("refund", "words")).total == 30
    assert home.db.value("SELECT (SELECT count(*) FROM outcomes) + (SELECT count(*) FROM local_models)") == 0
    assert list(journal.after(home.db, 0))[-1].detail["units"] == 1


def test_nothing_is_left_when_rows_have_moved_between_pages(home):
    draw = random.Random(5)
    names = [f"{draw.getrandbits(60):015x}" for _ in range(3000)]
    for start in range(0, len(names), 100):
        records = [
            kp_trace(f"zq{name}", task={"objective": f"zq{name} " * draw.randrange(1, 30)})
            for name in names[start : start + 100]
        ]
        for record in records:
            record["metadata"]["agent_id"] = f"kp:agent:{draw.randrange(6)}"
        store(home, *records)
    query = "SELECT substr(id, -15), key FROM units JOIN body_keys USING (seq)"
    stored = home.db.execute(query).fetchall()
    for agent in range(5):
        forget(home, agent=f"kp:agent:{agent}")
        kept, content = home.db.execute(query).fetchall(), files_of(home)
        found = {name.decode() for name in re.findall(rb"zq([0-9a-f]{15})", content)}
        assert found & set(names) == {name for name, _ in kept} & set(names)
        pages = decrypted(home.db)
        assert not any(key in pages for _, key in set(stored) - set(kept))
        stored = kept


def test_erasing_beside_a_writer_damages_nothing(home):
    def write():
        for n in range(60):
            store(home, *(chat_log(f"{n}-{m}", f"request {n} " * 40 * m) for m in range(1, 6)), owner=A)

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        assert sum(forget(home, conversation_id=str(n)) for n in range(6)) == 6
        writing.result()
    assert home.db.value("PRAGMA integrity_check") == "ok"
    assert len([load_unit(text) for text in exports.export(home.db)]) == 31 - 6 + 300


def test_a_running_process_lets_go_of_erased_vectors(home):
    search(home, None, Query("refund"))
    held = weakref.ref(next(blocks.newest_first(home.db)))
    forget(Home(home.path), agent=A)
    forgetting.drop_cached(home)
    gc.collect()
    assert held() is None


def test_a_reader_that_holds_the_log_is_reported_and_the_erasure_finished_later(home, monkeypatch, caplog):
    monkeypatch.setattr(residue, "_ATTEMPTS", 1)
    with closing(Home(home.path).db) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM units").fetchall()
        assert forget(home, agent=A) == 1
        assert "write-ahead log" in caplog.text
        assert residue.remains(home.db)
    apply_retention(home)
    assert (left_in(home), residue.remains(home.db)) == ([], False)


def test_retention_and_age(home):
    home.db.execute("UPDATE units SET stored_at = '2020-01-01T00:00:00.000Z' WHERE owner = ?", (A,))
    assert apply_retention(home) == 0
    (home.path / "node.toml").write_text("[retention]\ndays = 30")
    assert (apply_retention(home), left_in(home)) == (1, [])
    assert node_json(home.path, "forget", "--older-than", "2 days")["erased"] == 0
    assert forget(home, before=datetime(2999, 1, 1, tzinfo=UTC)) == 30
    assert units.count_by_level(home.db) == []
    store(home, kp_trace(), owner=pool.OWNER)
    assert forget(home, before=datetime(2999, 1, 1, tzinfo=UTC)) == 0


def test_a_log_is_found_by_its_own_id_within_a_conversation(home):
    store(home, *(kp_trace(n, x_conversation_id="c", x_log_id=f"log-{n}") for n in (1, 2)))
    assert node_json(home.path, "forget", "log-1")["erased"] == 1
    assert units.get(home.db, "kp:trace:2", None)


def test_a_wrong_request_erases_nothing(home):
    assert "nothing is stored" in node(home.path, "forget", "typo", status=1).stderr
    assert "90d" in node(home.path, "forget", "--older-than", "3m", status=1).stderr
    for wrong in ({}, {"conversation_id": ""}):
        with pytest.raises(ValidationError):
            forget(home, **wrong)
    assert forget(home, unit_id="kp:trace:55417", agent=B) == 0
    assert search(home, None, Query()).total == 31
