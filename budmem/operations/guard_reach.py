"""Report what a new guard matches in files and history, to show if it is too wide or narrow."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from budmem.entry import FIELDS, Entry, code_span, is_guarding
from budmem.errors import GitError, InvalidInputError
from budmem.guards import path_patterns, text_patterns
from budmem.guards.guard import Clock
from budmem.guards.pattern_limits import clock_for
from budmem.store import Store, disk, listing, location
from budmem.store.git import git
from budmem.text import globs

log = logging.getLogger(__name__)

_SECONDS = 10
_EXAMPLES = 3


def tell_reach(store: Store, entries: Iterable[Entry]) -> None:
    """Log which tracked files and past commits the entries' guards match.

    This shows the user whether a pattern is too wide or too narrow. The personal store has no
    repository, so its guards are tried on the repository of the working directory.
    """
    entries = list(filter(is_guarding, entries))
    for entry in entries:
        _tell_of_narrow_globs(entry)
    repo = location.find_repo(Path.cwd()) if store.personal else store.repo
    if not entries or repo is None:
        return
    with suppress(GitError):
        _tell_of_files(repo, entries)
    # Imported late: most calls of `add` have no guard, and should not load the matching code.
    from budmem.operations import replay

    for message in replay.report(
        [each for each in replay.of_saved(store, entries) if each.commits]
    ):
        log.info("%s", message)


def _tell_of_files(repo: Path, entries: Sequence[Entry]) -> None:
    paths = git.files(repo)
    if not paths:
        return
    seconds = _SECONDS / len(entries) / 2
    for entry in entries:
        if entry.forbid_edits:
            _tell(
                entry,
                "Forbid edit",
                paths,
                partial(path_patterns.covers, entry.forbid_edits),
                seconds,
            )
        if entry.forbid_texts:
            _tell(entry, "Forbid text", paths, partial(_has_text, entry, repo), seconds)
        for field in ("forbid_in", "watch_in") if entry.forbid_texts else ("watch_in",):
            _warn_of_empty_scope(entry, field, paths, clock_for(seconds))


def _warn_of_empty_scope(entry: Entry, field: str, paths: Sequence[str], clock: Clock) -> None:
    scope = path_patterns.split_branches(getattr(entry, field))[0]
    with suppress(TimeoutError):
        if scope and not any(path_patterns.is_within(scope, path, clock) for path in paths):
            label = FIELDS[field].label
            log.warning(
                "%s of %s has no tracked file. Globs start at the git root: **/*.py.",
                label,
                entry.id,
            )


def _tell_of_narrow_globs(entry: Entry) -> None:
    """Warn if a guard's glob matches fewer files than the user may expect.

    Globs are also used in an entry's links, which name the files that the entry is about. There
    they match as in .gitignore, so `*.py` matches in any folder. In a guard, `*.py` matches only at
    the git root. The two syntaxes cannot be unified, because stored patterns must keep their
    meaning.
    """
    for field in ("forbid_edits", "forbid_in", "watch_in", "require_changes"):
        for pattern in path_patterns.split_branches(getattr(entry, field))[0]:
            with suppress(TimeoutError):
                if difference := _difference_from_link(pattern.removeprefix("!")):
                    log.info(
                        "%s %s of %s %s.",
                        FIELDS[field].label,
                        code_span(pattern),
                        entry.id,
                        difference,
                    )


def _difference_from_link(glob: str) -> str | None:
    """Explain why a glob matches fewer files in a guard than it would in an entry's links.

    Links name the files that an entry is about. For example, `*.py` as a link matches in any
    folder, but in a guard it matches only at the git root. Return the end of a sentence for the
    user, with advice, or None if no difference is found.
    """
    clock = clock_for(_SECONDS)

    def only_a_link_matches(path: str) -> bool:
        return globs.covers(glob, path) and not path_patterns.covers([glob], path, clock)

    for path in path_patterns.samples(glob):
        if "[" in glob and only_a_link_matches(path):
            return (
                "reads its brackets as a set, while a link reads them as a name too. For a name,"
                " write `[[]`"
            )
        if only_a_link_matches(f"folder/{path}"):
            anywhere = code_span(f"**/{glob}")
            return (
                "matches only at the git root, while as a link it matches in any folder. For"
                f" that, give {anywhere}"
            )
        if "." not in path.rpartition("/")[2] and only_a_link_matches(f"{path}/file"):
            return (
                "leaves out the files in subfolders, which a link has. For those, add"
                f" {code_span(f'{glob}/**')}"
            )
    return None


def _has_text(entry: Entry, repo: Path, path: str, clock: Clock) -> bool:
    if (
        listing.quotes_rules(path)
        or not path_patterns.is_within(entry.forbid_in, path, clock)
        or (repo / path).is_symlink()
    ):
        return False
    text = disk.read_code(repo / path)
    return bool(text) and any(
        text_patterns.compiled(each).search(text or "", timeout=clock())
        for each in entry.forbid_texts
    )


def _tell(
    entry: Entry,
    label: str,
    paths: Sequence[str],
    test: Callable[[str, Clock], object],
    seconds: float,
) -> None:
    clock, found, tried = clock_for(seconds), [], 0
    with suppress(TimeoutError, InvalidInputError):
        for path in paths:
            if test(path, clock):
                found.append(path)
            tried += 1
    among, late = f"{tried:,} tracked files", ""
    if tried < len(paths):
        among, late = f"the first {among}", " There was no time for the others."
    examples = ": " + ", ".join(map(code_span, found[:_EXAMPLES])) if found else ""
    if len(found) > _EXAMPLES:
        examples += ", …"
    matches = f"{len(found):,} of {among}"
    log.info("%s of %s matches %s today%s.%s", label, entry.id, matches, examples, late)
