"""What an operator uses to look after a node: status, checks and backups."""
