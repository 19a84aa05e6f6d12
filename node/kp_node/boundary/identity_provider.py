"""OpenID Connect. The provider gets a sign-in's code and random values, and nothing that is stored.

Its requests are counted, not listed: the witness sees the ledger's size, and sign-ins are not its business.
"""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.httpx_client import OAuth2Client
from joserfc.errors import JoseError

from kp_node.base.config import SignInSettings
from kp_node.boundary import ledger
from kp_node.boundary.proxy import is_loopback, proxy_for
from kp_node.home import Home
from kp_proto.errors import AuthenticationError, UnreachableError, ValidationError

_TIMEOUT_SECONDS = 10


class _RelyingParty(OAuth2Mixin[httpx2.Response], OpenIDMixin, BaseApp[httpx2.Response]):
    client_cls = OAuth2Client


class IdentityProvider:
    def __init__(self, home: Home, settings: SignInSettings) -> None:
        self._home, self._settings = home, settings
        secret = settings.client_secret_env and os.environ.get(settings.client_secret_env)
        if settings.client_secret_env and not secret:
            raise ValidationError(f"the daemon's environment lacks {settings.client_secret_env}")
        self._party = _RelyingParty(
            FrameworkIntegration("kp-node"),
            client_id=settings.client_id,
            client_secret=secret,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": "openid email profile",
                "code_challenge_method": "S256",
                "verify": ssl.create_default_context(),
                "proxy": proxy_for(home, urlsplit(settings.issuer).hostname or ""),
                "trust_env": False,
                "timeout": _TIMEOUT_SECONDS,
                "event_hooks": {"request": [self._before_request]},
            },
        )

    def address(self, redirect_uri: str, *, state: str, nonce: str, verifier: str) -> str:
        """Where to send the browser."""
        with self._explained():
            made = self._party.create_authorization_url(
                redirect_uri, state=state, nonce=nonce, code_verifier=verifier
            )
        return str(made["url"])

    def name_behind(self, code: str, redirect_uri: str, *, nonce: str, verifier: str) -> str:
        """The name that the provider vouches for, from an ID token that it signed for this very sign-in."""
        claim = self._settings.name_claim
        with self._explained():
            token = self._party.fetch_access_token(redirect_uri, code=code, code_verifier=verifier)
            claims: dict[str, Any] | None = self._party.parse_id_token(token, nonce)
            if claims is None:
                raise AuthenticationError("the identity provider gave no ID token")
            if claim not in claims and "userinfo_endpoint" in self._party.server_metadata:
                more = self._party.userinfo(token=token)
                claims = more if more.get("sub") == claims["sub"] else claims
        if not isinstance(name := claims.get(claim), str):
            raise AuthenticationError(
                f"the identity provider gave no {claim}: see sign_in.name_claim in node.toml"
            )
        if claim == "email" and claims.get("email_verified") is not True:
            raise AuthenticationError(
                f"the identity provider has not verified {name}: see sign_in.name_claim in node.toml"
            )
        return name

    def _before_request(self, request: httpx2.Request) -> None:
        if request.url.scheme != "https" and not is_loopback(request.url.host):
            raise ValidationError(f"the identity provider at {request.url.host} must use https")
        ledger.count_poll(self._home.db, "sign-in")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        issuer = self._settings.issuer
        try:
            yield
        except (AuthlibBaseError, JoseError) as error:
            raise AuthenticationError(f"the sign-in at {issuer} failed: {error}") from None
        except (httpx2.HTTPError, ValueError, RuntimeError):
            raise UnreachableError(
                f"{issuer} does not answer as an OpenID provider: see sign_in.issuer in node.toml"
            ) from None
