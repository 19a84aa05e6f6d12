-- A member's proofs that each of its keys replaced the one before, as Succession messages.
CREATE TABLE successions (id INTEGER PRIMARY KEY, member INTEGER NOT NULL REFERENCES members, proof BLOB NOT NULL);
CREATE INDEX successions_by_member ON successions (member);

-- `version` is the release that the member last said it runs. One that left by itself is also revoked.
ALTER TABLE members ADD COLUMN last_contact_at TEXT;
ALTER TABLE members ADD COLUMN version TEXT;
ALTER TABLE members ADD COLUMN has_left INTEGER NOT NULL DEFAULT 0;

-- JSON: for each member, the rounds that it answered and why it was missing at the end.
ALTER TABLE cycles ADD COLUMN attendance TEXT;
