"""One time limit for all the patterns tried on a call, since a stranger may have written them."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

SECONDS = 0.75  # of processor time, so that a busy machine lets nothing through
_ROUNDS = 3  # a quick trial can lose two, to loading the libraries

# Gives the seconds that are left, or raises TimeoutError.
Clock = Callable[[], float]

_Key = TypeVar("_Key")
_Result = TypeVar("_Result")


def share(
    trials: Mapping[_Key, Callable[[Clock], _Result]], seconds: float = SECONDS
) -> tuple[dict[_Key, _Result], list[_Key]]:
    """The result of each trial that ends in time, and the keys of the others.

    In each round, the unfinished trials get equal parts of the time, so a slow one starves none.
    """
    end, results, late = time.process_time() + seconds, {}, list(trials)
    for rounds in range(_ROUNDS, 0, -1):
        for number, key in enumerate(late):
            part = (end - time.process_time()) / (rounds * len(late) - number)
            try:
                results[key] = trials[key](clock_for(part))
            except (TimeoutError, MemoryError):
                continue
        late = [key for key in late if key not in results]
    return {key: results[key] for key in trials if key in results}, late


def clock_for(seconds: float) -> Clock:
    return partial(_left, time.process_time() + seconds)


def _left(end: float) -> float:
    if (seconds := end - time.process_time()) <= 0:
        raise TimeoutError
    return seconds
