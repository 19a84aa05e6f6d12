-- `schedule` is JSON, or NULL when it is off. No slot up to `settled_at` is owed a catch-up.
CREATE TABLE timetable (schedule TEXT, settled_at TEXT, last_slot TEXT, skipped TEXT NOT NULL DEFAULT '');
INSERT INTO timetable DEFAULT VALUES;

-- The cycles that spent a model's budget. `signal` is their noised counts of units, added up.
CREATE TABLE spending (
    model TEXT PRIMARY KEY REFERENCES models,
    first_at TEXT NOT NULL,
    last_at TEXT NOT NULL,
    signal REAL NOT NULL,
    backlog_days REAL NOT NULL DEFAULT 0
);

-- Every new version is above this. `restore` raises it past any that a node may hold.
CREATE TABLE version_floor (number INTEGER NOT NULL);
INSERT INTO version_floor VALUES (0);

-- The running cycle's model so far, which the next daemon publishes if this one is killed.
CREATE TABLE drafts (
    cycle INTEGER PRIMARY KEY REFERENCES cycles,
    tools TEXT NOT NULL,
    encoder TEXT NOT NULL,
    weights BLOB,
    rounds INTEGER NOT NULL,
    planned_rounds INTEGER NOT NULL,
    signal REAL NOT NULL
);
