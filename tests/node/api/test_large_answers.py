"""What a search returns is bounded, however large the units are."""

import json

import pytest

from kp_node.api import excerpts
from kp_proto.limits import MAX_MCP_LENGTH, MAX_SEARCH_BYTES
from tests.builders import chat_log, kp_trace, sop, store


@pytest.mark.slow
def test_a_page_ends_early_and_paging_by_its_limit_finds_every_unit(running):
    size = MAX_SEARCH_BYTES // 2
    store(
        running.home,
        *(chat_log(number, tools=["lookup"], result="." * size) for number in range(5)),
        skill="support",
    )
    client, pages, offset = running.client(), [], 0
    while offset < 5:
        page = client.get("/v1/knowledge", params={"offset": offset}).json()
        pages.append([item["id"] for item in page["data"]])
        offset += page["limit"]
    assert list(map(len, pages)) == [2, 2, 1]
    assert len({id_ for page in pages for id_ in page}) == page["total"] == 5


@pytest.mark.parametrize("count", [1, 5, 10])
def test_excerpts_fit_and_keep_the_task_and_the_calls(count):
    small = kp_trace()
    large = kp_trace(steps=small["steps"] * 400, x_note="." * 50_000)
    found = excerpts.excerpts_of([large] * count)
    assert len(found) == count and len(json.dumps(found)) <= MAX_MCP_LENGTH + 2 * count
    assert all(each["x_shortened"] and each["x_tool_calls"][0] == "lookup" for each in found)
    assert found[0]["task"] == small["task"]
    assert excerpts.excerpts_of([small, sop()]) == [small, sop()]
