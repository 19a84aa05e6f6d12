-- The last checkpoint that was cosigned for each epoch of each member's ledger.
CREATE TABLE witnessed (origin TEXT PRIMARY KEY, identity BLOB NOT NULL, note TEXT NOT NULL) STRICT;
CREATE INDEX witnessed_by_identity ON witnessed (identity);

-- Every content message. Numbers follow the clock, so that they go on rising after a restore.
CREATE TABLE received (
    number INTEGER PRIMARY KEY,
    identity BLOB NOT NULL,
    sha256 BLOB NOT NULL,
    time TEXT NOT NULL,
    UNIQUE (identity, sha256)
) STRICT;
CREATE INDEX received_by_identity ON received (identity);
