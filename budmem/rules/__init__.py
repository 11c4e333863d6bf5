"""Guards: what a saved rule forbids, and whether a tool call breaks it."""
