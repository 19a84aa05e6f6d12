"""The node's standing in its federation, as of its last call to the coordinator."""

from typing import Any

from kp_node.home import Home
from kp_node.store import facts, membership, peers
from kp_proto.identity import fingerprint


def federation_status(home: Home) -> dict[str, Any]:
    joined, outlook = membership.read(home.db), facts.read(home.db, "coordinator") or {}
    shut_out = bool(joined and outlook.get("refused"))
    return {
        "name": joined and joined.name,
        "coordinator": joined and joined.rpc_address,
        "shut_out": shut_out,
        "coordinator_problem": joined and outlook.get("problem"),
        "coordinator_reached_at": outlook.get("reached_at"),
        "next_cycle": None if shut_out else outlook.get("next_cycle") or None,
        "cycle_skipped": outlook.get("last_skipped") or None,
        "roster": peers.roster(home.db, home.keys.fingerprint),
        "authority_fingerprints": joined.authority_fingerprints if joined else [],
        "witness_fingerprint": joined and fingerprint(joined.witness),
    }
