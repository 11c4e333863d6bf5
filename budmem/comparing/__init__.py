"""Whether two texts say the same, or contradict each other."""
