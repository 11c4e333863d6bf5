"""Learnings that nobody typed as a command: in prompts and in work events."""
