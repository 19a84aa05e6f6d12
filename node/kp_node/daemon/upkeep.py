"""The daemon's local tasks."""

import logging
import threading
import time
from datetime import timedelta

from kp_node.boundary import ledger
from kp_node.erasure import forgetting
from kp_node.home import Home
from kp_node.ingest.assembly import assemble_due
from kp_node.store import facts, journal, journal_checks
from kp_node.store.expiry import Clock
from kp_runtime.supervisor import Progress

log = logging.getLogger(__name__)
_journal_log = logging.getLogger("kp_node.journal")

_HOUR = 3600
_LOGGED_AT_ONCE = 1000


class Upkeep:
    def __init__(self, home: Home, stop: threading.Event) -> None:
        self._home, self._stop = home, stop
        self._unit_clock, self._bytes_clock = Clock(home.db, "units"), Clock(home.db, "ledger bytes")

    def assemble(self, made_progress: Progress) -> None:
        pause = assemble_due(self._home)
        made_progress()
        self._stop.wait(pause)

    def apply_retention(self, made_progress: Progress) -> None:
        retention = self._home.config.retention
        if erased := forgetting.apply_retention(self._home, self._unit_clock):
            log.info("retention erased %d units", erased)
        made_progress()
        # Each erasure costs a local model, so a long retention is applied hourly; a new one, at once.
        due = time.monotonic() + min(_HOUR, timedelta(days=retention.days or 1).total_seconds() / 10)
        while not self._stop.wait(1) and time.monotonic() < due and self._home.config.retention == retention:
            forgetting.drop_cached(self._home)

    def log_journal(self, made_progress: Progress) -> None:
        """Log every entry for a SIEM, also those that commands made while the daemon was down."""
        db = self._home.db
        entries = list(journal.after(db, facts.read(db, "journal_logged") or 0, _LOGGED_AT_ONCE))
        for entry in entries:
            _journal_log.info(
                "%s: %s", entry.actor, entry.event, extra={"fields": {"journal": entry.to_dict()}}
            )
        if entries:
            facts.write(db, "journal_logged", entries[-1].number)
            journal_checks.advance_anchor(db, self._home.keys)
        made_progress()
        if len(entries) < _LOGGED_AT_ONCE:
            self._stop.wait(1)

    def drop_old_bytes(self, made_progress: Progress) -> None:
        kept_for = timedelta(days=self._home.config.ledger.keep_bytes_days)
        ledger.drop_bytes_before(self._home.db, self._bytes_clock.cutoff(kept_for))
        made_progress()
        self._stop.wait(_HOUR)
