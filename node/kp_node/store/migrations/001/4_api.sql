CREATE TABLE api_keys (
    digest BLOB PRIMARY KEY,              -- SHA-256 of the key, which has 256 random bits
    prefix TEXT NOT NULL UNIQUE,          -- its first characters, by which the operator names it
    agent TEXT NOT NULL,
    skill TEXT,
    created_at TEXT NOT NULL,
    revoked_at TEXT
) STRICT, WITHOUT ROWID;

-- Which unit an Idempotency-Key stored. Clients derive the key from the content, so it goes with the unit.
CREATE TABLE idempotency_keys (
    seq INTEGER PRIMARY KEY REFERENCES units ON DELETE CASCADE,
    key BLOB NOT NULL UNIQUE              -- a hash of the agent and the key
) STRICT;

-- Agents' verdicts on units. They never leave.
CREATE TABLE votes (
    seq INTEGER REFERENCES units ON DELETE CASCADE,
    agent TEXT,
    valid INTEGER NOT NULL,
    feedback TEXT,
    PRIMARY KEY (seq, agent)
) STRICT;

-- Skills that agents posted. No policy reads this table.
CREATE TABLE posted_skills (
    id TEXT PRIMARY KEY,                  -- a hash of the agent and the text
    agent TEXT NOT NULL,
    name TEXT NOT NULL,
    text TEXT NOT NULL,
    visibility TEXT NOT NULL,
    posted_at TEXT NOT NULL
) STRICT;

-- Rises when a trace that may have shaped a skill's advice no longer may, so that a running daemon
-- drops the local model that it holds in memory. A name that the operator did not install came from the
-- trace and must go with it, so such skills share the empty name.
CREATE TABLE withdrawals (skill TEXT PRIMARY KEY, count INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE TRIGGER withdrawn_by_erasure AFTER DELETE ON units
WHEN old.skill IS NOT NULL AND old.privacy_unit IS NOT NULL AND (old.visibility != 'private' OR old.owner IS NULL)
BEGIN
    INSERT INTO withdrawals VALUES (coalesce((SELECT name FROM skills WHERE name = old.skill), ''), 1)
    ON CONFLICT DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER withdrawn_by_change AFTER UPDATE OF skill, visibility ON units
WHEN old.skill IS NOT NULL AND old.privacy_unit IS NOT NULL
    AND (new.skill IS NOT old.skill OR (new.visibility = 'private' AND old.visibility != 'private'))
BEGIN
    INSERT INTO withdrawals VALUES (coalesce((SELECT name FROM skills WHERE name = old.skill), ''), 1)
    ON CONFLICT DO UPDATE SET count = count + 1;
END;
