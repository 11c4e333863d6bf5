"""Whether two texts contradict each other."""
