"""Requests to the node, and its refusals as typed errors."""

# Sockets import this on first use. A fork during that import, on the sending thread, would hang the child.
import encodings.idna  # noqa: F401
import hashlib
import json
import os
import ssl
from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any

import httpx
from pydantic_core import to_jsonable_python

from kp_proto.errors import (
    AuthenticationError,
    ConflictError,
    Issue,
    KPError,
    NotFoundError,
    RateLimitError,
    SanitizationError,
    UnreachableError,
    ValidationError,
)

DEFAULT_URL = "http://127.0.0.1:4318"


class _ConflictError(ConflictError, ValidationError):
    """Callers may catch it as either."""


class Connection:
    """Safe to share between threads, and to use on both sides of a fork."""

    def __init__(self, url: str | None, api_key: str | None, timeout: float, ca_file: str | None) -> None:
        self._url = _parse_url(url or os.environ.get("KP_NODE_URL") or DEFAULT_URL)
        key = (api_key or os.environ.get("KP_API_KEY", "")).strip()
        if not (key.isascii() and key.isprintable()):
            raise AuthenticationError("the API key holds characters that no key has; copy it again")
        self._headers = {"Content-Type": "application/json"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._timeout = timeout
        # Loading the system's certificates is slow, and plain HTTP needs none.
        self._tls = (
            ssl.create_default_context(cafile=ca_file or os.environ.get("KP_NODE_CA_FILE") or None)
            if self._url.scheme == "https"
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )
        self.identity = hashlib.sha256(f"{str(self._url).rstrip('/')} {key}".encode()).hexdigest()[:32]
        self._open()

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: object = None,
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """The answer's JSON object. `body` is JSON as bytes, or a value to write as JSON."""
        if self._pid != os.getpid() or self._http.is_closed:
            self._open()
        try:
            response = self._http.request(
                method,
                path,
                params={name: value for name, value in (query or {}).items() if value is not None},
                content=body if body is None or isinstance(body, bytes) else _encode(body),
                timeout=timeout or self._timeout,
            )
        except (httpx.InvalidURL, UnicodeEncodeError):
            raise ValidationError("the query is too long for a URL, or is not valid Unicode") from None
        except httpx.HTTPError as error:
            raise UnreachableError(
                f"the node at {self._url} did not answer ({error}); is `kp-node run` running there?"
            ) from None
        try:
            answer = response.json()
        except ValueError:
            answer = None
        if response.is_success and isinstance(answer, dict):
            return answer
        raise self._error(response, answer if isinstance(answer, dict) else {})

    def close(self) -> None:
        if self._pid == os.getpid():
            self._http.close()

    def _open(self) -> None:
        self._http = httpx.Client(
            base_url=self._url,
            headers=self._headers,
            verify=self._tls,
            trust_env=not _is_loopback(self._url.host),
            follow_redirects=False,
        )
        self._pid = os.getpid()

    def _error(self, response: httpx.Response, answer: dict[str, Any]) -> KPError:
        status = response.status_code
        message = str(answer.get("error") or f"{self._url} answered with status {status}")
        if status in (401, 403):
            return AuthenticationError(message)
        if status == 429:
            wait = response.headers.get("Retry-After", "")
            return RateLimitError(message, float(wait) if wait.isdecimal() else 1)
        if "error" not in answer and status != 413:
            return UnreachableError(f"{message}, and not as a node does; check the URL")
        if status == 404:
            return NotFoundError(message)
        if status == 409:
            return _ConflictError(message)
        if status not in (400, 413, 422):  # only these find fault with what was sent
            return UnreachableError(message)
        if answer.get("code") == SanitizationError.code:
            return SanitizationError(message, answer.get("field"))
        issues = (Issue(issue["path"], issue["message"]) for issue in answer.get("issues") or ())
        return ValidationError(message, issues)


def _parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and not url.userinfo:
            return url
    except httpx.InvalidURL:
        pass
    raise ValidationError(f"the node's URL should look like {DEFAULT_URL}, with no user name or password")


def _is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def _encode(body: object) -> bytes:
    try:
        return json.dumps(body, default=_plain).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise ValidationError(f"cannot be written as JSON: {error}") from None


def _plain(value: object) -> object:
    """Model SDKs hand out messages as Pydantic objects, which agents put straight into their history."""
    return to_jsonable_python(value, by_alias=True, exclude_none=True)
