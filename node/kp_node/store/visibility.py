"""Who may read a unit inside the organisation. Every search, lookup and piece of advice asks here."""

from kp_proto.levels import Visibility

Reader = str | None
"""An agent's id, or None for the operator, who reads everything."""

EVERYONE = ""


def audience_of(visibility: str, owner: str | None) -> str:
    """The value that the `audience` column of a unit will have."""
    return (owner or "operator") if visibility == Visibility.PRIVATE else EVERYONE


def may_read(reader: Reader, audience: str) -> bool:
    return reader is None or audience in (EVERYONE, reader)
