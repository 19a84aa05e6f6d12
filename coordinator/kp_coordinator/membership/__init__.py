"""Who belongs to the federation, and what the coordinator holds about each member."""
