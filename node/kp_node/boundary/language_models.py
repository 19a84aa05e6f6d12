"""The connection to a language model. Each request is listed once, and every attempt resends its bytes.

An answer may quote the request or the key, so errors repeat nothing of it but its status and its code.
"""

import json
import re
import ssl
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx
from pydantic import BaseModel, Field

from kp_node.boundary import hosting, ledger
from kp_node.boundary.gate import Gate
from kp_node.boundary.hosting import Parcel
from kp_node.boundary.messages import Document
from kp_node.boundary.proxy import proxy_for
from kp_node.home import Home
from kp_node.store import journal
from kp_proto.errors import AuthenticationError, ProtocolError, RateLimitError, UnreachableError
from kp_proto.limits import MAX_ANSWER_BYTES, MAX_ATTEMPTS, MAX_RETRY_SECONDS

_FIRST_WAIT_SECONDS = 1.0
_CONNECT_SECONDS = 10
_CODE = re.compile(r'"(?:type|code|param)"\s*:\s*"([a-z_.]{1,40})"')
_OLLAMA_VERSION = re.compile(rb'\{\s*"version"\s*:\s*"[^"]*"\s*\}')


class _ModelDetails(BaseModel):
    remote_host: str | None = Field(default=None, pattern="^[!-~]{0,200}$")


class LanguageModel:
    def __init__(
        self, home: Home, parcel: Parcel, headers: Mapping[str, str], key: str | None, timeout: float
    ) -> None:
        self._home, self._url, self._key, self._timeout = home, parcel.url, key, timeout
        self._gate = Gate(home, parcel.url)
        url = httpx.URL(parcel.url)
        # A proxy would read plain HTTP, and might itself lie outside the organisation.
        direct = url.scheme != "https" or hosting.is_on_premises(home, parcel) or bool(parcel.remote_host)
        self._client = httpx.Client(
            headers={"Content-Type": "application/json", "Accept-Encoding": "identity", **headers}
            | ({"Authorization": f"Bearer {key}"} if key else {}),
            verify=ssl.create_default_context(),
            proxy=None if direct else proxy_for(home, url.host),
            timeout=httpx.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            follow_redirects=False,
            trust_env=False,
        )

    def remote_host(self, parcel: Parcel) -> str | None:
        """Where an endpoint on premises relays the model to. Only the model's name is sent to ask.

        Ollama also serves the other providers' APIs, so an endpoint of theirs is first asked if it is Ollama.
        """
        api = f"{parcel.base_url.removesuffix('/v1')}/api"
        if parcel.provider != "ollama":
            response, answer = self._exchange("GET", f"{api}/version")
            if response.status_code != 200 or not _OLLAMA_VERSION.fullmatch(answer.strip()):
                return None
        response, answer = self._exchange("POST", f"{api}/show", json.dumps({"model": parcel.model}).encode())
        self._verify_status(response, answer)
        try:
            return _ModelDetails.model_validate_json(answer).remote_host or None
        except ValueError:
            raise ProtocolError(
                f"{api}/show did not say where {parcel.model} runs, so nothing was sent"
            ) from None

    def admit(self, document: Document, source: str) -> None:
        """List a request, and note the hash of its source, by which forgetting an SOP finds its bytes.

        One that stays on premises goes in the journal instead, since the coordinator sees the ledger's size.
        """
        db, parcel = self._home.db, document.parcel
        if hosting.is_on_premises(self._home, parcel):
            about = {"provider": parcel.provider, "model": parcel.model, "size": len(document.payload())}
            journal.record(db, "model asked on premises", parcel.url, about)
            return
        with db.transaction():
            self._gate.admit(document)
            db.execute("INSERT INTO sent_documents VALUES (?, ?)", (source, ledger.size(db)))

    def ask(self, document: Document) -> bytes:
        """Send a request that was admitted, waiting out rate limits and passing faults."""
        for attempt in range(MAX_ATTEMPTS - 1):
            wait = _FIRST_WAIT_SECONDS * 2**attempt
            try:
                return self._post(document)
            except RateLimitError as limit:
                if limit.retry_after > MAX_RETRY_SECONDS:
                    raise
                time.sleep(limit.retry_after or wait)
            except UnreachableError:
                time.sleep(wait)
        return self._post(document)

    def close(self) -> None:
        self._client.close()

    def _post(self, document: Document) -> bytes:
        self._gate.release(document, document.payload())
        response, answer = self._exchange("POST", self._url, document.payload())
        self._verify_status(response, answer)
        return answer

    def _exchange(self, method: str, url: str, body: bytes | None = None) -> tuple[httpx.Response, bytes]:
        deadline, answer = time.monotonic() + self._timeout, bytearray()
        try:
            with self._client.stream(method, url, content=body) as response:
                for chunk in response.iter_raw():  # never decompressed, so the bound is on memory too
                    answer += chunk
                    if len(answer) > MAX_ANSWER_BYTES:
                        raise ProtocolError(f"{url} answered with over {MAX_ANSWER_BYTES:,} bytes")
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise UnreachableError(f"cannot reach {url}: {error}") from None
        except httpx.TimeoutException:
            raise UnreachableError(
                f"{url} did not answer in {self._timeout:g} s: raise llm.timeout_seconds"
            ) from None
        except httpx.HTTPError as error:
            raise UnreachableError(f"the connection to {url} broke ({type(error).__name__})") from None
        return response, bytes(answer)

    def _verify_status(self, response: httpx.Response, answer: bytes) -> None:
        if (status := response.status_code) == 200:
            return
        found = dict.fromkeys(_CODE.findall(answer.decode(errors="replace"))[:4])
        codes = [code for code in found if code != "error" and not (self._key and self._key in code)]
        said = f"{response.url} answered {', '.join([str(status), *codes])}"
        wait = _seconds(response.headers.get("Retry-After", ""))
        if status in (401, 403):
            raise AuthenticationError(f"{said}: check the API key (llm.api_key_env)")
        if status == 429 or (status >= 500 and wait):
            raise RateLimitError(f"{said}: try again {f'in {wait:.0f} s' if wait else 'later'}", wait)
        if status == 408 or status >= 500:
            raise UnreachableError(f"{said}: try again later")
        remedy = "a redirect is never followed" if 300 <= status < 400 else "check the model and its settings"
        raise ProtocolError(f"{said}: {remedy} ([llm] in node.toml)")


def _seconds(retry_after: str) -> float:
    """A number or an HTTP date. Anything else is no advice."""
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", retry_after):
        return float(retry_after)
    try:
        return max(0, (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds())
    except (ValueError, TypeError, OverflowError):
        return 0
