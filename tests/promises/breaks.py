"""Compare today's budmem with a recording, allowing only the breaks that breaks.toml lists."""

import json
import tomllib

from tests.promises.releases import FOLDER

# Each key is a phrase of CHANGELOG.md, and its value lists the places that the change breaks.
BREAKS = tomllib.loads((FOLDER / "breaks.toml").read_text("utf-8"))


def differences(place, recorded, found):
    """Yield (place, description) wherever `found` lacks what was recorded.

    Objects may gain keys.
    """
    if isinstance(recorded, dict) and isinstance(found, dict):
        for key, value in recorded.items():
            if key in found:
                yield from differences(f"{place}/{key}", value, found[key])
            else:
                yield f"{place}/{key}", f"is gone, and was {value!r}"
    elif isinstance(recorded, list) and isinstance(found, list) and len(recorded) == len(found):
        for index, value in enumerate(recorded):
            yield from differences(f"{place}/{index}", value, found[index])
    elif type(recorded) is not type(found) or recorded != found:
        yield place, f"is {found!r}, and was {recorded!r}"


def assert_kept(place, recorded, found, breaks=BREAKS):
    """Fail on a difference that is not listed, and on a listed break under `place` that is none."""
    changed = dict(differences(place, recorded, found))
    listed = {each for places in breaks.values() for each in places if each.startswith(f"{place}/")}
    problems = {each: how for each, how in changed.items() if each not in listed}
    problems |= dict.fromkeys(listed - changed.keys(), "is listed, but has not changed")
    # Each line is valid in breaks.toml, so that a deliberate break can be pasted there.
    lines = [f"{json.dumps(each, ensure_ascii=False)},  # {how}" for each, how in problems.items()]
    assert not problems, "\n".join(["See tests/promises/breaks.toml.", *lines])
