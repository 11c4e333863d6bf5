"""One client for hosted and self-run Mem0. Calls have a timeout, and errors never show API keys."""

import json
import logging
import math
import os
import queue
import re
import sqlite3
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import yaml

from budmem.bridges.sync_common import PeerError, UnreachableError
from budmem.entry import derived_id, shorten
from budmem.errors import EXTRAS, BudmemError, InvalidInputError, install_command
from budmem.secrets.filter import SecretFilter
from budmem.store import Store

_PAGE = 100
_FIRST_TOP_K = 1000
_PAUSES = (0.5, 1.0, 2.0)  # seconds to wait before each retry, unless Mem0 sends Retry-After
_POLL_SECONDS = 0.5
# HTTP statuses that end the sync, since the next call would fail in the same way.
_ENDS_THE_RUN = (401, 402, 403, 429, 502, 503, 504)
_SECRET_NAME = re.compile(r"(?i)key|token|secret|password|connection_string")
_SAFE_FOR_KEY = re.compile(
    r"(?i)https://.+|http://(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?(?:/.*)?"
)
# Dummy LLM settings. Mem0 constructs an LLM client even though budmem never has it called, and the
# default client fails without an API key.
_UNUSED_LLM = {"provider": "openai", "config": {"api_key": "unused"}}


class RefusedError(PeerError):
    """Mem0 refused one call. `status` is the HTTP status, or 0 if there was none."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Receipt(NamedTuple):
    """Mem0's reply about an `add`. Even with HTTP status 200, Mem0 may have stored nothing."""

    status: str  # PENDING, RUNNING, SUCCEEDED or FAILED; empty for self-run Mem0
    event: str  # the id with which to poll a queued add
    added: set[str]  # the ids of the items that the reply names as new

    @classmethod
    def of(cls, reply: object) -> "Receipt":
        whole = reply if isinstance(reply, dict) else {"results": reply}
        results = whole.get("results")
        rows = (
            [row for row in results if isinstance(row, dict)] if isinstance(results, list) else []
        )
        # The status is normally at the top level of the reply. But for a queued add, earlier
        # versions of hosted Mem0 put it inside `results`, so look in both places.
        head = next((each for each in (whole, *rows) if each.get("status")), {})
        added = {
            str(row["id"]) for row in rows if row.get("id") and row.get("event", "ADD") == "ADD"
        }
        return cls(str(head.get("status", "")).upper(), str(head.get("event_id") or ""), added)

    @property
    def is_queued(self) -> bool:
        return self.status in ("PENDING", "RUNNING")

    @property
    def reason(self) -> str:
        """A message that explains why an added item has not appeared in Mem0."""
        if self.is_queued:
            return "Mem0 still has it in its queue."
        if self.status == "FAILED":
            return "Mem0 says that it failed."
        return "Mem0 took it, and stored no new item."


