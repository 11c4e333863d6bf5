"""Resolve the conflicts that a git merge left in memory files, by merging entry by entry.

`budmem clean` moves a daily log to the archive folder. Git merges file by file, and may mistake
that move for a deletion. So a log and its archived copies are merged as if they were one file.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

from budmem.config import is_curated
from budmem.errors import StoreError
from budmem.findings import Finding
from budmem.markdown import splice
from budmem.markdown.merge_basics import MARKER_SIZE, take_apart
from budmem.markdown.parse import ARCHIVE_SUFFIX, parse
from budmem.store import hashlist, listing, location, other_stores
from budmem.store.git import diffs, driver_setup, git, runner
from budmem.store.git.merge_driver import merge_lines, merge_texts
from budmem.store.listing import is_memory_file
from budmem.store.local import undo_log
from budmem.store.location import ARCHIVE, LOGS
from budmem.store.store import MAX_FILE_BYTES, Store, decode
from budmem.text.lines import split_bom, split_lines, without_bom

_CONFLICT = re.compile(r"(?ms)^<{7} .*?^>{7} ")
_BY_HAND = (
    "One side changed this, and the other changed or removed it. "
    "Keep what is right, remove the markers, and `git add` the file."
)
EDITED = (
    "It has been edited since the merge, so it is left as it is. When it is right, `git add` it."
)


MERGED, BASE, OURS, THEIRS = range(4)  # the stage numbers of git's index
# A file's text for each index stage. A stage is missing if the file does not exist on that side.
Stages = dict[int, str]

# The most commits to search for a log's earlier versions. Each version found has to be parsed.
_MOST_COMMITS = 200
_MARKER = re.compile(r"([<|=>])\1{6,}(?: |$)")


@dataclass(frozen=True)
class Merge:
    """A merge, rebase, cherry-pick or stash that git has stopped in because of conflicts.

    The methods take and return paths relative to the store.
    """

    store: Store
    repo: Path

    def unmerged(self) -> list[dict[str, dict[int, str]]]:
        """Return the store's unmerged files, each as {path: {index stage: blob id}}.

        A daily log and its archived copies share one dict, even if only one of them is unmerged.
        """
        logs: dict[str, dict[str, dict[int, str]]] = defaultdict(dict)
        for path, _, blob, stage in filter(_is_of_store, git.in_index(self.store.root)):
            logs[log_of(path)].setdefault(path, {})[stage] = blob
        return [
            files
            for files in logs.values()
            if any(MERGED not in stages for stages in files.values())
        ]

    def read(self, path: str, blob: str) -> str:
        """Return a blob's text as git would check it out, with this clone's line endings."""
        return decode(git.as_checked_out(self.repo, self._from_top(path), blob), path)

    def committed(self, path: str) -> dict[int, list[str]] | None:
        """Return every text of one daily log in the commits that are being merged.

        The result maps BASE, OURS and THEIRS to a list of texts. It is a list because one commit
        can have both the log and archived copies of the log. Return None if git has not recorded
        which commits are being merged.
        """
        if not (commits := self._commits()):
            return None
        texts: dict[int, list[str]] = {stage: [] for stage in commits}
        for stage, names in commits.items():
            for name in names:
                listed = filter(_is_of_store, git.in_commit(self.store.root, name, LOGS))
                files = [file for file in listed if log_of(file.path) == log_of(path)]
                git.fetch_blobs(self.repo, [file.blob for file in files])
                texts[stage] += [self.read(file.path, file.blob) for file in files]
        return texts

    def mark_merged(self, paths: Sequence[str]) -> None:
        git.stage(self.store.root, *paths)

    def mark_unmerged(self, path: str, versions: Stages) -> None:
        """Record `versions` as a conflict at `path` in git's index, so that git blocks a commit."""
        whole, lines = self._from_top(path), []
        for stage, text in versions.items():
            blob = runner.output(
                self.repo, "hash-object", "-w", "--stdin", f"--path={whole}", stdin=text.encode()
            )
            lines.append(b"100644 %s %d\t%s\0" % (blob.strip(), stage, os.fsencode(whole)))
        runner.output(self.repo, "update-index", "--force-remove", "--", whole)
        runner.output(self.repo, "update-index", "-z", "--index-info", stdin=b"".join(lines))

    def _commits(self) -> dict[int, list[str]] | None:
        if bases := git.merge_base(self.repo, "--all", "HEAD", "MERGE_HEAD").split():
            return {BASE: bases, OURS: ["HEAD"], THEIRS: ["MERGE_HEAD"]}
        # Git can leave REBASE_HEAD behind after a rebase, so use it only while a rebase folder
        # exists.
        rebasing = {"rebase-merge", "rebase-apply"} & set(
            location.names_in(location.git_dir(self.repo))
        )
        picked = "REBASE_HEAD" if rebasing else "CHERRY_PICK_HEAD"
        parent = git.commit_of(self.repo, f"{picked}^")
        return {BASE: [parent], OURS: ["HEAD"], THEIRS: [picked]} if parent else None

    def _from_top(self, path: str) -> str:
        return (self.store.root / path).relative_to(self.repo).as_posix()


