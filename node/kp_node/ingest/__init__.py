"""Everything that turns input into stored traces."""
