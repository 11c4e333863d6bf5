"""The server's state between requests, and one request's view of it. Nothing here is saved."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from starlette.responses import HTMLResponse, RedirectResponse

from budmem.entry import Entry
from budmem.errors import BudmemError, NoStoreError
from budmem.operations import inbox
from budmem.operations.browse import choose, with_id_in
from budmem.operations.review import ABOUT_CODE, KINDS
from budmem.operations.undo import is_recorded
from budmem.recall.corpus import Corpus, renewed
from budmem.store import location
from budmem.web.background_review import BackgroundReview
from budmem.web.rendering import Links, project_name, render


class Notice(NamedTuple):
    text: str
    kind: str = "note"  # or "done", or "error"
    entry: Entry | None = None  # an entry whose name is shown after the text
    write: str = ""  # the id of the undo step for the change that `text` reports, if any
    address: str = ""  # the URL of the page that shows the notice, to return to after Undo


class Session:
    """The server's state between requests.

    Requests use the store only on the single thread of `worker`, which keeps the model loaded.
    """

    def __init__(self, root: Path, token: str) -> None:
        self.root = root
        self.links = Links(token=token)
        self.worker, self._background = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self.surveys = {
            "outdated": BackgroundReview(self._background, ABOUT_CODE),
            "review": BackgroundReview(
                self._background, [kind for kind in KINDS if kind not in ABOUT_CODE]
            ),
        }
        self.notices: list[Notice] = []  # shown on the next page, after a redirect
        self._corpus: Corpus | None = None
        self._existed = False

    def corpus(self) -> Corpus:
        exists = location.is_store(self.root)
        if self._existed and not exists:
            raise NoStoreError(
                f"The store in {self.root} has gone. "
                "Put it back or check it out, and reload this page."
            )
        self._existed |= exists
        self._corpus = renewed(self._corpus, self.root, screens=True)
        return self._corpus

    def close(self) -> None:
        self._background.shutdown(wait=False, cancel_futures=True)
        for survey in self.surveys.values():
            survey.stop()
        self.worker.shutdown(cancel_futures=True)
        if self._corpus:
            self._corpus.close()


@dataclass
class Visit:
    """One HTTP request. Each page handler takes a Visit and returns a response."""

    session: Session
    values: Mapping[str, str]  # the path parameters, query parameters and form fields
    said: list[str] = field(default_factory=list)  # messages logged during the request
    write: str = ""  # the id of the undo step that records this request's writes

    def __getitem__(self, name: str) -> str:
        return self.values.get(name, "")

    def number(self, name: str) -> int:
        return int(self[name]) if self[name].isdecimal() and len(self[name]) < 10 else 0

    @property
    def links(self) -> Links:
        return self.session.links

    @cached_property
    def corpus(self) -> Corpus:
        """The entries of all stores, set up for this request.

        Two stores can have an entry with the same id. So if the request names both an id and a
        store, that id is looked up in that store.
        """
        entry_id = self["id"] or self["replaces"]
        if entry_id and self["store"]:
            return with_id_in(self.session.corpus(), entry_id, self["store"])
        return self.session.corpus()

    def entry(self, entry_id: str = "") -> Entry:
        """Look up an entry by its id, which by default is the id in the address."""
        return choose(self.corpus, entry_id or self["id"])

    def page(self, template: str, status: int = 200, **context: Any) -> HTMLResponse:
        notices, self.session.notices = self.session.notices + list(map(Notice, self.said)), []
        name, waiting = self.session.root.name, 0
        with suppress(BudmemError, OSError):
            name, waiting = project_name(self.corpus.store), inbox.count(self.corpus)
        counts = {"inbox": waiting} | {
            queue: each.count for queue, each in self.session.surveys.items()
        }
        shared = {"links": self.links, "project": name, "notices": notices, "counts": counts}
        return HTMLResponse(render(template, **shared | context), status)

    def redirect(
        self, address: str, message: str = "", kind: str = "done", entry: Entry | None = None
    ) -> RedirectResponse:
        if message:
            self.session.notices.append(
                Notice(message, kind, entry, self._undoable_write(), address)
            )
        self.session.notices += map(Notice, self.said)
        return RedirectResponse(address, 303)

    def _undoable_write(self) -> str:
        with suppress(BudmemError, OSError):
            if is_recorded(self.corpus, self.write):
                return self.write
        return ""
