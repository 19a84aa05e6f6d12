-- Entries from format 1 have neither an actor nor a hash. The first hash covers them all.
ALTER TABLE journal ADD COLUMN actor TEXT;
ALTER TABLE journal ADD COLUMN ledger_entry INTEGER;  -- the message that it is about
ALTER TABLE journal ADD COLUMN hash BLOB;             -- of this entry and of the hash before it
UPDATE journal SET ledger_entry = CAST(substr(subject, 7) AS INTEGER) WHERE event = 'not taken';
CREATE INDEX journal_by_ledger_entry ON journal (ledger_entry) WHERE ledger_entry IS NOT NULL;

CREATE TABLE users (
    name TEXT PRIMARY KEY,
    role TEXT NOT NULL CHECK (role IN ('operator', 'auditor')),
    added_at TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- A code or session with no user belongs to the host's account that asked for it, and acts as an operator.
DELETE FROM console_codes;
DELETE FROM console_sessions;
ALTER TABLE console_codes ADD COLUMN actor TEXT;
ALTER TABLE console_codes ADD COLUMN user TEXT REFERENCES users ON DELETE CASCADE;
ALTER TABLE console_sessions ADD COLUMN actor TEXT;
ALTER TABLE console_sessions ADD COLUMN user TEXT REFERENCES users ON DELETE CASCADE;
