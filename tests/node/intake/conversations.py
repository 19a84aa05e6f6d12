"""One conversation in every format: two parallel calls of which one fails, a third call, and the answer."""

import json

ASK, ANSWER = "Refund order 41", "It is refunded."
# The id, name, arguments and result of each call. Only the format says that the first has failed.
FIND = ("c1", "find_order", {"id": 41}, "The store is closed")
WHO = ("c2", "find_customer", {"id": 7}, "gold")
REFUND = ("c3", "refund", {"id": 41}, "done")
GROUPS = [(FIND, WHO), (REFUND,)]
CALLS = [FIND, WHO, REFUND]


def rounds(reply, results):
    return [message for group in GROUPS for message in (*reply(group), *results(group))]


def openai():
    def reply(group):
        calls = [{"id": i, "function": {"name": n, "arguments": json.dumps(a)}} for i, n, a, _ in group]
        return [{"role": "assistant", "content": None, "tool_calls": calls}]

    def results(group):
        return [{"role": "tool", "tool_call_id": c[0], "content": c[3], "is_error": c is FIND} for c in group]

    return [
        {"role": "user", "content": ASK},
        *rounds(reply, results),
        {"role": "assistant", "content": ANSWER},
    ]


def responses():
    def reply(group):
        return [
            {"type": "function_call", "call_id": i, "name": n, "arguments": json.dumps(a)}
            for i, n, a, _ in group
        ]

    def results(group):
        status = {FIND[0]: "failed"}
        return [
            {"type": "function_call_output", "call_id": c[0], "output": c[3], "status": status.get(c[0])}
            for c in group
        ]

    return [
        {"role": "user", "content": ASK},
        *rounds(reply, results),
        {"role": "assistant", "content": ANSWER},
    ]


def in_parts(text, call, result, key="content", roles=("assistant", "user")):
    middle = rounds(
        lambda group: [{"role": roles[0], key: [call(*each) for each in group]}],
        lambda group: [{"role": roles[1], key: [result(*each, each is FIND) for each in group]}],
    )
    return [{"role": "user", key: [text(ASK)]}, *middle, {"role": roles[0], key: [text(ANSWER)]}]


def typed(text):
    return {"type": "text", "text": text}


def anthropic():
    return in_parts(
        typed,
        lambda i, n, a, _: {"type": "tool_use", "id": i, "name": n, "input": a},
        lambda i, n, a, r, bad: {"type": "tool_result", "tool_use_id": i, "content": r, "is_error": bad},
    )


def bedrock():
    def result(id_, _name, _arguments, text, bad):
        return {
            "toolResult": {
                "toolUseId": id_,
                "content": [{"text": text}],
                "status": "error" if bad else "success",
            }
        }

    return in_parts(
        lambda text: {"text": text},
        lambda i, n, a, _: {"toolUse": {"toolUseId": i, "name": n, "input": a}},
        result,
    )


def gemini(call="functionCall", result="functionResponse", **empty):
    return in_parts(
        lambda text: empty | {"text": text},
        lambda i, n, a, _: empty | {call: {"name": n, "args": a}},
        lambda i, n, a, r, bad: empty | {result: {"name": n, "response": {"error" if bad else "output": r}}},
        "parts",
        ("model", "user"),
    )


def vercel():
    def result(id_, name, _arguments, text, bad):
        output = {"type": "error-text" if bad else "text", "value": text}
        return {"type": "tool-result", "toolCallId": id_, "toolName": name, "output": output}

    def call(id_, name, arguments, _result):
        return {"type": "tool-call", "toolCallId": id_, "toolName": name, "input": arguments}

    return in_parts(typed, call, result, roles=("assistant", "tool"))


def vercel_ui():
    def part(call):
        ended = {"state": "output-error", "errorText": call[3]} if call is FIND else {"output": call[3]}
        return {
            "type": f"tool-{call[1]}",
            "toolCallId": call[0],
            "input": call[2],
            "state": "output-available",
        } | ended

    parts = rounds(
        lambda group: [{"type": "step-start"}, {"type": "data-tool-status"}], lambda group: map(part, group)
    )
    return [{"role": "user", "parts": [typed(ASK)]}, {"role": "assistant", "parts": [*parts, typed(ANSWER)]}]


def langchain(wrap=lambda message: message):
    def reply(group):
        return [
            {
                "type": "ai",
                "content": "",
                "tool_calls": [{"id": i, "name": n, "args": a} for i, n, a, _ in group],
            }
        ]

    def results(group):
        return [
            {
                "type": "tool",
                "tool_call_id": c[0],
                "content": c[3],
                "status": "error" if c is FIND else "success",
            }
            for c in group
        ]

    messages = [{"type": "human", "content": ASK}, *rounds(reply, results), {"type": "ai", "content": ANSWER}]
    return list(map(wrap, messages))


