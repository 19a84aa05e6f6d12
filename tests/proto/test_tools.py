import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_TOOLS
from kp_proto.tools import Tool, dump_tools, parse_tools, read_tools, words_in

SCHEMA = {"type": "object", "properties": {"id": {"type": "string", "description": "The order"}}}
NAMED = {"name": "get_order", "description": "Get an order"}
PLAIN, MCP = NAMED | {"parameters": SCHEMA}, NAMED | {"inputSchema": SCHEMA, "annotations": {}}


@pytest.mark.parametrize(
    "document",
    [
        [PLAIN],
        PLAIN,
        {"order": PLAIN},
        [{"type": "function", "function": PLAIN | {"strict": True}}],
        {"model": "m", "input": "hi", "tools": [{"type": "function"} | PLAIN, {"type": "web_search"}]},
        {"messages": [], "functions": [PLAIN]},
        {"tools": [NAMED | {"input_schema": SCHEMA, "cache_control": {"type": "ephemeral"}}]},
        {"tools": [{"functionDeclarations": [PLAIN]}, {"googleSearch": {}}], "toolConfig": {"mode": "ANY"}},
        {
            "tools": [{"functionDeclarations": [PLAIN]}],
            "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
        },
        [{"function_declarations": [NAMED | {"parametersJsonSchema": SCHEMA}], "code_execution": None}],
        {"toolConfig": {"tools": [{"toolSpec": NAMED | {"inputSchema": {"json": SCHEMA}}}]}},
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [MCP], "nextCursor": None}},
        [{"tools": [MCP]}, {"tools": [MCP]}],
    ],
)
def test_every_providers_form_gives_the_same_definition(document):
    assert parse_tools(json.dumps(document)) == (Tool("get_order", "Get an order", SCHEMA),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"name": "a"},\n]', "line"),
        ('{"servers": 3}', "the top level: found no `name`"),
        ('[{"description": "d"}]', r"\[0\]: a tool's `name`"),
        ('{"tools": [{"type": "function"}]}', r"tools\[0\]: found no `name`"),
        ('[{"name": "a\\nb"}]', "printable"),
        ('[{"name": "a", "parameters": 3}]', "parameters of 'a'"),
        ('[{"name": "a"}, {"name": "a", "description": "d"}]', r"\[1\]: 'a' is defined twice"),
        ("[" * 100_000, "nested"),
        ('[{"name": "a", "parameters": ' + '{"a":' * 200 + "1" + "}" * 201 + "]", "nested"),
        (json.dumps([f"t{n}" for n in range(MAX_TOOLS + 1)]), "at most 1,000 tools"),
    ],
    ids=range(10),
)
def test_a_fault_is_named_with_its_place(text, message):
    with pytest.raises(ValidationError, match=message):
        parse_tools(text)


KEYS = st.sampled_from(["name", "description", "parameters", "tools", "function", "type", "properties", "x"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@pytest.mark.slow
@given(JSON)
def test_any_json_is_refused_or_read_back_the_same(document):
    try:
        tools = read_tools(document)
    except ValidationError:
        return
    assert parse_tools(dump_tools(tools)) == tools
    assert all(isinstance(text, str) for tool in tools for text in tool.arguments().values())


def test_words():
    assert words_in("mcp__mail__sendHTMLMail") == ["mcp", "mail", "send", "html", "mail"]
    assert words_in("주문_조회") == ["주문", "조회"]
