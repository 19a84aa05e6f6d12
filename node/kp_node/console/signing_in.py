"""The ways into the console: a one-time code, or OpenID Connect. They need no session."""

import hmac
import secrets
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from kp_node.api.guard import CONSOLE
from kp_node.console import rendering
from kp_node.console.rendering import link
from kp_node.home import Home
from kp_node.store import console_sessions, users
from kp_proto.errors import AuthenticationError, ForbiddenError, KPError, NotFoundError
from kp_proto.limits import MAX_CODE_MINUTES

if TYPE_CHECKING:
    from kp_node.boundary.identity_provider import IdentityProvider

SIGN_IN, _TO_PROVIDER, _FROM_PROVIDER = "/sign-in", "/sign-in/provider", "/sign-in/callback"

FROM_OTHER_SITES = {("GET", SIGN_IN), ("GET", _FROM_PROVIDER)}
"""The first only shows a form, and the second needs the cookie of a sign-in that began here."""


class SignIn:
    def __init__(self, home: Home) -> None:
        self._home, self._settings = home, home.config.sign_in
        self._behind_tls_proxy = home.config.api.behind_tls_proxy
        # Cookies ignore ports, so two nodes on one host need two names.
        self.cookie = f"kp_console_{home.keys.fingerprint[:12]}"
        self._attempt_cookie = f"{self.cookie}_attempt"
        self.routes: dict[tuple[str, str], Callable[[Request, Mapping[str, str]], Response]] = {
            # Opening a link only fills the form in, so a program that previews links cannot use one up.
            ("GET", SIGN_IN): lambda _, fields: self.form(code=fields.get("code", "")),
            ("POST", SIGN_IN): self._with_code,
            ("GET", _TO_PROVIDER): self._to_provider,
            ("GET", _FROM_PROVIDER): self._from_provider,
        }

    def form(self, problem: KPError | None = None, code: str = "") -> Response:
        return rendering.page(
            "sign_in", problem, code=code, secret=secrets.token_hex(), provider=self._settings
        )

    @cached_property
    def _provider(self) -> "IdentityProvider":
        from kp_node.boundary.identity_provider import IdentityProvider

        if self._settings is None:
            raise NotFoundError("this node has no identity provider: see [sign_in] in node.toml")
        return IdentityProvider(self._home, self._settings)

    def _with_code(self, request: Request, fields: Mapping[str, str]) -> Response:
        token = console_sessions.begin(self._home.db, fields.get("code", ""), fields.get("secret", ""))
        return self._signed_in(request, RedirectResponse(link(""), 303), token)

    def _to_provider(self, request: Request, _: Mapping[str, str]) -> Response:
        attempt = secrets.token_hex()
        address = self._provider.address(
            self._callback(request), **_secrets_of(attempt, "state", "nonce", "verifier")
        )
        response = RedirectResponse(address, 303)
        response.set_cookie(
            self._attempt_cookie,
            attempt,
            max_age=2 * 60 * MAX_CODE_MINUTES,
            path=link(_FROM_PROVIDER),
            secure=self._is_secure(request),
            httponly=True,
            samesite="lax",  # or it would not come back from the provider's site
        )
        return response

    def _from_provider(self, request: Request, fields: Mapping[str, str]) -> Response:
        attempt = request.cookies.get(self._attempt_cookie)
        state = fields.get("state", "").encode(errors="replace")
        if not attempt or not hmac.compare_digest(state, _secrets_of(attempt, "state")["state"].encode()):
            raise AuthenticationError(
                "this sign-in did not begin in this browser, or took too long: try again"
            )
        if "code" not in fields:
            raise AuthenticationError(f"the identity provider refused: {fields.get('error', '')[:100]}")
        name = self._provider.name_behind(
            fields["code"], self._callback(request), **_secrets_of(attempt, "nonce", "verifier")
        )
        if (user := users.find(self._home.db, name)) is None:
            raise ForbiddenError(f"{name} is no user of this node: an operator can run `kp-node users add`")
        # A redirect would still count as coming from the provider, and so would not carry the strict cookie.
        response = rendering.page("signed_in", None)
        response.headers["Refresh"] = f"0; url={link('')}"
        response.delete_cookie(self._attempt_cookie, path=link(_FROM_PROVIDER))
        return self._signed_in(request, response, console_sessions.begin_as(self._home.db, user))

    def _signed_in(self, request: Request, response: Response, token: str) -> Response:
        secure = self._is_secure(request)
        response.set_cookie(self.cookie, token, path=CONSOLE, secure=secure, httponly=True, samesite="strict")
        return response

    def _callback(self, request: Request) -> str:
        """The guard has checked that the Host header is one of the node's own names."""
        scheme = "https" if self._is_secure(request) else "http"
        return f"{scheme}://{request.headers['host']}{link(_FROM_PROVIDER)}"

    def _is_secure(self, request: Request) -> bool:
        return request.scope["scheme"] == "https" or self._behind_tls_proxy


def _secrets_of(attempt: str, *names: str) -> dict[str, str]:
    """Values that only the browser which holds the attempt's cookie can give again."""
    return {
        name: hmac.new(attempt.encode(errors="replace"), name.encode(), "sha256").hexdigest()
        for name in names
    }