class Mem0:
    """A connection to Mem0. It reads the items of all `projects`, and adds to the first."""

    def __init__(
        self,
        store: Store,
        projects: Sequence[str],
        *,
        config_file: Path | None = None,
        host: str | None = None,
    ) -> None:
        self._user, self._seconds = store.config.mem0_user_id, store.config.mem0_timeout or None
        self.projects, self.hosted = projects, config_file is None
        # Give each project its own user_id. Hosted Mem0 deduplicates texts within a user_id, so two
        # projects with the same user_id could not both store the same text. Mem0's other kinds of
        # id are not used for this, because they behave differently in the hosted service and in the
        # self-run library.
        self._scopes = [{"user_id": f"{self._user}-{project}"} for project in projects]
        self._filter = SecretFilter(store)
        settings = _read_settings(config_file) if config_file else {"api_key": _hosted_key(host)}
        self._secrets = list(_secrets_in({**os.environ, "settings": settings}))
        vector_store = json.dumps(settings.get("vector_store"), default=str)
        self.key = f"mem0 {derived_id(self._user, host or '', vector_store)}"
        library = _import_library()
        self._calls = queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]]()
        self._stuck = False
        # One thread for all calls, since local vector stores belong to the thread that opened them.
        threading.Thread(target=self._serve, daemon=True).start()
        try:
            self._mem0 = self._call(lambda: self._connect(library, settings, host))
        except RefusedError as error:
            if self.hosted and error.status == 404:
                raise UnreachableError(
                    "That address has no /v1/ping/, so it is not hosted Mem0. Mem0's self-hosted"
                    " server has another API: give --config with that server's vector store."
                ) from None
            raise

    def _connect(self, library: Any, settings: dict[str, Any], host: str | None) -> Any:
        if not self.hosted:
            return library.Memory.from_config({"llm": _UNUSED_LLM} | settings)
        transport = import_module("httpx").Client(timeout=self._seconds)
        return library.MemoryClient(**settings, host=host, client=transport)

    def _serve(self) -> None:
        """Make the calls that `_call` queues, until the client is closed."""
        call = None
        while call != self._release:
            call, result = self._calls.get()
            try:
                result.set_result(call())
            except Exception as error:  # each of Mem0's dozens of backends raises its own kinds
                result.set_exception(error)

    def _call(self, call: Callable[[], Any], *, repeatable: bool = True) -> Any:
        """Make a call, with the time limit and the retries that Mem0's own client lacks.

        A call that is not `repeatable` is not retried after a server error, since it may have
        worked.
        """
        pauses = iter(_PAUSES)
        while True:
            result = Future[Any]()
            self._calls.put((call, result))
            try:
                error = result.exception(self._seconds)
            except TimeoutError as timeout:
                self._stuck = True
                raise self._failure(timeout, 0, 0) from None
            if not error:
                return result.result()
            status, retry_after = _refusal(error)
            pause = next(pauses, 0)
            may_retry = pause and (status == 429 or (repeatable and status >= 500))
            if not may_retry or retry_after > (self._seconds or math.inf):
                raise self._failure(error, status, retry_after)
            time.sleep(retry_after or pause)

    def _failure(self, error: BaseException, status: int, retry_after: int) -> PeerError:
        """Convert an error from Mem0 to a `PeerError`, with API keys removed from its message.

        The result is an `UnreachableError`, which ends the sync, if later calls would fail too.
        """
        kind = f"{type(error).__name__} {getattr(error, 'error_code', '')}"
        if re.search("Timeout|NET_TIMEOUT", kind):
            return UnreachableError(
                f"Mem0 timed out after {self._seconds} s. Raise the setting `mem0_timeout`."
            )
        if status == 429:
            duration = f" for {retry_after:,} s" if retry_after else ""
            return UnreachableError(f"Mem0's rate limit is reached{duration}.")
        text = str(error)
        # Build the message from the individual faults, since pydantic's own message quotes the
        # settings, which may hold API keys.
        if type(error).__module__.startswith("pydantic"):
            faults: list[Any] = getattr(error, "errors", list)()
            text = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in faults)
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        text = shorten(self._filter.hide(text[:2000]), 300).rstrip(".")
        message = f"Mem0 failed: {text or kind.strip()}."
        if status in _ENDS_THE_RUN or re.search("Connect|NET_", kind):
            return UnreachableError(message)
        return RefusedError(message, status)

    def items(self) -> list[Any]:
        """Return all the items that Mem0 holds for the projects.

        Each project now has its own user_id, but budmem's first release used one user_id for all
        projects. Items under that old user_id are fetched too. The list must be complete, because
        an entry that is missing from it would be sent a second time.
        """
        shared = {"user_id": self._user}
        if self.hosted:
            ours = ({"AND": [shared, {"metadata": {"project_id": each}}]} for each in self.projects)
            return self._pages({"OR": [*ours, *self._scopes]})
        # Query each user_id separately, since the vector stores of self-run Mem0 differ in their
        # support for OR and for metadata filters.
        return [item for scope in (shared, *self._scopes) for item in self._all_at_once(scope)]

    def _listing(self, **options: Any) -> dict[str, Any]:
        answer = self._call(partial(self._mem0.get_all, show_expired=True, **options))
        if not isinstance(answer, dict) or not isinstance(answer.get("results"), list):
            raise UnreachableError("Mem0's answer is not a list of items.")
        return answer

    def _pages(self, filters: Mapping[str, Any]) -> list[Any]:
        """Return the items of all pages, without the duplicates that concurrent adds can cause."""
        found: dict[str, Any] = {}
        for page in count(1):
            answer, known = self._listing(filters=filters, page=page, page_size=_PAGE), len(found)
            for item in answer["results"]:
                found[str((isinstance(item, dict) and item.get("id")) or item)] = item
            if not answer.get("next"):
                break
            if len(found) == known:
                raise UnreachableError("Mem0 keeps giving the same page.")
        return list(found.values())

    def _all_at_once(self, filters: Mapping[str, Any]) -> Any:
        """Return all the items that match `filters` in self-run Mem0, which has no pagination.

        Repeat the query with a larger `top_k` until it returns fewer items than were asked for.
        """
        top_k = _FIRST_TOP_K
        while len(results := self._listing(filters=filters, top_k=top_k)["results"]) >= top_k:
            top_k *= 4
        return results

    def add(self, text: str, metadata: dict[str, Any]) -> Receipt:
        add = partial(self._mem0.add, text, **self._scopes[0], metadata=metadata, infer=False)
        return Receipt.of(self._call(add, repeatable=False))

    def settle(self, receipts: dict[str, Receipt]) -> None:
        """Poll Mem0 about each queued add, and update its receipt in `receipts`.

        Stop when no add is queued any more, when a call fails, or after `mem0_timeout` seconds in
        all.
        """
        deadline = time.monotonic() + (self._seconds or math.inf)
        with suppress(PeerError):
            for key, first in receipts.items():
                while first.event and receipts[key].is_queued and time.monotonic() < deadline:
                    receipts[key] = Receipt.of(self._call(partial(self._event, first.event)))
                    if receipts[key].is_queued:
                        time.sleep(_POLL_SECONDS)

    def _event(self, name: str) -> Any:
        """Fetch a queued add's status over HTTP, since Mem0's client has no method for that."""
        return self._mem0.client.get(f"/v1/event/{quote(name, safe='')}/").raise_for_status().json()

    def update(self, item_id: str, text: str, metadata: dict[str, Any]) -> None:
        self._call(partial(self._mem0.update, item_id, text=text, metadata=metadata))

    def delete(self, item_id: str) -> None:
        try:
            self._call(partial(self._mem0.delete, item_id))
        except RefusedError as error:
            if error.status != 404:  # 404 means that somebody else has just deleted it
                raise
        if not self.hosted:
            self._call(partial(self._erase_history, item_id))

    def _erase_history(self, item_id: str) -> None:
        """Erase a deleted item from self-run Mem0's history database, which keeps its old texts."""
        with closing(sqlite3.connect(self._mem0.config.history_db_path)) as db, db:
            db.execute("PRAGMA secure_delete = ON")
            # The table does not exist if Mem0 keeps its history in memory.
            if db.execute("PRAGMA table_info(history)").fetchall():
                db.execute("DELETE FROM history WHERE memory_id = ?", (item_id,))

    def close(self) -> None:
        if not self._stuck:
            with suppress(PeerError):
                self._call(self._release)

    def _release(self) -> None:
        holder = self._mem0 if self.hosted else self._mem0.vector_store
        for part in (getattr(holder, "client", None), self._mem0):
            if part and hasattr(part, "close"):
                part.close()


