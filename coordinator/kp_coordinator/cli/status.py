"""How the federation is: its daemon, its schedule, each member, and the last cycles."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import typer

from kp_coordinator.cli.context import open_home
from kp_coordinator.cli.service import addresses
from kp_runtime.terminal import JsonOption, print_fields, print_json, print_table, say

if TYPE_CHECKING:
    from kp_coordinator.base.home import Home
    from kp_coordinator.membership.members import Standing
    from kp_coordinator.training.cycle_queue import Past

_RECENT_CYCLES = 5


def status(context: typer.Context, as_json: JsonOption = False) -> None:
    """Show the daemon, the schedule, each member's last contact and version, and how recent cycles went."""
    from kp_coordinator.membership import members
    from kp_coordinator.training import cycle_queue, timetable

    home = open_home(context)
    facts, overview = _facts(home), asdict(timetable.overview(home.database))
    cycles = cycle_queue.recent(home.database, _RECENT_CYCLES)
    active = [one for one in members.standings(home.database) if one.state == "active"]
    details = [_member(standing, facts["online"], cycles) for standing in active]
    if as_json:
        print_json(facts | overview | {"member_details": details, "recent_cycles": list(map(asdict, cycles))})
        return
    plans = {key: value for key, value in overview.items() if value is not None} or {"schedule": "off"}
    print_fields({key: _in_words(value) for key, value in facts.items() if value is not None} | plans)
    if details:
        say()
        rows = (
            (
                one["name"],
                _in_words(one["online"]),
                one["last_contact_at"] or "never",
                one["version"] or "unknown",
                " ".join(map(str, one["recent_rounds"])),
                one["absence"],
            )
            for one in details
        )
        headers = ("Member", "Online", "Last contact", "Version", "Recent rounds", "Left out because")
        print_table(headers, rows)
    if cycles:
        say()
        print_table(
            ("Cycle ended", "Model", "Published", "Failed because"),
            ((past.finished_at, past.model, past.version or "nothing", past.error) for past in cycles),
        )


def _facts(home: "Home") -> dict[str, Any]:
    from cryptography.hazmat.primitives.hashes import SHA256

    from kp_coordinator.base.authority import Authority
    from kp_coordinator.membership import members, rotation
    from kp_coordinator.pool import catalogue
    from kp_coordinator.training import cycle_queue, models
    from kp_proto.identity import fingerprint, identity_of

    online, authority = home.online(), Authority(home.path)
    return {
        "running": online is not None,
        **addresses(home),
        "witness_fingerprint": fingerprint(identity_of(authority.witness_key)),
        "authority_fingerprints": [one.fingerprint(SHA256()).hex() for one in authority.certificates],
        "new_authority_awaits": rotation.awaited(home, authority) if authority.is_being_replaced else None,
        "members": len(members.active(home.database)),
        "online": online or [],
        "models": len(models.listings(home.database)),
        "pool": catalogue.size(home.database),
        "training": online is not None and cycle_queue.is_busy(home.database),
    }


def _member(standing: "Standing", online: list[str], cycles: list["Past"]) -> dict[str, Any]:
    parts = [past.attendance.get(standing.name) for past in cycles]
    return {
        "name": standing.name,
        "online": standing.name in online,
        "last_contact_at": standing.last_contact_at,
        "version": standing.version,
        "recent_rounds": [part.rounds if part else 0 for part in parts],
        "absence": parts[0].absence if parts and parts[0] else None,
    }


def _in_words(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value or ["none"]) if isinstance(value, list) else value
