"""The store in git: its history, its merges and its hooks."""
