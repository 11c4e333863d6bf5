"""Merge by entry, afterwards, the files that git left in conflict."""

import re
from collections.abc import Mapping
from contextlib import suppress

from budmem.errors import StoreError
from budmem.findings import Finding
from budmem.markdown import splice
from budmem.markdown.parse import parse
from budmem.markdown.threeway import MARKER_SIZE, take_apart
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


def outcome(path: str, message: str = "", line: int = 1) -> Finding:
    """Say what became of a file. With a `message`, a person has to finish it."""
    return Finding.of("conflict-markers", path, line, message, about=[path])


def repair(store: Store) -> list[Finding]:
    """Repair and stage what git holds as unmerged. Repair other files from their markers."""
    repairs = _repair(store)
    for package in relatives.packages(store):
        repairs += [each.within(package.place) for each in _repair(package)]
    return repairs


def _repair(store: Store) -> list[Finding]:
    with store.locked():
        repo = driver_setup.repo_of(store)
        merge = Merge(store, repo) if repo else None
        repairs = [_attempt(merge, blobs) for blobs in merge.unmerged()] if merge else []
        for path in sorted(listing.memory_files(store).keys() - {each.path for each in repairs}):
            with suppress(StoreError):  # every command that reads the store names such a file
                if _marker_line(store.read(path), path):
                    repairs.append(_from_markers(store, path))
        return repairs


def _attempt(merge: Merge, blobs: Mapping[str, Mapping[int, str]]) -> Finding:
    """Repair one file, or one log under all its paths. A log that any side archived stays so."""
    path = min(blobs, key=lambda path: (path == log_of(path), blobs[path].keys() == {BASE}, path))
    try:
        files = {
            name: {stage: merge.read(name, blob) for stage, blob in each.items()}
            for name, each in blobs.items()
        }
        return _from_versions(merge, path, files)
    except StoreError as error:
        return outcome(path, str(error))


def _from_versions(merge: Merge, path: str, files: Mapping[str, Versions]) -> Finding:
    three = unmerged.three_versions(merge, path, files)
    text = _merged(three, path)
    now = {name: merge.store.read(name) for name in files}
    others = [name for name in files if name != path]
    conflicts = set(_CONFLICT.findall(now[path]))
    if not others and conflicts and conflicts <= set(_CONFLICT.findall(text or "")):
        return _by_markers(now[path], path)  # merged by entry already, and perhaps partly settled
    for name, stages in files.items():
        if _is_edited(now[name], name, stages, text or ""):
            return outcome(name, EDITED)
    result = _by_markers(text or "", path)
    # Delete the other paths last, so that a crash leaves an extra copy and loses nothing.
    if text is not None:
        undo_log.rewrite(merge.store, path, lambda _: text)
    if result.message and others:
        merge.mark_unmerged(path, three)
    for name in files if text is None else others:
        folder, _, file_name = name.rpartition("/")
        (merge.store.resolve(folder) / file_name).unlink(missing_ok=True)
    merge.mark_merged(others if result.message else list(files))
    return result


def _merged(three: Versions, path: str) -> str | None:
    """Return the merged text, or None to delete the file. A deleted side removes its entries."""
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
    """Return the lines of both sides, except the lines that either side removed."""
    removed = hashlist.values(base) - (hashlist.values(ours) & hashlist.values(theirs))
    united = merge_lines(base, ours, theirs, option="--union").text
    return "".join(line for line in split_lines(united) if not hashlist.values(line) & removed)


def _is_edited(current: str, path: str, stages: Versions, merged: str) -> bool:
    """Whether somebody has edited a file since the merge.

    Git itself leaves one of the versions, the driver's merge, or known lines between markers.
    """
    known = [merged, *stages.values(), unmerged.as_merged(stages, path)]
    if take_apart(current):
        return unmerged.has_new_lines(current, known)
    return unmerged.lines_of(current) not in [[], *map(unmerged.lines_of, known)]


def _from_markers(store: Store, path: str) -> Finding:
    """Merge a file from its conflict markers. With no base, both sides' entries are kept."""

    def change(text: str) -> str:
        bom = BOM if text.startswith(BOM) else ""
        sides = take_apart(text.removeprefix(bom))
        if not sides or not all(map(_has_two_sides, _CONFLICT.findall(text))):
            return text
        merged, conflicts = merge_texts("", sides.ours, sides.theirs, path=path)
        return text if conflicts and not _marker_line(merged, path) else bom + merged

    undo_log.rewrite(store, path, change)
    return _by_markers(store.read(path), path)


def _has_two_sides(conflict: str) -> bool:
    """Whether both sides have text. An empty side is a removal, which a person must decide on."""
    sides = take_apart(conflict)
    return bool(sides and sides.ours.strip() and sides.theirs.strip())


def _by_markers(text: str, path: str) -> Finding:
    line = _marker_line(text, path)
    return outcome(path, _BY_HAND, line) if line else outcome(path)


def _marker_line(text: str, path: str) -> int | None:
    problems = parse(text, path).problems if "<" * MARKER_SIZE in text else []
    return next((problem.line for problem in problems if problem.kind == "conflict-markers"), None)
