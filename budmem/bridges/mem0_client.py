"""One client for hosted and self-run Mem0. Each call has a time limit, and no key is shown.

Mem0's reply about an `add`. Even with status 200, Mem0 may have stored nothing.
"""

import json
import logging
import math
import os
import queue
import re
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlsplit

import yaml

from budmem.bridges.exchange import UnreachableError, WriteError
from budmem.entry import derived_id, shorten
from budmem.errors import EXTRAS, BudmemError, InvalidInputError, install_command
from budmem.secrets.filter import SecretFilter
from budmem.store import Store

_Result = TypeVar("_Result")

_PAGE = 100
_FIRST_TOP_K = 1000
_PAUSES = (0.5, 1.0, 2.0)  # seconds before each new try, unless Mem0 names a time
_POLL_SECONDS = 0.5
_SECRET_NAME = re.compile(r"(?i)key|token|secret|password|connection_string")
# Mem0 builds a language model's client even if it never calls it, and the default wants a key.
_UNUSED_LLM = {"provider": "openai", "config": {"api_key": "unused"}}


class _NotFoundError(WriteError):
    pass


class Receipt(NamedTuple):
    status: str  # PENDING, RUNNING, SUCCEEDED or FAILED; the library gives none
    event: str  # the id with which to poll a queued add
    added: frozenset[str]  # the ids of the items that the reply names as new

    @classmethod
    def of(cls, reply: object) -> "Receipt":
        whole = reply if isinstance(reply, dict) else {"results": reply}
        results = whole.get("results")
        rows = (
            [row for row in results if isinstance(row, dict)] if isinstance(results, list) else []
        )
        # Earlier versions of the service put the status of a queued add into its result.
        head = next((each for each in (whole, *rows) if each.get("status")), {})
        added = frozenset(
            str(row["id"]) for row in rows if row.get("id") and row.get("event", "ADD") == "ADD"
        )
        return cls(str(head.get("status", "")).upper(), str(head.get("event_id") or ""), added)

    @property
    def is_queued(self) -> bool:
        return self.status in ("PENDING", "RUNNING")

    @property
    def has_failed(self) -> bool:
        return self.status == "FAILED"

    @property
    def reason(self) -> str:
        """Why the item is not in Mem0, for an add whose item did not turn up."""
        if self.is_queued:
            return "Mem0 still has it in its queue."
        return (
            "Mem0 says that it failed."
            if self.has_failed
            else "Mem0 took it, and stored no new item."
        )


