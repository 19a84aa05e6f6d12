"""A module for each section of the console. Each lists what it serves in `ROUTES`."""
