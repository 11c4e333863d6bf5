"""Repair the kinds of damage to memory files that need no human decision.

No repair loses text: a line is deleted only if another copy of it remains.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from budmem.config import is_curated
from budmem.entry import Entry, derived_id, fingerprint
from budmem.errors import GitError, StoreError
from budmem.file_checks.damage import Checker, Scanned, are_rival_versions, mixed_bullets, repeats
from budmem.markdown import interleaved_entries, sections, splice
from budmem.markdown.document import Document
from budmem.markdown.log_entries import has_own_fields, read_title
from budmem.markdown.parse import parse
from budmem.recall.corpus import Corpus
from budmem.store import other_stores, snapshot, writer
from budmem.store.git import resolve
from budmem.store.local import activity_log, undo_log
from budmem.store.store import Store
from budmem.text.lines import tidy
from budmem.text.plurals import count

log = logging.getLogger(__name__)

# The most unclosed code fences and comments that one run closes in a file, since each needs the
# file to be parsed again. Any others are reported, and the next run closes them.
_MOST_CLOSED = 20


def repair(corpus: Corpus) -> list[str]:
    """Repair the store's files, and return a sentence for each repair.

    In a monorepo, the stores of packages below this one, such as `packages/api`, are repaired too.
    """
    if done := _repair(corpus.store):
        corpus.index.refresh()
    return done + [
        f"In {each.place}: {line}"
        for each in other_stores.packages(corpus.store)
        for line in _repair(each)
    ]


def _repair(store: Store) -> list[str]:
    checker = Checker(store)
    with activity_log.timed(store, "fix") as details, store.locked():
        done: list[str] = []
        for mend in (_drop_nuls, _close_blocks, _separate_entries):
            for file in checker.scan(snapshot.on_disk(store)):
                with _unless_refused():
                    done += mend(store, file)
        done += [*_separate_bullets(store, checker), *_renumber_all(store, checker)]
        details["count"] = len(done)
    return done


@contextmanager
def _unless_refused() -> Iterator[None]:
    """Turn a refused write into a warning, so that the other files are still repaired."""
    try:
        yield
    except (StoreError, GitError) as error:
        log.warning("%s", error)


def _drop_nuls(store: Store, file: Scanned) -> Iterator[str]:
    if "\0" in file.text:
        undo_log.rewrite(store, file.path, lambda text: text.replace("\0", ""))
        nuls, line = count(file.text.count("\0"), "NUL byte"), file.line_at(file.text.index("\0"))
        yield f"Took {nuls} out of {file.shown_path}:{line}"


def _close_blocks(store: Store, file: Scanned) -> Iterator[str]:
    if file.document.closer and undo_log.rewrite(store, file.path, partial(_closed, file.path)):
        block = "comment" if file.document.closer == "-->" else "fence"
        yield f"Closed the {block} in {file.shown_path}"


def _closed(path: str, text: str) -> str:
    for _ in range(_MOST_CLOSED):
        document = parse(text, path)
        if not document.closer or document.conflicted:
            break
        end = _meant_end(document)
        text = splice.apply(document, [splice.Splice(end, end, [document.closer])])
    return text


def _meant_end(document: Document) -> int:
    """Return the index of the line where an unclosed code fence or comment should probably end.

    That is before the first heading of an entry or standard section inside the block, and before
    any `---` or blank lines above that heading. Without such a heading it is the end of the file.
    """
    lines = [tidy(line) for line in document.lines]
    start = next(problem.line for problem in document.problems if problem.kind == "unclosed")
    end = next(
        (number for number in range(start, len(lines)) if _starts_anew(document, lines, number)),
        len(lines),
    )
    while end > start and lines[end - 1] in ("", "---"):
        end -= 1
    return end


def _starts_anew(document: Document, lines: list[str], number: int) -> bool:
    if not lines[number].startswith("## "):
        return False
    title = read_title(lines[number])
    if is_curated(document.path) and sections.key(title.name) in map(
        sections.key, sections.SECTIONS
    ):
        return True
    return bool(title.bracketed and title.time) or has_own_fields(lines, number)


def _separate_entries(store: Store, file: Scanned) -> Iterator[str]:
    if interleaved_entries.is_mixed(file.document):
        earlier = [parse(text, file.path) for text in resolve.earlier_texts(store, file.path)]
        if undo_log.rewrite(store, file.path, partial(_separated, file.path, earlier)):
            yield f"Separated the mixed entries in {file.shown_path}"


def _separated(path: str, earlier: list[Document], text: str) -> str:
    document = parse(text, path)
    replacements = interleaved_entries.originals(document, earlier)
    splices = [
        splice.Splice(span.start, span.end, lines) if lines else splice.remove(document, span)
        for span, lines in replacements
    ]
    return splice.apply(document, splices)


def _separate_bullets(store: Store, checker: Checker) -> Iterator[str]:
    for file, bullet, logged in mixed_bullets(checker.scan(snapshot.on_disk(store))):
        with _unless_refused():
            writer.revise(store, file.path, {bullet.id: partial(replace, text=logged.text)})
            yield (
                f"Gave {file.filter.hide(bullet.id)} in {file.shown_path} the text of its log entry"
            )


def _renumber_all(store: Store, checker: Checker) -> Iterator[str]:
    files = {file.path: file for file in checker.scan(snapshot.on_disk(store))}
    taken = {entry.id for file in files.values() for entry in file.document.entries}
    new_ids: dict[str, dict[Entry, str]] = defaultdict(dict)
    seen: Counter[tuple[str, str, bool]] = Counter()
    for entry, keeper in repeats(files.values()):
        if are_rival_versions(entry, keeper):
            continue
        # Hash the old id and the text instead of picking a random id. Two clones then make the same
        # repair, and an entry's copies in MEMORY.md and in its log get the same new id.
        key = entry.id, fingerprint(entry.text), is_curated(entry.path)
        while (new_id := derived_id(*key[:2], str(seen[key]))) in taken:
            seen[key] += 1
        seen[key] += 1
        new_ids[entry.path][entry] = new_id
    for path, ids in new_ids.items():
        with _unless_refused():
            writer.revise(
                store, path, dict.fromkeys((entry.id for entry in ids), partial(_renumbered, ids))
            )
            yield from (
                f"Gave {files[path].shown_path}:{entry.line} the id {new}"
                for entry, new in ids.items()
            )


def _renumbered(ids: Mapping[Entry, str], entry: Entry) -> Entry:
    return replace(entry, id=ids.get(entry, entry.id))