def outcome(path: str, message: str = "", line: int = 1) -> Finding:
    """Return the result of repairing a file's conflicts, as a finding.

    An empty `message` means success. Otherwise it says what the user must still do by hand.
    """
    return Finding.of("conflict-markers", path, line, message, about=[path])


def repair(store: Store) -> list[Finding]:
    """Resolve merge conflicts in a store's files, and return a finding for each conflicted file.

    The stores in subfolders, such as `packages/api/`, are repaired too.

    If git's index lists a file as unmerged, the versions that git holds are merged, and the result
    is staged. Any other file with conflict markers is merged from the text between the markers.
    """
    repairs = _repair(store)
    for package in other_stores.packages(store):
        repairs += [each.within(package.place) for each in _repair(package)]
    return repairs


def _repair(store: Store) -> list[Finding]:
    with store.locked():
        repo = driver_setup.repo_of(store)
        merge = Merge(store, repo) if repo else None
        repairs = [_attempt(merge, blobs) for blobs in merge.unmerged()] if merge else []
        for path in sorted(listing.memory_files(store).keys() - {each.path for each in repairs}):
            # Skip an unreadable file silently: every command that reads the store already reports
            # it.
            with suppress(StoreError):
                if _marker_line(store.read(path), path):
                    repairs.append(_from_markers(store, path))
        return repairs


def _attempt(merge: Merge, blobs: Mapping[str, Mapping[int, str]]) -> Finding:
    """Resolve the conflict in one file, or in a daily log together with its archived copies.

    If either side archived the log, the result is written to the archive. An error is returned as a
    finding, not raised.
    """
    path = min(blobs, key=lambda path: (path == log_of(path), blobs[path].keys() == {BASE}, path))
    try:
        files = {
            name: {stage: merge.read(name, blob) for stage, blob in each.items()}
            for name, each in blobs.items()
        }
        return _from_versions(merge, path, files)
    except StoreError as error:
        return outcome(path, str(error))


def _from_versions(merge: Merge, path: str, files: Mapping[str, Stages]) -> Finding:
    three = three_versions(merge, path, files)
    text = _merged(three, path)
    now = {name: merge.store.read(name) for name in files}
    others = [name for name in files if name != path]
    conflicts = set(_CONFLICT.findall(now[path]))
    if not others and conflicts and conflicts <= set(_CONFLICT.findall(text or "")):
        # `text` is the result of budmem's own merge, and it has every conflict that the file has
        # now. So the file on disk came from that same merge. The user may since have resolved other
        # conflicts in the file by hand, so do not overwrite it.
        return _by_markers(now[path], path)
    for name, stages in files.items():
        if _is_edited(now[name], name, stages, text or ""):
            return outcome(name, EDITED)
    result = _by_markers(text or "", path)
    # Write the merged file before deleting the log's other copies. A crash in between then leaves
    # an extra copy, and loses nothing.
    if text is not None:
        # Do not record this write for `budmem undo`. An undo would put the conflict markers back,
        # but git would still treat the file as resolved, and let the markers be committed.
        merge.store.rewrite(path, lambda _: text)
    if result.message and others:
        merge.mark_unmerged(path, three)
    for name in files if text is None else others:
        folder, _, file_name = name.rpartition("/")
        (merge.store.resolve(folder) / file_name).unlink(missing_ok=True)
    merge.mark_merged(others if result.message else list(files))
    return result


def _merged(three: Stages, path: str) -> str | None:
    """Return the merged text of a file, or None if the file should be deleted.

    A side that deleted the file is treated as having removed all of its entries.
    """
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


def _is_edited(current: str, path: str, stages: Stages, merged: str) -> bool:
    """Whether somebody has edited a conflicted file by hand since git stopped merging.

    `current` is the file's text now. It is compared with the known texts: git's versions in
    `stages`, and the results of merging them. With conflict markers, the file counts as edited if
    it has a line that no known text has. Without markers, it counts as edited unless it is empty or
    equals a known text.
    """
    known = [merged, *stages.values(), as_merged(stages, path)]
    if take_apart(current):
        return has_new_lines(current, known)
    return lines_of(current) not in [[], *map(lines_of, known)]


def _from_markers(store: Store, path: str) -> Finding:
    """Resolve a file's conflicts using only the text between its conflict markers.

    The common ancestor is unknown, so the entries of both sides are kept.
    """

    def change(text: str) -> str:
        bom, body = split_bom(text)
        sides = take_apart(body)
        if not sides or not all(map(_has_two_sides, _CONFLICT.findall(text))):
            return text
        merged, conflicts = merge_texts("", sides.ours, sides.theirs, path=path)
        return text if conflicts and not _marker_line(merged, path) else bom + merged

    undo_log.rewrite(store, path, change)
    return _by_markers(store.read(path), path)


