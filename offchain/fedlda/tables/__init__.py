"""Files to IDs and named columns, and reduced data back to files."""
