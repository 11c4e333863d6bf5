"""Export to a file, and import from files."""
