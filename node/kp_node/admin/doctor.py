"""What is wrong with a node, each fault told apart from the others and given its remedy."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509

from kp_node.admin.status import unpinned_training
from kp_node.boundary import anchor, pause
from kp_node.boundary.probe import Stage, probe
from kp_node.boundary.rpc import Coordinator
from kp_node.home import Home, is_initialised
from kp_node.skills.mapping import tools_of
from kp_node.skills.readiness import encoder_problem, readiness_of
from kp_node.store import membership
from kp_node.store.expiry import doubted_leap
from kp_node.store.membership import Membership
from kp_proto.errors import AuthenticationError, KPError
from kp_proto.identity import PROTOCOL, version_mismatch
from kp_proto.wire.membership_pb2 import SyncRequest, SyncResponse
from kp_runtime.checks import Check, disk_space, encryption, integrity, permissions
from kp_runtime.sqlite import sqlite3

# Flower refuses a node whose clock is more than 5 s ahead, or 305 s behind.
_CLOCK_TOLERANCE_SECONDS = 4
_INVITE_AGAIN = (
    "ask the coordinator's operator to revoke this member and invite it again, then run `kp-node join`"
)
_OPTING_OUT = "pin them, or accept that risk with federation.allow_unpinned_rounds in node.toml"
_REMEDIES: dict[Stage, str] = {
    "dns": "check this machine's resolver; if the coordinator has moved, run `kp-node reconnect HOST`",
    "tcp": "check that the coordinator is running, and that the firewall lets this machine dial that port",
    "proxy": "check federation.proxy or HTTPS_PROXY, and that the proxy allows CONNECT to that port",
    "tls name": "ask its operator for the coordinator's `host`, and run `kp-node reconnect HOST`",
    "tls expiry": "check this machine's date; if it is right, restart the coordinator, which renews it",
    "clock": "the coordinator's certificate is not valid yet: set both clocks by NTP",
    "tls": "something other than the coordinator answers there; exempt it from TLS inspection",
}


def examine(path: Path) -> Iterator[Check]:
    try:
        home = Home(path)
        home.apply_policy()
    except (KPError, OSError, sqlite3.DatabaseError) as error:
        yield Check("home", False, str(error), "mend that first")
        if is_initialised(path):
            yield from (permissions(path), disk_space(path))
        return
    yield from (Check("home", True, str(path)), permissions(path), disk_space(path), _own_encoder(home))
    yield (database := integrity(home.db, "stop the daemon and run `kp-node restore FILE`"))
    yield from encryption(home.db)
    if not database.ok:
        return
    if home.config.retention.days and (leap := doubted_leap(home.db)):
        yield Check(
            "retention",
            False,
            f"the clock leapt {leap / timedelta(days=1):,.1f} days ahead, so units expire that much later",
            "correct the clock; if it is right, `kp-node forget --older-than` erases what is due",
        )
    stopped = anchor.why_stopped(home)
    yield Check("ledger", not stopped, stopped or "it reaches its anchor", "run `kp-node audit verify`")
    if pause.is_paused(home):
        yield Check("pause", True, "sharing is paused until `kp-node resume`")
    yield from _skill_checks(home)
    if (joined := membership.read(home.db)) is None:
        yield Check("federation", True, "not joined, so nothing leaves")
        return
    if problem := unpinned_training(home):
        yield Check("pinned peers", False, f"this node declines every cycle: {problem}", _OPTING_OUT)
    expiry = x509.load_pem_x509_certificate(joined.certificate).not_valid_after_utc
    valid = expiry > datetime.now(UTC)
    yield Check("certificate expiry", valid, f"this node's is valid until {expiry:%Y-%m-%d}", _INVITE_AGAIN)
    breaks = {
        found.stage: found
        for port in (joined.rpc_port, joined.fleet_port)
        if (found := probe(home, joined, port))
    }
    yield from (Check(stage, False, found.cause, _REMEDIES[stage]) for stage, found in breaks.items())
    if not breaks:
        yield Check(
            "connection", True, f"DNS, TCP and TLS work to {joined.rpc_address} and {joined.fleet_address}"
        )
        yield from _agreement(home, joined) if valid else ()


def _skill_checks(home: Home) -> Iterator[Check]:
    for name in home.skills().installed:
        readiness, defined = readiness_of(home, name), tools_of(home.db, name)
        if readiness.declines and defined.problem:  # another encoder has a check of its own
            cause, _, remedy = defined.problem.rpartition(": ")
            # It is no fault of this node's that the coordinator has yet to add the model.
            yield Check(f"skill {name}", not defined.model, f"it would decline a cycle: {cause}", remedy)
        if readiness.foreign_text:
            cause, _, remedy = readiness.foreign_text.rpartition(": ")
            yield Check(f"language of {name}", False, cause, remedy)
        yield from (Check(f"tools of {name}", True, note) for note in readiness.notes)


def _own_encoder(home: Home) -> Check:
    try:
        return Check("encoder files", True, home.encoder.id)
    except KPError as error:
        return Check("encoder files", False, str(error), "copy `encoder/` from a backup or another member")


def _agreement(home: Home, joined: Membership) -> Iterator[Check]:
    try:
        with Coordinator(home, joined) as coordinator:
            asked_at = time.time()
            state = coordinator.call("Membership/Sync", SyncRequest(), SyncResponse)
            answered_at = time.time()
    except KPError as error:
        remedy = (
            _INVITE_AGAIN
            if isinstance(error, AuthenticationError)
            else "check both clocks, then ask its operator"
        )
        yield Check("authentication", False, str(error), remedy)
        return
    yield Check("authentication", True, f"accepted as {joined.name}")
    same = state.protocol == PROTOCOL
    versions = f"protocol {PROTOCOL}" if same else version_mismatch(node=PROTOCOL, coordinator=state.protocol)
    yield Check("version", same, versions, "upgrade that side")
    ahead = min(max(state.time, asked_at), answered_at) - state.time
    detail = f"{abs(ahead):.1f} s {'ahead of' if ahead >= 0 else 'behind'} the coordinator"
    yield Check("clock", abs(ahead) <= _CLOCK_TOLERANCE_SECONDS, detail, "set both clocks by NTP")
    cause, _, remedy = (encoder_problem(home, state.encoder) or "").rpartition(": ")
    yield Check("encoder", not cause, cause or "the federation's", remedy)
