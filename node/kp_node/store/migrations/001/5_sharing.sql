-- Messages for the pool that are charged and listed, but not yet delivered.
CREATE TABLE outbox (
    number INTEGER PRIMARY KEY REFERENCES ledger_bytes ON DELETE CASCADE,
    not_before TEXT NOT NULL DEFAULT '',
    erase_afterwards INTEGER NOT NULL DEFAULT 0  -- a unit that it counted has been erased
) STRICT;

CREATE TRIGGER erasure_waits_for_delivery AFTER DELETE ON outbox WHEN old.erase_afterwards
BEGIN DELETE FROM ledger_bytes WHERE number = old.number; END;

-- When each skill first and last released its patterns.
CREATE TABLE releases (skill TEXT PRIMARY KEY, first_at TEXT NOT NULL, last_at TEXT NOT NULL) STRICT;

-- The exact texts that the operator has allowed to leave.
CREATE TABLE approvals (
    sha256 TEXT PRIMARY KEY,
    content TEXT NOT NULL,
    entry_id TEXT NOT NULL,               -- what the pool will call it
    skill TEXT NOT NULL REFERENCES skills ON DELETE CASCADE,
    unit INTEGER REFERENCES units ON DELETE CASCADE,  -- null for the SKILL.md itself
    approved_at TEXT NOT NULL,
    sent INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX approvals_by_unit ON approvals (unit);

CREATE TRIGGER unit_edit_voids_approval AFTER UPDATE OF skill, privacy_level, visibility, digest ON units
WHEN old.privacy_unit IS NULL
BEGIN DELETE FROM approvals WHERE unit = old.seq; END;

-- A SKILL.md also sets the quality threshold of its units.
CREATE TRIGGER skill_edit_voids_approvals AFTER UPDATE OF text, applied ON skills
WHEN new.text != old.text OR new.applied != old.applied
BEGIN DELETE FROM approvals WHERE skill = old.name AND (unit IS NULL OR NOT sent); END;

-- The ledger entries that hold a unit's text, so that erasing the unit reaches their bytes.
CREATE TABLE sent_units (
    unit INTEGER REFERENCES units ON DELETE CASCADE, number INTEGER REFERENCES ledger, PRIMARY KEY (unit, number)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER erasure_reaches_sent_text AFTER DELETE ON sent_units
BEGIN DELETE FROM ledger_bytes WHERE number = old.number; END;

-- The pool's patterns and procedures are rows of `units` whose owner is 'pool'. Its SKILL.md files are here.
CREATE TABLE pool_skills (id TEXT PRIMARY KEY, name TEXT NOT NULL, text TEXT NOT NULL) STRICT;
CREATE INDEX authored_units ON units (owner) WHERE privacy_unit IS NULL;

-- Changes with any pattern or procedure, so that advice can keep them in memory.
CREATE TABLE authored_stamp (stamp INTEGER NOT NULL) STRICT;
INSERT INTO authored_stamp VALUES (random());
CREATE TRIGGER stamp_authored_stored AFTER INSERT ON units WHEN new.privacy_unit IS NULL
BEGIN UPDATE authored_stamp SET stamp = random(); END;
CREATE TRIGGER stamp_authored_changed AFTER UPDATE ON units WHEN new.privacy_unit IS NULL
BEGIN UPDATE authored_stamp SET stamp = random(); END;
CREATE TRIGGER stamp_authored_erased AFTER DELETE ON units WHEN old.privacy_unit IS NULL
BEGIN UPDATE authored_stamp SET stamp = random(); END;
