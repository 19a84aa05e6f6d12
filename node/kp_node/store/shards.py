"""The search index is split into tables of a few thousand units, so that erasure rewrites only some."""

from kp_runtime.database import Database

SHARD_UNITS = 16_384


def shard_of(seq: int) -> int:
    return seq // SHARD_UNITS


def exists(db: Database, shard: int) -> bool:
    return bool(db.value("SELECT 1 FROM pragma_table_info(?)", (f"vectors_{shard}",)))


def existing(db: Database) -> set[int]:
    query = "SELECT substr(name, 9) FROM sqlite_schema WHERE name GLOB 'vectors_[0-9]*'"
    return {int(number) for (number,) in db.execute(query)}
