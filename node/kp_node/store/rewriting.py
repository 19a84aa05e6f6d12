"""Writing a table afresh, so that its pages hold nothing of the rows that were deleted from it.

`secure_delete` zeroes a deleted row and a freed page. It misses the copy that a row can leave in the unused
part of a page when SQLite moves it to another. Emptying the table frees, and so zeroes, every such page.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from kp_runtime.database import Database

_CACHE_KIB = 256 * 1024  # so that a page is encrypted once, and not also while it is all zeros


@contextmanager
def transaction(db: Database) -> Iterator[None]:
    """A transaction in which `rewrite` may be called: emptying a table must not cascade."""
    usual_cache = db.value("PRAGMA cache_size")
    db.execute("PRAGMA foreign_keys=OFF")
    db.execute(f"PRAGMA cache_size=-{_CACHE_KIB}")
    try:
        with db.transaction():
            yield
    finally:
        db.execute("PRAGMA foreign_keys=ON")
        db.execute(f"PRAGMA cache_size={usual_cache}")


def rewrite(db: Database, table: str) -> None:
    """The rows, their rowids and the schema stay as they are, and no trigger fires."""
    if db.value("PRAGMA foreign_keys") or not db.sql.conn.in_transaction:
        raise RuntimeError("a table is rewritten only inside rewriting.transaction")
    # Indexes are made again afterwards, because sorting once is much quicker than inserting at random.
    attached = db.execute(
        """SELECT type, name, sql FROM sqlite_schema
           WHERE tbl_name = ? AND type IN ('index', 'trigger') AND sql NOT NULL ORDER BY rowid""",
        (table,),
    ).fetchall()
    names = [f'"{name}"' for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", (table,))]
    has_rowid = not db.value("SELECT wr FROM pragma_table_list(?)", (table,))
    columns = ", ".join(["rowid"] * has_rowid + names)
    db.execute(f"CREATE TEMP TABLE spare AS SELECT {columns} FROM {table}")
    for kind, name, _ in attached:
        db.execute(f"DROP {kind} {name}")
    db.execute(f"DELETE FROM {table}")
    db.execute(f"INSERT INTO {table} ({columns}) SELECT * FROM temp.spare")
    db.execute("DROP TABLE temp.spare")
    for _, _, statement in attached:
        db.execute(statement)
