"""The SQLite index, and keeping it true to the files."""
