"""Reading, verifying and exporting the record of what left."""
