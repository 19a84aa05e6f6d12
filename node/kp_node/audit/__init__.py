"""Reading the ledger. Nothing here writes to it or sends anything."""
