"""Check an agent's work by the guards, at the end of a turn and before certain commands."""
