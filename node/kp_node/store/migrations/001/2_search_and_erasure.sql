CREATE INDEX units_by_agent ON units (agent) WHERE agent IS NOT NULL;
CREATE INDEX units_by_log_id ON units (log_id) WHERE log_id IS NOT NULL;
CREATE INDEX traces_by_audience ON units (audience) WHERE type = 'ReasoningTrace';

CREATE TRIGGER unit_rewritten AFTER UPDATE OF updated_at ON units WHEN new.privacy_unit IS NOT NULL
BEGIN
    UPDATE privacy_units SET revision = revision + 1 WHERE id = new.privacy_unit;
    DELETE FROM local_models WHERE skill = new.skill;
END;

CREATE INDEX privacy_units_merged ON privacy_units (merged_into) WHERE merged_into IS NOT NULL;

-- Each time that one privacy unit's spend was added to another's, in order.
CREATE TABLE spend_transfers (
    number INTEGER PRIMARY KEY,
    after_entry INTEGER NOT NULL,         -- the ledger's size at the time
    source INTEGER NOT NULL REFERENCES privacy_units,
    target INTEGER NOT NULL REFERENCES privacy_units
) STRICT;

-- Keyed hashes by which an erased trace is known if it comes back.
CREATE TABLE erased_traces (
    number INTEGER PRIMARY KEY,
    key BLOB NOT NULL,
    owner_key BLOB NOT NULL,
    steps_key BLOB,                       -- null once it has come back
    privacy_unit INTEGER NOT NULL REFERENCES privacy_units,
    UNIQUE (key, owner_key)
) STRICT;
CREATE INDEX erased_traces_by_steps ON erased_traces (steps_key) WHERE steps_key IS NOT NULL;

-- Erasures that have yet to reach a shard of the word index, or the write-ahead log.
CREATE TABLE unfinished_erasures (number INTEGER PRIMARY KEY AUTOINCREMENT, shard INTEGER) STRICT;

CREATE TABLE outcomes (
    number INTEGER PRIMARY KEY,           -- the later report wins
    key BLOB NOT NULL,                    -- a keyed hash of a trace's or a conversation's id
    owner TEXT NOT NULL,                  -- empty for the operator
    success INTEGER NOT NULL,
    confidence REAL,
    reported_at TEXT NOT NULL,
    UNIQUE (key, owner)
) STRICT;

-- Search. The word index is the FTS5 tables words_0, words_1, …, which store/words.py makes as they are needed.
CREATE TABLE vectors (seq INTEGER PRIMARY KEY REFERENCES units ON DELETE CASCADE, vector BLOB NOT NULL) STRICT;

-- A process may use what it holds in memory while its stamp is the one here. Stamps are random, because a
-- counter would repeat a value after a rollback.
CREATE TABLE novelty_stamp (stamp INTEGER NOT NULL) STRICT;
INSERT INTO novelty_stamp VALUES (random());
CREATE TABLE block_stamps (block INTEGER PRIMARY KEY, stamp INTEGER NOT NULL) STRICT;  -- block = seq / 1024

CREATE TRIGGER stamp_unit_changed AFTER UPDATE OF skill, visibility, domain, quality ON units
BEGIN
    UPDATE block_stamps SET stamp = random() WHERE block = new.seq / 1024;
    UPDATE novelty_stamp SET stamp = random() WHERE old.audience != new.audience;
END;

CREATE TRIGGER stamp_unit_erased AFTER DELETE ON units
BEGIN
    UPDATE block_stamps SET stamp = random() WHERE block = old.seq / 1024;
    UPDATE novelty_stamp SET stamp = random();
END;

CREATE TABLE unit_counts (
    skill TEXT,                           -- empty for none
    privacy_level TEXT,
    units INTEGER NOT NULL,
    PRIMARY KEY (skill, privacy_level)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER count_unit_stored AFTER INSERT ON units
WHEN new.owner IS NOT 'pool'
BEGIN
    INSERT INTO unit_counts VALUES (coalesce(new.skill, ''), new.privacy_level, 1)
    ON CONFLICT DO UPDATE SET units = units + 1;
END;

CREATE TRIGGER count_unit_changed AFTER UPDATE OF skill, privacy_level ON units
WHEN new.owner IS NOT 'pool'
BEGIN
    UPDATE unit_counts SET units = units - 1
    WHERE skill = coalesce(old.skill, '') AND privacy_level = old.privacy_level;
    INSERT INTO unit_counts VALUES (coalesce(new.skill, ''), new.privacy_level, 1)
    ON CONFLICT DO UPDATE SET units = units + 1;
END;

CREATE TRIGGER count_unit_erased AFTER DELETE ON units
WHEN old.owner IS NOT 'pool'
BEGIN
    UPDATE unit_counts SET units = units - 1
    WHERE skill = coalesce(old.skill, '') AND privacy_level = old.privacy_level;
    DELETE FROM unit_counts WHERE skill = coalesce(old.skill, '') AND units = 0;
END;
