"""Merge the versions of a file that git hands over: entries by entry, and other text by line."""

import logging
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from budmem.config import is_curated
from budmem.errors import StoreError
from budmem.markdown import published
from budmem.markdown.merging import merge
from budmem.markdown.parse import parse
from budmem.markdown.published import merge_rule_file
from budmem.markdown.threeway import MARKER_SIZE, Merged
from budmem.store import disk
from budmem.store.git import runner
from budmem.store.store import decode

log = logging.getLogger(__name__)

# `git merge-file` exits with the number of conflicts up to this, and higher for an error.
_MOST_CONFLICTS = 127


def merge_files(base: Path, ours: Path, theirs: Path, *, path: str, marker_size: int) -> int:
    """Leave the merge in `ours`, in one step, and return the number of conflicts."""
    versions = [file.read_bytes() for file in (base, ours, theirs)]
    option = f"--marker-size={marker_size}"
    try:
        texts = [decode(data, path) for data in versions]
    except StoreError:
        log.warning("%s is too large or is not UTF-8, so it is merged by line.", path)
        data, conflicts = _merge_file(versions, option)
    else:
        if _is_rule_file(path, texts):
            by_line = partial(merge_lines, option=option)
            text, conflicts = merge_rule_file(texts[0], texts[1], texts[2], by_line)
        else:
            text, conflicts = merge_texts(*texts, path=path, marker_size=marker_size)
            _tell_of_outdated_bullets(texts[1:], text, path)
        data = text.encode()
    if not disk.replace(ours, versions[1], data):
        raise StoreError(f"{ours} changed while it was being merged.")
    return conflicts


def _is_rule_file(path: str, texts: Sequence[str]) -> bool:
    """AGENTS.md keeps its line in .gitattributes after its published block is deleted."""
    name = PurePosixPath(path).name
    return name == "AGENTS.md" or (not is_curated(name) and any(map(published.holds_rules, texts)))


def _tell_of_outdated_bullets(sides: Sequence[str], merged: str, path: str) -> None:
    """Warn of entries that one side promoted and the other reworded.

    Git hands over one file at a time, so the new wording cannot reach MEMORY.md.
    """
    name = PurePosixPath(path).name
    if is_curated(name) or not any("[PROMOTED]" in side for side in sides):
        return
    ours, theirs, result = (
        {entry.id: entry for entry in parse(text, name).entries} for text in (*sides, merged)
    )
    for entry_id in sorted(ours.keys() & theirs.keys() & result.keys()):
        flagged = [side[entry_id] for side in (ours, theirs) if side[entry_id].promoted]
        if len(flagged) == 1 and flagged[0].text != result[entry_id].text:
            log.warning(
                "%s was promoted on one side and reworded on the other, "
                "so MEMORY.md has the old wording and %s:%d "
                "the new. `budmem edit %s --text ...` sets both.",
                *(entry_id, path, result[entry_id].line, entry_id),
            )


def merge_texts(
    base: str, ours: str, theirs: str, *, path: str, marker_size: int = MARKER_SIZE
) -> Merged:
    """Merge by entry. Only the name in `path` counts, as git's paths start at the repository."""
    by_line = partial(merge_lines, option=f"--marker-size={marker_size}")
    return merge(
        base,
        ours,
        theirs,
        path=PurePosixPath(path).name,
        merge_lines=by_line,
        marker_size=marker_size,
    )


def merge_lines(base: str, ours: str, theirs: str, *, option: str) -> Merged:
    data, conflicts = _merge_file([text.encode() for text in (base, ours, theirs)], option)
    return Merged(data.decode(), conflicts)


def _merge_file(versions: Sequence[bytes], option: str) -> tuple[bytes, int]:
    """Run `git merge-file`. For a binary file, return our version and one conflict, as git does."""
    with tempfile.TemporaryDirectory() as folder:
        for name, data in zip(("base", "ours", "theirs"), versions, strict=True):
            Path(folder, name).write_bytes(data)
        done = runner.run(Path(folder), "merge-file", "--stdout", option, "ours", "base", "theirs")
    return (
        (done.stdout, done.returncode)
        if 0 <= done.returncode <= _MOST_CONFLICTS
        else (versions[1], 1)
    )
