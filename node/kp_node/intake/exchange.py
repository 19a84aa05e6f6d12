"""Where a log keeps its messages: in a request of any of the three APIs, and perhaps in its response."""

from kp_node.intake.fields import text_of, wrong
from kp_proto.units import JsonObject


def is_chat_log(record: JsonObject) -> bool:
    return _is_request(_request_of(record)[1])


def holders_of(log: JsonObject) -> dict[str, JsonObject]:
    """Every object that may name the log's conversation or privacy, by the prefix of its paths."""
    holders = {"": log}
    for key in ("request", "response"):
        if isinstance(log.get(key), dict):
            holders[f"{key}."] = log[key]
            holders.update([_body(log, key)])
    for prefix, holder in list(holders.items()):
        if isinstance(metadata := holder.get("metadata"), dict):
            holders[f"{prefix}metadata."] = metadata
        elif metadata is not None:
            raise wrong(f"{prefix}metadata", "should be an object or null")
    return holders


def sections_of(log: JsonObject) -> dict[str, object]:
    """The messages of a log in order, by their paths."""
    prefix, request = _request_of(log)
    sections: dict[str, object] = {
        prefix + key: {"role": "system", "content": text_of(request[key], prefix + key)}
        for key in ("system", "instructions")
        if isinstance(request.get(key), str | list)
    }
    key = "input" if "input" in request and request.get("messages") is None else "messages"
    if key == "input" and isinstance(request[key], str):
        sections[prefix + key] = {"role": "user", "content": request[key]}
    else:
        sections[prefix + key] = message_list(request.get(key), prefix + key)
    if isinstance(log.get("response"), dict):
        return sections | _reply(*_body(log, "response"), paired=bool(prefix))
    if prefix and isinstance(log.get("response"), list):
        raise wrong("response", "a list of stream events cannot be read; log the final response")
    return sections | (
        {"output": log["output"]} if key == "input" and isinstance(log.get("output"), list) else {}
    )


def message_list(messages: object, path: str) -> list[object]:
    if not isinstance(messages, list):
        raise wrong(path, "should be a list of chat messages")
    return messages


def _is_request(value: JsonObject) -> bool:
    if isinstance(value.get("input"), str):
        return any(key in value for key in ("messages", "model", "instructions", "response"))
    return "messages" in value or isinstance(value.get("input"), list)


def _request_of(log: JsonObject) -> tuple[str, JsonObject]:
    return (
        _body(log, "request") if not _is_request(log) and isinstance(log.get("request"), dict) else ("", log)
    )


def _body(log: JsonObject, key: str) -> tuple[str, JsonObject]:
    body = log[key].get("body")
    return (f"{key}.body.", body) if isinstance(body, dict) else (f"{key}.", log[key])


def _reply(prefix: str, response: JsonObject, *, paired: bool) -> dict[str, object]:
    if isinstance(choices := response.get("choices"), list) and choices and isinstance(choices[0], dict):
        return {f"{prefix}choices.0.message": choices[0].get("message")}
    if isinstance(response.get("output"), list):
        return {f"{prefix}output": response["output"]}
    if "content" in response or "role" in response:
        return {prefix.rstrip("."): {"role": "assistant"} | response}
    if paired and response and not response.get("error"):
        raise wrong(prefix.rstrip("."), "should have `choices`, `output`, `content` or `error`")
    return {}
