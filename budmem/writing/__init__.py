"""Adding and changing entries: what is checked first, where it goes, and its states."""
