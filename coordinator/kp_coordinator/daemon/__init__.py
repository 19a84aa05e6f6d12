"""The running coordinator, and the checks and backups of its home."""
