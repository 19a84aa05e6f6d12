-- Every state that an SOP has had, the present one last.
CREATE TABLE sop_versions (
    unit INTEGER NOT NULL REFERENCES units ON DELETE CASCADE,
    number INTEGER NOT NULL,
    saved_at TEXT NOT NULL,
    made_by TEXT NOT NULL,                -- 'rules', a provider and its model, 'edit' or 'ingest'
    file TEXT,
    warnings TEXT NOT NULL,               -- a JSON list
    json TEXT NOT NULL,
    PRIMARY KEY (unit, number)
) STRICT;

-- A source is the SHA-256 of a document's text.
CREATE TABLE sop_sources (
    source TEXT,
    unit INTEGER REFERENCES units ON DELETE CASCADE,
    imported INTEGER NOT NULL,            -- 0 while it was only meant to become a version
    PRIMARY KEY (source, unit)
) STRICT, WITHOUT ROWID;
CREATE INDEX sop_sources_by_unit ON sop_sources (unit);

-- The ledger entries that took a source to a language model.
CREATE TABLE sent_documents (
    source TEXT, number INTEGER REFERENCES ledger_bytes ON DELETE CASCADE, PRIMARY KEY (source, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX sent_documents_by_number ON sent_documents (number);

-- Whichever comes first, erasing the SOP reaches the bytes, those of a failed attempt too.
CREATE TRIGGER source_was_sent AFTER INSERT ON sop_sources
BEGIN INSERT OR IGNORE INTO sent_units SELECT new.unit, number FROM sent_documents WHERE source = new.source; END;

CREATE TRIGGER source_is_sent AFTER INSERT ON sent_documents
BEGIN INSERT OR IGNORE INTO sent_units SELECT unit, new.number FROM sop_sources WHERE source = new.source; END;
