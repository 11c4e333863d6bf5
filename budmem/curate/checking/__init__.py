"""Damage and secrets in files, in a branch, and in the set-up."""
