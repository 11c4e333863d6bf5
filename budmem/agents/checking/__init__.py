"""Checking an agent's work: denying a call, and raising rules at the end of a turn."""
