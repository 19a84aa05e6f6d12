"""Finding where the way to the coordinator breaks. A probe is a TLS handshake and carries no message."""

import http.client
import socket
import ssl
from base64 import b64encode
from contextlib import closing
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from kp_node.boundary import ledger
from kp_node.boundary.proxy import proxy_for
from kp_node.home import Home
from kp_node.store.membership import Membership

Stage = Literal["dns", "tcp", "proxy", "tls name", "tls expiry", "clock", "tls"]

_TIMEOUT_SECONDS = 5
_BY_OPENSSL_CODE: dict[int, Stage] = {9: "clock", 10: "tls expiry", 62: "tls name", 64: "tls name"}


class Break(NamedTuple):
    stage: Stage
    cause: str


def probe(home: Home, membership: Membership, port: int) -> Break | None:
    ledger.count_poll(home.db, "probe")
    proxy = proxy_for(home, membership.host)
    with closing(_connection(membership.host, port, proxy)) as connection:
        try:
            connection.connect()
        except socket.gaierror as error:
            return Break("proxy" if proxy else "dns", f"{connection.host}: {error.strerror}")
        except (OSError, http.client.HTTPException) as error:
            return Break("proxy" if proxy else "tcp", f"{connection.host}, port {connection.port}: {error}")
        tls = ssl.create_default_context(cadata=membership.authority.decode())
        tls.set_alpn_protocols(["h2", "http/1.1"])
        try:
            tls.wrap_socket(connection.sock, server_hostname=membership.host).close()
        except ssl.SSLCertVerificationError as error:
            return Break(
                _BY_OPENSSL_CODE.get(error.verify_code, "tls"), f"port {port}: {error.verify_message}"
            )
        except OSError as error:
            return Break("tls", f"port {port}: {error}")
    return None


def _connection(host: str, port: int, proxy: str | None) -> http.client.HTTPConnection:
    if proxy is None:
        return http.client.HTTPConnection(host, port, timeout=_TIMEOUT_SECONDS)
    address, headers = urlsplit(proxy), {}
    if address.username:
        login = unquote(f"{address.username}:{address.password or ''}").encode()
        headers["Proxy-Authorization"] = f"Basic {b64encode(login).decode()}"
    connection = http.client.HTTPConnection(address.hostname or "", address.port, timeout=_TIMEOUT_SECONDS)
    connection.set_tunnel(host, port, headers)
    return connection
