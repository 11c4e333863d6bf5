"""Check whether the files, names and values that entries mention are still in the code."""
