"""Why a guard can never fire, although each of its patterns is well formed."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from budmem.entry import FIELDS
from budmem.errors import InvalidInputError
from budmem.rules import commands, places, wording
from budmem.rules.time_limit import SECONDS, clock_for
from budmem.store import listing

# A whole word and a comma. An option such as `-d,` does not end an item of a list.
_ENDS_AN_ITEM = re.compile(r"(?:^|\s)(?:--)?\w[\w.-]*,\s")
_QUOTED_OR_BRACED = re.compile(r"'[^']*'|\"[^\"]*\"|\{[^{}]*\}")
_FILES_BY_EXTENSION = re.compile(r"\*[^/]*\.[^/]+$")
_ONE_AT_A_TIME = "reads as several patterns. Give each on its own"


def reasons(attributes: Mapping[str, Any], base: Path | None = None) -> Iterator[tuple[str, str]]:
    """Yield each field of an entry that does nothing, with a sentence that says why.

    `base` is the folder that globs start at. Without it, no file is looked at.
    """
    run, edits, texts, within = (
        attributes.get(field) or () for field in ("forbid_commands", "forbid_edits", "forbid_texts", "forbid_in")
    )
    if within and not (run or texts):
        yield "forbid_in", "Forbid in only limits a Forbid command or a Forbid text, and the entry has neither."
    for field, listed in (("forbid_commands", run), ("forbid_edits", edits), ("forbid_in", within)):
        own, exceptions = places.split(listed)
        if exceptions and not own and field != "forbid_in":
            yield field, f"{FIELDS[field].label} has only exceptions. Add a pattern for what it forbids."
        for pattern in own:
            # A pattern that is malformed or too slow is reported by `patterns.faults`.
            with suppress(InvalidInputError, TimeoutError):
                is_command = field == "forbid_commands"
                why = _idle_command(pattern, exceptions) if is_command else _idle_glob(pattern, exceptions, base)
                if why:
                    yield field, wording.unfit(field, pattern, why)
    globs = [places.plain(glob) for glob in places.split(within)[0]]
    if run and globs and all(_names_files(glob, base) for glob in globs):
        yield (
            "forbid_in",
            "Forbid in names only files, and a command runs in a folder, so Forbid command would never fire."
            " Name a folder, or put the command in an entry of its own.",
        )
    if texts and globs and all(map(listing.quotes_rules, globs)):
        yield "forbid_in", "Forbid text never applies to memory and rule files, and Forbid in names no others."


def _idle_command(pattern: str, exceptions: Sequence[str]) -> str | None:
    if pattern.startswith(("`", "$ ", "^")):
        return "starts as no command does. Give only the command's own words"
    if _ENDS_AN_ITEM.search(_QUOTED_OR_BRACED.sub("", pattern)):
        return _ONE_AT_A_TIME
    if any(commands.matches(exception, commands.words_of(pattern)) for exception in exceptions):
        return "can never fire, because an exception covers all of it"
    return None


def _idle_glob(glob: str, exceptions: Sequence[str], base: Path | None) -> str | None:
    if ", " in _QUOTED_OR_BRACED.sub("", glob):
        return _ONE_AT_A_TIME
    if glob.startswith("^") or glob.endswith("$"):
        return "is a regular expression. Give a glob, such as `**/*.lock`"
    if re.search(r":\d+(?:-\d+)?$", glob):
        return "names a line, and a guard is for whole files. Leave the line out"
    if base and base.parent != base and Path(glob).is_relative_to(base):
        return "is an absolute path. Give it from the git root"
    clock = clock_for(SECONDS)
    if exceptions and all(places.covers(exceptions, path, clock) for path in places.samples(glob)):
        return "can never fire, because an exception covers all of it"
    return None


def _names_files(glob: str, base: Path | None) -> bool:
    return bool(_FILES_BY_EXTENSION.search(glob)) or (base is not None and os.path.isfile(base / glob))
