"""Export to a file, import from files, and publish to rule files."""
