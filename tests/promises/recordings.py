"""The notation of a recording, and whether an answer keeps it.

A recording is contained in every later answer: objects may gain keys, and all else is equal and of the same type.

    "<str>", "<int>", "<number>", ...   any value of that type: wording, a score, a size
    [a, b, "..."]                       a list that has these, in any order, and may have more
    {"=": "linked22", "tags": []}       that entry of the first release's entries.json, apart from the keys given
"""

import json

from tests.promises.releases import ENTRIES

MORE = "..."
_TYPES = {"<str>": (str,), "<int>": (int,), "<number>": (float, int), "<bool>": (bool,), "<dict>": (dict,)}
_WIDTH = 120


def loosened(value, loose, growing, key=None):
    """A recording of a value: only the types under the `loose` keys, and room for more under the `growing` ones."""
    if isinstance(value, list):
        items = [loosened(item, loose, growing, key) for item in value]
        if key not in growing:
            return items
        return [*(item for at, item in enumerate(items) if item not in items[:at]), MORE]
    if key in loose and value is not None:
        return next(name for name, types in _TYPES.items() if type(value) in types)
    if not isinstance(value, dict):
        return value
    # A later release may write more fields into a new entry, which moves its lines.
    moving = {"line", "end_line"} if str(value.get("id")).startswith("<id ") else set()
    return _abridged({name: loosened(item, {*loose, *moving}, growing, name) for name, item in value.items()})


def _abridged(value):
    entry = ENTRIES.get(str(value.get("id")))
    if not entry or entry.keys() - value.keys():
        return value
    return {"=": entry["id"]} | {key: item for key, item in value.items() if key not in entry or entry[key] != item}


def breaches(recorded, found, place=""):
    """Each way in which what was found does not contain the recording."""
    if isinstance(recorded, str) and recorded in _TYPES:
        if type(found) not in _TYPES[recorded]:
            yield f"{place}: {found!r} is not {recorded}"
    elif type(recorded) is not type(found):
        yield f"{place}: {found!r} was {recorded!r}"
    elif isinstance(recorded, dict):
        whole = ENTRIES.get(recorded.get("="), {}) | recorded
        for key in sorted(whole.keys() - {"="}):
            yield from breaches(whole[key], found[key], f"{place}.{key}") if key in found else [f"{place}.{key}: gone"]
    elif isinstance(recorded, list) and recorded[-1:] == [MORE]:
        for item in recorded[:-1]:
            if all(any(breaches(item, other)) for other in found):
                yield f"{place}: {item!r} is not in {found!r}"
    elif isinstance(recorded, list) and len(recorded) == len(found):
        for at, (item, other) in enumerate(zip(recorded, found, strict=True)):
            yield from breaches(item, other, f"{place}[{at}]")
    elif recorded != found:
        yield f"{place}: {found!r} was {recorded!r}"


def as_text(value, indent=0, taken=0):
    """JSON with as much on a line as fits."""
    flat = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict | list) or (indent and indent + taken + len(flat) < _WIDTH):
        return flat
    is_dict, margin = isinstance(value, dict), " " * (indent + 1)
    pairs = [(f"{json.dumps(key)}: ", value[key]) for key in value] if is_dict else [("", item) for item in value]
    lines = []
    for label, item in pairs:
        part = f"{label}{as_text(item, indent + 1, len(label))},"
        if indent and lines and "\n" not in lines[-1] + part and len(lines[-1]) + len(part) < _WIDTH:
            lines[-1] += f" {part}"
        else:
            lines.append(margin + part)
    opening, closing = "{}" if is_dict else "[]"
    return "\n".join([opening, "\n".join(lines).removesuffix(","), margin[1:] + closing])