def serialised(message):
    name = {"human": "HumanMessage", "ai": "AIMessage", "tool": "ToolMessage"}[message["type"]]
    return {
        "lc": 1,
        "type": "constructor",
        "id": ["langchain", "schema", "messages", name],
        "kwargs": message,
    }


def pydantic_ai():
    def message(kind, *parts):
        return {"kind": kind, "parts": list(parts)}

    def part(kind, call, **fields):
        return {"part_kind": kind, "tool_call_id": call[0], "tool_name": call[1], **fields}

    def results(group):
        return [
            message(
                "request",
                *(part("retry-prompt" if c is FIND else "tool-return", c, content=c[3]) for c in group),
            )
        ]

    return [
        message("request", {"part_kind": "user-prompt", "content": ASK}),
        *rounds(
            lambda group: [message("response", *(part("tool-call", c, args=c[2]) for c in group))], results
        ),
        message("response", {"part_kind": "text", "content": ANSWER}),
    ]


MESSAGES = {
    "OpenAI": openai(),
    "Responses": responses(),
    "Anthropic": anthropic(),
    "Bedrock": bedrock(),
    "Gemini": gemini(),
    "Gemini's SDK": gemini("function_call", "function_response", text=None, thought=None, inline_data=None),
    "Vercel": vercel(),
    "Vercel UI": vercel_ui(),
    "LangChain": langchain(),
    "LangChain's dicts": langchain(lambda message: {"type": message["type"], "data": message}),
    "LangChain's dumpd": langchain(serialised),
    "Pydantic AI": pydantic_ai(),
}


def at(second):
    return f"2026-05-01T10:00:{second:02}.000Z"


def claude_line(uuid, role, content, reply=None, **more):
    message = {
        "role": role,
        "content": content,
        "id": reply,
        "usage": {"input_tokens": 10, "output_tokens": 1},
    }
    return {
        "type": role,
        "sessionId": "s1",
        "uuid": str(uuid),
        "timestamp": at(0),
        "message": message,
        **more,
    }


def claude_code():
    """Each block has its own line, and the first result comes before the second call."""
    ask, calls, results, call, result, answer = (message["content"] for message in anthropic())
    blocks = [(ask, None), (calls[:1], "a"), (results[:1], None), (calls[1:], "a"), (results[1:], None)]
    blocks += [(call, "b"), (result, None), (answer, "c")]
    lines = [
        claude_line(n, "assistant" if id_ else "user", content, id_)
        for n, (content, id_) in enumerate(blocks)
    ]
    return [{"type": "permission-mode", "sessionId": "s1"}, *lines, {"type": "last-prompt"}]


def codex_line(kind, **payload):
    return {"timestamp": at(0), "type": kind, "payload": payload}


def codex():
    lines = [codex_line("session_meta", id="s1"), codex_line("event_msg", type="user_message", message=ASK)]
    for item in responses():
        if item.pop("status", None):
            lines.append(
                codex_line("event_msg", type="exec_command_end", call_id=item["call_id"], exit_code=1)
            )
        lines.append(codex_line("response_item", **item))
    return lines


def gemini_cli():
    def record(call):
        result = [{"functionResponse": {"name": call[1], "response": {"output": call[3]}}}]
        return {
            "id": call[0],
            "name": call[1],
            "args": call[2],
            "result": result,
            "status": "error" if call is FIND else "success",
        }

    replies = [
        {"id": group[0][0], "type": "gemini", "content": "", "toolCalls": list(map(record, group))}
        for group in GROUPS
    ]
    messages = [
        {"id": "u", "type": "user", "content": [{"text": ASK}]},
        *replies,
        {"id": "a", "type": "gemini", "content": ANSWER},
    ]
    return {"sessionId": "s1", "projectHash": "0", "startTime": at(0), "messages": messages}


def gemini_cli_lines():
    header = gemini_cli()
    ask, first, *rest = header.pop("messages")
    return [header, {"$set": {"messages": [ask]}}, first | {"toolCalls": []}, first, {"$set": {}}, *rest]


def atif():
    def step(group):
        calls = [{"tool_call_id": i, "function_name": n, "arguments": a} for i, n, a, _ in group]
        results = [{"source_call_id": c[0], "content": c[3], "extra": {"is_error": c is FIND}} for c in group]
        return {"source": "agent", "message": "", "tool_calls": calls, "observation": {"results": results}}

    steps = [{"source": "user", "message": ASK}, *map(step, GROUPS), {"source": "agent", "message": ANSWER}]
    return {"schema_version": "ATIF-v1.7", "session_id": "s1", "agent": {"name": "shop"}, "steps": steps}


def spans(write):
    """A root, a call to the model before each group and before the answer, and a span for each tool."""
    chat = openai()
    made = [write("root", "agent", "shop", 0, 9, ASK, ANSWER, None)]
    for second, place in ((1, 1), (4, 4), (7, 6)):
        given, reply = {"messages": chat[:place]}, {"choices": [{"message": chat[place]}]}
        made.append(write(f"m{place}", "model", "chat", second, second + 1, given, reply, None))
    for call, second in zip(CALLS, (2, 2, 5), strict=True):
        output, error = (None, call[3]) if call is FIND else (call[3], None)
        made.append(
            write(call[0], "tool", call[1], second, second + 1 + (call is FIND), call[2], output, error)
        )
    return made


