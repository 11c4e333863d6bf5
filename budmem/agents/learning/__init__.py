"""Learning from what people type to their agents, now or in earlier conversations."""
