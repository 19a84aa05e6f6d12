"""Small inputs, each with a fault or a format of its own, and the traces that they should give."""

import json

import pytest

from kp_node.ingest.loading import ingest
from tests.node.intake.traces import calls_of, failures_of, stored
from tests.reference import DATA, needs_data

pytestmark = pytest.mark.slow

CASES = DATA / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text()) if CASES.is_dir() else {}


@needs_data
@pytest.mark.parametrize("name", [name for name, case in EXPECTED.items() if "tools" in case])
def test_each_case_gives_its_calls_and_failures(home, name):
    case, rejections = EXPECTED[name], []
    ingest(home, [CASES / name], None, rejections.append)
    traces = stored(home)
    assert rejections == []
    if traces[0].x_single_call:  # a gateway's last row holds its earlier ones
        traces = traces[-1:]
    assert [calls_of(trace) for trace in traces] == case["tools"]
    assert [failures_of(trace) for trace in traces] == case["failed"]
    assert home.db.value("SELECT count(DISTINCT privacy_unit) FROM units") == 1
    assert traces[0].task.objective == case.get("objective", traces[0].task.objective)
    assert traces[0].metadata.success == case.get("success", True)
