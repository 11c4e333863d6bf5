"""Ways in and out of a store: export files, git notes and Mem0."""
