"""Guards: what a rule forbids, watches and requires, and whether a call or change breaks it."""
