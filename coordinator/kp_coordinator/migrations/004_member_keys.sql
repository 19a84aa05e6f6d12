-- A member is known by its TLS key, so that a renewed certificate needs no change here.
ALTER TABLE members ADD COLUMN tls_key BLOB;
CREATE UNIQUE INDEX members_tls_key ON members (tls_key) WHERE revoked_at IS NULL;

-- What it had before its last rotation, so that a node that lost our answer can ask again.
ALTER TABLE members ADD COLUMN previous_tls_key BLOB;
ALTER TABLE members ADD COLUMN previous_identity BLOB;