class Client:
    def __init__(
        self,
        store: Store,
        project: str,
        *,
        config_file: Path | None = None,
        host: str | None = None,
    ) -> None:
        self._user, self._seconds = store.config.mem0_user_id, store.config.mem0_timeout or None
        # Hosted Mem0 keeps a text once for each user_id, so each project gets its own user_id. No
        # other kind of id works alike in hosted Mem0 and in the library.
        self.scope, self._project = f"{self._user}-{project}", project
        self._filter = SecretFilter(store)
        self.hosted = config_file is None
        settings = _read_settings(config_file) if config_file else {"api_key": _hosted_key(host)}
        self._secrets = [*_secrets_in(settings), *_secrets_in(dict(os.environ))]
        vector_store = json.dumps(settings.get("vector_store"), default=str)
        self.key = f"mem0 {derived_id(self._user, host or '', vector_store)}"
        library = _import_library()
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._stuck = False
        # One thread for all calls, since local vector stores belong to the thread that opened them.
        threading.Thread(target=self._serve, daemon=True).start()
        self._mem0 = self._read(lambda: self._connect(library, settings, host))

    def _connect(self, library: Any, settings: dict[str, Any], host: str | None) -> Any:
        if not self.hosted:
            return library.Memory.from_config({"llm": _UNUSED_LLM} | settings)
        transport = import_module("httpx").Client(timeout=self._seconds)
        return library.MemoryClient(api_key=settings["api_key"], host=host, client=transport)

    def _serve(self) -> None:
        while True:
            call, result = self._calls.get()
            try:
                result.set_result(call())
            except Exception as error:  # each of Mem0's dozens of backends raises its own kinds
                result.set_exception(error)
            if call == self._release:
                return

    def _call(self, call: Callable[[], _Result], *, repeatable: bool = True) -> _Result:
        """Make a call, with the retries that Mem0's own client lacks.

        A call that is not `repeatable` is not retried after a server error, since it may have
        worked.
        """
        pauses = iter(_PAUSES)
        while error := (result := self._run(call)).exception():
            status, retry_after = _refusal(error)
            pause = next(pauses, 0)
            may_retry = pause and (status == 429 or (repeatable and status >= 500))
            pause = retry_after or pause
            if not may_retry or pause > (self._seconds or math.inf):
                raise self._failure(error, status, retry_after)
            time.sleep(pause)
        return result.result()

    def _run(self, call: Callable[[], _Result]) -> Future[_Result]:
        result: Future[_Result] = Future()
        self._calls.put((call, result))
        try:
            result.exception(self._seconds)
        except TimeoutError:
            self._stuck = True
            raise self._timed_out() from None
        return result

    def _failure(self, error: BaseException, status: int, seconds: int) -> BudmemError:
        code = str(getattr(error, "error_code", None))
        if code == "NET_TIMEOUT" or "Timeout" in type(error).__name__:
            return self._timed_out()
        if status == 429:
            duration = f" for {seconds:,} s" if seconds else ""
            return UnreachableError(f"Mem0's rate limit is reached{duration}.")
        if (
            status in (401, 403, 502, 503, 504)
            or code.startswith("NET_")
            or "Connect" in type(error).__name__
        ):
            return UnreachableError(self._describe(error))
        return (_NotFoundError if status == 404 else WriteError)(self._describe(error))

    def _read(self, call: Callable[[], _Result]) -> _Result:
        try:
            return self._call(call)
        except WriteError as error:
            raise UnreachableError(str(error)) from None

    def _timed_out(self) -> UnreachableError:
        return UnreachableError(
            f"Mem0 timed out after {self._seconds} s. The setting `mem0_timeout` allows it more."
        )

    def _describe(self, error: BaseException) -> str:
        text = str(error)
        if type(error).__module__.startswith("pydantic"):  # its own message repeats the settings
            text = "; ".join(
                f"{'.'.join(map(str, each['loc']))}: {each['msg']}"
                for each in getattr(error, "errors", list)()
            )
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        text = shorten(self._filter.hide(text[:2000]), 300).rstrip(".")
        return f"Mem0 failed: {text or type(error).__name__}."

    def items(self) -> list[Any]:
        """List the items of the project's scope, and of the first release's shared scope.

        The list must be complete, because an entry that it lacks would be sent a second time.
        """
        # The library's vector stores do not agree on how to filter by metadata.
        shared = {"user_id": self._user} | (
            {"metadata": {"project_id": self._project}} if self.hosted else {}
        )
        listing = self._pages if self.hosted else self._all_at_once
        return [*listing(shared), *listing({"user_id": self.scope})]

    def _listing(self, filters: Mapping[str, Any], **options: Any) -> dict[str, Any]:
        answer = self._read(
            lambda: self._mem0.get_all(filters=dict(filters), show_expired=True, **options)
        )
        if not isinstance(answer, dict) or not isinstance(answer.get("results"), list):
            raise UnreachableError("Mem0's answer is not a list of items.")
        return answer

    def _pages(self, filters: Mapping[str, Any]) -> list[Any]:
        """List every page, dropping the repeats that come when somebody adds an item meanwhile."""
        found: dict[str, Any] = {}
        for page in count(1):
            answer, known = self._listing(filters, page=page, page_size=_PAGE), len(found)
            found |= {
                str((isinstance(item, dict) and item.get("id")) or item): item
                for item in answer["results"]
            }
            if not answer.get("next"):
                break
            if len(found) == known:
                raise UnreachableError("Mem0 keeps giving the same page.")
        return list(found.values())

    def _all_at_once(self, filters: Mapping[str, Any]) -> list[Any]:
        top_k = _FIRST_TOP_K
        while len(results := self._listing(filters, top_k=top_k)["results"]) >= top_k:
            top_k *= 4
        return list(results)

    def add(self, text: str, metadata: dict[str, Any]) -> Receipt:
        add = partial(self._mem0.add, text, user_id=self.scope, metadata=metadata, infer=False)
        return Receipt.of(self._call(add, repeatable=False))

    def settled(self, receipts: Mapping[str, Receipt]) -> dict[str, Receipt]:
        """Poll the queued adds until they are done, or until one time-out has passed in all."""
        known, deadline = dict(receipts), time.monotonic() + (self._seconds or math.inf)
        with suppress(UnreachableError, WriteError):
            for key, receipt in receipts.items():
                while receipt.event and known[key].is_queued and time.monotonic() < deadline:
                    known[key] = Receipt.of(self._call(partial(self._event, receipt.event)))
                    if known[key].is_queued:
                        time.sleep(_POLL_SECONDS)
        return known

    def _event(self, name: str) -> Any:
        """Ask about a queued add. Mem0's client has no method for that."""
        response = self._mem0.client.get(f"/v1/event/{quote(name, safe='')}/")
        response.raise_for_status()
        return response.json()

    def update(self, item_id: str, text: str, metadata: dict[str, Any]) -> None:
        self._call(lambda: self._mem0.update(item_id, text=text, metadata=metadata))

    def delete(self, item_id: str) -> None:
        with suppress(_NotFoundError):
            self._call(lambda: self._mem0.delete(item_id))

    def close(self) -> None:
        if not self._stuck:
            with suppress(BudmemError):
                self._call(self._release)

    def _release(self) -> None:
        holder = self._mem0 if self.hosted else self._mem0.vector_store
        for part in (getattr(holder, "client", None), self._mem0):
            getattr(part, "close", lambda: None)()


