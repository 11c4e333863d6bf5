"""Sync with git notes."""
