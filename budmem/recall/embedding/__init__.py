"""The model, and the vectors of entries."""
