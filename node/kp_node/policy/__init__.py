"""Skills, and the privacy level that holds for each unit."""
