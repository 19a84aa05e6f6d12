-- An organisation's KP-REP, in hundredths. An account outlives a revocation, and passes to the next member
-- with the same name or identity.
CREATE TABLE accounts (id INTEGER PRIMARY KEY, points INTEGER NOT NULL DEFAULT 0);

-- The history. An award is taken back by a row with the opposite points.
CREATE TABLE awards (
    id INTEGER PRIMARY KEY,
    account INTEGER NOT NULL REFERENCES accounts,
    time TEXT NOT NULL,
    reason TEXT NOT NULL,
    subject BLOB NOT NULL,
    points INTEGER NOT NULL
);
CREATE INDEX awards_account ON awards (account);
CREATE INDEX awards_subject ON awards (account, subject, reason, points);

-- The secret keys validators' pseudonyms.
CREATE TABLE pool (epoch BLOB NOT NULL, secret BLOB NOT NULL);
INSERT INTO pool VALUES (randomblob(8), randomblob(32));

-- A subject is a hash of what an entry says, whatever its id, date and figures. Awards, votes and blocks go
-- by subject. `source` is a generated pattern's skill and stages, or authored text; `content` is what mirrors
-- get. An entry in which nobody has a part keeps its row, with no name, source or content.
CREATE TABLE pool_entries (
    id TEXT PRIMARY KEY,
    origin TEXT NOT NULL CHECK (origin IN ('release', 'unit', 'skill')),
    subject BLOB NOT NULL,
    change INTEGER NOT NULL UNIQUE,
    day TEXT NOT NULL,
    name TEXT,
    source BLOB,
    content TEXT NOT NULL DEFAULT ''
);
CREATE INDEX pool_entries_subject ON pool_entries (subject);
CREATE INDEX pool_entries_held ON pool_entries (change) WHERE name IS NOT NULL;

-- What each member gave to each entry. The figures are totals over its releases, and 0 for authored text.
CREATE TABLE pool_parts (
    entry TEXT NOT NULL REFERENCES pool_entries,
    account INTEGER NOT NULL REFERENCES accounts,
    size INTEGER NOT NULL,
    reward_eligible INTEGER NOT NULL,
    domain TEXT NOT NULL,
    uses INTEGER NOT NULL,
    rated_uses INTEGER NOT NULL,
    successes REAL NOT NULL,
    timed_uses INTEGER NOT NULL,
    total_ms REAL NOT NULL,
    PRIMARY KEY (entry, account)
);
CREATE INDEX pool_parts_account ON pool_parts (account, size);

-- These two tell a repeated call from a new one.
CREATE TABLE pool_receipts (
    account INTEGER NOT NULL REFERENCES accounts,
    message BLOB NOT NULL,
    PRIMARY KEY (account, message)
) WITHOUT ROWID;
CREATE TABLE pool_former_parts (
    entry TEXT NOT NULL REFERENCES pool_entries,
    account INTEGER NOT NULL REFERENCES accounts,
    PRIMARY KEY (entry, account)
) WITHOUT ROWID;

-- A vote is overruled when the operator lifts the block that it asked for.
CREATE TABLE pool_votes (
    subject BLOB NOT NULL,
    account INTEGER NOT NULL REFERENCES accounts,
    valid INTEGER NOT NULL,
    overruled INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (subject, account)
) WITHOUT ROWID;

CREATE TABLE pool_blocks (
    subject BLOB PRIMARY KEY,
    state TEXT NOT NULL CHECK (state IN ('quarantined', 'removed'))
) WITHOUT ROWID;
