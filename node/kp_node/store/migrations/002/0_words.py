"""The word index no longer keeps a second copy of each unit's words."""

from kp_runtime.database import Database


def migrate(db: Database) -> None:
    for (table,) in db.execute("SELECT name FROM sqlite_schema WHERE name GLOB 'words_*[0-9]'").fetchall():
        db.sql.executescript(
            f"""CREATE VIRTUAL TABLE fresh_words USING fts5(
                    words, detail=none, content='', contentless_delete=1,
                    tokenize='porter unicode61 remove_diacritics 2');
                INSERT INTO fresh_words (rowid, words) SELECT rowid, words FROM {table};
                DROP TABLE {table};
                ALTER TABLE fresh_words RENAME TO {table};"""
        )
