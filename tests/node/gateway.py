"""One conversation in each of the shapes in which it reaches a node."""

import hashlib
import json

from tests.node.otlp.sending import root, span

PRIVATE = {"privacy_level": "private"}


def dialogue(name, tools=("lookup", "refund"), request=None, opening=(), provider_ids=True):
    """OpenAI chat messages. `opening` is a question and its answer, before the request."""
    messages = [
        {"role": role, "content": text} for role, text in zip(("user", "assistant"), opening, strict=False)
    ]
    messages.append({"role": "user", "content": request or f"Refund the order of {name}"})
    for number, tool in enumerate(tools):
        id_ = hashlib.sha256(f"{name} {number}".encode()).hexdigest()[:24] if provider_ids else number
        call = {"id": f"call_{id_}", "type": "function", "function": {"name": tool, "arguments": "{}"}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": f"done for {name}"})
    return [*messages, {"role": "assistant", "content": f"That is all, {name}."}]


def histories(messages):
    """What had been said after each call to the model."""
    return [messages[: at + 1] for at, message in enumerate(messages) if message["role"] == "assistant"]


def rows(name, messages, **more):
    """A record for each call, which holds the history so far."""
    return [{"id": f"{name}-{at}", "messages": said} | more for at, said in enumerate(histories(messages))]


def exchanges(name, messages, **more):
    """The same, as a request and its response."""
    return [
        {
            "id": row["id"],
            "request": {"messages": row["messages"][:-1]},
            "response": {"choices": [{"message": row["messages"][-1]}]},
        }
        | more
        for row in rows(name, messages)
    ]


def call_spans(first_trace, messages, attributes=()):
    """A trace for each call, as a model's client sends when nothing else is instrumented."""
    return [
        span(first_trace + at, 1, _model_call(said) | dict(attributes), parent=0, start=at * 10)
        for at, said in enumerate(histories(messages))
    ]


def agent_spans(trace, messages, attributes=()):
    """One trace for the whole run, with its root last."""
    calls = [span(trace, at, _model_call(said)) for at, said in enumerate(histories(messages), 2)]
    return [*calls, root(trace, attributes)]


def _model_call(said):
    messages = [{"role": message["role"], "parts": _parts(message)} for message in said]
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(messages[:-1]),
        "gen_ai.output.messages": json.dumps(messages[-1:]),
    }


def _parts(message):
    if message["role"] == "tool":
        return [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
    calls = [
        {"type": "tool_call", "id": call["id"], **call["function"]} for call in message.get("tool_calls", [])
    ]
    return calls or [{"type": "text", "content": message["content"]}]
