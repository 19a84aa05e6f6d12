-- What the coordinator says of this organisation's own part in an entry, and of the votes against it.
CREATE TABLE pool_marks (
    id TEXT PRIMARY KEY, own INTEGER NOT NULL, own_vote INTEGER, votes_against INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The mirror starts again, so that every entry gets its marks.
UPDATE facts SET value = json_set(value, '$[1]', 0) WHERE name = 'mirror';

-- The message that carried an approved text, which says whether it arrived.
ALTER TABLE approvals ADD COLUMN ledger_entry INTEGER;
UPDATE approvals SET ledger_entry = (
    SELECT max(number) FROM ledger WHERE kind = 'authored' AND entry ->> '$.entry' = approvals.entry_id
) WHERE sent;
