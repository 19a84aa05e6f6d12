"""Who is calling. The key alone says so: nothing in a request's body does."""

from dataclasses import dataclass

from kp_node.home import Home
from kp_node.store import api_keys
from kp_proto.errors import AuthenticationError


@dataclass(frozen=True)
class Caller:
    agent: str
    skill: str | None
    """The key's skill, which restricts whatever is sent with it."""


def authenticate(home: Home, authorization: str | None) -> Caller:
    """Look the key up afresh each time, so that a revocation holds from the next call."""
    scheme, _, key = (authorization or "").strip().partition(" ")
    if scheme.lower() != "bearer":
        raise AuthenticationError("send `Authorization: Bearer KEY`, with a key from `kp-node keys create`")
    holder = api_keys.holder(home.db, key.strip())
    if holder is None:
        raise AuthenticationError("this key is unknown or revoked: see `kp-node keys list`")
    return Caller(*holder)
