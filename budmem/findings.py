"""Something that `check`, `review` or `verify` found, with its entries and its evidence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from posixpath import normpath
from typing import Any, NamedTuple

from budmem.entry import Entry, derived_id

_MOST_EVIDENCE = 5  # the most pieces of evidence that one message spells out


class Evidence(NamedTuple):
    """One change to the code that may have made an entry outdated."""

    about: str  # the identifier or the file path that changed
    # Identifies the change. It is the same in every clone, until the code changes again.
    digest: str
    words: str
    # The commit that made the change: "" if the change is uncommitted, None if it is not known.
    commit: str | None = None
    is_path: bool = False

    @classmethod
    def of_path(
        cls, path: str, successor: str | None = None, commit: str | None = None
    ) -> "Evidence":
        words = f"{path} has moved to {successor}" if successor else f"{path} is gone"
        return cls(path, derived_id("path", path, successor or ""), words, commit, is_path=True)

    @property
    def sentence(self) -> str:
        if self.commit is None:
            return self.words
        when = f"commit {self.commit[:10]}" if self.commit else "not committed yet"
        return f"{self.words} ({when})"


@dataclass(frozen=True)
class Finding:
    """A problem that `check`, `review` or `verify` found.

    `path` is relative to the store, `line` counts from 1, and `ids` are the ids of the entries
    concerned.
    """

    id: str
    kind: str
    path: str
    line: int
    message: str
    ids: tuple[str, ...] = ()
    # The entries concerned, filled in by `review` and `verify`. Their order matters: if a fix keeps
    # only one of them, as for two duplicates, it keeps the first.
    entries: tuple[Entry, ...] = ()
    evidence: tuple[Evidence, ...] = ()  # what has changed in the code
    dead_path: str = ""  # for a link to a missing file: the path as the entry spells it
    target: str | None = None  # what a fix suggests: a file's new path, or the id of a rule

    @classmethod
    def of(
        cls,
        kind: str,
        path: str,
        line: int,
        message: str,
        ids: Iterable[str] = (),
        *,
        about: Iterable[str] = (),
        **more: Any,
    ) -> "Finding":
        """Make a finding whose id is the same in every clone, wherever its entries move.

        The id is a hash of `kind`, `ids` and `about`. `about` distinguishes findings of the same
        kind on the same entries, and must never hold a secret.
        """
        ids = tuple(ids)
        return cls(
            derived_id(kind, *sorted(ids), "", *about), kind, path, line, message, ids, **more
        )

    @classmethod
    def on(cls, kind: str, entries: Sequence[Entry], message: str, **more: Any) -> "Finding":
        """Make a finding about some entries, located at the first entry's file and line."""
        first, ids = entries[0], [entry.id for entry in entries]
        return cls.of(kind, first.path, first.line, message, ids, entries=tuple(entries), **more)

    @property
    def entry(self) -> Entry:
        return self.entries[0]

    def within(self, place: str) -> "Finding":
        """Return a copy of a nested store's finding, for the report of the store above it.

        `place` is the relative path to the nested store, such as `packages/api`. It is put before
        the finding's path. It is also mixed into the id, so that findings from different stores
        have different ids.
        """
        return replace(self, id=derived_id(place, self.id), path=normpath(f"{place}/{self.path}"))

    def as_json(self) -> dict[str, Any]:
        keys = ("id", "kind", "path", "line", "message", "ids")
        return {key: getattr(self, key) for key in keys}


def summary_of(evidence: Sequence[Evidence]) -> str:
    sentences = [each.sentence for each in evidence[:_MOST_EVIDENCE]]
    if len(evidence) > _MOST_EVIDENCE:
        sentences.append(f"And {len(evidence) - _MOST_EVIDENCE:,} more")
    return ". ".join(sentences) + "."
