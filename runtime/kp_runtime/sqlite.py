"""SQLCipher's driver, with the types of the standard library's, whose interface it copies.

Its exceptions are classes of its own, so code that imported the standard module would catch none of them.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import sqlite3  # noqa: TID251
else:
    from sqlcipher3 import dbapi2 as sqlite3

__all__ = ["sqlite3"]
