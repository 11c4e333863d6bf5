"""A three-way merge of memory files, entry by entry."""
