-- A block is now 4,096 units, which leaves search little to do but multiply.
DELETE FROM block_stamps;
INSERT INTO block_stamps SELECT seq / 4096, random() FROM units GROUP BY 1;

DROP TRIGGER stamp_unit_changed;
CREATE TRIGGER stamp_unit_changed AFTER UPDATE OF skill, visibility, domain, quality ON units
BEGIN
    UPDATE block_stamps SET stamp = random() WHERE block = new.seq / 4096;
    UPDATE novelty_stamp SET stamp = random() WHERE old.audience != new.audience;
END;

DROP TRIGGER stamp_unit_erased;
CREATE TRIGGER stamp_unit_erased AFTER DELETE ON units
BEGIN
    UPDATE block_stamps SET stamp = random() WHERE block = old.seq / 4096;
    UPDATE novelty_stamp SET stamp = random();
END;
