"""What came in no known format, so that `status` can name it."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from kp_node.store import facts
from kp_proto.limits import MAX_UNKNOWN_NAMES
from kp_runtime.database import Database

_FILES, _SPANS, _OTHERS = "unknown_files", "unknown_spans", "(other)"


def note_files(db: Database, files: Collection[str]) -> None:
    """The newest are kept."""
    if files:
        with db.transaction():
            earlier = [name for name in facts.read(db, _FILES) or [] if name not in files]
            facts.write(db, _FILES, [*earlier, *files][-MAX_UNKNOWN_NAMES:])


def note_spans(db: Database, counts: Counter[str]) -> None:
    if counts:
        with db.transaction():
            total = Counter(facts.read(db, _SPANS) or {})
            for name, count in counts.items():
                total[name if name in total or len(total) < MAX_UNKNOWN_NAMES else _OTHERS] += count
            facts.write(db, _SPANS, dict(total.most_common()))


def describe(db: Database) -> dict[str, Any]:
    return {"files": facts.read(db, _FILES) or [], "spans": facts.read(db, _SPANS) or {}}
