"""Which run a trace belongs to.

A client that is instrumented by itself sends each call to the model as a trace, with the whole history. A
trace belongs with another when it inherited a point that the other reached. Traces that only inherited the
same points, as with the examples in a prompt, stay apart. Neither times nor the order of arrival play a part.
"""

from dataclasses import dataclass

from kp_node.intake.otlp.history import Points
from kp_node.store.spans import UNIT_PREFIX, SpanTrace
from kp_runtime.database import Database

_AT_POINT = "SELECT run, lineage FROM run_points JOIN runs ON id = run WHERE mark = ? AND kind = ?"
_MAX_CANDIDATES = 32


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


def place(db: Database, trace: SpanTrace, points: Points | None, joins: bool) -> tuple[StoredRun, set[int]]:
    """Give the trace a run: one that it belongs with if it `joins`, else a new one of the same lineage.

    Also returns the other runs whose lineage this changed.
    """
    if points is None:
        return _settle(db, trace, _create(db, trace, None, joins=False)), set()
    wanted = [*((point, "tip") for point in points.inherited), *((point, "gap") for point in points.reached)]
    relatives = {run: lineage for link in wanted for run, lineage in db.execute(_AT_POINT, link)}
    newest = (get(db, run) for run in sorted(relatives)[-_MAX_CANDIDATES:] if joins)
    run = next((each for each in newest if each.joins and _is_in_line(db, each, points)), None)
    run = run or _create(db, trace, relatives[min(relatives)] if relatives else None, joins)
    db.sql.conn.executemany(
        "INSERT OR IGNORE INTO run_points VALUES (?, ?, ?)",
        [
            *((point, "tip", run.id) for point in points.reached),
            *((point, "gap", run.id) for point in points.inherited),
        ],
    )
    rename = "UPDATE runs SET lineage = ? WHERE lineage = ? RETURNING id"
    others = set(relatives.values()) - {run.lineage}
    changed = {id_ for lineage in others for (id_,) in db.execute(rename, (run.lineage, lineage)).fetchall()}
    return _settle(db, trace, run), changed


def restrict_by(db: Database, run: int, skills: list[str]) -> None:
    for skill in skills:
        db.execute("INSERT OR IGNORE INTO run_skills VALUES (?, ?)", (skill, run))


def _is_in_line(db: Database, run: StoredRun, points: Points) -> bool:
    """Whether the trace is a call that the run lacks. A fork becomes a run of its own."""
    stored = db.execute("SELECT mark, kind FROM run_points WHERE run = ?", (run.id,)).fetchall()
    theirs, own = {mark for mark, _ in stored}, {*points.inherited, *points.reached}
    is_repeat = not set(stored).isdisjoint((point, "tip") for point in points.reached)
    return not is_repeat and (theirs <= own or own <= theirs)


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
