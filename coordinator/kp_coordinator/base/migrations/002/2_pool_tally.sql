-- Who has a part in an entry and who voted, as of its last change. Mirrors hear when this changes.
ALTER TABLE pool_entries ADD COLUMN tally TEXT;
