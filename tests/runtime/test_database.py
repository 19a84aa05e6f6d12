import pytest

from kp_runtime.database import Database, DatabaseError, Format
from kp_runtime.sqlite import sqlite3

FIRST = "CREATE TABLE notes (text TEXT);"
SECOND = "ALTER TABLE notes ADD COLUMN size INTEGER; UPDATE notes SET size = length(text);"


@pytest.fixture
def path(tmp_path):
    db = Database(tmp_path / "odd name?#.db", Format(7, [[FIRST]]), create=True)
    db.execute("INSERT INTO notes VALUES ('kept')")
    db.close()
    return db.path


def test_an_older_file_is_migrated_with_its_rows(path):
    assert Database(path, Format(7, [[FIRST], [SECOND]])).rows("SELECT * FROM notes") == [
        {"text": "kept", "size": 4}
    ]


def test_a_failed_migration_changes_nothing(path):
    with pytest.raises(DatabaseError):
        Database(path, Format(7, [[FIRST], [SECOND, "SELECT missing;"]]))
    assert Database(path, Format(7, [[FIRST]])).rows("SELECT * FROM notes") == [{"text": "kept"}]


def test_a_newer_file_is_refused(path):
    Database(path, Format(7, [[FIRST], [SECOND]]))
    with pytest.raises(DatabaseError, match="upgrade"):
        Database(path, Format(7, [[FIRST]]))


@pytest.mark.parametrize("content", [None, b"", b"not a database" * 100])
def test_a_lost_file_is_never_recreated(path, content):
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(DatabaseError, match="odd name"):
        Database(path, Format(7, [[FIRST]]))


def test_commits_are_durable_and_deletes_are_wiped(path):
    db = Database(path, Format(7, [[FIRST]]))
    assert [db.value(f"PRAGMA {name}") for name in ("journal_mode", "synchronous", "secure_delete")] == [
        "wal",
        2,
        1,
    ]


def test_a_transaction_holds_the_write_lock_before_its_first_write(path):
    other = Database(path, Format(7, [[FIRST]]))
    other.execute("PRAGMA busy_timeout=0")
    with (
        Database(path, Format(7, [[FIRST]])).transaction(),
        pytest.raises(sqlite3.OperationalError, match="locked"),
    ):
        other.execute("BEGIN IMMEDIATE")
