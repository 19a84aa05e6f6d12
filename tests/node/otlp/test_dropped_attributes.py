import pytest

from kp_node.store import doubts, skills
from tests.node.otlp.sending import filed, root, send, span, tool
from tests.programs import node, node_json
from tests.reference import DATA, needs_data

pytestmark = pytest.mark.slow

SHARED, PRIVATE = ("support", "federated", "org"), ("support", "private", "org")


@pytest.mark.parametrize(
    "lossy, on_root, on_resource, expected",
    [
        (tool(1, dropped_attributes_count=3), {}, {}, PRIVATE),
        (span(1, 9, {"http.route": "/"}, dropped_attributes_count=1), {}, {}, PRIVATE),
        (tool(1, dropped_attributes_count=3), {"kp.privacy_level": "federated"}, {}, SHARED),
        (tool(1, dropped_attributes_count=3), {}, {"kp.privacy_level": "federated"}, SHARED),
    ],
)
def test_a_span_that_lost_attributes_may_have_lost_its_label(home, lossy, on_root, on_resource, expected):
    send(home, lossy, tool(1, 3), root(1, on_root), skill="support", resource=on_resource)
    skills.apply_to_stored(home.db, home.config.privacy, "support")
    assert filed(home) == [expected]
    assert doubts.counts(home.db) == ({"attributes": 1} if expected == PRIVATE else {})


@needs_data
def test_status_counts_them_and_names_the_remedy(home):
    node(home.path, "ingest", DATA / "cases/attributes-dropped.otlp.pb", "--skill", "support")
    assert filed(home) == [PRIVATE, PRIVATE]
    [doubt] = node_json(home.path, "status")["private_by_doubt"]
    assert (doubt["reason"], doubt["traces"]) == ("attributes", 1)
    assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in node(home.path, "status").stdout
