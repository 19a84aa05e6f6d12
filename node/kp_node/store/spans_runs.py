"""Which run a trace belongs to.

A client that is instrumented by itself sends each call to the model as a trace, with the whole history. These
form a chain. A run's `tip` is where the next call attaches and a `gap` is an earlier call that has not come
yet. Each is taken once, by the trace nearest in time, so conversations that start alike stay apart. A call id
that one trace `issued` and another `quoted` proves one conversation even where the chain forks or is cut.
"""

from dataclasses import dataclass

from kp_node.intake.otlp.history import History
from kp_node.store.spans import UNIT_PREFIX, SpanTrace
from kp_runtime.database import Database

_LATEST = 2**63 - 1
_NEAREST = {"tip": "at <= ? ORDER BY at DESC", "gap": "at >= ? ORDER BY at"}


@dataclass(frozen=True)
class StoredRun:
    id: int
    unit_id: str | None
    """None once the unit is erased."""
    lineage: str
    joins: bool


def get(db: Database, run: int) -> StoredRun:
    [row] = db.execute("SELECT id, unit_id, lineage, joins FROM runs WHERE id = ?", (run,)).fetchall()
    return StoredRun(*row)


def place(db: Database, trace: SpanTrace, history: History | None, joins: bool) -> tuple[StoredRun, set[int]]:
    """Give the trace a run: one that it continues if it `joins`, else a new one of the same lineage.

    Also returns the other runs whose lineage this changed.
    """
    if history is None:
        return _settle(db, trace, _create(db, trace, None, joins=False)), set()
    at = min(history.start, _LATEST)
    relative, links = _follow_chain(db, history, at)
    if relative and joins and relative.joins:
        run = relative
    else:
        run = _create(db, trace, relative.lineage if relative else None, joins)
    links += [(mark, "issued") for mark in history.issued] + [(mark, "quoted") for mark in history.quoted]
    for mark, kind in links:
        _link(db, mark, kind, at, run.id)
    changed = _unite(db, run, history)
    return _settle(db, trace, get(db, run.id)), changed - {run.id}


def restrict_by(db: Database, run: int, skills: list[str]) -> None:
    for skill in skills:
        db.execute("INSERT OR IGNORE INTO run_skills VALUES (?, ?)", (skill, run))


def _follow_chain(
    db: Database, history: History, at: int
) -> tuple[StoredRun | None, list[tuple[bytes, str]]]:
    """The run that the history fits, and the links that the trace adds."""
    if run := _take(db, history.tip, "gap", at):
        return run, []
    links = [(history.tip, "tip")]
    for point in history.inherited:
        if run := _take(db, point, "tip", at):
            return run, links
        links.append((point, "gap"))
    return None, links


def _take(db: Database, mark: bytes, kind: str, at: int) -> StoredRun | None:
    query = f"SELECT at, run FROM run_links WHERE mark = ? AND kind = ? AND {_NEAREST[kind]} LIMIT 1"
    found = db.execute(query, (mark, kind, at)).fetchall()
    if not found and _was_passed_over(db, mark, at):
        # Its twin took its place before it came, so it takes the twin's, whatever the clock says.
        found = db.execute(query, (mark, kind, _LATEST if kind == "tip" else 0)).fetchall()
    for linked_at, run in found:
        db.execute(
            "DELETE FROM run_links WHERE (mark, kind, at, run) = (?, ?, ?, ?)", (mark, kind, linked_at, run)
        )
        _link(db, mark, "from", min(at, linked_at), run)
        _link(db, mark, "to", max(at, linked_at), run)
        return get(db, run)
    return None


def _was_passed_over(db: Database, mark: bytes, at: int) -> bool:
    """Whether two traces were joined at this point, one from before that time and one from after."""
    query = """SELECT 1 FROM (SELECT run FROM run_links WHERE mark = ?1 AND kind = 'to' AND at >= ?2 LIMIT 32)
               WHERE run IN (SELECT run FROM run_links WHERE mark = ?1 AND kind = 'from' AND at <= ?2
                             ORDER BY at DESC LIMIT 32)"""
    return bool(db.value(query, (mark, at)))


def _link(db: Database, mark: bytes, kind: str, at: int, run: int) -> None:
    db.execute("INSERT OR IGNORE INTO run_links VALUES (?, ?, ?, ?)", (mark, kind, at, run))


def _unite(db: Database, run: StoredRun, history: History) -> set[int]:
    query = "SELECT DISTINCT lineage FROM run_links JOIN runs ON id = run WHERE mark = ? AND kind = ?"
    wanted = [(mark, "quoted") for mark in history.issued] + [(mark, "issued") for mark in history.quoted]
    related = [lineage for link in wanted for (lineage,) in db.execute(query, link).fetchall()]
    kept, *others = dict.fromkeys([*related, run.lineage])
    rename = "UPDATE runs SET lineage = ? WHERE lineage = ? RETURNING id"
    return {id_ for lineage in others for (id_,) in db.execute(rename, (kept, lineage)).fetchall()}


def _create(db: Database, trace: SpanTrace, lineage: str | None, joins: bool) -> StoredRun:
    unit_id = UNIT_PREFIX + trace.trace_id
    taken = "SELECT 1 FROM units WHERE id = ?1 UNION ALL SELECT 1 FROM runs WHERE unit_id = ?1"
    while db.value(taken, (unit_id,)):
        unit_id += f"-{trace.key.hex()[:12]}"
    # A file that the operator loads may hold what an agent has sent too, and that has one budget.
    lineage = lineage or db.value(
        """SELECT lineage FROM span_traces JOIN runs ON runs.id = run
           WHERE trace_id = ? AND (owner IS NULL OR ? IS NULL)""",
        (trace.trace_id, trace.owner),
    )
    lineage = lineage or f"otel:{trace.key.hex()[:32]}"
    id_ = db.value("INSERT INTO runs VALUES (NULL, ?, ?, ?) RETURNING id", (unit_id, lineage, joins))
    return StoredRun(id_, unit_id, lineage, joins)


def _settle(db: Database, trace: SpanTrace, run: StoredRun) -> StoredRun:
    db.execute("UPDATE span_traces SET run = ? WHERE id = ?", (run.id, trace.id))
    return run
