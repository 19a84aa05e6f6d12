"""The common pool. It knows each member's part in each entry, and mirrors get only the merged result."""
