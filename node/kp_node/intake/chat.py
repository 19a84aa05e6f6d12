"""Chat logs as ReasoningTraces: OpenAI chat, Anthropic Messages and OpenAI Responses."""

import hashlib
from uuid import UUID

import pydantic
from pydantic_core import to_json

from kp_node.intake.exchange import holders_of, message_list, sections_of
from kp_node.intake.fields import identifier, wrong
from kp_node.intake.messages import transcript_of
from kp_node.intake.own_privacy import privacy_of
from kp_proto.errors import ValidationError
from kp_proto.transcript import ASSUMED_CONFIDENCE
from kp_proto.units import GENERAL_DOMAIN, JsonObject, ReasoningTrace, Step

_STEPS = pydantic.TypeAdapter(list[Step])
_CONVERSATION_KEYS = ("conversation_id", "session_id", "thread_id")


def steps_of(messages: object) -> list[Step]:
    """The steps of a conversation, which may have none yet."""
    return _STEPS.validate_python(transcript_of({"messages": message_list(messages, "messages")}).fields)


def trace_of(log: JsonObject) -> ReasoningTrace:
    """The trace of one log. Its id is a hash of the ids and messages, so every load gives the same."""
    transcript = transcript_of(sections_of(log))
    steps = transcript.fields
    if not steps:
        raise wrong("messages", "should hold at least one message with text or a tool call")
    success = log.get("success")
    if success is not None and not isinstance(success, bool):
        raise wrong("success", "should be true, false or null")
    log_id = identifier(log.get("id"), "id")
    holders = holders_of(log)
    conversation_id = _conversation_id(holders) or log_id
    # A provider's call ids tell apart two runs that went the same way word for word.
    digest = hashlib.sha256(
        to_json([log_id or transcript.call_ids(), conversation_id, transcript.fields])
    ).digest()
    fields = {
        "id": f"kp:trace:{UUID(bytes=digest[:16], version=4)}",
        "metadata": {
            "task_domain": GENERAL_DOMAIN,
            "success": success is not False,
            "quality_score": 0,
            "x_outcome_unknown": True if success is None else None,
            **privacy_of(holders),
        },
        "task": {"objective": transcript.objective()},
        "steps": steps,
        "outcome": {"result_summary": transcript.result_summary(), "confidence": ASSUMED_CONFIDENCE},
        "x_conversation_id": conversation_id,
    }
    if log_id not in (None, conversation_id):
        fields["x_log_id"] = log_id
    try:
        return ReasoningTrace.model_validate(fields)
    except pydantic.ValidationError as error:
        raise ValidationError.from_pydantic(error) from None


def _conversation_id(holders: dict[str, JsonObject]) -> str | None:
    for prefix, holder in holders.items():
        for key in _CONVERSATION_KEYS:
            if found := identifier(holder.get(key), prefix + key):
                return found
        named = holder.get("conversation")  # as the Responses API has it
        if isinstance(named := named.get("id") if isinstance(named, dict) else named, str) and named:
            return named
    return None
