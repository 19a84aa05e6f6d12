"""The operator's way on from a lost or damaged ledger, budget or journal."""

from pathlib import Path

from kp_node.boundary import anchor
from kp_node.home import DATABASE, ENCODER, Home, create_database, is_initialised
from kp_node.store import journal
from kp_node.store.journal_checks import resolve_journal
from kp_proto.errors import ValidationError


def resolve(path: Path) -> bool:
    """Returns whether the ledger needed a new epoch."""
    if lost := is_initialised(path) and not (path / DATABASE).exists():
        create_database(path, path / ENCODER)
    home = Home(path)
    journal_resolved = resolve_journal(home.db, home.keys)
    if not lost and anchor.why_stopped(home) is None:
        if journal_resolved:
            return False
        raise ValidationError("sharing is not stopped, so there is nothing to resolve")
    reason = "the database was lost" if lost else "the operator went on after a fault in the record"
    anchor.open_epoch(home, reason)
    journal.record(home.db, "resolved", reason, {})
    return True
