"""Single values that the node remembers, as JSON."""

import json
from typing import Any

from kp_runtime.database import Database


def read(db: Database, name: str) -> Any:
    stored = db.value("SELECT value FROM facts WHERE name = ?", (name,))
    return None if stored is None else json.loads(stored)


def write(db: Database, name: str, value: object) -> None:
    db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))


def encoder_id(db: Database) -> str:
    return str(db.value("SELECT value FROM facts WHERE name = 'encoder'"))


def set_encoder_id(db: Database, id_: str) -> None:
    db.execute("INSERT OR REPLACE INTO facts VALUES ('encoder', ?)", (id_,))
