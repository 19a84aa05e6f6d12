-- A row starts as an invitation, and enrolment fills in its keys. Certificates are DER.
CREATE TABLE members (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL COLLATE NOCASE,
    invitation BLOB NOT NULL UNIQUE,
    invitation_expires_at TEXT NOT NULL,
    identity BLOB,
    certificate BLOB UNIQUE,
    flower_key BLOB,
    enrolled_at TEXT,
    revoked_at TEXT,
    account INTEGER REFERENCES accounts,
    -- A member is known by its TLS key, so that a renewed certificate needs no change here.
    tls_key BLOB,
    -- What it had before its last rotation, so that a node that lost our answer can ask again.
    previous_tls_key BLOB,
    previous_identity BLOB
);
CREATE UNIQUE INDEX members_name ON members (name) WHERE revoked_at IS NULL;
CREATE UNIQUE INDEX members_identity ON members (identity) WHERE revoked_at IS NULL;
CREATE UNIQUE INDEX members_flower_key ON members (flower_key) WHERE revoked_at IS NULL;

-- Tool lists are JSON.
CREATE TABLE models (name TEXT PRIMARY KEY, tools TEXT NOT NULL);
CREATE TABLE model_versions (
    model TEXT NOT NULL REFERENCES models,
    version INTEGER NOT NULL,
    published_at TEXT NOT NULL,
    tools TEXT NOT NULL,
    encoder TEXT NOT NULL,
    weights BLOB NOT NULL,
    -- `parent` is the version that a plain rollback returns to.
    parent INTEGER,
    note TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (model, version)
);

-- The queue of cycles, and their history. One that stopped early has both a report and an error.
CREATE TABLE cycles (
    id INTEGER PRIMARY KEY,
    model TEXT NOT NULL REFERENCES models,
    rounds INTEGER,
    requested_at TEXT NOT NULL,
    started_at TEXT,
    finished_at TEXT,
    progress TEXT,
    report TEXT,
    error TEXT
);
CREATE INDEX cycles_open ON cycles (id) WHERE finished_at IS NULL;

-- Rises whenever a member's Sync would get another answer.
CREATE TABLE revision (number INTEGER NOT NULL);
INSERT INTO revision VALUES (1);

CREATE UNIQUE INDEX members_tls_key ON members (tls_key) WHERE revoked_at IS NULL;
