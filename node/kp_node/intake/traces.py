"""A transcript and what its log says about it, as a ReasoningTrace."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import pydantic
from pydantic_core import to_json

from kp_proto.errors import ValidationError
from kp_proto.tools import read_tools
from kp_proto.transcript import ASSUMED_CONFIDENCE, Transcript
from kp_proto.units import GENERAL_DOMAIN, JsonObject, ReasoningTrace, Unit


@dataclass(frozen=True)
class Entry:
    """A unit that was read, and what only its reader knows about it."""

    unit: Unit
    revises: bool = False
    """Whether it takes the place of a stored trace of its id, such as the start of the same session."""
    session: str | None = None
    """The coding session that it is part of."""
    skills: tuple[str, ...] = ()
    """The skills that a session used, in order."""
    is_delegated: bool = False
    """Whether it is a sub-agent's work, to which the skills of the main session apply too."""


def trace_id(*identity: object) -> str:
    digest = hashlib.sha256(to_json(identity)).digest()
    return f"kp:trace:{UUID(bytes=digest[:16], version=4)}"


def build_trace(
    unit_id: str,
    transcript: Transcript,
    call_ids: list[str],
    metadata: JsonObject,
    *,
    success: bool | None = None,
    confidence: float = ASSUMED_CONFIDENCE,
    objective: str | None = None,
    **extensions: Any,
) -> ReasoningTrace:
    """`metadata` holds at least the privacy fields, and `extensions` are the trace's `x_` keys."""
    fields = {
        "id": unit_id,
        "metadata": {
            "task_domain": GENERAL_DOMAIN,
            "success": success is not False,
            "quality_score": 0,
            "x_outcome_unknown": True if success is None else None,
            **metadata,
        },
        "task": {"objective": objective or transcript.objective()},
        "steps": transcript.fields,
        "outcome": {"result_summary": transcript.result_summary(), "confidence": confidence},
        "x_call_ids": call_ids if any(call_ids) else None,
        **{key: value for key, value in extensions.items() if value is not None},
    }
    try:
        return ReasoningTrace.model_validate(fields)
    except pydantic.ValidationError as error:
        raise ValidationError.from_pydantic(error) from None


def definitions_in(lists: Iterable[object]) -> list[JsonObject] | None:
    """The tools that a model was offered. A definition that cannot be read costs no other, and no trace."""
    tools = {}
    for listed in filter(None, lists):
        for entry in listed if isinstance(listed, list) else [listed]:
            with suppress(ValidationError):
                tools.update({tool.name: tool.to_dict() for tool in read_tools([entry])})
    return list(tools.values()) or None


def moment_of(value: object) -> datetime | None:
    """A time in ISO 8601, which is in UTC unless it says otherwise, or in seconds or finer since 1970."""
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, str):
            moment = datetime.fromisoformat(value)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        if isinstance(value, int | float):
            scale = next((scale for scale in (1, 1e3, 1e6) if value < 1e11 * scale), 1e9)
            return datetime.fromtimestamp(value / scale, UTC)
    return None
