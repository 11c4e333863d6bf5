"""Finding entries: the index, keywords, meaning, ranking and context."""