def langfuse(id_, kind, name, start, end, given, output, error):
    return {
        "id": id_,
        "traceId": "t1",
        "name": name,
        "startTime": at(start),
        "endTime": at(end),
        "input": json.dumps(given),
        "output": output,
        "statusMessage": error,
        "level": error and "ERROR",
        "type": {"agent": "AGENT", "model": "GENERATION", "tool": "TOOL"}[kind],
        "parentObservationId": None if kind == "agent" else "root",
    }


def langsmith(id_, kind, name, start, end, given, output, error):
    return {
        "id": id_,
        "trace_id": "root",
        "name": name,
        "start_time": at(start),
        "end_time": at(end),
        "error": error,
        "run_type": {"agent": "chain", "model": "llm", "tool": "tool"}[kind],
        "parent_run_id": None if kind == "agent" else "root",
        "inputs": {"input": given} if kind == "agent" else given,
        "outputs": output if kind == "model" else {"output": output},
    }


def phoenix(id_, kind, name, start, end, given, output, error):
    return {
        "name": name,
        "start_time": at(start),
        "end_time": at(end),
        "status_message": error,
        "context": {"trace_id": "t1", "span_id": id_},
        "span_kind": {"agent": "AGENT", "model": "LLM", "tool": "TOOL"}[kind],
        "parent_id": None if kind == "agent" else "root",
        "status_code": "ERROR" if error else "OK",
        "attributes": {"input": {"value": given}, "output": {"value": output}},
    }


def mlflow(id_, kind, name, start, end, given, output, error):
    values = {
        "spanType": {"agent": "AGENT", "model": "CHAT_MODEL", "tool": "TOOL"}[kind],
        "spanInputs": given,
        "spanOutputs": output,
    }
    return {
        "trace_id": "t1",
        "span_id": id_,
        "name": name,
        "parent_span_id": None if kind == "agent" else "root",
        "start_time_unix_nano": (1_800_000_000 + start) * 10**9,
        "end_time_unix_nano": (1_800_000_000 + end) * 10**9,
        "status": {"code": "STATUS_CODE_ERROR" if error else "STATUS_CODE_OK", "message": error},
        "attributes": {f"mlflow.{key}": json.dumps(value) for key, value in values.items()},
    }


def jaeger(id_, kind, name, start, end, given, output, error):
    tags = {
        "openinference.span.kind": {"model": "LLM"}.get(kind, kind),
        "error": bool(error),
        "otel.status_description": error,
    }
    tags |= {"input.value": given, "output.value": output}
    return {
        "traceID": "t1",
        "spanID": id_,
        "operationName": name,
        "startTime": (1_800_000_000 + start) * 10**6,
        "duration": (end - start) * 10**6,
        "references": [] if kind == "agent" else [{"refType": "CHILD_OF", "spanID": "root"}],
        "tags": [{"key": key, "value": value} for key, value in tags.items()],
    }


*_HISTORY, _REPLY = openai()
# The records of a file, for each format.
FILES = {
    **{name: [{"messages": messages}] for name, messages in MESSAGES.items()},
    **{f"a bare list of {name}": [messages] for name, messages in MESSAGES.items()},
    "Gemini's request": [
        {"request": {"contents": gemini()[:-1]}, "response": {"candidates": [{"content": gemini()[-1]}]}}
    ],
    "Bedrock's log": [
        {
            "input": {"inputBodyJson": {"messages": bedrock()[:-1]}},
            "output": {"outputBodyJson": {"output": {"message": bedrock()[-1]}}},
        }
    ],
    "LiteLLM": [
        {"id": "1", "status": "success", "messages": _HISTORY, "response": {"choices": [{"message": _REPLY}]}}
    ],
    "LiteLLM's spend log": [
        {
            "request_id": "1",
            "messages": "{}",
            "proxy_server_request": json.dumps({"messages": _HISTORY}),
            "response": {"choices": [{"message": _REPLY}]},
        }
    ],
    "Claude Code": claude_code(),
    "Codex": codex(),
    "Gemini CLI": [gemini_cli()],
    "Gemini CLI's lines": gemini_cli_lines(),
    "ATIF": [atif()],
    "Langfuse": [{"id": "t1", "timestamp": at(0), "observations": spans(langfuse)}],
    "Langfuse's observations": spans(langfuse),
    "LangSmith": spans(langsmith),
    "Phoenix": [{"data": spans(phoenix)}],
    "MLflow": [{"info": {}, "data": {"spans": spans(mlflow)}}],
    "Jaeger": [{"data": [{"traceID": "t1", "spans": spans(jaeger)}]}],
}
