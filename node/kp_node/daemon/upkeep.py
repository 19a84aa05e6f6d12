"""The daemon's local tasks."""

import logging
import threading
import time
from datetime import UTC, datetime, timedelta

from kp_node.boundary import ledger
from kp_node.daemon.supervisor import Progress
from kp_node.erasure import forgetting
from kp_node.home import Home
from kp_node.ingest.assembly import assemble_due

log = logging.getLogger(__name__)

_HOUR = 3600


class Upkeep:
    def __init__(self, home: Home, stop: threading.Event) -> None:
        self._home, self._stop = home, stop

    def assemble(self, made_progress: Progress) -> None:
        pause = assemble_due(self._home)
        made_progress()
        self._stop.wait(pause)

    def apply_retention(self, made_progress: Progress) -> None:
        retention = self._home.config.retention
        if erased := forgetting.apply_retention(self._home):
            log.info("retention erased %d units", erased)
        made_progress()
        # Each erasure costs a local model, so a long retention is applied hourly; a new one, at once.
        due = time.monotonic() + min(_HOUR, timedelta(days=retention.days or 1).total_seconds() / 10)
        while not self._stop.wait(1) and time.monotonic() < due and self._home.config.retention == retention:
            forgetting.drop_cached(self._home)

    def drop_old_bytes(self, made_progress: Progress) -> None:
        kept_for = timedelta(days=self._home.config.ledger.keep_bytes_days)
        ledger.drop_bytes_before(self._home.db, datetime.now(UTC) - kept_for)
        made_progress()
        self._stop.wait(_HOUR)
