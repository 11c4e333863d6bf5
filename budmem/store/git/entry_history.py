"""The git history of entries: the commits that added, changed, confirmed or restored them."""

import posixpath
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from datetime import date, datetime, time
from functools import cache, partial
from typing import Any, NamedTuple

from budmem.entry import FIELDS, Entry, confirmed_on, heading_of
from budmem.errors import StoreError
from budmem.markdown.document import Document
from budmem.markdown.parse import parse
from budmem.store import hashlist
from budmem.store.git import diffs, git, runner
from budmem.store.git.code_history import Versions
from budmem.store.git.diffs import Commit
from budmem.store.location import ARCHIVE, LOGS
from budmem.store.pairing import pair_entries
from budmem.store.store import Store
from budmem.text.lines import split_lines

_FIELDS = (name for name in FIELDS if name not in ("id", "date"))
_ATTRIBUTES = ("title", "text", *_FIELDS, "superseded")
_WORD = re.compile(r"[^\W_]+")
_COMPARED = 2000  # only this many characters of an entry are searched for in old files
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{40,})")


class Revision(NamedTuple):
    # The author is blank for a shallow clone's oldest commit, because the change may really have
    # been made in any earlier commit.
    commit: Commit
    came_into: list[str]  # the files that this commit added the entry to
    changes: dict[str, tuple[Any, Any]]  # each attribute that changed, before and after


class Birth(NamedTuple):
    """The commits that show the code as it was when an entry was written.

    If somebody has since confirmed that the entry still holds, the commit of that time is included.
    """

    commits: set[str]
    # False if the entry has neither a date nor a commit. HEAD is then used in `commits`.
    is_known: bool
    # True if the entry dates from the clone's first commit or earlier. In a shallow clone, some
    # changes to the code since the entry was written may then be missing.
    is_early: bool


def revisions(store: Store, entry: Entry) -> list[Revision]:
    """Return the revisions of an entry, the latest first."""
    head, found = git.head(store.repo), dict[str, Revision]()
    with closing(Versions(store.root, head.commit)) as versions:
        for path in filter(None, (entry.path, entry.log_path)):
            for commit, old, new in _steps(entry.id, path, _texts(store, versions, path)):
                if head.is_shallow and not commit.parents:
                    commit = commit._replace(author="")
                revision = found.setdefault(commit.id, Revision(commit, [], {}))
                if old:
                    revision.changes.update(_changes(old, new))
                else:
                    revision.came_into.append(path)
    return sorted(found.values(), key=lambda each: (-each.commit.time, bool(each.came_into)))


def _texts(store: Store, versions: Versions, path: str) -> Iterator[tuple[Commit, list[str]]]:
    """Yield (commit, texts) for each commit that changed a file, newest first, following renames.

    `texts` has the file's text in each parent, and then in the commit itself. The first item is the
    working tree compared with HEAD, and its commit has an empty id.
    """
    places = [path]
    if path.startswith(f"{ARCHIVE}/"):  # the move to the archive may not be committed yet
        places.append(f"{LOGS}/{posixpath.basename(path)}")
    blobs = {file.path: file.blob for file in git.in_commit(store.root, "HEAD", *places)}
    committed = next(filter(blobs.get, places), path)
    yield Commit("", []), [versions.read(blobs.get(committed)) or "", store.read(path)]
    for commit in diffs.log(store.root, "--follow", "--topo-order", "-c", "HEAD", "--", committed):
        if commit.change:
            sides = [*(file.old_blob for file in commit.change), commit.change[0].new_blob]
            yield commit, [versions.read(blob) or "" for blob in sides]


