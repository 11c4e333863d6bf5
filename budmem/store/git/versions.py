"""Work out the three versions of a file that git left unmerged.

`clean` moves entries between a log and its namesakes in the archive, and git, which goes file by file, may take that
for a removal. So all the files of one log count as one.
"""

import re
from collections.abc import Iterable, Mapping
from functools import reduce

from budmem.markdown.merge.threeway import MARKER_SIZE, take_apart
from budmem.markdown.parse import parse
from budmem.store.git.merge_driver import merge_texts
from budmem.store.git.unmerged import BASE, MERGED, OURS, THEIRS, Merge, log_of
from budmem.text.lines import BOM, split_lines

Versions = dict[int, str]  # by stage; one that is missing had no such file

_MARKER = re.compile(r"([<|=>])\1{6,}(?: |$)")


def of(merge: Merge, path: str, files: Mapping[str, Versions]) -> Versions:
    """From the index. That may lack a version of an archived log, so there the commits count, if they explain it."""
    if path != log_of(path) and (committed := merge.committed(path)):
        versions = {stage: united(texts, path) for stage, texts in committed.items() if texts}
        merged = merge_texts(*(versions.get(stage, "") for stage in (BASE, OURS, THEIRS)), path=path).text
        known = [merged, *(text for texts in committed.values() for text in texts)]
        if not any(has_new_lines(text, known) for stages in files.values() for text in stages.values()):
            return versions
    return _from_index(path, files)


def _from_index(path: str, files: Mapping[str, Versions]) -> Versions:
    pools = {stage: [each[stage] for each in files.values() if stage in each] for stage in (BASE, OURS, THEIRS)}
    ids = {stage: _ids(texts, path) for stage, texts in pools.items()}
    for text in (each[MERGED] for each in files.values() if MERGED in each):
        # A file that merged cleanly belongs to the side that moved entries there.
        moved = _ids([text], path) & ids[BASE]
        for side in [side for side in (OURS, THEIRS) if moved - ids[side]] or (OURS, THEIRS):
            pools[side].append(text)
    return {stage: united(texts, path) for stage, texts in pools.items() if texts}


def _ids(texts: Iterable[str], path: str) -> set[str]:
    return {entry.id for text in texts for entry in parse(text, path).entries}


def united(texts: Iterable[str], path: str) -> str:
    """One file with the entries of all. Git merges a renamed file beforehand, and may leave longer markers in it."""
    parts = [part for text in texts for part in (take_apart(text, MARKER_SIZE + 1) or ("", text))[1:]]
    return reduce(lambda whole, part: merge_texts("", whole, part, path=path).text, parts, "")


def lines_of(text: str) -> list[str]:
    return list(filter(None, (line.removeprefix(BOM).rstrip() for line in split_lines(text))))


def has_new_lines(text: str, known: Iterable[str]) -> bool:
    return not all(map(_MARKER.match, set(lines_of(text)).difference(*map(lines_of, known))))
