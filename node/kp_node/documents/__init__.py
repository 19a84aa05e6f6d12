"""Reading procedure documents. Nothing here stores or sends anything."""
