"""One printable HTML file about a period. Its size does not grow with the ledger's."""

from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2

from kp_node.audit import entries, lines, selection, verification, wording
from kp_node.audit.entries import Total
from kp_node.audit.selection import Filter
from kp_node.audit.states import State
from kp_node.boundary import ledger
from kp_node.home import Home
from kp_node.store import journal, membership, peers
from kp_proto.limits import MAX_REPORT_ROWS
from kp_runtime.database import Database
from kp_runtime.files import writing_private
from kp_runtime.terminal import plain


def write_report(
    home: Home, path: Path, since: str | None = None, until: str | None = None, *, act: bool = True
) -> bool:
    """Verify the ledger and write the report, whatever the verdict. Returns whether the record is intact."""
    db, wanted = home.db, Filter(since, until)
    # Opened first, so that a wrong path is refused before a long verification.
    with writing_private(path) as file:
        verdict = verification.verify(home, act=act)
        totals, states = _totals(db, wanted)
        journal.record(db, "ledger exported", "report", {"since": since, "until": until})
        decisions = journal.newest_first(db, since, until)
        page = _template().render(
            period=wanted,
            verdict=verdict,
            joined=membership.read(db),
            root=ledger.frontier(db, verdict["entries"]).root().hex(),
            policies={name: skill.policy for name, skill in home.skills().installed.items()},
            spent=entries.epsilon_spent(db),
            pinned=sum(peer["state"] == "trusted" for peer in peers.describe(db)),
            colluders=home.config.federation.tolerated_colluders,
            totals=totals,
            states={state: states[state] for state in State if states[state]},
            page=lines.page(db, wanted, limit=MAX_REPORT_ROWS),
            polls=entries.poll_counts(db),
            decisions=list(islice(decisions, MAX_REPORT_ROWS)),
            older_decisions=sum(1 for _ in decisions),
            most=MAX_REPORT_ROWS,
        )
        file.write(page.encode())
    return bool(verdict["ok"])


def _totals(db: Database, wanted: Filter) -> tuple[list[Total], Counter[State]]:
    """From the entries themselves, since verification does not vouch for a summary."""
    totals: dict[tuple[str, str], Total] = {}
    states: Counter[State] = Counter()
    for listing in selection.listings(db, wanted):
        record = listing.record
        if (total := totals.get(key := (record.kind, record.skill or ""))) is None:
            total = totals[key] = Total(record.kind, record.skill)
        total.entries += 1
        total.size += record.size
        total.last_at = record.time
        states[listing.state] += 1
    return [totals[key] for key in sorted(totals)], states


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kp_node.audit"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=plain,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: dict[str, Any] = {"size": wording.size_of, "time": wording.time_of, "number": "{:,}".format}
    environment.filters |= filters
    return environment.get_template("report.html", globals={"wording": wording})
