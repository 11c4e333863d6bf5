"""Merge by entry, afterwards, the files that git left in conflict."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from budmem.errors import StoreError
from budmem.markdown import splice
from budmem.markdown.merge.threeway import MARKER_SIZE, take_apart
from budmem.markdown.parse import parse
from budmem.store import hashlist, listing, relatives
from budmem.store.git import driver_setup, unmerged
from budmem.store.git.merge_driver import merge_lines, merge_texts
from budmem.store.git.unmerged import BASE, OURS, THEIRS, Merge, Versions, log_of
from budmem.store.local import undo_log
from budmem.store.store import Store
from budmem.text.lines import BOM, split_lines

_CONFLICT = re.compile(r"(?ms)^<{7} .*?^>{7} ")
_BY_HAND = (
    "One side changed this, and the other changed or removed it. "
    "Keep what is right, remove the markers, and `git add` the file."
)
EDITED = (
    "It has been edited since the merge, so it is left as it is. When it is right, `git add` it."
)


@dataclass(frozen=True)
class Repair:
    """What became of a file. With a `message`, a person has to finish it."""

    path: str
    line: int = 1
    message: str | None = None


def repair(store: Store) -> list[Repair]:
    """Repair what git holds as unmerged, and stage it. Any other file with markers is mended from those."""
    packages = [
        (package.place, each) for package in relatives.packages(store) for each in _repair(package)
    ]
    return _repair(store) + [replace(each, path=f"{place}/{each.path}") for place, each in packages]


def _repair(store: Store) -> list[Repair]:
    with store.locked():
        repo = driver_setup.repo_of(store)
        merge = Merge(store, repo) if repo else None
        repairs = [_attempt(merge, blobs) for blobs in merge.unmerged()] if merge else []
        for path in sorted(listing.memory_files(store).keys() - {each.path for each in repairs}):
            with suppress(StoreError):  # every command that reads the store names such a file
                repairs += (
                    [_from_markers(store, path)] if _marker_line(store.read(path), path) else []
                )
        return repairs


def _attempt(merge: Merge, blobs: Mapping[str, Mapping[int, str]]) -> Repair:
    """Repair one file, or one log under all its paths, which ends up in the archive if any side put it there."""
    path = min(blobs, key=lambda path: (path == log_of(path), blobs[path].keys() == {BASE}, path))
    try:
        files = {
            name: {stage: merge.read(name, blob) for stage, blob in each.items()}
            for name, each in blobs.items()
        }
        return _from_versions(merge, path, files)
    except StoreError as error:
        return Repair(path, message=str(error))


def _from_versions(merge: Merge, path: str, files: Mapping[str, Versions]) -> Repair:
    three = unmerged.three_versions(merge, path, files)
    text = _merged(three, path)
    now = {name: merge.store.read(name) for name in files}
    others = [name for name in files if name != path]
    if not others and set() < set(_CONFLICT.findall(now[path])) <= set(
        _CONFLICT.findall(text or "")
    ):
        return _outcome(now[path], path)  # merged by entry already, and perhaps partly settled
    if edited := next(
        (name for name in files if _is_edited(now[name], name, files[name], text or "")), None
    ):
        return Repair(edited, message=EDITED)
    outcome = _outcome(text or "", path)
    # The other paths go last: a crash before that leaves a copy too many.
    if text is not None:
        undo_log.rewrite(merge.store, path, lambda _: text)
    if outcome.message and others:
        merge.mark_unmerged(path, three)
    for name in files if text is None else others:
        (merge.store.resolve(name.rpartition("/")[0]) / PurePosixPath(name).name).unlink(
            missing_ok=True
        )
    merge.mark_merged(others if outcome.message else list(files))
    return outcome


def _merged(three: Versions, path: str) -> str | None:
    """The file's text, or None if it goes. To delete a file is to remove the entries that it had."""
    base = three.get(BASE, "")
    if path in hashlist.ALL:
        return _merged_list(base, three.get(OURS, ""), three.get(THEIRS, ""))
    emptied = splice.without_entries(parse(base, path))
    text, conflicts = merge_texts(
        base, three.get(OURS, emptied), three.get(THEIRS, emptied), path=path
    )
    if conflicts and not _marker_line(text, path):
        raise StoreError(
            "It is in conflict inside a fence or a comment. Mend it by hand, and `git add` it."
        )
    return None if len(three) < 3 and text.split() == emptied.split() else text


def _merged_list(base: str, ours: str, theirs: str) -> str:
    """The lines of both sides, less those that either side took out."""
    removed = hashlist.values(base) - (hashlist.values(ours) & hashlist.values(theirs))
    united = merge_lines(base, ours, theirs, option="--union").text
    return "".join(line for line in split_lines(united) if not hashlist.values(line) & removed)


def _is_edited(current: str, path: str, stages: Versions, merged: str) -> bool:
    """Whether a file holds somebody's work. Git leaves one version, the driver's merge, or lines between markers."""
    known = [merged, *stages.values(), unmerged.as_merged(stages, path)]
    if take_apart(current):
        return unmerged.has_new_lines(current, known)
    return unmerged.lines_of(current) not in [[], *map(unmerged.lines_of, known)]


def _from_markers(store: Store, path: str) -> Repair:
    """With no base to compare them to, the entries of both sides are kept."""

    def change(text: str) -> str:
        bom = BOM * text.startswith(BOM)
        sides = take_apart(text.removeprefix(bom))
        if not sides or not all(map(_both_sides_speak, _CONFLICT.findall(text))):
            return text
        merged, conflicts = merge_texts("", sides.ours, sides.theirs, path=path)
        return text if conflicts and not _marker_line(merged, path) else bom + merged

    undo_log.rewrite(store, path, change)
    return _outcome(store.read(path), path)


def _both_sides_speak(conflict: str) -> bool:
    """A conflict with an empty side is an edit against a removal, which keeping both would settle unasked."""
    sides = take_apart(conflict)
    return bool(sides and sides.ours.strip() and sides.theirs.strip())


def _outcome(text: str, path: str) -> Repair:
    line = _marker_line(text, path)
    return Repair(path, line, _BY_HAND) if line else Repair(path)


def _marker_line(text: str, path: str) -> int | None:
    problems = parse(text, path).problems if "<" * MARKER_SIZE in text else []
    return next((problem.line for problem in problems if problem.kind == "conflict-markers"), None)
