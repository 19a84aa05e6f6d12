-- Bodies are compressed and sealed (store/sealing.py). The view reads and updates them as JSON.
CREATE TABLE body_keys (seq INTEGER PRIMARY KEY REFERENCES units ON DELETE CASCADE, key BLOB NOT NULL) STRICT;
CREATE TABLE sealed_bodies (
    seq INTEGER PRIMARY KEY REFERENCES units ON DELETE CASCADE, sealed BLOB NOT NULL
) STRICT;

INSERT INTO body_keys SELECT seq, randomblob(16) FROM units;
INSERT INTO sealed_bodies SELECT seq, seal(key, json) FROM bodies JOIN body_keys USING (seq);
DROP TABLE bodies;

CREATE VIEW bodies AS SELECT seq, unseal(key, sealed) AS json FROM body_keys JOIN sealed_bodies USING (seq);

CREATE TRIGGER body_rewritten INSTEAD OF UPDATE ON bodies
BEGIN
    UPDATE body_keys SET key = randomblob(16) WHERE seq = old.seq;
    UPDATE sealed_bodies SET sealed = seal((SELECT key FROM body_keys WHERE seq = old.seq), new.json)
    WHERE seq = old.seq;
END;
