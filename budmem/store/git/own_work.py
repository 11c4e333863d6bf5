"""Find the lines that somebody wrote since a checkpoint, excluding those that git put there.

A line is new if the file now has more copies of it than any version that could explain it. These
versions are the file at the checkpoint, and that file with the changes of pulls and checkouts, of a
stash, or of a merge applied.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

from budmem.store import location
from budmem.store.git import checkpoints, diffs, git, runner
from budmem.store.git.checkpoints import NO_FILE, NOT_READ, Checkpoint, Status, Version, is_older
from budmem.store.git.diffs import CONTEXT_LINES, FileChange
from budmem.text.plurals import count

# Past these limits a file counts as changed, but its lines are not read.
MOST_FILES = 1000
_MOST_BYTES = 8 * 1024 * 1024

_MOST_REFLOG_ENTRIES = 1000
# The reflog action of a merge that was finished with `git commit`, as after a conflict or after
# `git merge --no-commit`.
_MERGE_BY_HAND = "commit (merge)"
_OWN_VERBS = ("commit", "commit (initial)", "commit (amend)", _MERGE_BY_HAND)
_CONFLICT_MARKERS = (b"<<<<<<< ", b"||||||| ", b"=======", b">>>>>>> ")


class Work(NamedTuple):
    change: list[FileChange]
    checksums: dict[str, int]  # the checksum of each changed file that was read, by path
    left_out: list[str]  # messages that say what could not be read


class _Move(NamedTuple):
    """A step from one commit to another. `old` is empty if there was no commit before."""

    old: str
    new: str
    is_merge: bool = False


class _Past(NamedTuple):
    """The earlier versions of a file, and the changes that git made to it.

    They are used to tell newly written lines from lines that were already there or came from git.
    `start` is the file at the checkpoint. A checkpoint is a snapshot of the working tree, taken for
    example at the start of the agent's turn.
    """

    start: Version
    committed: Version  # the file in the commit that was HEAD at the checkpoint
    # The file's (old, new) versions for each pull, checkout, rebase or reset that changed it.
    moves: list[tuple[Version, Version]]
    # The file's (old, new) versions for each change that git may have applied to it: a stash, the
    # other side of a merge, or `git checkout COMMIT -- FILE`.
    brought: list[tuple[Version, Version]]


class _Edit(NamedTuple):
    """What was written in one text file. The numbers of lines start at 1."""

    lines: list[bytes]
    added: dict[int, int]  # the checksum of each new line, by its number
    removed: dict[int, int]  # the checksum of each removed line, by its old number


def since(repo: Path, start: Checkpoint) -> Work:
    now = checkpoints.status(repo)
    own_commits, other_moves = _moves_of_head(repo, start, now.head)
    written = dict.fromkeys([*_committed_paths(repo, own_commits), *now.paths])
    paths = _candidates(repo, start, now, written, has_moved=bool(other_moves))
    contents = checkpoints.read_files(repo, paths, MOST_FILES, _MOST_BYTES)
    merges = _merged_in(repo, own_commits) if paths else []
    pasts = _pasts(repo, list(contents), start, now, own_commits, other_moves, merges)
    for path in now.unmerged & contents.keys():
        pasts[path].brought.append((NO_FILE, _conflict_markers(contents[path] or b"")))

    edits, discarded, unread, checksums = {}, {}, [], {}
    for path, content in contents.items():
        version, past = checkpoints.version_of(content), pasts[path]
        is_checked_out = version == past.committed or path not in written
        if is_checked_out and version != past.start:
            lost = Counter(past.start.lines) - Counter(version.lines)
            discarded[path] = _Edit(
                [], {}, _locate_lines(lost, past.start.lines or (), version.lines or ())
            )
        if is_checked_out or version in (past.start, *(new for _, new in past.brought)):
            continue
        checksums[path] = version.checksum
        if version.lines is None or past.start.lines is None:
            unread.append(path)
        elif edit := _edit(content, version.lines, past):
            edits[path] = edit
    past_limits = [path for path in paths if path not in contents]
    # Files over the read limits were not read, so assume that somebody edited them. Do not assume
    # that during or after a merge, because the merge may be what changed them.
    if not merges:
        unread += past_limits
    # `discarded` has the uncommitted lines that are gone again, as after `git restore` or
    # `git stash`. Do not report those as removed, unless the same lines were added to another file.
    # In that case somebody moved them, so they do count as removed from their old file.
    change = [
        file for file in _file_changes(edits | discarded) if file.path in edits or file.removed
    ]
    change += [FileChange(path, path, is_read=False) for path in unread]
    left_out = (
        [f"The lines of {count(len(past_limits), 'file')} are past the limits."]
        if past_limits
        else []
    )
    return Work(sorted(change, key=lambda file: file.path), checksums, left_out)


def differing(repo: Path, start: Checkpoint, paths: Sequence[str]) -> set[str]:
    """Return those of `paths` whose content has changed since the working-tree snapshot `start`.

    Every change counts, whether somebody edited the file or a git command changed it.
    """
    # Skip files that were not modified since the checkpoint. Comparing them with their blobs could
    # show a false change, because of a filter such as Git LFS.
    paths = [path for path in paths if path in start.files or not is_older(repo / path, start.time)]
    contents = checkpoints.read_files(repo, paths, MOST_FILES, _MOST_BYTES)
    blobs = _blob_ids(
        repo, {start.head} - {""}, [path for path in contents if path not in start.files]
    )
    versions = _versions(repo, blobs.values())
    found = set()
    for path in paths:
        before = start.files.get(path) or versions.get(blobs.get((start.head, path), ""), NO_FILE)
        if path in contents and before != NOT_READ:
            is_same = before.checksum == checkpoints.version_of(contents[path]).checksum
        elif before == NO_FILE and not os.path.lexists(repo / path):
            is_same = True
        else:
            is_same = is_older(repo / path, start.time)
        if not is_same:
            found.add(path)
    return found


def _moves_of_head(repo: Path, start: Checkpoint, head: str) -> tuple[list[_Move], list[_Move]]:
    """Return two lists of how HEAD has moved since `start`: commits made here, and other moves.

    Other moves are pulls, checkouts and so on. Several of those in a row are collapsed into one.
    This matters for a rebase, which moves HEAD once for each local commit that it reapplies. If
    each of those moves were listed, lines that were written here would seem to come from git.
    """
    if head == start.head:
        return [], []
    entries, mark = checkpoints.reflog(repo, _MOST_REFLOG_ENTRIES), start.reflog_mark
    if mark:
        marked = (at for at in range(len(entries)) if entries[at : at + len(mark)] == mark)
        # `mark` holds the reflog entries that were the newest when `start` was recorded. Keep only
        # the entries that are newer than those. If `git gc` has dropped one of them, `mark` is not
        # found. Then compare timestamps instead, though they are exact only to the second.
        times = (int(entry.split("{")[1].split("}")[0]) for entry in entries)
        later = sum(time >= int(start.time) for time in times)
        entries = entries[: next(marked, later)]
    own, others = [], []
    last_own = previous = start.head
    for entry in reversed(entries):
        # A reflog entry may name no action, as after `git update-ref`. `verb` is then empty.
        commit, verb = entry.split()[0], entry.partition("} ")[2]
        if verb in _OWN_VERBS:
            others.append(_Move(last_own, previous))
            own.append(_Move(previous, commit, is_merge=verb == _MERGE_BY_HAND))
            last_own = commit
        previous = commit
    others.append(_Move(last_own, head))
    return own, [move for move in others if move.old != move.new]


def _committed_paths(repo: Path, own_commits: Sequence[_Move]) -> list[str]:
    pairs = git.as_lines(f"{commit.new} {commit.old}".strip() for commit in own_commits)
    commits = diffs.between_pairs(repo, pairs) if pairs else []
    # Skip submodules, which have no blob on either side of the change.
    return [file.path for each in commits for file in each.change if diffs.blobs_of([file])]


def _candidates(
    repo: Path, start: Checkpoint, now: Status, written: Iterable[str], *, has_moved: bool
) -> list[str]:
    """Return the paths that may have been edited since the snapshot `start`, and so must be read.

    `has_moved` is true if a command such as a checkout has moved HEAD since then. Such a command
    may have changed .gitignore. A file that now shows as untracked then need not be new: it may be
    an old file that git used to ignore.
    """
    paths = [*written, *start.files]
    # `start` has no checksum for a file that it did not read, or that git ignored at the time. So
    # only the file's modification time can show whether it has been written since.
    unknown = {path for path, version in start.files.items() if version == NOT_READ}
    if has_moved or any(path.endswith(".gitignore") for path in paths):
        unknown |= now.untracked - start.files.keys()
    untouched = {path for path in unknown if is_older(repo / path, start.time)}
    untouched |= {
        path
        for path, version in start.files.items()
        if version == NO_FILE and not os.path.lexists(repo / path)
    }
    return [path for path in dict.fromkeys(paths) if path not in untouched]


def _conflict_markers(content: bytes) -> Version:
    markers = [line for line in checkpoints.lines_of(content) if line.startswith(_CONFLICT_MARKERS)]
    return checkpoints.version_of(b"\n".join(markers))


def _merged_in(repo: Path, own_commits: Sequence[_Move]) -> list[_Move]:
    """Return what each merge brings in, as a `_Move` from the merge base to the incoming commit.

    This covers a merge, cherry-pick or rebase in progress, and merges finished with `git commit`.
    """
    heads = ["MERGE_HEAD", "CHERRY_PICK_HEAD"]
    # Git may leave REBASE_HEAD behind after a rebase, so use it only while one is in progress.
    if any(location.git_dir(repo).glob("rebase-*")):
        heads.append("REBASE_HEAD")
    # Ask git instead of reading files in .git: with the reftable format, refs are not files.
    unfinished = runner.answer(repo, "rev-list", "--no-walk", "--ignore-missing", *heads, "--")
    sides = [("HEAD", commit) for commit in unfinished.split()]
    sides += [(commit.old, f"{commit.new}^2") for commit in own_commits if commit.is_merge]
    return [_Move(git.merge_base(repo, ours, theirs), theirs) for ours, theirs in sides]


def _pasts(
    repo: Path,
    paths: Sequence[str],
    start: Checkpoint,
    now: Status,
    own_commits: Sequence[_Move],
    other_moves: Sequence[_Move],
    merges: Sequence[_Move],
) -> dict[str, _Past]:
    # A stash commit holds the whole tree, so the stashed change is its difference from its first
    # parent. Its third parent holds the untracked files.
    sources = [_Move(f"{stash}^1", stash) for stash in start.stashes]
    sources += [*(_Move("", f"{stash}^3") for stash in start.stashes), *merges]
    own = [commit.new for commit in own_commits]
    moved = [commit for move in (*other_moves, *sources) for commit in (move.old, move.new)]
    blobs = _blob_ids(repo, {start.head, *moved, *own} - {""}, paths)

    # Find content that was restored from history, as by `git checkout COMMIT -- FILE`, since nobody
    # has newly written it. Such content is now staged or committed, but git already had its blob
    # before `start`.
    #
    # The blob of a renamed file is old too, but a rename such as `git mv` must count as somebody's
    # work. So leave out the blobs that any of `paths` had at `start`.
    renamed = {blobs.get((start.head, path)) for path in paths}
    taken_from_history = {}
    for path in paths:
        saved = {now.staged.get(path), *(blobs.get((commit, path)) for commit in own)} - renamed
        taken_from_history[path] = [
            blob for blob in saved if blob and _was_stored_before(repo, blob, start.time)
        ]

    needed = [blob for (commit, _), blob in blobs.items() if commit not in own or commit in moved]
    versions = _versions(
        repo, [*needed, *(blob for found in taken_from_history.values() for blob in found)]
    )

    def version(commit: str, path: str) -> Version:
        return versions.get(blobs.get((commit, path), ""), NO_FILE)

    def changes(moves: Sequence[_Move], path: str) -> list[tuple[Version, Version]]:
        pairs = [(version(move.old, path), version(move.new, path)) for move in moves]
        return [(old, new) for old, new in pairs if old != new]

    pasts = {}
    for path in paths:
        committed = version(start.head, path)
        at_start = start.files.get(path, committed)
        taken = [versions[blob] for blob in taken_from_history[path] if blob in versions]
        brought = changes(sources, path) + [(at_start, each) for each in taken if each != committed]
        pasts[path] = _Past(at_start, committed, changes(other_moves, path), brought)
    return pasts


def _blob_ids(
    repo: Path, commits: Iterable[str], paths: Sequence[str]
) -> dict[tuple[str, str], str]:
    """Map (commit, path) to the blob id, for each of the paths that exists in each commit."""
    # `cat-file` reads one name per line, so skip paths that contain a line break.
    wanted = [(commit, path) for commit in commits for path in paths if path.splitlines() == [path]]
    if not wanted:
        return {}
    names = git.as_lines(f"{commit}:{path}" for commit, path in wanted)
    asked = ("cat-file", "--batch-check=%(objectname) %(objecttype)")
    rows = runner.output(repo, *asked, stdin=names, timeout=checkpoints.GIT_SECONDS).splitlines()
    found = zip(wanted, rows, strict=True)
    return {key: row.split()[0].decode() for key, row in found if row.endswith(b" blob")}


def _versions(repo: Path, blobs: Iterable[str]) -> dict[str, Version]:
    """Return the checksums of each blob by its id, or NOT_READ for a blob over the size limits."""
    versions, room = {}, 4 * _MOST_BYTES
    with closing(git.Blobs(repo, checkpoints.MAX_FILE_BYTES)) as reader:
        for blob in dict.fromkeys(blobs):
            data = reader.read(blob) if room > 0 else None
            if blob in reader.missing:  # for example, the all-zero id of a staged deletion
                continue
            room -= checkpoints.MAX_FILE_BYTES if data is None else len(data)
            versions[blob] = NOT_READ if data is None else checkpoints.version_of(data)
    return versions


def _was_stored_before(repo: Path, blob: str, moment: float) -> bool:
    """Whether git already had a blob before `moment`, and nobody has added it again since.

    The answer comes from modification times in .git/objects. For a new blob, `git add` writes an
    object file. For a known blob, it updates the time of the object file or pack that holds it.
    """
    objects = location.common_dir(repo) / "objects"
    with suppress(OSError):
        return (objects / blob[:2] / blob[2:]).stat().st_mtime < moment
    return all(is_older(pack, moment) for pack in objects.glob("pack/*.pack"))


def _edit(content: bytes | None, lines: Sequence[int], past: _Past) -> _Edit | None:
    """Return the lines that somebody added to and removed from a file, apart from git's changes.

    Return None if git operations, such as a pull or a merge, explain the whole difference.
    """
    start = past.start.lines or ()
    moved = _applied(Counter(start), past.moves)
    present = Counter(lines)
    new_lines, lost_lines = present - Counter(past.committed.lines), Counter(start)
    for known in (Counter(start), moved, *(_applied(moved, [each]) for each in past.brought)):
        new_lines &= present - known
        lost_lines &= known - present
    # The loop above discounts only the lines that a merge or a stash changed. In a conflict, git
    # also inserts unchanged lines of the other side, and with the diff3 conflict style the lines of
    # the merge base. Nobody newly wrote those, so discount every line of both versions.
    for side in chain.from_iterable(past.brought):
        new_lines &= present - Counter(side.lines)
    if (past.moves or past.brought) and not new_lines and not lost_lines:
        return None
    return _Edit(
        checkpoints.lines_of(content or b""),
        _locate_lines(new_lines, lines, start),
        _locate_lines(lost_lines, start, lines),
    )


def _applied(lines: Counter[int], changes: Iterable[tuple[Version, Version]]) -> Counter[int]:
    """Apply (old, new) file versions to a count of line checksums, and return the new count."""
    result = lines.copy()
    for old, new in changes:
        result.subtract(old.lines)
        result.update(new.lines)
    return +result


def _locate_lines(
    wanted: Mapping[int, int], lines: Sequence[int], other: Sequence[int]
) -> dict[int, int]:
    """Find the wanted lines in a file, and return {line number: checksum}, numbered from 1.

    `lines` and `other` are the line checksums of two versions of the file. `wanted` maps a checksum
    to the number of such lines to find in `lines`.

    There may be a choice, as when one blank line is wanted and the file has ten. Then prefer the
    lines whose neighbours differ between the versions, since an edit most likely happened there.
    """
    if not wanted:
        return {}
    other_pairs = set(pairwise((None, *other, None)))
    is_in_both = [pair in other_pairs for pair in pairwise((None, *lines, None))]
    candidates = [at for at, line in enumerate(lines) if line in wanted]
    candidates.sort(key=lambda at: is_in_both[at] + is_in_both[at + 1])
    left, found = dict(wanted), []
    for at in candidates:
        if left[lines[at]]:
            left[lines[at]] -= 1
            found.append(at)
    return {at + 1: lines[at] for at in sorted(found)}


def _file_changes(edits: Mapping[str, _Edit]) -> Iterator[FileChange]:
    """Convert each edit into a FileChange, with the text of its lines and their context.

    For a removed line, an edit has only a checksum. The line's text is known only if an identical
    line was added somewhere, as when code is moved. Other removed lines are left out.
    """
    texts = {
        checksum: edit.lines[number - 1].decode(errors="replace")
        for edit in edits.values()
        for number, checksum in edit.added.items()
    }
    for path, edit in edits.items():
        near = {
            number + step
            for number in edit.added
            for step in range(-CONTEXT_LINES, CONTEXT_LINES + 1)
        }
        numbers = sorted(number for number in near if 1 <= number <= len(edit.lines))
        after = {number: edit.lines[number - 1].decode(errors="replace") for number in numbers}
        added = {number: after[number] for number in edit.added}
        removed = {
            number: texts[checksum]
            for number, checksum in edit.removed.items()
            if checksum in texts
        }
        # Number the removed lines from past the end of the file, so that a multi-line pattern
        # cannot mistake them for neighbours of the context lines.
        before = {number: text for number, text in after.items() if number not in added}
        before |= {len(edit.lines) + 1 + number: text for number, text in removed.items()}
        yield FileChange(path, path, added, removed, before, after)
