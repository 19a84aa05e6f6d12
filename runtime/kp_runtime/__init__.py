"""What both programs need from their host: private files, SQLite, settings and a terminal."""
