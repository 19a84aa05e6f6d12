"""The node's metrics and readiness. A label is a fixed word or the name of a model or an installed skill."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from datetime import datetime
from functools import partial

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from kp_node.admin.status import node_status
from kp_node.base import ports
from kp_node.home import Home
from kp_proto import limits
from kp_runtime import operations
from kp_runtime.supervisor import Supervisor

_NEEDED_BY_AGENTS = ("assembling", "retention", "housekeeping")


def serving(home: Home, supervisor: Supervisor) -> AbstractContextManager[int]:
    settings = home.config.operations
    metrics, problems = partial(_metrics, home, supervisor), partial(_problems, home, supervisor)
    return operations.serving(settings.host, settings.port or 0, metrics, problems)


def _problems(home: Home, supervisor: Supervisor) -> list[str]:
    """Whether agents can be served. An absent coordinator does not stop that."""
    problems = [f"the task {name} is failing" for name in _NEEDED_BY_AGENTS if name in supervisor.failing]
    if ports.read(home.path) is None:
        problems.append("the API is not listening")
    if shutil.disk_usage(home.path).free < limits.MAX_RECORD_BYTES:
        problems.append("the disk is full")
    return problems


def _metrics(home: Home, supervisor: Supervisor) -> Iterator[Metric]:
    state, installed = node_status(home), home.skills().installed
    reached = state["coordinator_reached_at"]
    for name, meaning, value in (
        ("units_without_skill", "Units that match no installed skill", state["units_without_skill"]),
        ("waiting_spans", "Spans that are not yet part of a trace", state["waiting_spans"]),
        ("ledger_entries", "Entries in the ledger", state["ledger"]["entries"]),
        ("ledger_witnessed_entries", "Entries under a cosigned checkpoint", state["ledger"]["witnessed"]),
        ("outbox_messages", "Messages that wait for the coordinator", state["outbox"]),
        ("pool_entries", "Entries in the mirror of the pool", state["pool"]),
        ("trusted_peers", "Members that are pinned", state["peers"]["trusted"]),
        ("sharing_paused", "1 while the operator has paused sharing", state["paused"]),
        ("sharing_stopped", "1 while a fault in the record stops sharing", bool(state["stopped"])),
        ("disk_free_bytes", "Free space for the node's folder", shutil.disk_usage(home.path).free),
        (
            "coordinator_reached_timestamp_seconds",
            "When the coordinator last answered",
            datetime.fromisoformat(reached).timestamp() if reached else 0,
        ),
    ):
        yield GaugeMetricFamily(f"kp_node_{name}", meaning, float(value))
    spent = {skill: value for skill, value in state["epsilon_spent"].items() if skill in installed}
    yield _by("units", "Stored units", "privacy_level", state["units"])
    yield _by("epsilon_spent", "The most that any conversation has spent", "skill", spent)
    yield _by("model_version", "The shared model held", "model", state["shared_models"])
    yield from supervisor.metrics("kp_node")


def _by(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"kp_node_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([str(key)], float(value))
    return family
