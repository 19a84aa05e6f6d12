"""Checks of the coordinator's own side, each with its remedy. It dials nothing but its own ports."""

import socket
import ssl
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding

from kp_coordinator.base.authority import Authority, renewal_time
from kp_coordinator.base.home import SETTINGS, Home
from kp_coordinator.base.listening import endpoint, listen
from kp_coordinator.training import models
from kp_proto.errors import KPError, NotFoundError, PortError
from kp_runtime import checks
from kp_runtime.checks import Check
from kp_runtime.database import DatabaseError
from kp_runtime.files import daemon_is_running

_RESTORE = "stop the daemon and run `kp-coordinator restore FILE`"
_RESTART = "restart the daemon, which reads its settings only at start; its log says what else is wrong"
_CONNECT_SECONDS = 5
_OVERDUE = timedelta(days=1)
_AUTHORITY_NOTICE = timedelta(days=365)


def examine(path: Path) -> Iterator[Check]:
    try:
        home = Home(path)
    except NotFoundError:
        raise
    except DatabaseError as error:
        yield Check(
            "database", False, str(error), f"if the disk has room and the release is right, {_RESTORE}"
        )
        home = None
    except (KPError, OSError) as error:
        yield Check("settings", False, str(error), f"correct {SETTINGS} or the variable that is named")
        home = None
    yield checks.permissions(path)
    yield checks.disk_space(path)
    if home:
        yield (database := checks.integrity(home.database, _RESTORE))
        yield from checks.encryption(home.database)
        if database.ok:
            yield _encoder(home)
        yield from _network(home)


def _encoder(home: Home) -> Check:
    for listing in models.listings(home.database):
        if (last := models.latest(home.database, listing.name)) and last.encoder != home.settings.encoder:
            detail = f"{listing.name} was trained with another encoder, so its next cycle starts from nothing"
            return Check("encoder", False, detail, f"to keep it, set `encoder` back to {last.encoder}")
    return Check("encoder", True, "no model was trained with another")


def _network(home: Home) -> Iterator[Check]:
    try:
        authority = Authority(home.path)
        yield _certificate(authority)
    except (KPError, OSError) as error:
        yield Check("certificate", False, str(error), _RESTORE)
        return
    running = daemon_is_running(home.path)
    for key in home.settings.ports:
        yield _answers(home, key, authority) if running else _is_free(home, key)


def _certificate(authority: Authority) -> Check:
    server, now = authority.server_certificate(), datetime.now(UTC)
    detail = f"valid from {server.not_valid_before_utc.date()} until {server.not_valid_after_utc.date()}"
    if now < server.not_valid_before_utc:
        return Check("certificate", False, detail, "correct this machine's clock, and restart the daemon")
    if now > (end := authority.certificate.not_valid_after_utc) - _AUTHORITY_NOTICE:
        remedy = "check the clock; if it is right, `init` a new home and invite the members to it"
        return Check("certificate", False, f"the authority's ends on {end.date()}", remedy)
    remedy = "its renewal is overdue: start the daemon, or read in its log why it cannot renew"
    return Check("certificate", now < renewal_time(server) + _OVERDUE, detail, remedy)


def _is_free(home: Home, key: str) -> Check:
    try:
        listen(home.settings, key).close()
    except PortError as error:
        return Check(key, False, str(error), "stop the program that holds it, or choose another")
    return Check(key, True, f"{endpoint(*home.settings.ports[key])} is free, and the daemon is not running")


def _answers(home: Home, key: str, authority: Authority) -> Check:
    address, port = home.settings.ports[key]
    if address.is_unspecified:
        address = ip_address("::1" if address.version == 6 else "127.0.0.1")
    try:
        with socket.create_connection((str(address), port), _CONNECT_SECONDS) as connection:
            # The RPC port shows the same certificate, but finishes a handshake only with a member.
            if key == "fleet_port":
                tls = ssl.create_default_context(cadata=authority.certificate.public_bytes(Encoding.DER))
                tls.wrap_socket(connection, server_hostname=home.settings.host).close()
    except OSError as error:
        return Check(key, False, f"{endpoint(address, port)}: {error}", _RESTART)
    return Check(key, True, f"{endpoint(address, port)} answers")
