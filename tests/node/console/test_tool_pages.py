import pytest

from kp_node.skills.mapping import tools_of
from kp_node.store import tools
from kp_proto.tools import Tool
from tests.builders import chat_log, install, store
from tests.node.console.signing_in import hidden_fields, words

pytestmark = pytest.mark.slow


def test_proposals_are_corrected_and_accepted_as_they_were_shown(node, operator):
    home, odd = node.home, '<i>"ask" & go'
    install(home, "shop")
    own = [Tool("ViewOrder", "Show an order and its status"), Tool(odd, "<i>Call a colleague")]
    tools.save_own(home.db, "shop", own)
    model = [Tool("get_order", "Get the status of an order"), Tool("escalate", "<i>Hand over")]
    tools.save_model(home.db, "shop", "", model)
    store(home, chat_log("shop-1", tools=["ViewOrder", "<i>magic"]), skill="shop")

    assert "does not declare" in words(operator.get("/tools"))
    page = operator.get("/tools/skill", name="shop")
    assert "<i>" not in page and "proposed" in words(page) and "Called, but not declared" in page
    stale = hidden_fields(page)["shown"]

    form = operator.get("/tools/tool", name="shop", local=odd)
    assert "<i>" not in form and hidden_fields(form)["local"] == odd
    page = operator.post("/tools/map", name="shop", local=odd, shared="escalate")
    operator.post("/tools/accept", 409, name="shop", shown=stale)
    assert tools_of(home.db, "shop").mapping == {odd: "escalate"}

    operator.post("/tools/accept", name="shop", shown=hidden_fields(page)["shown"])
    assert tools_of(home.db, "shop").mapping == {"ViewOrder": "get_order", odd: "escalate"}
    operator.post("/tools/map", name="shop", local=odd, shared="")
    assert tools_of(home.db, "shop").mapping == {"ViewOrder": "get_order"}
