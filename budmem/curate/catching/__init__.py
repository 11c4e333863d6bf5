"""Learnings that nobody typed as a command: in prompts, in the inbox, and in work events."""
