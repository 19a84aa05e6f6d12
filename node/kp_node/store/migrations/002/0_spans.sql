-- Spans are sealed like bodies, under a key for each trace.
ALTER TABLE span_traces ADD COLUMN sealing_key BLOB;
UPDATE span_traces SET sealing_key = randomblob(16);

CREATE TABLE sealed_spans (
    trace INTEGER NOT NULL REFERENCES span_traces ON DELETE CASCADE,
    digest BLOB NOT NULL,
    sealed BLOB NOT NULL,
    UNIQUE (trace, digest)
) STRICT;
INSERT INTO sealed_spans SELECT trace, digest, seal(sealing_key, json) FROM spans JOIN span_traces ON id = trace;
DROP TABLE spans;

CREATE VIEW spans AS
SELECT sealed_spans.rowid AS number, trace, digest, unseal(sealing_key, sealed) AS json
FROM sealed_spans JOIN span_traces ON id = trace;

CREATE TRIGGER span_rewritten INSTEAD OF UPDATE ON spans
BEGIN
    UPDATE sealed_spans SET sealed = seal((SELECT sealing_key FROM span_traces WHERE id = trace), new.json)
    WHERE rowid = old.number;
END;
