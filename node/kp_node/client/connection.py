"""Requests to the node, and its refusals as typed errors."""

# Sockets import this on first use. A fork during that import, on the sending thread, would hang the child.
import encodings.idna  # noqa: F401
import hashlib
import json
import os
import ssl
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import unquote, urlencode
from urllib.request import getproxies, proxy_bypass

import urllib3
from pydantic_core import from_json, to_jsonable_python
from urllib3.util import Url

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
from kp_proto.limits import MAX_HEADER_BYTES

DEFAULT_URL = "http://127.0.0.1:4318"

_IDLE_CONNECTIONS = 20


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
            else None
        )
        self._base = self._url.url.rstrip("/")
        self.identity = hashlib.sha256(f"{self._base} {key}".encode()).hexdigest()[:32]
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
        if self._pid != os.getpid():
            self._open()
        try:
            response = self._http.urlopen(
                method,
                self._base + _target(path, query or {}),
                body=body if body is None or isinstance(body, bytes) else _encode(body),
                headers=self._headers,
                timeout=timeout or self._timeout,
                retries=False,
                redirect=False,
            )
        except urllib3.exceptions.HTTPError as error:
            raise UnreachableError(
                f"the node at {self._url} did not answer ({error.__cause__ or error}); "
                "is `kp-node run` running there?"
            ) from None
        try:
            answer = from_json(response.data)
        except ValueError:
            answer = None
        if 200 <= response.status < 300 and isinstance(answer, dict):
            return answer
        raise self._error(response, answer if isinstance(answer, dict) else {})

    def close(self) -> None:
        if self._pid == os.getpid():
            self._http.clear()

    def _open(self) -> None:
        options: dict[str, Any] = {"maxsize": _IDLE_CONNECTIONS, "ssl_context": self._tls}
        if proxy := _proxy_for(self._url):
            login = urllib3.make_headers(proxy_basic_auth=unquote(proxy.auth)) if proxy.auth else None
            self._http: urllib3.PoolManager = urllib3.ProxyManager(proxy.url, proxy_headers=login, **options)
        else:
            self._http = urllib3.PoolManager(**options)
        self._pid = os.getpid()

    def _error(self, response: urllib3.BaseHTTPResponse, answer: dict[str, Any]) -> KPError:
        status = response.status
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


def _parse_url(text: str) -> Url:
    with suppress(ValueError):
        url = urllib3.util.parse_url(text.strip())
        if url.scheme in ("http", "https") and url.host and not url.auth:
            # The spool is named by the URL, so the standard port must not make it another.
            return url._replace(port=None) if url.port == {"http": 80, "https": 443}[url.scheme] else url
    raise ValidationError(f"the node's URL should look like {DEFAULT_URL}, with no user name or password")


def _target(path: str, query: Mapping[str, Any]) -> str:
    with suppress(UnicodeEncodeError):
        given = urlencode({name: value for name, value in query.items() if value is not None})
        if len(given) < MAX_HEADER_BYTES:
            return f"{path}?{given}" if given else path
    raise ValidationError("the query is too long for a URL, or is not valid Unicode")


def _proxy_for(url: Url) -> Url | None:
    """The proxy that the usual variables name. A node on loopback has none."""
    host = (url.host or "").strip("[]")
    if _is_loopback(host) or proxy_bypass(url.netloc or host):
        return None
    proxies = getproxies()
    named = proxies.get(url.scheme or "") or proxies.get("all")
    return urllib3.util.parse_url(named if "://" in named else f"http://{named}") if named else None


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
