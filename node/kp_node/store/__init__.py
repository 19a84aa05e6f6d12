"""The node's SQLite database: its format, and the units in it."""
