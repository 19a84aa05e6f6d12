ALTER TABLE unfinished_erasures ADD COLUMN sent_text INTEGER NOT NULL DEFAULT 0;

CREATE TRIGGER sent_text_awaits_wiping AFTER DELETE ON sent_units
BEGIN INSERT INTO unfinished_erasures (sent_text) VALUES (1); END;
