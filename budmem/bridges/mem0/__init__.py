"""Sync with Mem0."""
