-- Not tied to `skills`, so that removing a skill and adding it again keeps its words.
CREATE TABLE excluded_words (skill TEXT, word TEXT, PRIMARY KEY (skill, word)) STRICT, WITHOUT ROWID;

-- How many offers the node took on the last day that it took any.
CREATE TABLE offers (skill TEXT PRIMARY KEY, day TEXT NOT NULL, taken INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- The latest change to each conversation's traces, in order, so that features held in memory can follow.
CREATE TABLE conversation_changes (
    number INTEGER PRIMARY KEY AUTOINCREMENT, conversation INTEGER NOT NULL UNIQUE
) STRICT;
CREATE TRIGGER note_conversation_change AFTER UPDATE OF revision ON privacy_units
BEGIN
    DELETE FROM conversation_changes WHERE conversation = new.id;
    INSERT INTO conversation_changes (conversation) VALUES (new.id);
END;
