-- What members fetch of a model before it is trained. A model from format 1 has only its tools' names.
ALTER TABLE models ADD COLUMN skill_md TEXT NOT NULL DEFAULT '';
ALTER TABLE models ADD COLUMN definitions TEXT;  -- as kp_proto.tools writes them
ALTER TABLE models ADD COLUMN digest BLOB;       -- of both, so that a Sync need not read them
