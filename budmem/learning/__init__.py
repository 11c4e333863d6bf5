"""Find lessons in what people type to agents, and in the work events that agents report."""
