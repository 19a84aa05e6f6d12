import random
import re

import pytest

from kp_node.store import residue, rewriting
from tests.pages import decrypted

pytestmark = pytest.mark.slow

SCHEMA = """CREATE TABLE notes (text TEXT UNIQUE, size AS (length(text)));
            CREATE INDEX notes_by_size ON notes (size, text);
            CREATE TABLE remarks (text TEXT REFERENCES notes (text) ON DELETE CASCADE);
            CREATE TRIGGER noted AFTER INSERT ON notes BEGIN INSERT INTO remarks VALUES (new.text); END;"""


def test_a_wipe_removes_what_secure_delete_leaves_even_in_a_new_table(home):
    db, draw = home.db, random.Random(1)
    db.sql.executescript(SCHEMA)
    texts = [f"zq{draw.getrandbits(60):015x}" + "." * draw.randrange(300) for _ in range(2000)]
    with db.transaction():
        db.sql.conn.executemany("INSERT INTO notes VALUES (?)", zip(texts))
        db.sql.conn.executemany("DELETE FROM notes WHERE text = ?", zip(texts[::2]))
    db.value("PRAGMA wal_checkpoint(TRUNCATE)")

    def erased_but_readable():
        found = set(re.findall(rb"zq[0-9a-f]{15}", decrypted(db)))
        return found & {text[:17].encode() for text in texts[::2]}

    def state():
        queries = ("rowid, * FROM notes", "rowid, * FROM remarks", "name, sql FROM sqlite_schema")
        return [set(db.execute(f"SELECT {query}")) for query in queries]

    before = state()
    assert erased_but_readable()
    residue.queue_wipe(db)
    assert residue.wipe(db) is None
    assert (erased_but_readable(), state(), db.value("PRAGMA integrity_check")) == (set(), before, "ok")


def test_foreign_keys_hold_again_after_a_rewrite(home):
    with rewriting.transaction(home.db):
        rewriting.rewrite(home.db, "units")
    assert home.db.value("PRAGMA foreign_keys")
