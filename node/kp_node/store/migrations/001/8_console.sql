-- Sign-in codes and sessions. Each is 128 random bits or more, and only its SHA-256 is kept.
CREATE TABLE console_codes (digest BLOB PRIMARY KEY, expires_at TEXT NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE console_sessions (
    digest BLOB PRIMARY KEY,
    started_at TEXT NOT NULL,
    seen_at TEXT NOT NULL,
    notice TEXT                           -- what its next page should say was done
) STRICT, WITHOUT ROWID;

-- How each version of a shared model did on this node's held-out traces. It never leaves.
CREATE TABLE accuracy (
    skill TEXT,
    version INTEGER,
    measured_at TEXT NOT NULL,
    examples INTEGER NOT NULL,
    local REAL NOT NULL,
    shared REAL NOT NULL,
    mixed REAL NOT NULL,
    PRIMARY KEY (skill, version)
) STRICT, WITHOUT ROWID;