def _refusal(error: BaseException) -> tuple[int, int]:
    """Return an error's HTTP status and the seconds of its Retry-After. Either may be 0."""
    for cause in (error, error.__context__):
        response: Any = getattr(cause, "response", None)
        if hasattr(response, "status_code"):
            seconds = response.headers.get("Retry-After", "")
            return response.status_code, int(seconds) if re.fullmatch(r"[0-9]{1,9}", seconds) else 0
    return 0, 0


def _import_library() -> Any:
    os.environ["MEM0_TELEMETRY"] = "False"  # read once, on import
    # The library logs the errors that it raises, with whatever a server put in them.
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
    if host is not None and not _is_private(host):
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


def _is_private(host: str) -> bool:
    with suppress(ValueError):
        url = urlsplit(host)
        return url.scheme == "https" or (
            url.scheme == "http" and url.hostname in ("localhost", "127.0.0.1", "::1")
        )
    return False


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text("utf-8-sig")
        settings = json.loads(text) if path.suffix.lower() == ".json" else yaml.safe_load(text)
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        # YAML's own message quotes the line, which may hold a key.
        line = (
            getattr(error, "lineno", None)
            or getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        )
        raise InvalidInputError(f"{path}:{line} is not valid JSON or YAML.") from None
    if not isinstance(settings, dict):
        raise InvalidInputError(
            f"{path} must hold Mem0's settings, such as `vector_store` and `embedder`."
        )
    return settings


def _secrets_in(settings: dict[Any, Any], depth: int = 4) -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, dict) and depth:
            yield from _secrets_in(value, depth - 1)
        elif isinstance(value, str) and len(value.strip()) > 3 and _SECRET_NAME.search(str(name)):
            yield value.strip()
