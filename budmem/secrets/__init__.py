"""Keeping secrets and personal data out of a store."""
