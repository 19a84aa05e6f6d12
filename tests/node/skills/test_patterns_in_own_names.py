import pytest

from kp_node.ingest import arrivals
from kp_node.intake.files import unit_of
from kp_node.search.guidance import Guidance
from kp_node.store import pool, tools
from kp_proto.patterns import as_unit
from kp_proto.tools import Tool
from kp_proto.wire.pool_pb2 import Pattern, Stage
from tests.builders import TOOLS, chat_log, install

pytestmark = pytest.mark.slow


def test_advice_gives_the_pools_patterns_in_own_names_and_only_with_own_tools(home):
    install(home, level="aggregated", visibility="network", tools=["shop.Lookup", "shop.Refund"])
    tools.save_model(home.db, "support", "", [Tool(name) for name in TOOLS])
    released = (
        Pattern(stages=[Stage(tools=["lookup"]), Stage(tools=[then], recovery=True)], uses=50)
        for then in ("refund", "escalate")
    )
    units = [as_unit("support", "general", pattern, "2026-03-01T12:00:00Z") for pattern in released]
    arrivals.add(home, units, "support", pool.OWNER)

    history = unit_of(chat_log("q", tools=["shop.Lookup"])).steps
    found = Guidance(home).matching(None, "support", history)["patterns"]
    assert [pattern["name"] for pattern in found] == ["shop.Lookup → recover with shop.Refund"]
