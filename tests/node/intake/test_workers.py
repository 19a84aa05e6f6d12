import gzip
import json
import random

import pytest

from kp_node.ingest import workers
from kp_node.ingest.loading import Load
from kp_node.intake.folders import sources_of
from tests.builders import chat_log, kp_trace


def loaded(home, path, processes):
    reports = []
    load = Load(home, None, reports.append)
    load.read(sources_of([path]), processes=processes)
    stored = [json.loads(text) for (text,) in home.db.execute("SELECT json FROM bodies ORDER BY seq")]
    scores = [(unit["id"], unit["metadata"]["quality_score"]) for unit in stored]
    return load.counts, sorted(map(str, reports)), scores


@pytest.mark.slow
@pytest.mark.parametrize("cut", [False, True])
def test_several_processes_give_the_result_of_one(new_home, tmp_path, monkeypatch, cut):
    draw = random.Random(3)
    lines = [json.dumps(chat_log(str(n), f"refund order {draw.getrandbits(64)}")) for n in range(150)]
    conflicting = [json.dumps(kp_trace(task={"objective": text})) for text in "ab"]
    for odd in ("{broken", "", '{"what": 1}', lines[3], lines[90], *conflicting):
        lines.insert(draw.randrange(10, 150), odd)
    content = gzip.compress("\n".join(lines).encode())
    (path := tmp_path / "logs.jsonl.gz").write_bytes(content[:-200] if cut else content)
    expected = loaded(new_home(), path, 1)
    monkeypatch.setattr(workers, "_LINES", 7)
    by_workers, note = [], Load.note_stored
    monkeypatch.setattr(Load, "note_stored", lambda *given: by_workers.extend(given[2]) or note(*given))
    assert loaded(new_home(), path, 3) == expected
    assert expected[0].rejected >= 3 and (cut or len(by_workers) > 100)
