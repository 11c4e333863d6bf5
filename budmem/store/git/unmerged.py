"""The memory files that git has left unmerged, and their versions in its index and its commits."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from budmem.entry import is_curated
from budmem.markdown.parse import ARCHIVE_SUFFIX
from budmem.store import hashlist, location
from budmem.store.git import git
from budmem.store.listing import is_memory_file
from budmem.store.location import ARCHIVE, LOGS
from budmem.store.store import Store, decode

MERGED, BASE, OURS, THEIRS = range(4)  # git's stages

_FILE_MODE = "100"  # not a link or a submodule


def log_of(path: str) -> str:
    """The path that a file had before `clean` moved it."""
    folder, _, name = path.rpartition("/")
    return f"{LOGS}/{ARCHIVE_SUFFIX.sub('', name)}" if folder == ARCHIVE else path


@dataclass(frozen=True)
class Merge:
    """A merge that git has stopped in, or a rebase, cherry-pick or stash. Paths are the store's."""

    store: Store
    repo: Path

    def unmerged(self) -> list[dict[str, dict[int, str]]]:
        """Each unmerged file, together with the other paths of the same log: for each path, its blobs by stage."""
        logs: dict[str, dict[str, dict[int, str]]] = defaultdict(dict)
        for path, (_, blob, stage) in self._listed("ls-files", "-z", "--stage"):
            logs[log_of(path)].setdefault(path, {})[int(stage)] = blob
        return [files for files in logs.values() if any(MERGED not in stages for stages in files.values())]

    def read(self, path: str, blob: str) -> str:
        """A version as git would check it out, with the clone's line ends."""
        return decode(git.output(self.repo, "cat-file", "--filters", f"--path={self._from_top(path)}", blob), path)

    def committed(self, path: str) -> dict[int, list[str]] | None:
        """For each stage, the files of a log in the commits being merged. None if git keeps no note of those."""
        if not (commits := self._commits()):
            return None
        return {
            stage: [
                self.read(found, blob)
                for commit in names
                for found, (_, _, blob) in self._listed("ls-tree", "-rz", commit, "--", LOGS)
                if log_of(found) == log_of(path)
            ]
            for stage, names in commits.items()
        }

    def mark_merged(self, paths: Sequence[str]) -> None:
        git.output(self.store.root, "update-index", "--add", "--remove", "--", *paths)

    def mark_unmerged(self, path: str, versions: Mapping[int, str]) -> None:
        """Have git hold a conflict at the path where the file now is, so that it cannot be committed unseen."""
        whole, lines = self._from_top(path), []
        for stage, text in versions.items():
            blob = git.output(self.repo, "hash-object", "-w", "--stdin", f"--path={whole}", stdin=text.encode())
            lines.append(b"100644 %s %d\t%s\0" % (blob.strip(), stage, os.fsencode(whole)))
        git.output(self.repo, "update-index", "--force-remove", "--", whole)
        git.output(self.repo, "update-index", "-z", "--index-info", stdin=b"".join(lines))

    def _commits(self) -> dict[int, list[str]] | None:
        if bases := git.answer(self.repo, "merge-base", "--all", "HEAD", "MERGE_HEAD").split():
            return {BASE: bases, OURS: ["HEAD"], THEIRS: ["MERGE_HEAD"]}
        # REBASE_HEAD can outlive its rebase.
        rebasing = {"rebase-merge", "rebase-apply"} & set(location.names_in(location.git_dir(self.repo)))
        picked = "REBASE_HEAD" if rebasing else "CHERRY_PICK_HEAD"
        parent = git.answer(self.repo, "rev-parse", "--verify", f"{picked}^")
        return {BASE: [parent], OURS: ["HEAD"], THEIRS: [picked]} if parent else None

    def _listed(self, *command: str) -> list[tuple[str, list[str]]]:
        rows = (line.partition("\t") for line in git.paths(self.store.root, *command))
        return [
            (path, details.split())
            for details, _, path in rows
            if details.startswith(_FILE_MODE) and (is_curated(path) or is_memory_file(path) or path in hashlist.ALL)
        ]

    def _from_top(self, path: str) -> str:
        return (self.store.root / path).relative_to(self.repo).as_posix()
