"""Every matching entry as JSON or CSV, written as it is read."""

import csv
import json
from typing import TextIO

from kp_node.audit import selection
from kp_node.audit.entries import UNREADABLE, entry_of, record_of
from kp_node.audit.lines import line_of
from kp_node.audit.selection import Filter
from kp_runtime.database import Database
from kp_runtime.terminal import plain

_FORMULA_STARTS = frozenset("=+-@\uff1d\uff0b\uff0d\uff20")  # with their full-width forms
_COLUMNS = (
    *("entry", "time", "kind", "skill", "destination", "what", "bytes", "conversations", "epsilon", "rho"),
    *("cycle", "round", "state", "cause", "received_at", "sha256"),
)


def write_json(db: Database, wanted: Filter, file: TextIO) -> None:
    """A list of the entries themselves, oldest first and one on each line."""
    query = """SELECT number, CAST(entry AS BLOB) FROM ledger
               WHERE number IN (SELECT value FROM json_each(?)) ORDER BY number"""
    separator = "\n"
    file.write("[")
    for batch in selection.batches(db, wanted):
        for number, text in db.execute(query, (json.dumps(batch),)):
            if wanted.matches(record := record_of(text)):
                exact = record.kind != UNREADABLE and text.isascii()
                file.write(separator + (text.decode() if exact else json.dumps(entry_of(number, text))))
                separator = ",\n"
    file.write("\n]\n")


def write_csv(db: Database, wanted: Filter, file: TextIO) -> None:
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_COLUMNS)
    for listing in selection.listings(db, wanted):
        record, line = listing.record, line_of([listing])
        row = (
            *(line.last, line.time, line.kind, line.skill, line.destination, line.what, line.size),
            *(
                line.conversations,
                line.epsilon,
                record.charge and record.charge.rho,
                line.cycle,
                record.round,
            ),
            *(line.state.value, line.cause, listing.received_at, record.sha256),
        )
        writer.writerow([_as_text(cell) if isinstance(cell, str) else cell for cell in row])


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    if not cell.isprintable():
        cell = plain(cell)
    return f"'{cell}" if cell.lstrip()[:1] in _FORMULA_STARTS else cell