def _steps(
    entry_id: str, path: str, texts: Iterator[tuple[Commit, list[str]]]
) -> Iterator[tuple[Commit, Entry | None, Entry]]:
    """Yield (commit, old entry, new entry) for each commit that changed an entry, newest first.

    A merge counts only if the entry differs from its version in every parent. The last item is the
    commit that added the entry, with None as the old entry.
    """
    ids, lines = {entry_id}, None
    for commit, (*parents, text) in texts:
        if lines and all(lines in f"{each}\0" for each in (*parents, text)):
            continue
        document = parse(text, path)
        new = next((each for each in document.entries if each.id in ids), None)
        if not new:
            continue
        found = (_earlier_version(new, parse(each, path), document) for each in parents)
        earlier = list(filter(None, found))
        if not earlier:
            yield commit, None, new
            return
        if all(_changes(old, new) for old in earlier):
            yield commit, earlier[0], new
        ids.update(old.id for old in earlier)
        # Remember the entry's lines, to save parsing. If a commit's old and new file both contain
        # these lines, the commit did not change the entry and is skipped. Include the line after
        # the entry, or a NUL at the end of the file. Otherwise a commit that only appended lines to
        # the entry would be skipped too.
        lines = "".join([*document.lines, "\0"][new.line - 1 : new.end_line + 1])


def _earlier_version(entry: Entry, before: Document, after: Document) -> Entry | None:
    """Return the entry of `before` that became `entry` in `after`, or None if `entry` is new."""
    pairs = pair_entries(before.entries, after.entries, [before, after])
    return next((old for old, new in pairs if new and new.id == entry.id), None)


def _changes(old: Entry, new: Entry) -> dict[str, tuple[Any, Any]]:
    """Return (old value, new value) for each attribute that differs between two entries.

    A title that only repeats the start of the text, or the section's heading, counts as empty.
    """
    pairs = {name: (getattr(old, name), getattr(new, name)) for name in _ATTRIBUTES}
    pairs["title"] = heading_of(old), heading_of(new)
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def births(
    store: Store, versions: Versions, entries: Sequence[Entry]
) -> tuple[list[Birth], list[str]]:
    """Find the commits that show the code as it was when each entry was written or confirmed.

    Return two lists. The first has a `Birth`, which holds a set of such commits, for each entry.
    The second has the commits of all those sets, newest first.

    An entry's set includes the first commit that contained the entry's text. That commit can be too
    recent, if the entry was committed late or rebased. So if the entry's own date is earlier, the
    set also includes the last commit before that date, unless the entry has been reworded since.
    """
    times = versions.times()
    # The sort is stable, so among commits made in the same second, parents stay before children.
    parents_first = reversed(times)
    by_time = sorted(parents_first, key=times.__getitem__)

    def last_by(moment: float) -> list[str]:
        count = bisect_right(by_time, moment, key=times.__getitem__)
        return [by_time[count - 1]] if count else []

    first, reworded = _first_commits(store, versions, entries)
    found = []
    for entry in entries:
        commit = first.get(entry)
        commits = [commit] if commit else []
        if entry.date and entry not in reworded:
            written = _end_of(entry.date, entry.time)
            with suppress(OSError):
                written = min(written, (store.root / entry.path).stat().st_mtime)
            if not commit or written < times[commit]:
                same_day = commit and entry.date >= str(date.fromtimestamp(times[commit]))
                commits += last_by(written) or ([] if same_day else by_time[:1])
        is_known, commits = bool(commits) or entry in reworded, commits or [versions.head]
        confirmed = last_by(_end_of(confirmed_on(entry) or ""))
        found.append(Birth({*commits, *confirmed}, is_known, by_time[0] in commits))
    wanted = {commit for birth in found for commit in birth.commits}
    return found, [commit for commit in times if commit in wanted]


