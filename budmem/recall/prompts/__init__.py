"""The entries that a task or a failure needs, though it was not written as a query."""
