"""The two ports that members dial, both on the running event loop, and their certificate."""

import logging
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import grpc
from cryptography.hazmat.primitives.serialization import Encoding
from starlette.types import ASGIApp

from kp_coordinator.base.authority import Authority
from kp_coordinator.base.listening import endpoint, listen
from kp_coordinator.base.settings import CoordinatorSettings
from kp_proto.errors import PortError
from kp_proto.limits import MAX_MEMBER_CONNECTIONS, MAX_MESSAGE_BYTES, MAX_STRANGER_SECONDS
from kp_runtime.connections import GRACE_SECONDS, serving

_RPC_OPTIONS = {
    "grpc.so_reuseport": 0,
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.server_handshake_timeout_ms": MAX_STRANGER_SECONDS * 1000,
    "grpc.max_connection_idle_ms": 300_000,  # or each partition would leave a connection behind
}

_log = logging.getLogger(__name__)


class ServerCertificate:
    """Both ports show the latest certificate to each new connection."""

    def __init__(self, authority: Authority, host: str) -> None:
        self._authority, self._host = authority, host
        self._pem = b""
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.renew()

    def renew(self) -> None:
        """Renew it if it is due."""
        path = self._authority.certify_server(self._host)
        if (pem := path.read_bytes()) != self._pem:
            self.context.load_cert_chain(path)
            self.expires = self._authority.server_certificate().not_valid_after_utc
            if self._pem:
                _log.info("renewed the server's certificate until %s", self.expires.date())
            self._pem = pem

    def for_grpc(self) -> grpc.ServerCertificateConfiguration:
        authorities = b"".join(one.public_bytes(Encoding.PEM) for one in self._authority.certificates)
        return grpc.ssl_server_certificate_configuration([(self._pem, self._pem)], authorities)


@asynccontextmanager
async def rpc_port(
    settings: CoordinatorSettings, certificate: ServerCertificate, services: Sequence[grpc.GenericRpcHandler]
) -> AsyncIterator[None]:
    listen(settings, "rpc_port").close()  # gRPC's own error does not say what is wrong
    server = grpc.aio.server(handlers=services, options=list(_RPC_OPTIONS.items()))
    credentials = grpc.dynamic_ssl_server_credentials(
        certificate.for_grpc(), certificate.for_grpc, require_client_authentication=True
    )
    place = endpoint(*settings.ports["rpc_port"])
    try:
        server.add_secure_port(place, credentials)
    except RuntimeError:
        raise PortError(f"cannot listen on {place}: see `rpc_port`") from None
    await server.start()
    try:
        yield
    finally:
        await server.stop(GRACE_SECONDS)


def fleet_port(
    settings: CoordinatorSettings, certificate: ServerCertificate, app: ASGIApp
) -> AbstractAsyncContextManager[None]:
    listener = listen(settings, "fleet_port")
    return serving(listener, app, certificate.context, settings.round_timeout_seconds, MAX_MEMBER_CONNECTIONS)
