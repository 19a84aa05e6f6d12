"""The journal of the operator's decisions, for a period."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kp_runtime.database import Database


@dataclass(frozen=True)
class Decision:
    time: str
    event: str
    subject: str
    detail: dict[str, Any]

    @property
    def particulars(self) -> str:
        given = ((name.replace("_", " "), value) for name, value in self.detail.items() if value is not None)
        return ", ".join(f"{name} {value}" for name, value in given)


def newest_first(db: Database, since: str | None = None, until: str | None = None) -> Iterator[Decision]:
    for time, event, subject, detail in db.execute(
        "SELECT time, event, subject, detail FROM journal WHERE time >= ? AND time < ? ORDER BY number DESC",
        (since or "", until or "~"),
    ):
        yield Decision(time, event, subject, json.loads(detail))
