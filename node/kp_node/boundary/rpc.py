"""The node's connection to the coordinator's gRPC services: mutual TLS, and every call through the gate."""

from types import TracebackType
from typing import Any, Self, TypeVar

import grpc
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from google.protobuf.message import DecodeError, Message

from kp_node.base.keys import private_pem
from kp_node.boundary.gate import Gate
from kp_node.boundary.proxy import proxy_for
from kp_node.home import Home
from kp_node.store.membership import Membership
from kp_proto import limits
from kp_proto.errors import (
    AuthenticationError,
    KPError,
    NotFoundError,
    ProtocolError,
    RateLimitError,
    UnreachableError,
    ValidationError,
)

Response = TypeVar("Response", bound=Message)

_OPTIONS = (
    ("grpc.max_receive_message_length", limits.MAX_MESSAGE_BYTES),
    ("grpc.service_config_disable_resolution", 1),  # no settings from DNS
    ("grpc.use_local_subchannel_pool", 1),  # a new channel dials at once, without an old one's back-off
)
_ERRORS: dict[grpc.StatusCode, type[KPError]] = {
    grpc.StatusCode.UNAUTHENTICATED: AuthenticationError,
    grpc.StatusCode.PERMISSION_DENIED: AuthenticationError,
    grpc.StatusCode.INVALID_ARGUMENT: ValidationError,
    grpc.StatusCode.FAILED_PRECONDITION: ValidationError,
    grpc.StatusCode.NOT_FOUND: NotFoundError,
}
"""The statuses whose details the coordinator writes for people. Any other's are gRPC's own."""
_UNREACHABLE = {
    grpc.StatusCode.UNAVAILABLE: "it is down or cannot serve just now, or the way to it is broken",
    grpc.StatusCode.DEADLINE_EXCEEDED: "it did not answer in time",
    grpc.StatusCode.CANCELLED: "the call was broken off",
}
_FAILURES = {
    grpc.StatusCode.UNIMPLEMENTED: "it does not know this call, so its release is older: upgrade it",
    grpc.StatusCode.RESOURCE_EXHAUSTED: "the message or its answer is too large",
}
_LONGEST_WAIT_SECONDS = 86_400


class Coordinator:
    def __init__(
        self, home: Home, membership: Membership, key: EllipticCurvePrivateKey | None = None
    ) -> None:
        self.gate = Gate(home, membership.rpc_address)
        self.membership = membership
        self._address = membership.rpc_address
        credentials = grpc.ssl_channel_credentials(
            membership.authority, private_pem(key or home.keys.tls), membership.certificate
        )
        proxy = proxy_for(home, membership.host)
        route = ("grpc.http_proxy", proxy) if proxy else ("grpc.enable_http_proxy", 0)
        self._channel = grpc.secure_channel(f"dns:///{self._address}", credentials, (*_OPTIONS, route))

    def call(self, method: str, request: Message, response: type[Response], timeout: float = 30) -> Response:
        """Call "Service/Method" with a poll, or with a request that the gate has admitted."""
        body = request.SerializeToString(deterministic=True)
        self.gate.release(request, body)
        send: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(f"/kp.v1.{method}")
        try:
            answer = send(body, timeout=timeout)
        except grpc.RpcError as error:
            raise self._explained(error) from None
        try:
            parsed = response.FromString(answer)
        except DecodeError:
            raise ProtocolError(f"the answer of {self._address} cannot be read") from None
        parsed.DiscardUnknownFields()  # nothing checks them, so they must not be stored
        return parsed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self._channel.close()

    def _explained(self, error: grpc.RpcError) -> KPError:
        trailers: Any = error.trailing_metadata() or ()
        if wait := dict(trailers).get("retry-after"):
            return RateLimitError(f"{self._address} asks this node to slow down", _seconds(wait))
        if kind := _ERRORS.get(error.code()):
            return kind(f"refused by {self._address}: {(error.details() or '')[:300]}")
        if cause := _UNREACHABLE.get(error.code()):
            return UnreachableError(f"cannot reach {self._address}: {cause}. See `kp-node doctor`")
        cause = _FAILURES.get(error.code(), "ask its operator what its log says")
        return ProtocolError(f"a call to {self._address} failed: {cause}")


def _seconds(text: str | bytes) -> float:
    try:
        return max(1, min(_LONGEST_WAIT_SECONDS, float(text)))
    except ValueError:
        raise ProtocolError("the coordinator's retry-after is not a number") from None
