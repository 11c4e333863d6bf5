"""`Memory`, the public Python API of a store.

Methods import what they need when they are called, so that a quick call does not pay for slow
imports.
"""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, Self

from budmem.entry import AddResult, Entry, Hit
from budmem.operations.search import Day, Names, list_entries, search_all
from budmem.recall.corpus import Corpus
from budmem.store import Store, location
from budmem.store.local import undo_log


class Memory:
    """A memory store, opened from its folder.

    Every call sees the files as they are at that moment. Use an instance from one thread at a time.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._corpus = Corpus(Store(Path(path).expanduser()), screens=True)

    @classmethod
    def find(cls, start: str | os.PathLike[str] | None = None) -> Self:
        """Open the nearest store, searching from the folder `start` up to the git root.

        Without `start`, open the store that the environment variable `BUDMEM_STORE` names, or else
        search from the working directory.
        """
        named = os.environ.get("BUDMEM_STORE") if start is None else None
        return cls(named or location.require_store(Path(start or ".")))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the index and the model."""
        self._corpus.close()

    def index(
        self, *, rebuild: bool = False, progress: Callable[[int, int], None] | None = None
    ) -> int:
        """Bring the search index up to date and embed every entry, fetching the model if needed.

        Return the number of entries.
        """
        from budmem.operations.index import complete

        return complete(self._corpus, rebuild=rebuild, progress=progress).entries

    def add(
        self,
        text: str,
        *,
        title: str | None = None,
        category: str | None = None,
        services: Names | None = None,
        tags: Names | None = None,
        links: Names | None = None,
        when: Names | None = None,
        forbid_commands: Names | None = None,
        forbid_edits: Names | None = None,
        forbid_texts: Names | None = None,
        forbid_in: Names | None = None,
        watch_in: Names | None = None,
        watch_texts: Names | None = None,
        require_changes: Names | None = None,
        require_commands: Names | None = None,
        check_before: Names | None = None,
        importance: int | None = None,
        kind: str | None = None,
        source: str | None = None,
        date: Day | None = None,
        force: bool = False,
        merge: str | None = None,
        wording: str | None = None,
        supersedes: str | None = None,
        keep_guards: bool = False,
        dry_run: bool = False,
    ) -> AddResult:
        """Append a text to a daily log, unless it duplicates, resembles or contradicts an entry.

        `force` adds the text despite a similar or conflicting entry. `merge` is the id of an entry
        to merge the text into. That entry's text becomes `wording`, or by default holds both texts.
        `supersedes` is the id of an entry to replace. Its guards are dropped unless `keep_guards`
        is set.

        `when` lists the new entry's cues: the tasks and symptoms that it applies to. The arguments
        from `forbid_commands` to `check_before` are its guards: the patterns that an agent's
        commands and changes are checked against.
        """
        from budmem.operations.add import add
        from budmem.writing.drafts import given

        fields = given(
            title=title,
            category=category,
            services=services,
            tags=tags,
            links=links,
            when=when,
            forbid_commands=forbid_commands,
            forbid_edits=forbid_edits,
            forbid_texts=forbid_texts,
            forbid_in=forbid_in,
            watch_in=watch_in,
            watch_texts=watch_texts,
            require_changes=require_changes,
            require_commands=require_commands,
            check_before=check_before,
            importance=importance,
            kind=kind,
            source=source,
            date=date,
        )
        with undo_log.step():
            return add(
                self._corpus,
                text,
                force=force,
                merge=merge,
                supersedes=supersedes,
                keep_guards=keep_guards,
                wording=wording,
                dry_run=dry_run,
                by_user=True,
                **fields,
            )

    def flush(self, learnings: str | Iterable[str], *, dry_run: bool = False) -> list[AddResult]:
        """Add several texts in one step, skipping those that are stored already.

        A single string is split into lines. Each text may start with `[category/service]`.
        """
        from budmem.operations.add import add_all
        from budmem.writing.drafts import read_drafts

        drafts = read_drafts(learnings.split("\n") if isinstance(learnings, str) else learnings)
        with undo_log.step():
            return add_all(self._corpus, drafts, dry_run=dry_run, strict=True)

    def search(
        self,
        query: str,
        *,
        limit: int = 10,
        mode: Literal["hybrid", "keyword", "rrf"] = "hybrid",
        category: Names = (),
        service: Names = (),
        tag: Names = (),
        kind: Names = (),
        since: Day | None = None,
        until: Day | None = None,
        include_superseded: bool = False,
    ) -> list[Hit]:
        """Return the entries that match a query, best first.

        The limit applies after the filters, and both dates are inclusive.
        """
        return search_all(
            self._corpus,
            query,
            mode=mode,
            limit=limit,
            category=category,
            service=service,
            tag=tag,
            kind=kind,
            since=since,
            until=until,
            include_superseded=include_superseded,
        )

    def entries(
        self,
        *,
        limit: int | None = None,
        category: Names = (),
        service: Names = (),
        tag: Names = (),
        kind: Names = (),
        since: Day | None = None,
        until: Day | None = None,
        include_superseded: bool = False,
    ) -> list[Entry]:
        """Return this store's entries that pass the filters, newest first."""
        return list_entries(
            self._corpus,
            limit=limit,
            category=category,
            service=service,
            tag=tag,
            kind=kind,
            since=since,
            until=until,
            include_superseded=include_superseded,
        )

    def get(self, entry_id: str) -> Entry:
        """Return the entry with this id. A unique prefix of the id is enough."""
        from budmem.operations.show import get

        return get(self._corpus, entry_id)

    def edit(
        self,
        entry_id: str,
        *,
        text: str | None = None,
        title: str | None = None,
        category: str | None = None,
        services: Names | None = None,
        tags: Names | None = None,
        links: Names | None = None,
        when: Names | None = None,
        forbid_commands: Names | None = None,
        forbid_edits: Names | None = None,
        forbid_texts: Names | None = None,
        forbid_in: Names | None = None,
        watch_in: Names | None = None,
        watch_texts: Names | None = None,
        require_changes: Names | None = None,
        require_commands: Names | None = None,
        check_before: Names | None = None,
        importance: int | None = None,
        kind: str | None = None,
        source: str | None = None,
        merge: str | None = None,
    ) -> Entry:
        """Set the fields that are passed, leave the rest unchanged, and return the edited entry.

        `merge` is the id of another entry, which is first merged into this entry and then removed.
        """
        from budmem.operations.edit import edit
        from budmem.writing.drafts import given

        fields = given(
            text=text,
            title=title,
            category=category,
            services=services,
            tags=tags,
            links=links,
            when=when,
            forbid_commands=forbid_commands,
            forbid_edits=forbid_edits,
            forbid_texts=forbid_texts,
            forbid_in=forbid_in,
            watch_in=watch_in,
            watch_texts=watch_texts,
            require_changes=require_changes,
            require_commands=require_commands,
            check_before=check_before,
            importance=importance,
            kind=kind,
            source=source,
        )
        with undo_log.step():
            return edit(self._corpus, entry_id, fields, merge=merge)

    def promote(self, entry_id: str, *, section: str | None = None) -> Entry:
        """Copy an entry from its daily log to MEMORY.md, under the heading `section`.

        Without `section`, the heading is chosen automatically. Promoting an entry a second time
        changes nothing.
        """
        from budmem.operations.promote import promote

        with undo_log.step():
            return promote(self._corpus, [entry_id], section=section)[0]

    def restore(self, entry_id: str) -> Entry:
        """Make a retired or superseded entry current again, and return it."""
        from budmem.operations.undo import restore

        with undo_log.step():
            return restore(self._corpus, [entry_id], by_user=True)[0]

    def forget(self, entry_id: str) -> Entry:
        """Delete an entry permanently, and return it.

        A promoted entry is deleted from both its daily log and MEMORY.md.
        """
        from budmem.operations.clean_and_forget import forget

        return forget(self._corpus, [entry_id])[0]

    def clean(self, *, days: int | None = None, dry_run: bool = False) -> dict[str, str]:
        """Archive the logs older than `days`. Returns a map from old paths to new paths."""
        from budmem.operations.clean_and_forget import archive_logs, cutoff

        plan, _ = archive_logs(self._corpus, cutoff(self._corpus.store, days), dry_run=dry_run)
        return {move.source: move.target for move in plan.moves}

    def context(
        self,
        query: str | None = None,
        *,
        file: str | os.PathLike[str] | None = None,
        budget: int | None = None,
        detail: Literal["titles", "full", "files"] = "full",
    ) -> str:
        """Return entries as text for an agent's context, within `budget` tokens.

        With `query` or `file`, these are the entries relevant to it. Otherwise they are the entries
        of MEMORY.md and of the last week's logs.
        """
        from budmem.operations.context import brief

        return brief(self._corpus, query, file=file, budget=budget, detail=detail).text
