"""What may be the name of a skill, a tool, a member or an agent."""

from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_NAME_LENGTH

NAME_RULE = f"1 to {MAX_NAME_LENGTH} printable characters on one line"


def is_name(text: object) -> bool:
    return isinstance(text, str) and 0 < len(text) <= MAX_NAME_LENGTH and text.isprintable()


def verify_name(text: object, whose: str) -> None:
    """`whose` starts the error, as in "a tool's"."""
    if not is_name(text):
        raise ValidationError(f"{whose} name should be {NAME_RULE}")
