"""The SQLite index, and keeping it in sync with the markdown files."""
