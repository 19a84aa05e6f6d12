-- Keys that their holders have replaced, on proof. `successor` is the holder's present key, or NULL for this node.
CREATE TABLE replaced_keys (fingerprint TEXT PRIMARY KEY, successor TEXT) STRICT;

-- Every witness key that this node has been given, so that old checkpoints and receipts still verify.
CREATE TABLE witness_keys (key BLOB NOT NULL UNIQUE) STRICT;
INSERT INTO witness_keys SELECT witness FROM membership;