def _first_commits(
    store: Store, versions: Versions, entries: Sequence[Entry]
) -> tuple[dict[Entry, str], set[Entry]]:
    """Find the first commit that has each entry's current text, and which entries were reworded.

    An entry counts as reworded if an older commit has its id but not its current text.

    Each old version of a file is searched for the text as a substring, because parsing every
    version would be too slow for a hook. Files are identified by name alone, without the folder. So
    a daily log's history is still found after the log has moved to the archive folder.
    """
    waiting: dict[str, dict[Entry, str]] = defaultdict(dict)  # the words to look for, by file name
    read, parsed = cache(partial(_lines_on_disk, store)), cache(parse)
    with_ids = set()
    for entry in entries:
        lines = "".join(read(entry.path)[entry.line - 1 : entry.end_line])
        # For a rule in a file such as AGENTS.md, search for its lines as they are in the file. Its
        # parsed text may not occur there in one piece, because the parser can add a heading or the
        # sentence that introduces a list.
        text = lines if entry.is_rule and lines else entry.text
        for path in filter(None, (entry.path, entry.log_path)):
            waiting[posixpath.basename(path)][entry] = _words(text[:_COMPARED]).rstrip()
        if entry.id in lines and not entry.is_rule:
            with_ids.add(entry)

    def is_own(entry: Entry, text: str) -> bool:
        """Whether the entry's words, found in the old file version `text`, belong to this entry.

        They may instead belong to another entry with the same words, which was later deleted.
        """
        if entry not in with_ids or entry.id in text:
            return True
        now = parsed("".join(read(entry.path)), entry.path)
        return bool(_earlier_version(entry, parsed(text, entry.path), now))

    home = store.root.relative_to(store.base).as_posix()
    outside = {entry.path for entry in entries if not entry.path.startswith(f"{LOGS}/")}
    paths = [posixpath.normpath(f"{home}/{path}") for path in (LOGS, *outside)]
    first, reworded = dict[Entry, str](), set[Entry]()
    written = ((each.id, file) for each in versions.log(paths=paths)[::-1] for file in each.change)
    for commit, file in written:
        unborn = waiting[posixpath.basename(file.path)]
        text = versions.read(file.new_blob if unborn else None) or ""
        words = _words(text)
        for entry, wanted in list(unborn.items()):
            if entry in first or (wanted in words and is_own(entry, text)):
                first.setdefault(entry, commit)
                del unborn[entry]
            elif entry.id in text:
                reworded.add(entry)
    return first, reworded


def _lines_on_disk(store: Store, path: str) -> list[str]:
    with suppress(StoreError):
        return split_lines(store.read(path))
    return []


def _words(text: str) -> str:
    """Return a text's words with one space around each, dropping punctuation and line breaks."""
    return f" {' '.join(_WORD.findall(text))} "


def _end_of(day: str, minute: str | None = None) -> float:
    with suppress(ValueError, OverflowError, OSError):
        start = datetime.combine(date.fromisoformat(day), time.fromisoformat(minute or "23:59"))
        return start.timestamp() + 59
    return 0


def taken_back(store: Store) -> set[str]:
    """Return the ids that were removed from `memory/.forgotten`, by an edit or by `git revert`.

    That file lists the entries that `budmem forget` deleted. This function reads the file's git
    history, because its current text is not reliable. Git merges the file by keeping the lines of
    both sides, so a removed line comes back if the other side changed the line next to it.
    """

    def log(*arguments: str) -> list[str]:
        return runner.answer(store.root, "log", "--topo-order", *arguments).split("\0")[1:]

    if store.repo is None or git.refusal(store.repo):
        return set()
    reverted = {git.commit_of(store.root, "REVERT_HEAD")}  # a revert that is about to be committed
    for record in log("--grep=This reverts commit", "--format=%x00%H %B"):
        if record.split()[0] not in reverted:
            reverted.update(_REVERTS.findall(record))
    is_listed: dict[str, bool] = {}
    options = ("--full-history", "--diff-merges=first-parent", "--format=%x00%H %P")
    patch = ("--patch", "--unified=0", "--no-color", "--no-ext-diff", "--no-textconv")
    for record in log(*options, *patch, "--", hashlist.FORGOTTEN):
        header, *lines = record.splitlines()
        commit, *parents = header.split()
        added, removed = (
            hashlist.values("\n".join(line[1:] for line in lines if line.startswith(sign)))
            for sign in "+-"
        )
        # A merge commit's diff only repeats the changes of the commits on the merged branch. So
        # skip a merge commit, unless it was reverted.
        if len(parents) < 2 or commit in reverted:
            for value in added ^ removed:
                is_listed.setdefault(value, value in added and commit not in reverted)
    return {value for value, listed in is_listed.items() if not listed}
