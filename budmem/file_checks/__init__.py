"""Damage and secrets in files and in a branch."""
