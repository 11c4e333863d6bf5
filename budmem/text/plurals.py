"""Format a number with its noun in the singular or the plural."""


def count(number: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith(("ry", "py")) else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"
