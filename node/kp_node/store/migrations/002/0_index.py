"""Vectors are sharded like words, and the word index no longer keeps a second copy of each unit's words."""

from kp_node.store.tokens import with_unspaced_as_grams
from kp_runtime.database import Database


def migrate(db: Database) -> None:
    db.sql.register_function(with_unspaced_as_grams)
    query = "SELECT substr(name, 7) FROM sqlite_schema WHERE name GLOB 'words_*[0-9]'"
    for (shard,) in db.execute(query).fetchall():
        db.sql.executescript(
            f"""CREATE VIRTUAL TABLE fresh_words USING fts5(
                    words, detail=none, content='', contentless_delete=1,
                    tokenize='porter unicode61 remove_diacritics 2');
                INSERT INTO fresh_words (fresh_words, rank) VALUES ('deletemerge', 0);
                INSERT INTO fresh_words (rowid, words)
                    SELECT rowid, with_unspaced_as_grams(words) FROM words_{shard};
                DROP TABLE words_{shard};
                ALTER TABLE fresh_words RENAME TO words_{shard};
                CREATE TABLE vectors_{shard} (seq INTEGER PRIMARY KEY, vector BLOB NOT NULL) STRICT;
                INSERT INTO vectors_{shard} SELECT seq, vector FROM vectors
                    WHERE seq >= {shard} * 16384 AND seq < ({shard} + 1) * 16384;"""
        )
    db.execute("DROP TABLE vectors")
