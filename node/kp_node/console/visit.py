"""One request from a signed-in user, and the ways to answer it."""

import hmac
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from starlette.responses import RedirectResponse, Response

from kp_node.boundary import anchor, pause
from kp_node.console import rendering, roles
from kp_node.console.verifier import Verifier
from kp_node.home import Home
from kp_node.store import console_sessions, membership
from kp_node.store.console_sessions import Session
from kp_proto.errors import KPError, ValidationError

_MAX_DIGITS = 15


@dataclass(frozen=True)
class Visit:
    home: Home
    verifier: Verifier
    session: Session
    path: str
    """Below /console."""
    fields: Mapping[str, str]
    """The query of a GET, or the form of a POST."""

    @property
    def csrf_token(self) -> str:
        return hmac.new(self.session.token.encode(), b"csrf", "sha256").hexdigest()

    def may(self, method: str, path: str) -> bool:
        return roles.may(self.session.role, method, path)

    def text(self, name: str) -> str:
        return self.fields.get(name, "").strip()

    def number(self, name: str) -> int | None:
        if not (text := self.text(name)):
            return None
        if not text.isdecimal() or len(text) > _MAX_DIGITS:
            raise ValidationError(f"{name} should be a whole number of at most {_MAX_DIGITS} digits")
        return int(text)

    def page(self, template: str, *, problem: KPError | None = None, **values: object) -> Response:
        if self.session.notice:
            console_sessions.set_notice(self.home.db, self.session, None)
        return rendering.page(
            template,
            problem,
            visit=self,
            joined=membership.read(self.home.db),
            stopped=anchor.why_stopped(self.home),
            paused=pause.is_paused(self.home),
            **values,
        )

    def done(self, notice: str | None, path: str, **query: object) -> Response:
        """Go on to a page that says what was done. A notice is stored, so it holds no text of a unit's."""
        console_sessions.set_notice(self.home.db, self.session, notice)
        return RedirectResponse(rendering.link(path, **query), 303)


Handler = Callable[[Visit], Response]
Routes = list[tuple[Literal["GET", "POST"], str, Handler]]
