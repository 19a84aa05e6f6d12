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
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    name TEXT NOT NULL,
    text TEXT NOT NULL,
    visibility TEXT NOT NULL,
    posted_at TEXT NOT NULL,
    UNIQUE (agent, name)
) STRICT;
