"""What to forget."""

from datetime import datetime
from typing import TypedDict

from kp_proto.errors import ValidationError


class Selection(TypedDict, total=False):
    """The units that meet every condition that is not None."""

    unit_id: str | None
    conversation_id: str | None
    subject_id: str | None
    agent: str | None
    before: datetime | None


def kind_of(selection: Selection) -> str:
    """Which conditions are given, as the journal names them. A selection of everything is refused."""
    given = [name for name in Selection.__annotations__ if selection.get(name) is not None]
    if not given or "" in selection.values():
        raise ValidationError("say what to forget: a unit, a conversation, a subject, an agent or an age")
    return " and ".join("age" if name == "before" else name.removesuffix("_id") for name in given)