def _refusal(error: BaseException) -> tuple[int, int]:
    """Return an error's HTTP status and the seconds of its Retry-After. Either may be 0."""
    for cause in (error, error.__context__):
        response: Any = getattr(cause, "response", None)
        if hasattr(response, "status_code"):
            seconds = response.headers.get("Retry-After", "")
            return response.status_code, int(seconds) if re.fullmatch(r"[0-9]{1,9}", seconds) else 0
    return 0, 0


def _import_library() -> Any:
    os.environ["MEM0_TELEMETRY"] = "False"  # Mem0 reads this once, so set it before the import
    # Silence Mem0's logger. It logs each error that it raises, with the server's response
    # unfiltered.
    logger = logging.getLogger("mem0")
    logger.addHandler(logging.NullHandler())
    logger.propagate = False
    try:
        with warnings.catch_warnings(action="ignore"):
            return import_module("mem0")
    except ImportError:
        command = install_command(*EXTRAS["mem0"])
        raise BudmemError(f"This needs the mem0 extra. Install it with `{command}`.") from None


def _hosted_key(host: str | None) -> str:
    if host is not None and not _SAFE_FOR_KEY.fullmatch(host):
        raise InvalidInputError(
            "--host must be an https:// address, or http:// on this machine, since it gets the key."
        )
    key = os.environ.get("MEM0_API_KEY", "").strip()
    if not key:
        raise UnreachableError(
            "MEM0_API_KEY is not set. Set it for hosted Mem0, or give --config FILE for your own."
        )
    if not re.fullmatch(r"[!-~]+", key):
        raise UnreachableError(
            "MEM0_API_KEY has a space or another character that no key has. Set it again."
        )
    return key


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text("utf-8-sig")
        settings = json.loads(text) if path.suffix.lower() == ".json" else yaml.safe_load(text)
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        # Report only the line number: the YAML parser's own message quotes the line, which may hold
        # an API key.
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else getattr(error, "lineno", 1)
        raise InvalidInputError(f"{path}:{line} is not valid JSON or YAML.") from None
    if not isinstance(settings, dict):
        raise InvalidInputError(
            f"{path} must hold Mem0's settings, such as `vector_store` and `embedder`."
        )
    return settings


def _secrets_in(settings: dict[Any, Any], depth: int = 5) -> Iterator[str]:
    """Yield the values in nested settings whose names suggest a secret, such as an API key.

    `depth` limits the recursion, since YAML aliases can form a cycle.
    """
    for name, value in settings.items():
        if isinstance(value, dict) and depth:
            yield from _secrets_in(value, depth - 1)
        elif isinstance(value, str) and len(value.strip()) > 3 and _SECRET_NAME.search(str(name)):
            yield value.strip()
