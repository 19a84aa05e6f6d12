-- What became a unit: one OpenTelemetry trace, or several that each repeat one conversation's history.
CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    unit_id TEXT UNIQUE,                  -- null once the unit is erased
    lineage TEXT NOT NULL,                -- stands for the conversation's id where the spans give none
    joins INTEGER NOT NULL                -- whether it is made of calls to a model alone, and so may go on
) STRICT;
CREATE INDEX runs_by_lineage ON runs (lineage);

-- Keyed hashes of what was said, by which a trace finds its run. They outlive the text, as budgets do.
CREATE TABLE run_links (
    mark BLOB, kind TEXT, at INTEGER, run INTEGER REFERENCES runs, PRIMARY KEY (mark, kind, at, run)
) STRICT, WITHOUT ROWID;

-- The skills that restrict a run besides the one that it is filed under.
CREATE TABLE run_skills (
    skill TEXT, run INTEGER REFERENCES runs, PRIMARY KEY (skill, run)
) STRICT, WITHOUT ROWID;

-- The spans that one sender gave one trace id.
CREATE TABLE span_traces (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    trace_id TEXT NOT NULL,
    owner TEXT,
    key BLOB NOT NULL UNIQUE,             -- a keyed hash of the two
    arrived_at TEXT NOT NULL,
    journal INTEGER NOT NULL,             -- the journal's last entry then
    rules TEXT NOT NULL,                  -- and node.toml's rules then
    rooted INTEGER NOT NULL DEFAULT 0,
    labelled INTEGER NOT NULL DEFAULT 0,  -- whether a span has a kp. attribute of its own
    size INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL DEFAULT 0,  -- rises with every new span
    last_span REAL NOT NULL,              -- seconds since 1970, as is `due`
    due REAL,                             -- null when its unit holds every span
    run INTEGER REFERENCES runs
) STRICT;
CREATE INDEX span_traces_by_trace_id ON span_traces (trace_id);
CREATE INDEX span_traces_by_due ON span_traces (due) WHERE due IS NOT NULL;
CREATE INDEX span_traces_by_run ON span_traces (run);

CREATE TABLE spans (
    trace INTEGER NOT NULL REFERENCES span_traces ON DELETE CASCADE,
    digest BLOB NOT NULL,
    json TEXT NOT NULL,
    UNIQUE (trace, digest)
) STRICT;

-- Keyed hashes of erased traces and conversations, so that a late span does not bring one back.
CREATE TABLE erased_spans (key BLOB PRIMARY KEY, at REAL NOT NULL) STRICT, WITHOUT ROWID;

CREATE TRIGGER spans_go_with_their_unit AFTER DELETE ON units
BEGIN
    INSERT OR IGNORE INTO erased_spans
        SELECT key, last_span FROM span_traces WHERE run = (SELECT id FROM runs WHERE unit_id = old.id);
    DELETE FROM span_traces WHERE run = (SELECT id FROM runs WHERE unit_id = old.id);
    UPDATE runs SET unit_id = NULL WHERE unit_id = old.id;
END;

CREATE INDEX journal_by_subject ON journal (subject);

-- Tightening any skill of a run applies at once. On both scales, a stricter value sorts later.
CREATE TRIGGER other_skill_tightened AFTER INSERT ON journal WHEN new.event IN ('policy', 'skill removed')
BEGIN
    UPDATE units SET
        privacy_level = max(privacy_level, coalesce(json_extract(new.detail, '$.privacy_level'), 'private')),
        visibility = max(visibility, coalesce(json_extract(new.detail, '$.visibility'), visibility))
    WHERE id IN (SELECT unit_id FROM run_skills JOIN runs ON id = run WHERE skill = new.subject);
    UPDATE privacy_units SET
        epsilon = min(epsilon, coalesce(json_extract(new.detail, '$.epsilon'), epsilon)),
        delta = min(delta, coalesce(json_extract(new.detail, '$.delta'), delta))
    WHERE id IN (
        SELECT privacy_unit FROM run_skills JOIN runs ON runs.id = run JOIN units ON units.id = unit_id
        WHERE run_skills.skill = new.subject
    );
END;
