"""Who is acting, as the journal records it: `user:NAME`, `agent:NAME`, `account:NAME` or `daemon`."""

import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_acting: ContextVar[str | None] = ContextVar("actor", default=None)
_is_daemon = False


def current() -> str:
    return _acting.get() or ("daemon" if _is_daemon else _account())


@contextmanager
def acting_as(actor: str) -> Iterator[None]:
    token = _acting.set(actor)
    try:
        yield
    finally:
        _acting.reset(token)


def become_daemon() -> None:
    """What this process does unasked is not the doing of whoever started it."""
    global _is_daemon
    _is_daemon = True


def _account() -> str:
    """The host's account, and the person who used sudo to become it."""
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # usual in a container
        name = str(os.getuid())
    person = os.environ.get("SUDO_USER", name)
    return f"account:{name}" if person == name else f"account:{name} (sudo by {person})"
