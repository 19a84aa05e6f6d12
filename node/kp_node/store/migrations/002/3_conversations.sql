-- Keyed hashes that lead to a conversation: of its tool calls, and of ids that it is known by besides its own.
-- Like the tables below, they outlive its text. `privacy_unit` may since have been merged into another.
CREATE TABLE conversation_marks (
    mark BLOB, privacy_unit INTEGER REFERENCES privacy_units, PRIMARY KEY (mark, privacy_unit)
) STRICT, WITHOUT ROWID;

-- The people whom conversations are about.
CREATE TABLE subjects (
    key BLOB, privacy_unit INTEGER REFERENCES privacy_units, PRIMARY KEY (key, privacy_unit)
) STRICT, WITHOUT ROWID;

-- Records that named no conversation. Those of one chain each continue the one before, word for word.
CREATE TABLE histories (
    path BLOB,                            -- see store/histories.py
    chain INTEGER REFERENCES privacy_units,
    is_last INTEGER NOT NULL,             -- whether a longer record may still continue it
    first_call BLOB,                      -- the mark of its first call that has a provider's id
    sender BLOB,                          -- a keyed hash of its agent; null for the operator
    level TEXT,                           -- its own label, if it has one
    visibility TEXT,
    PRIMARY KEY (path, chain)
) STRICT, WITHOUT ROWID;

-- What restricts a conversation besides its stored traces. `erased_level` and `erased_visibility` hold the
-- strictest of these. On both scales, a stricter value sorts later.
CREATE TABLE restrictions (
    privacy_unit INTEGER REFERENCES privacy_units,
    -- The skill whose --apply-to-stored lifts it: '*' for any, and empty for a trace's own label, which stays.
    lifted_by TEXT,
    level TEXT,
    visibility TEXT,
    PRIMARY KEY (privacy_unit, lifted_by, level, visibility)
) STRICT, WITHOUT ROWID;

-- Aggregated without the network opens no channel, and so counts as private.
CREATE TRIGGER restriction_added AFTER INSERT ON restrictions
BEGIN
    UPDATE privacy_units SET
        revision = revision + 1,
        erased_level = max(
            erased_level, iif(new.level = 'aggregated' AND new.visibility != 'network', 'private', new.level)),
        erased_visibility = max(erased_visibility, new.visibility)
    WHERE id = new.privacy_unit;
END;

CREATE TRIGGER settings_outlive_their_trace AFTER DELETE ON units WHEN old.privacy_unit IS NOT NULL
BEGIN
    INSERT OR IGNORE INTO restrictions
    SELECT old.privacy_unit, coalesce((SELECT name FROM skills WHERE name = old.skill), '*'),
           old.privacy_level, old.visibility
    UNION ALL
    SELECT old.privacy_unit, '', old.own_privacy_level, old.own_visibility WHERE old.own_visibility IS NOT NULL;
END;

-- Format 1 did not keep whether an erased trace had asked for its settings itself, so they all stay.
INSERT INTO restrictions
SELECT id, '', erased_level, erased_visibility FROM privacy_units
WHERE (erased_level, erased_visibility) != ('aggregated', 'network');

-- Traces that are private because the node could not be sure of them.
CREATE TABLE doubts (seq INTEGER PRIMARY KEY REFERENCES units ON DELETE CASCADE, reason TEXT NOT NULL) STRICT;

-- Format 1 joined calls by nearness in time. Where several runs met at one point of their histories, a call
-- and its label may have gone to the wrong one.
INSERT INTO doubts
SELECT DISTINCT seq, 'history' FROM run_links JOIN runs ON runs.id = run JOIN units ON units.id = unit_id
WHERE lineage LIKE 'otel:%' AND mark IN (
    SELECT mark FROM run_links JOIN runs ON runs.id = run WHERE kind IN ('tip', 'gap', 'from', 'to')
    GROUP BY mark HAVING count(DISTINCT lineage) > 1 AND max(kind != 'tip'));
UPDATE units SET privacy_level = 'private', own_privacy_level = 'private',
                 own_visibility = coalesce(own_visibility, 'network')
WHERE seq IN (SELECT seq FROM doubts);

-- Where the calls of a run end (`tip`), and what they had behind them (`gap`).
CREATE TABLE run_points (
    mark BLOB, kind TEXT, run INTEGER REFERENCES runs, PRIMARY KEY (mark, kind, run)
) STRICT, WITHOUT ROWID;
CREATE INDEX run_points_by_run ON run_points (run);
INSERT OR IGNORE INTO run_points SELECT mark, kind, run FROM run_links WHERE kind IN ('tip', 'gap');
DROP TABLE run_links;

-- The traces up to this one have yet to be joined, which takes the node's keys: see store/conversations.py.
INSERT INTO facts SELECT 'unjoined_through', max(seq) FROM units HAVING max(seq) IS NOT NULL;
