"""What an operator wants to know about a node and its skills."""

import math
from collections import Counter, defaultdict
from dataclasses import asdict
from typing import Any

from kp_node.admin.federation_status import federation_status
from kp_node.audit import entries
from kp_node.base import ports
from kp_node.base.policy import Ceiling
from kp_node.boundary import anchor, ledger, outbox, pause
from kp_node.boundary.accounting import noise_sources
from kp_node.boundary.conditions import pinning_problem
from kp_node.home import Home
from kp_node.sharing.timetable import next_release
from kp_node.skills import changes
from kp_node.skills.readiness import Readiness, readiness_of
from kp_node.store import doubts, facts, membership, models, peers, pool, posted_skills, spans, units, unread
from kp_node.store.skills import describe
from kp_proto.levels import PrivacyLevel
from kp_runtime.files import daemon_is_running


def node_status(home: Home) -> dict[str, Any]:
    db, skills = home.db, home.skills()
    joined = membership.read(db)
    running = daemon_is_running(home.path)
    counts = units.count_by_level(db)
    by_level = Counter(dict.fromkeys(PrivacyLevel, 0))
    for row in counts:
        by_level[row["privacy_level"]] += row["units"]
    return {
        "home": str(home.path),
        "running": running,
        "api": ports.read(home.path) if running else None,
        "fingerprint": home.keys.fingerprint,
        "encoder": home.encoder_id,
        **federation_status(home),
        "skills": len(skills.installed),
        "pending_skills": posted_skills.count(db),
        "units": dict(by_level),
        "units_without_skill": sum(row["units"] for row in counts if row["skill"] not in skills.installed),
        "private_by_doubt": [
            {
                "reason": doubt,
                "traces": count,
                "cause": doubts.CAUSES[doubt],
                "remedy": doubts.REMEDIES[doubt],
            }
            for doubt, count in doubts.counts(db).items()
        ],
        "unknown_formats": unread.describe(db),
        "waiting_spans": spans.count_waiting(db),
        "shared_models": models.shared_versions(db),
        "epsilon_spent": entries.epsilon_spent(db),
        "ledger": {
            "entries": ledger.size(db),
            "root": ledger.root(db).hex(),
            "witnessed": ledger.witnessed_size(db),
        },
        "paused": pause.is_paused(home),
        "stopped": anchor.why_stopped(home),
        "next_releases": {
            name: next_release(home, name)
            for name in skills.installed
            if joined and skills.policy(name).sends_patterns
        },
        "releases_skipped": facts.read(db, "skipped_releases") or {},
        "pool": pool.size(db),
        "outbox": outbox.size(db),
        "peers": _pinning(home),
    }


def sharing_readiness(home: Home) -> dict[str, Readiness]:
    """Of each skill that lets anything leave. It reads recent traces, so `node_status` leaves it out."""
    return {
        name: readiness_of(home, name)
        for name, entry in home.skills().installed.items()
        if entry.policy.sends_gradients or entry.policy.sends_patterns
    }


def skill_statuses(home: Home) -> list[dict[str, Any]]:
    installed = home.skills().installed
    stored: dict[str, dict[str, int]] = defaultdict(dict)
    for row in units.count_by_level(home.db):
        stored[row["skill"]][row["privacy_level"]] = row["units"]
    return [
        {
            "name": name,
            **entry.policy.settings(),
            "decided_by": entry.policy.decided_by,
            "held_back_by_node": changes.held_back(entry),
            "can_leave": entry.policy.describe(),
            "units": stored[name],
            "problems": list(entry.skill.problems),
        }
        for name, entry in installed.items()
    ]


def pending_skills(home: Home) -> list[dict[str, Any]]:
    """Each posted skill, with the policy that it would have."""
    described = []
    for posted in posted_skills.pending(home.db):
        change = changes.of_replacement(home, posted.text)
        after = change.after if change else describe(posted.text, Ceiling(), home.config.privacy)
        effect = change and changes.effect_of(home, change)
        described.append(
            {
                **asdict(posted),
                **after.policy.settings(),
                "posted_as": posted.visibility,
                "can_leave": after.policy.describe(),
                "replaces": change is not None,
                "problems": list(after.skill.problems),
                "loosens": change.loosened if change else [],
                "tightens_units": effect.tightened + effect.tightened_for_good if effect else 0,
            }
        )
    return described


def _pinning(home: Home) -> dict[str, Any]:
    """A node's signal grows with the square root of the noise sources that it can count on."""
    states = Counter(peer["state"] for peer in peers.describe(home.db))
    listed, trusted = states.total() - states["pinned, not listed"], states["trusted"]
    colluders = home.config.federation.tolerated_colluders
    gain = math.sqrt(noise_sources(listed, colluders) / noise_sources(trusted, colluders))
    return {
        "listed": listed,
        "trusted": trusted,
        "signal_gain_if_all_pinned": round(gain, 2),
        "problem": unpinned_training(home),
    }


def unpinned_training(home: Home) -> str | None:
    """Why a member with a federated skill would decline every cycle for want of pins."""
    trains = any(skill.policy.sends_gradients for skill in home.skills().installed.values())
    return pinning_problem(home, peers.count_pinned(home.db)) if trains and membership.read(home.db) else None
