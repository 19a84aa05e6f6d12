-- Single values, such as the id of the node's encoder.
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;

CREATE TABLE skills (
    name TEXT PRIMARY KEY,
    text TEXT NOT NULL,                   -- the SKILL.md
    operator TEXT NOT NULL DEFAULT '{}',  -- what `skills set` asked for
    applied TEXT                          -- the policy that its stored units were last tightened to
) STRICT;

-- A conversation, or a trace that belongs to none. A row is never deleted, so nothing renews a budget.
CREATE TABLE privacy_units (
    id INTEGER PRIMARY KEY,
    key BLOB NOT NULL UNIQUE,             -- a keyed hash of its id
    epsilon REAL NOT NULL,
    delta REAL NOT NULL,
    spent INTEGER NOT NULL DEFAULT 0,     -- zCDP ρ, in 10⁻¹²
    revision INTEGER NOT NULL DEFAULT 0,  -- rises when one of its traces changes or goes
    -- The strictest settings of its erased traces, whose words its other traces may repeat.
    erased_level TEXT NOT NULL DEFAULT 'aggregated',
    erased_visibility TEXT NOT NULL DEFAULT 'network',
    -- A merged row keeps its key and its last spend, and points straight at the row now in use.
    merged_into INTEGER REFERENCES privacy_units
) STRICT;

CREATE TRIGGER budgets_only_shrink BEFORE UPDATE ON privacy_units
WHEN new.spent < old.spent OR new.epsilon > old.epsilon OR new.delta > old.delta
BEGIN SELECT RAISE(ABORT, 'a privacy budget is never renewed'); END;

-- Knowledge units: traces, patterns and procedures.
CREATE TABLE units (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    type TEXT NOT NULL,
    skill TEXT,
    owner TEXT,                           -- the agent that sent it; null when the operator loaded it
    privacy_unit INTEGER REFERENCES privacy_units,  -- traces only
    privacy_level TEXT NOT NULL,          -- effective
    visibility TEXT NOT NULL,             -- effective
    own_privacy_level TEXT,               -- what the unit itself asked for, if it did
    own_visibility TEXT,
    digest BLOB NOT NULL,
    stored_at TEXT NOT NULL,
    updated_at TEXT,
    domain TEXT,
    quality REAL,
    log_id TEXT,
    -- Its owner or, where the operator loaded it, the agent that it names.
    agent TEXT,
    -- Empty when every agent may read it, else the one who may.
    audience TEXT AS (iif(visibility = 'private', coalesce(owner, 'operator'), ''))
) STRICT;
CREATE INDEX units_by_skill ON units (skill);
CREATE INDEX units_by_privacy_unit ON units (privacy_unit, privacy_level, visibility, skill);

-- The installed skills that restrict a unit besides the one that it is filed under.
CREATE TABLE other_skills (
    skill TEXT, unit INTEGER REFERENCES units ON DELETE CASCADE, PRIMARY KEY (skill, unit)
) STRICT, WITHOUT ROWID;
CREATE INDEX other_skills_by_unit ON other_skills (unit);

-- Apart from `units`, so that questions of policy read small rows.
CREATE TABLE bodies (seq INTEGER PRIMARY KEY REFERENCES units ON DELETE CASCADE, json TEXT NOT NULL) STRICT;

CREATE TABLE shared_models (name TEXT PRIMARY KEY, version INTEGER NOT NULL, model BLOB NOT NULL) STRICT;
CREATE TABLE local_models (skill TEXT PRIMARY KEY, trained_on TEXT NOT NULL, model BLOB NOT NULL) STRICT;

CREATE TRIGGER unit_changed
AFTER UPDATE OF skill, privacy_unit, privacy_level, visibility, digest ON units WHEN old.privacy_unit IS NOT NULL
BEGIN
    UPDATE privacy_units SET revision = revision + 1 WHERE id = old.privacy_unit;
    DELETE FROM local_models WHERE skill IN (old.skill, new.skill);
END;

-- On both scales, a stricter value sorts later.
CREATE TRIGGER unit_erased AFTER DELETE ON units WHEN old.privacy_unit IS NOT NULL
BEGIN
    UPDATE privacy_units SET
        revision = revision + 1,
        erased_level = max(erased_level, old.privacy_level),
        erased_visibility = max(erased_visibility, old.visibility)
    WHERE id = old.privacy_unit;
    DELETE FROM local_models WHERE skill = old.skill;
END;

CREATE TABLE membership (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    name TEXT NOT NULL,
    host TEXT NOT NULL,
    rpc_port INTEGER NOT NULL,
    fleet_port INTEGER NOT NULL,
    authority BLOB NOT NULL,              -- PEM
    certificate BLOB NOT NULL,            -- PEM
    witness BLOB NOT NULL                 -- the key that cosigns checkpoints
) STRICT;

-- Whom the coordinator says the members are, and whom the operator has checked for themselves.
CREATE TABLE listed_peers (name TEXT PRIMARY KEY, fingerprint TEXT NOT NULL) STRICT;
CREATE TABLE pinned_peers (name TEXT PRIMARY KEY, fingerprint TEXT NOT NULL UNIQUE) STRICT;

-- What left. The other columns are views of `entry`, the exact text that the Merkle tree hashes.
CREATE TABLE ledger (
    number INTEGER PRIMARY KEY,
    entry TEXT NOT NULL,
    time TEXT AS (json_extract(entry, '$.time')),
    kind TEXT AS (json_extract(entry, '$.kind')),
    sha256 TEXT AS (json_extract(entry, '$.sha256')),
    -- Views of `entry` for finding entries. None of them fails on a damaged one.
    route TEXT
        AS (iif(json_valid(entry), json_extract(entry, '$.kind', '$.skill', '$.destination'), '[null,null,null]')),
    listed_at TEXT AS (iif(json_valid(entry), json_extract(entry, '$.time'), NULL)),
    cycle TEXT AS (iif(json_valid(entry), json_extract(entry, '$.cycle'), NULL)),
    charged_to TEXT
        AS (iif(json_valid(entry), json_extract(entry, '$.charge.commitment'), NULL))
) STRICT;
CREATE INDEX ledger_by_sha256 ON ledger (sha256);

CREATE TABLE ledger_tree (
    height INTEGER, position INTEGER, hash BLOB NOT NULL, PRIMARY KEY (height, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE ledger_bytes (number INTEGER PRIMARY KEY REFERENCES ledger, body BLOB NOT NULL) STRICT;

-- Messages of a fixed shape, which are counted rather than listed.
CREATE TABLE polls (
    day TEXT, kind TEXT, count INTEGER NOT NULL, PRIMARY KEY (day, kind)
) STRICT, WITHOUT ROWID;

-- The privacy units behind the commitment in a ledger entry.
CREATE TABLE rosters (
    id INTEGER PRIMARY KEY,
    commitment TEXT NOT NULL UNIQUE,
    salt BLOB NOT NULL,
    -- A second account of every charge, by which a budget that was rolled back is noticed before it is spent twice.
    charged INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE TABLE roster_units (
    roster INTEGER REFERENCES rosters,
    privacy_unit INTEGER REFERENCES privacy_units,
    revision INTEGER NOT NULL,
    PRIMARY KEY (roster, privacy_unit)
) STRICT, WITHOUT ROWID;

-- The operator's decisions. They stay out of the ledger, whose size a witness sees.
CREATE TABLE journal (
    number INTEGER PRIMARY KEY, time TEXT NOT NULL, event TEXT NOT NULL, subject TEXT NOT NULL, detail TEXT NOT NULL
) STRICT;
