"""Chat logs as ReasoningTraces: a list of messages in any format, alone or in the request that sent it."""

from kp_node.intake.conversation import MessageReader
from kp_node.intake.exchange import holders_of, message_list, sections_of, unwrapped, vendors_holders
from kp_node.intake.fields import first_of, identifier, wrong
from kp_node.intake.own_privacy import privacy_of
from kp_node.intake.traces import Entry, build_trace, definitions_in, trace_id
from kp_proto.units import JsonObject, ReasoningTrace, Step

_CONVERSATION_KEYS = ("conversation_id", "session_id", "thread_id")
_VENDORS_CONVERSATION_KEYS = (
    *_CONVERSATION_KEYS,
    *("conversationId", "sessionId", "threadId", "chat_id", "chatId"),
    *("litellm_session_id", "langfuse_session_id", "Helicone-Session-Id"),
)
_SUBJECT_KEYS = (
    *("subject_id", "kp.subject", "customer_id", "user_id"),
    *("end_user", "user", "safety_identifier"),
)
_TOOL_KEYS = ("tools", "functions", "toolConfig")
_USAGE_KEYS = ("usage", "usageMetadata", "usage_metadata")
_FAILED = ("failure", "failed", "error")


def steps_of(messages: object) -> list[Step]:
    """The steps of a conversation, which may have none yet."""
    reader = MessageReader()
    reader.extend(message_list(messages, "messages"))
    return reader.steps()


def trace_of(log: JsonObject) -> ReasoningTrace:
    return _read(log)[0]


def read_log(log: JsonObject) -> list[Entry]:
    return [Entry(*_read(log))]


def read_messages(log: JsonObject) -> MessageReader:
    reader = MessageReader()
    for path, section in sections_of(log).items():
        reader.extend(section, path)
    return reader


def _read(log: JsonObject) -> tuple[ReasoningTrace, bool]:
    """The trace, and whether it may say more than a stored trace of the same id.

    The id is a hash of the log's ids and steps. Nothing else may enter it: a stored log that got a new id
    when it was loaded again would get a new budget.
    """
    log = unwrapped(log)
    reader = read_messages(log)
    transcript = reader.transcript
    if not transcript.fields:
        raise wrong("messages", "should hold at least one message with text or a tool call")
    success = log.get("success")
    if success is not None and not isinstance(success, bool):
        raise wrong("success", "should be true, false or null")
    log_id = identifier(log.get("id"), "id")
    holders = holders_of(log)
    named = _conversation_id(holders)
    # A provider's call ids tell apart two runs that went the same way word for word.
    unit_id = trace_id(log_id or transcript.call_ids(), named or log_id, transcript.fields)
    holders |= vendors_holders(holders)
    by_vendor = None if named else _first_id(holders, _VENDORS_CONVERSATION_KEYS) or reader.conversation
    conversation_id = named or by_vendor or log_id
    failed = success is None and _has_failed(holders)
    trace = build_trace(
        unit_id,
        transcript,
        reader.call_ids,
        privacy_of(holders),
        success=False if failed else success,
        x_conversation_id=conversation_id,
        x_conversation_unnamed=None if named or by_vendor else True,
        x_log_id=None if log_id == conversation_id else log_id,
        x_single_call="response" in log or ("input" in log and "output" in log) or None,
        x_response_id=_response_id(holders),
        x_previous_response_id=_first_id(holders, ("previous_response_id",)),
        x_subject_id=_first_id(holders, _SUBJECT_KEYS),
        x_token_usage=log.get("x_token_usage") or _usage(reader, holders),
        x_tool_definitions=definitions_in(each.get(key) for each in holders.values() for key in _TOOL_KEYS),
        x_advice_given=reader.advice or None,
        x_experiment_arm=log.get("x_experiment_arm"),
    )
    return trace, failed or by_vendor is not None


def _conversation_id(holders: dict[str, JsonObject]) -> str | None:
    for prefix, holder in holders.items():
        for key in _CONVERSATION_KEYS:
            if found := identifier(holder.get(key), prefix + key):
                return found
        named = holder.get("conversation")  # as the Responses API has it
        if isinstance(named := named.get("id") if isinstance(named, dict) else named, str) and named:
            return named
    return None


def _first_id(holders: dict[str, JsonObject], keys: tuple[str, ...]) -> str | None:
    for key in keys:
        for holder in holders.values():
            if key in holder and type(holder[key]) in (str, int, float) and holder[key] != "":
                return identifier(holder[key], key)
    return None


def _response_id(holders: dict[str, JsonObject]) -> str | None:
    ids = (holder.get("id") for holder in holders.values())
    return next((id_ for id_ in ids if isinstance(id_, str) and id_.startswith("resp_")), None)


def _has_failed(holders: dict[str, JsonObject]) -> bool:
    """Whether a gateway or the provider says that the request failed."""
    log = holders[""]
    if log.get("status") in _FAILED or log.get("error_str") or log.get("errorCode"):
        return True
    for response in filter(None, map(holders.get, ("response.", "response.body."))):
        code = first_of(response, "status_code", "status")
        if response.get("error") or code in _FAILED or (type(code) is int and code >= 400):
            return True
    return False


def _usage(reader: MessageReader, holders: dict[str, JsonObject]) -> JsonObject | None:
    if not reader.usage.calls:
        stated = (first_of(holder, *_USAGE_KEYS) for holder in holders.values())
        log = holders[""]
        reader.usage.add(next(filter(None, stated), log if "prompt_tokens" in log else None))
    return reader.usage.fields()