def _has_two_sides(conflict: str) -> bool:
    """Whether both sides of a conflict have text.

    An empty side means that one branch deleted the text, and such a conflict is left to the user.
    """
    sides = take_apart(conflict)
    return bool(sides and sides.ours.strip() and sides.theirs.strip())


def _by_markers(text: str, path: str) -> Finding:
    line = _marker_line(text, path)
    return outcome(path, _BY_HAND, line) if line else outcome(path)


def _marker_line(text: str, path: str) -> int | None:
    problems = parse(text, path).problems if "<" * MARKER_SIZE in text else []
    return next((problem.line for problem in problems if problem.kind == "conflict-markers"), None)


def log_of(path: str) -> str:
    """Return the path that an archived log had before it was archived, or else `path` itself."""
    folder, _, name = path.rpartition("/")
    return f"{LOGS}/{ARCHIVE_SUFFIX.sub('', name)}" if folder == ARCHIVE else path


def _is_of_store(file: git.TrackedFile) -> bool:
    is_memory = is_curated(file.path) or is_memory_file(file.path) or file.path in hashlist.ALL
    return is_memory and file.mode.startswith(git.REGULAR)


def three_versions(merge: Merge, path: str, files: Mapping[str, Stages]) -> Stages:
    """Return the base, "ours" and "theirs" texts of a conflicted file, keyed by index stage.

    The texts normally come from git's index. But if a daily log was moved to the archive folder,
    the index may lack one of the three texts. So for such a log, read the texts from the commits
    being merged. There is one exception: if the index has a line that is in none of those commits,
    use the index, so that the line is not lost.
    """
    if path != log_of(path) and (committed := merge.committed(path)):
        versions = {stage: _united(texts, path) for stage, texts in committed.items() if texts}
        known = [
            as_merged(versions, path),
            *(text for texts in committed.values() for text in texts),
        ]
        if not any(
            has_new_lines(text, known) for stages in files.values() for text in stages.values()
        ):
            return versions
    return _from_index(path, files)


def _from_index(path: str, files: Mapping[str, Stages]) -> Stages:
    pools = {
        stage: [each[stage] for each in files.values() if stage in each]
        for stage in (BASE, OURS, THEIRS)
    }
    ids = {stage: _ids(texts, path) for stage, texts in pools.items()}
    for text in (each[MERGED] for each in files.values() if MERGED in each):
        # Git's index has this copy of the daily log without a conflict, so it does not say whether
        # the copy is ours or theirs. Work that out from the entries. Suppose that an entry is in
        # the base and in this copy, but is missing from our other files. Then our side must have
        # moved the entry here, so the copy is ours. The same test applies to their side. If neither
        # side is missing such an entry, count the copy for both.
        moved = _ids([text], path) & ids[BASE]
        for side in [side for side in (OURS, THEIRS) if moved - ids[side]] or (OURS, THEIRS):
            pools[side].append(text)
    return {stage: _united(texts, path) for stage, texts in pools.items() if texts}


def _ids(texts: Iterable[str], path: str) -> set[str]:
    return {entry.id for text in texts for entry in parse(text, path).entries}


def _united(texts: Iterable[str], path: str) -> str:
    """Merge several texts of a file into one text that has all of their entries.

    A text may itself contain conflict markers. Git can write those when it merges a renamed file,
    and makes them longer than the usual markers. Such a text is first split into its two sides.
    """
    parts = [
        part for text in texts for part in (take_apart(text, MARKER_SIZE + 1) or ("", text))[1:]
    ]
    return reduce(lambda whole, part: merge_texts("", whole, part, path=path).text, parts)


def as_merged(versions: Stages, path: str) -> str:
    """Return what budmem's merge driver would write for these base, ours and theirs versions."""
    return merge_texts(*(versions.get(stage, "") for stage in (BASE, OURS, THEIRS)), path=path).text


def earlier_texts(store: Store, path: str) -> list[str]:
    """Return a log's recent versions, latest first, including those only the reflog keeps."""
    search = ("--all", "--reflog", "--full-history", "-c", f"--max-count={_MOST_COMMITS}")
    commits = diffs.log(store.root, *search, "--", path, log_of(path)) if store.repo else []
    blobs = [file.new_blob for commit in commits for file in commit.change if file.new_blob]
    git.fetch_blobs(store.root, blobs)
    found = git.read_blobs(store.root, blobs, MAX_FILE_BYTES).values()
    return [data.decode(errors="replace") for data in found if data]


def lines_of(text: str) -> list[str]:
    return list(filter(None, (without_bom(line).rstrip() for line in split_lines(text))))


def has_new_lines(text: str, known: Iterable[str]) -> bool:
    return not all(map(_MARKER.match, set(lines_of(text)).difference(*map(lines_of, known))))
