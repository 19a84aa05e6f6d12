"""A local record of the operator's decisions. It never leaves."""

import json
from collections.abc import Mapping

from kp_proto.clock import timestamp
from kp_runtime.database import Database


def record(db: Database, event: str, subject: str, detail: Mapping[str, object]) -> None:
    db.execute(
        "INSERT INTO journal (time, event, subject, detail) VALUES (?, ?, ?, ?)",
        (timestamp(), event, subject, json.dumps(detail)),
    )


def size(db: Database) -> int:
    return int(db.value("SELECT coalesce(max(number), 0) FROM journal"))
