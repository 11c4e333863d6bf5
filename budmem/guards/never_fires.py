"""Why a guard can never fire, although each of its patterns is well formed."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from budmem.entry import FIELDS
from budmem.errors import InvalidInputError
from budmem.guards import command_patterns, explanations, path_patterns
from budmem.guards.pattern_limits import SECONDS, clock_for
from budmem.store import listing

# Matches a word followed by a comma and a space, a sign that several patterns were given as one. It
# does not match a short option such as `-d,`, where the comma is a value.
_ENDS_AN_ITEM = re.compile(r"(?:^|\s)(?:--)?\w[\w.-]*,\s")
_QUOTED_OR_BRACED = re.compile(r"'[^']*'|\"[^\"]*\"|\{[^{}]*\}")
_FILES_BY_EXTENSION = re.compile(r"\*[^/]*\.[^/]+$")
# Matches a mistake in a branch pattern: a full ref such as `refs/heads/main`, or several names such
# as `main, dev`.
_NO_BRANCH_NAME = re.compile(r"^refs/|[\s,|`]")
_OF_COMMANDS = ("forbid_commands", "require_commands", "check_before")
_OF_FILES = ("forbid_edits", "require_changes")
_SCOPES = ("forbid_in", "watch_in")  # fields that are valid with only `!pattern` exceptions
_EXCEPTED = "can never fire, because an exception covers all of it"
_ONE_AT_A_TIME = "reads as several patterns. Give each on its own"


def reasons(attributes: Mapping[str, Any], base: Path | None = None) -> Iterator[tuple[str, str]]:
    """Yield (field, explanation) for each guard field of an entry that can have no effect.

    `base` is the folder that the globs are relative to. If it is None, the checks that need the
    file system are skipped.
    """
    run, texts = attributes.get("forbid_commands"), attributes.get("forbid_texts")
    within, branches = path_patterns.split_branches(attributes.get("forbid_in") or ())
    attributes = {**attributes, "forbid_in": within}
    if branches and not (run or texts or attributes.get("forbid_edits")):
        yield (
            "forbid_in",
            "A branch in Forbid in only limits what an entry forbids,"
            " and this one forbids nothing.",
        )
    with suppress(TimeoutError):
        yield from _idle_branches(branches)
    if within and not (run or texts):
        yield (
            "forbid_in",
            "Forbid in only limits a Forbid command or a Forbid text, and the entry has neither.",
        )
    yield from _idle_patterns(attributes, base)
    globs = [path_patterns.plain(glob) for glob in path_patterns.split(within)[0]]
    if run and globs and all(_names_files(glob, base) for glob in globs):
        yield (
            "forbid_in",
            "Forbid in names only files, and a command runs in a folder,"
            " so Forbid command would never fire."
            " Name a folder, or put the command in an entry of its own.",
        )
    if texts and globs and all(map(listing.quotes_rules, globs)):
        yield (
            "forbid_in",
            "Forbid text never applies to memory and rule files, and Forbid in names no others.",
        )
    with suppress(InvalidInputError, TimeoutError):
        if _is_always_met(attributes):
            yield (
                "require_changes",
                "Require change has every watched file, so a watched change always meets it.",
            )
        if _denies_what_it_requires(attributes, is_limited=bool(within or branches)):
            yield (
                "require_commands",
                "Require command could never run, since the entry stops that very command.",
            )


def _idle_patterns(attributes: Mapping[str, Any], base: Path | None) -> Iterator[tuple[str, str]]:
    for field in (*_OF_COMMANDS, *_OF_FILES, *_SCOPES):
        own, exceptions = path_patterns.split(attributes.get(field) or ())
        if exceptions and not own and field not in _SCOPES:
            label = FIELDS[field].label
            yield field, f"{label} has only exceptions. Add a pattern for what it is about."
        for pattern in own:
            # A pattern that is malformed or too slow is reported by `pattern_limits.faults`.
            with suppress(InvalidInputError, TimeoutError):
                if field in _OF_COMMANDS:
                    why = _idle_command(pattern, exceptions)
                else:
                    why = _idle_glob(pattern, exceptions, base)
                if why:
                    yield field, explanations.unfit(field, pattern, why)


def _is_always_met(attributes: Mapping[str, Any]) -> bool:
    required = attributes.get("require_changes") or ()
    watched = path_patterns.split(attributes.get("watch_in") or ())[0]
    if not (required and watched) or attributes.get("require_commands"):
        return False
    clock = clock_for(SECONDS)
    paths = [path for glob in watched for path in path_patterns.samples(glob)]
    # A `!glob` exception in `Require change` may exclude some of the watched files. An edit to one
    # of those would not meet the requirement. The sample paths could miss that case, so return
    # False if there is any exception.
    return not path_patterns.split(required)[1] and all(
        path_patterns.covers(required, path, clock) for path in paths
    )


def _denies_what_it_requires(attributes: Mapping[str, Any], *, is_limited: bool) -> bool:
    def is_stopped(required: str, field: str) -> bool:
        own, exceptions = path_patterns.split(attributes.get(field) or ())
        matches = partial(command_patterns.matches, words=command_patterns.words_of(required))
        return any(map(matches, own)) and not any(map(matches, exceptions))

    stopping = ["check_before"] if is_limited else ["check_before", "forbid_commands"]
    required = path_patterns.split(attributes.get("require_commands") or ())[0]
    return bool(required) and all(
        any(is_stopped(each, field) for field in stopping) for each in required
    )


def _idle_branches(branches: Sequence[str]) -> Iterator[tuple[str, str]]:
    own, exceptions = path_patterns.split(branches)
    listed = [f"!branch:{glob}" for glob in exceptions]
    for glob in own:
        if _NO_BRANCH_NAME.search(_QUOTED_OR_BRACED.sub("", glob)):
            why = "names no branch. Give each as `branch:main`, with its short name"
        elif any(
            path_patterns.is_on(listed, name, clock_for(SECONDS))
            for name in path_patterns.samples(glob)
        ):
            continue
        else:
            why = _EXCEPTED
        yield "forbid_in", explanations.unfit("forbid_in", f"branch:{glob}", why)


def _idle_command(pattern: str, exceptions: Sequence[str]) -> str | None:
    if pattern.startswith(("`", "$ ", "^")):
        return "starts as no command does. Give only the command's own words"
    if _ENDS_AN_ITEM.search(_QUOTED_OR_BRACED.sub("", pattern)):
        return _ONE_AT_A_TIME
    if any(
        command_patterns.matches(exception, command_patterns.words_of(pattern))
        for exception in exceptions
    ):
        return _EXCEPTED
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
    if exceptions and all(
        path_patterns.covers(exceptions, path, clock) for path in path_patterns.samples(glob)
    ):
        return _EXCEPTED
    return None


def _names_files(glob: str, base: Path | None) -> bool:
    return bool(_FILES_BY_EXTENSION.search(glob)) or (
        base is not None and os.path.isfile(base / glob)
    )
