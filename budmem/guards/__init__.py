"""Guards: what a rule forbids, watches and requires, and whether a tool call or a change breaks it."""
