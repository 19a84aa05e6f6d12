-- Counts by visibility too, so that the effect of a policy is known without reading the units.
DROP TRIGGER count_unit_stored;
DROP TRIGGER count_unit_changed;
DROP TRIGGER count_unit_erased;
DROP TABLE unit_counts;

CREATE TABLE unit_counts (
    skill TEXT,                           -- empty for none
    privacy_level TEXT,
    visibility TEXT,
    units INTEGER NOT NULL,
    PRIMARY KEY (skill, privacy_level, visibility)
) STRICT, WITHOUT ROWID;
INSERT INTO unit_counts
SELECT coalesce(skill, ''), privacy_level, visibility, count(*) FROM units WHERE owner IS NOT 'pool'
GROUP BY 1, 2, 3;

CREATE TRIGGER count_unit_stored AFTER INSERT ON units WHEN new.owner IS NOT 'pool'
BEGIN
    INSERT INTO unit_counts VALUES (coalesce(new.skill, ''), new.privacy_level, new.visibility, 1)
    ON CONFLICT DO UPDATE SET units = units + 1;
END;

CREATE TRIGGER count_unit_changed AFTER UPDATE OF skill, privacy_level, visibility ON units
WHEN new.owner IS NOT 'pool'
BEGIN
    UPDATE unit_counts SET units = units - 1
    WHERE (skill, privacy_level, visibility) = (coalesce(old.skill, ''), old.privacy_level, old.visibility);
    INSERT INTO unit_counts VALUES (coalesce(new.skill, ''), new.privacy_level, new.visibility, 1)
    ON CONFLICT DO UPDATE SET units = units + 1;
END;

CREATE TRIGGER count_unit_erased AFTER DELETE ON units WHEN old.owner IS NOT 'pool'
BEGIN
    UPDATE unit_counts SET units = units - 1
    WHERE (skill, privacy_level, visibility) = (coalesce(old.skill, ''), old.privacy_level, old.visibility);
    DELETE FROM unit_counts WHERE skill = coalesce(old.skill, '') AND units = 0;
END;

-- Changes with any of 4,096 budgets, or their traces, so that only those are counted again.
CREATE TABLE budget_stamps (block INTEGER PRIMARY KEY, stamp INTEGER NOT NULL) STRICT;
CREATE TRIGGER stamp_budget_changed AFTER UPDATE ON privacy_units
BEGIN
    INSERT INTO budget_stamps VALUES (new.id / 4096, random()) ON CONFLICT DO UPDATE SET stamp = random();
END;
