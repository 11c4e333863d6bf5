"""Merge the versions of a file that git hands over: entries by entry, and other text by line."""

import logging
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from budmem.config import is_curated
from budmem.errors import StoreError
from budmem.markdown import published_block
from budmem.markdown.merge_basics import MARKER_SIZE, Merged
from budmem.markdown.merge_entries import merge
from budmem.markdown.parse import parse
from budmem.markdown.published_block import merge_rule_file
from budmem.store import disk
from budmem.store.git import runner
from budmem.store.store import decode

log = logging.getLogger(__name__)

# `git merge-file` exits with the number of conflicts, capped at this. A higher status is an error.
_MOST_CONFLICTS = 127


def merge_files(base: Path, ours: Path, theirs: Path, *, path: str, marker_size: int) -> int:
    """Merge three versions of a file, atomically replace `ours`, and return the conflict count."""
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
    """Whether a file holds rules written by `budmem publish`, and so is not a memory file.

    AGENTS.md always counts, even if its published rules have been deleted. That is because
    .gitattributes still sends it to this merge driver, and it must not be merged as a memory file.
    """
    name = PurePosixPath(path).name
    return name == "AGENTS.md" or (
        not is_curated(name) and any(map(published_block.holds_rules, texts))
    )


def _tell_of_outdated_bullets(sides: Sequence[str], merged: str, path: str) -> None:
    """Warn about entries that one side promoted (copied to MEMORY.md) and the other side reworded.

    Git runs the merge driver on one file at a time, so merging this log cannot update the copy in
    MEMORY.md, which keeps the old wording.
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
    """Merge three versions of a memory file entry by entry.

    The folders in `path` are dropped, and only the file name is used. The parser expects a path
    relative to the store, but git passes one relative to the repository.
    """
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
