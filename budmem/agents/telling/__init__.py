"""What an agent is told unasked: entries, shared rule files, and what it has already."""
