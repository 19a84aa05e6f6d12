"""The ledger's entries, and what each one cost."""

import json
from collections.abc import Iterator
from typing import Any

from kp_node.boundary.accounting import epsilon_of
from kp_proto.errors import NotFoundError
from kp_runtime.database import Database

Entry = dict[str, Any]


def read_all(db: Database) -> Iterator[Entry]:
    for (text,) in db.execute("SELECT entry FROM ledger ORDER BY number"):
        yield json.loads(text)


def read(db: Database, number: int) -> tuple[Entry, bytes | None]:
    """An entry, and its exact bytes if they are still kept."""
    query = "SELECT entry, body FROM ledger LEFT JOIN ledger_bytes USING (number) WHERE number = ?"
    found = db.execute(query, (number,)).fetchall() if 0 < number < 2**63 else []
    if not found:
        raise NotFoundError(f"the ledger has no entry {number}: see `kp-node audit log`")
    return json.loads(found[0][0]), found[0][1]


def poll_counts(db: Database) -> dict[str, int]:
    return dict(db.execute("SELECT kind, sum(count) FROM polls GROUP BY kind").fetchall())


def epsilon_spent(db: Database) -> dict[str, float]:
    """For each skill, the most that any one of its privacy units has spent."""
    spent: dict[str, float] = {}
    for skill, delta, rho in db.execute(
        """SELECT skill, delta, max(spent) FROM privacy_units JOIN units ON privacy_unit = privacy_units.id
           WHERE spent > 0 GROUP BY 1, 2"""
    ).fetchall():
        spent[skill] = max(spent.get(skill, 0), round(epsilon_of(rho, delta), 6))
    return spent
