-- Not tied to `skills`, so that removing a skill and adding it again keeps its words.
CREATE TABLE excluded_words (skill TEXT, word TEXT, PRIMARY KEY (skill, word)) STRICT, WITHOUT ROWID;

-- How many offers the node took on the last day that it took any.
CREATE TABLE offers (skill TEXT PRIMARY KEY, day TEXT NOT NULL, taken INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- Rises when a trace is changed or erased, so that features held in memory can follow.
CREATE TABLE conversation_changes (count INTEGER NOT NULL) STRICT;
INSERT INTO conversation_changes VALUES (0);
CREATE TRIGGER count_conversation_change AFTER UPDATE OF revision ON privacy_units
BEGIN UPDATE conversation_changes SET count = count + 1; END;
