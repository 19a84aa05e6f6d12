"""Where a log keeps its messages: in a request of one of the model APIs, and perhaps in its response."""

from kp_node.intake.conversation import is_message
from kp_node.intake.fields import embedded, first_of, text_of, wrong
from kp_proto.units import JsonObject

# Gemini's name for the list, and those of agent harnesses.
_OTHER_LISTS = ("contents", "history", "chat_history", "traj", "trajectory", "conversation")
_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
_BESIDE_INPUT = ("messages", "model", "instructions", "response")
_ATTACHED = ("requester_metadata", "requestMetadata", "labels", "config", "model_parameters")


def is_chat_log(record: JsonObject) -> bool:
    return _list_key(_request_of(unwrapped(record))[1]) is not None


def unwrapped(log: JsonObject) -> JsonObject:
    """The log with `request` and `response` in place of the names that its writer gives them."""
    if "proxy_server_request" in log and "request_id" in log:  # LiteLLM's spend logs, whose columns hold JSON
        row = log | {key: embedded(log.get(key)) or None for key in ("messages", "response", "metadata")}
        if row["messages"] is None:
            del row["messages"]
        return {"request": embedded(log["proxy_server_request"])} | row
    if isinstance(sent := log.get("input"), dict) and "inputBodyJson" in sent:  # Bedrock's invocation logs
        answer = log.get("output")
        response = answer.get("outputBodyJson") if isinstance(answer, dict) else None
        return {"id": log.get("requestId")} | log | {"request": sent["inputBodyJson"], "response": response}
    if "messages" not in log and isinstance(state := first_of(log, "values", "channel_values"), dict):
        return {"request": state} | log  # a LangGraph thread or checkpoint
    return log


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


def vendors_holders(holders: dict[str, JsonObject]) -> dict[str, JsonObject]:
    """The objects inside those in which a gateway or an SDK keeps what the caller attached."""
    return {
        f"{prefix}{key}.": holder[key]
        for prefix, holder in holders.items()
        for key in _ATTACHED
        if isinstance(holder.get(key), dict)
    }


def sections_of(log: JsonObject) -> dict[str, object]:
    """The messages of a log in order, by their paths."""
    prefix, request = _request_of(log)
    sections = _system_prompts(prefix, request)
    key = _list_key(request) or "messages"
    if key == "input" and isinstance(request[key], str):
        sections[prefix + key] = {"role": "user", "content": request[key]}
    else:
        sections[prefix + key] = message_list(request.get(key), prefix + key)
    if isinstance(log.get("response"), dict):
        return sections | reply_in(*_body(log, "response"), paired=bool(prefix))
    if prefix and isinstance(log.get("response"), list):
        raise wrong("response", "a list of stream events cannot be read; log the final response")
    return sections | (
        {"output": log["output"]} if key == "input" and isinstance(log.get("output"), list) else {}
    )


def message_list(messages: object, path: str) -> list[object]:
    if not isinstance(messages, list):
        raise wrong(path, "should be a list of chat messages")
    return messages


def reply_in(prefix: str, response: JsonObject, *, paired: bool = False) -> dict[str, object]:
    """Of several choices or candidates, the first is taken."""
    for key, inner in (("choices", "message"), ("candidates", "content")):
        if isinstance(listed := response.get(key), list) and listed and isinstance(listed[0], dict):
            reply = listed[0].get(inner)
            return {f"{prefix}{key}.0.{inner}": reply if key == "choices" else _as_reply(reply)}
    if isinstance(output := response.get("output"), list):
        return {f"{prefix}output": output}
    for path, holder in ((f"{prefix}output.", output), (prefix, response)):  # Bedrock's, then Ollama's
        if isinstance(holder, dict) and is_message(holder.get("message")):
            return {f"{path}message": holder["message"]}
    if "content" in response or "role" in response:
        content = response.get("content")  # ADK's is a whole Gemini content
        return {prefix.rstrip("."): _as_reply(content if is_message(content) else response)}
    if paired and response and not response.get("error"):
        raise wrong(prefix.rstrip("."), "should have `choices`, `candidates`, `output`, `content` or `error`")
    return {}


def _as_reply(message: object) -> JsonObject:
    return {"role": "assistant"} | (message if isinstance(message, dict) else {})


def _system_prompts(prefix: str, request: JsonObject) -> dict[str, object]:
    prompts: dict[str, object] = {}
    for path, holder in ((prefix, request), (f"{prefix}config.", request.get("config"))):
        if not isinstance(holder, dict):
            continue
        for key in _SYSTEM_KEYS:
            if isinstance(given := holder.get(key), dict):
                given = given.get("parts")
            if isinstance(given, list):
                given = [part for part in given if not (isinstance(part, dict) and "cachePoint" in part)]
            if isinstance(given, str | list):
                prompts[path + key] = {"role": "system", "content": text_of(given, path + key)}
    return prompts


def _list_key(value: JsonObject) -> str | None:
    if value.get("messages") is not None:
        return "messages"
    given = value.get("input")
    if isinstance(given, list) or (isinstance(given, str) and any(key in value for key in _BESIDE_INPUT)):
        return "input"
    for key in _OTHER_LISTS:
        if isinstance(listed := value.get(key), list) and listed and is_message(listed[0]):
            return key
    return "messages" if "messages" in value else None


def _request_of(log: JsonObject) -> tuple[str, JsonObject]:
    return _body(log, "request") if not _list_key(log) and isinstance(log.get("request"), dict) else ("", log)


def _body(log: JsonObject, key: str) -> tuple[str, JsonObject]:
    body = log[key].get("body")
    return (f"{key}.body.", body) if isinstance(body, dict) else (f"{key}.", log[key])
