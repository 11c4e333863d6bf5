"""Pure functions between text and entries."""
