-- Its figures came from conversations that the shared model had trained on.
DROP TABLE accuracy;

-- How advice did on a skill's newest conversations, before any model had trained on them. It never leaves.
CREATE TABLE scores (
    number INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL,        -- its privacy unit
    skill TEXT NOT NULL,
    score TEXT NOT NULL,                  -- JSON that holds counts alone: see advice/scoring.py
    UNIQUE (conversation, skill)
) STRICT;
CREATE INDEX scores_by_skill ON scores (skill);

-- The last trace of each skill that scoring has passed. The name of a skill that is not installed came from
-- a trace, and so goes with the last of them.
CREATE TABLE scored_through (skill TEXT PRIMARY KEY, seq INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TRIGGER scoring_ends_with_its_skill AFTER DELETE ON unit_counts
WHEN NOT EXISTS (SELECT 1 FROM unit_counts WHERE skill = old.skill)
BEGIN DELETE FROM scored_through WHERE skill = old.skill; END;

-- A skill's latest experiment.
CREATE TABLE experiments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    skill TEXT NOT NULL UNIQUE,
    share REAL NOT NULL,                  -- of conversations from which advice is withheld
    secret BLOB NOT NULL,                 -- decides which
    started_at TEXT NOT NULL,
    stopped_at TEXT
) STRICT;

-- The conversations that asked for advice during an experiment, and what their traces say of them.
CREATE TABLE participants (
    key BLOB,                             -- as in `privacy_units`
    experiment INTEGER REFERENCES experiments ON DELETE CASCADE,
    arm TEXT NOT NULL,
    measured_on TEXT,                     -- the state of its traces when `results` was read from them
    results TEXT,                         -- JSON that holds counts alone: see advice/experiments.py
    PRIMARY KEY (key, experiment)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER evidence_goes_with_its_trace AFTER DELETE ON units WHEN old.privacy_unit IS NOT NULL
BEGIN
    DELETE FROM scores WHERE conversation = old.privacy_unit;
    DELETE FROM participants WHERE key IN (
        SELECT key FROM privacy_units WHERE id = old.privacy_unit OR merged_into = old.privacy_unit);
END;

CREATE TRIGGER score_goes_when_its_trace_moves AFTER UPDATE OF skill, privacy_unit, visibility ON units
WHEN new.skill IS NOT old.skill OR new.privacy_unit IS NOT old.privacy_unit
    OR (new.visibility = 'private' AND old.visibility != 'private' AND new.owner IS NOT NULL)
BEGIN DELETE FROM scores WHERE conversation = old.privacy_unit; END;
