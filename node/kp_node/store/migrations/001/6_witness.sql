-- Checkpoints that the coordinator has cosigned.
CREATE TABLE checkpoints (
    size INTEGER, origin TEXT, note TEXT NOT NULL, PRIMARY KEY (size, origin)
) STRICT, WITHOUT ROWID;

-- Its signed receipts, each for a run of messages, by the coordinator's number for the last of them.
CREATE TABLE receipts (received INTEGER PRIMARY KEY, receipt BLOB NOT NULL) STRICT;

CREATE INDEX ledger_epochs ON ledger (number) WHERE kind = 'epoch';
CREATE INDEX ledger_rotations ON ledger (number) WHERE kind = 'rotation';

CREATE INDEX roster_units_by_unit ON roster_units (privacy_unit);

-- After a restore nobody knows what older traces have spent, so they have nothing left: their ε is 0.
CREATE TRIGGER older_than_a_restore AFTER INSERT ON bodies
WHEN EXISTS (SELECT 1 FROM facts WHERE name = 'spent_before')
BEGIN
    UPDATE privacy_units SET epsilon = 0
    WHERE id = (SELECT privacy_unit FROM units WHERE seq = new.seq)
    AND json_extract(new.json, '$.metadata.created_at') < (SELECT value FROM facts WHERE name = 'spent_before');
END;
