CREATE INDEX ledger_by_route ON ledger (route);
CREATE INDEX ledger_by_cycle ON ledger (cycle) WHERE cycle IS NOT NULL;
CREATE INDEX ledger_by_roster ON ledger (charged_to) WHERE charged_to IS NOT NULL;
-- A clock can be set back, so a period is looked for in each block of entries.
CREATE INDEX ledger_by_time ON ledger (number / 1024, listed_at);

-- The tables below are summaries for display. Neither verification nor the list of entries depends on them.
CREATE TABLE ledger_totals (
    route TEXT PRIMARY KEY, entries INTEGER NOT NULL, size REAL NOT NULL, last_at TEXT
) STRICT, WITHOUT ROWID;

-- The most that a privacy unit had spent after taking part in one of a skill's messages.
CREATE TABLE highest_spend (
    skill TEXT, delta REAL, spent INTEGER NOT NULL, PRIMARY KEY (skill, delta)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER summarise_entry AFTER INSERT ON ledger WHEN json_valid(new.entry)
BEGIN
    INSERT INTO ledger_totals
        VALUES (new.route, 1, coalesce(CAST(json_extract(new.entry, '$.size') AS REAL), 0), new.listed_at)
        ON CONFLICT DO UPDATE SET entries = entries + 1, size = size + excluded.size, last_at = excluded.last_at;
    INSERT INTO highest_spend
        SELECT coalesce(json_extract(new.entry, '$.skill'), ''), delta, max(spent)
        FROM roster_units JOIN privacy_units ON id = privacy_unit
        WHERE roster = (SELECT id FROM rosters WHERE commitment = new.charged_to) GROUP BY delta
        ON CONFLICT DO UPDATE SET spent = max(spent, excluded.spent);
END;

-- The entries that a receipt names, and when the coordinator says that each arrived.
CREATE TABLE receipted (number INTEGER PRIMARY KEY, received_at TEXT NOT NULL) STRICT;
