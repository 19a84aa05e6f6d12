-- A member's proofs that each of its keys replaced the one before, as Succession messages.
CREATE TABLE successions (id INTEGER PRIMARY KEY, member INTEGER NOT NULL REFERENCES members, proof BLOB NOT NULL);
CREATE INDEX successions_by_member ON successions (member);

-- `version` is the release that the member last said it runs. One that left by itself is also revoked.
ALTER TABLE members ADD COLUMN last_contact_at TEXT;
ALTER TABLE members ADD COLUMN version TEXT;
ALTER TABLE members ADD COLUMN issuer TEXT;  -- of the certificate that it last showed
ALTER TABLE members ADD COLUMN has_left INTEGER NOT NULL DEFAULT 0;

-- JSON: for each member, the rounds that it answered and why it was missing at the end.
ALTER TABLE cycles ADD COLUMN attendance TEXT;

-- What a cycle that stopped early had learned on top of version `base`, for the next cycle to start from.
-- `share` is the part of a whole cycle's rounds that has gone into it.
CREATE TABLE held_drafts (
    model TEXT PRIMARY KEY REFERENCES models,
    base INTEGER,
    tools TEXT NOT NULL,
    encoder TEXT NOT NULL,
    weights BLOB NOT NULL,
    share REAL NOT NULL
);
