"""Decisions about entries: what to keep, where it goes, and what it repeats or contradicts."""
