"""The name of a store's curated file, for modules that must start faster than `entry` loads."""

CURATED = "MEMORY.md"


def is_curated(path: str) -> bool:
    return path.startswith("MEMORY") and path[6:].lower() == ".md"
