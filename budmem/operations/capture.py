"""Save a work event that matters as a new entry, or merge it into an earlier entry.

An event that conflicts with an entry waits in the inbox.
"""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import PureWindowsPath
from typing import Any, Literal

from budmem.entry import AddResult, Entry, new_id, normalise, shorten
from budmem.errors import BudmemError, InvalidInputError, NoStoreError
from budmem.learning import offers
from budmem.learning.work_events import Assessment, Event, Scope, assess
from budmem.recall import tfidf
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.secrets.filter import SecretFilter
from budmem.store.local import journal
from budmem.writing import editing
from budmem.writing.drafts import Draft, accepted, given
from budmem.writing.intake import admit_one

log = logging.getLogger(__name__)

Status = Literal["ignored", "duplicate", "promoted", "merged", "held"]

_STATUSES: dict[str, Status] = {"added": "promoted", "merged": "merged", "duplicate": "duplicate"}
_LOGGED_WIDTH = 400
# Words that could report any piece of work, as in "Fixed, with a regression test" or "Agreed at the
# standup".
_ROUTINE = (
    "fixed resolved solved done finished completed implemented added updated changed merged"
    " shipped deployed closed"
    " verified passing agreed decided approved discussed reviewed confirmed test regression unit"
    " bug issue problem task"
    " ticket pr commit code comment decision team meeting standup call weekly daily today"
    " yesterday now again see title"
)


@dataclass(frozen=True)
class CapturedEvent:
    """What became of an event. `promoted_memory_id` is the entry that holds its text now."""

    event_id: str
    event_type: str
    signal_score: float
    promotion_threshold: float
    promoted_memory_id: str | None
    status: Status


def capture(corpus: Corpus, event: Event) -> CapturedEvent:
    if not corpus.store.exists:
        raise NoStoreError(
            f"There is no memory store in {corpus.store.root}. Run `budmem init` first."
        )
    worth, event_id = assess(event), new_id()
    record = {"event_id": event_id, **_for_the_log(SecretFilter(corpus.store), event, worth)}
    try:
        with journal.timed(corpus.store, "capture", **record) as details:
            status, entry = (
                _keep(corpus, _draft(corpus, event, worth)) if worth.matters else ("ignored", None)
            )
            details["status"] = status
            if entry and (not entry.is_personal or corpus.store.personal):
                details["id"] = entry.id
    except BudmemError:
        journal.record(corpus.store, "capture", **record, status="refused")
        raise
    return CapturedEvent(
        event_id,
        event.event_type,
        worth.signal,
        worth.threshold,
        entry.id if entry else None,
        status,
    )


def _for_the_log(secrets: SecretFilter, event: Event, worth: Assessment) -> dict[str, object]:
    return {
        "event_type": event.event_type,
        "title": secrets.hide(event.title),
        # Hide secrets before shortening, since half a secret is not recognised.
        "text": shorten(secrets.hide(_text(event)), _LOGGED_WIDTH),
        "signal": worth.signal,
        "threshold": worth.threshold,
    }


def _draft(corpus: Corpus, event: Event, worth: Assessment) -> Draft:
    """Make a draft of an event, with secrets hidden so that it compares with stored entries."""
    fields: dict[str, Any] = given(
        text=_text(event),
        title=event.title,
        category="preference" if event.event_type == "preference" else None,
        tags=event.tags or None,
        links=[str(replace(link, path=_relative(link.path, event.scope))) for link in event.links]
        or None,
        when=event.when or None,
        importance=worth.importance,
        confidence=worth.confidence,
        kind=worth.kind,
        scope=_scope(event.scope),
        source=event.source_ref and _relative(event.source_ref, event.scope),
        stale=None if event.memory_status == "active" else date.today(),
        superseded=event.memory_status == "archived" or None,
    )
    fields = accepted(corpus.store, SecretFilter(corpus.store), fields)
    return Draft(fields.pop("text"), fields)


def _text(event: Event) -> str:
    summary, content = event.summary or "", event.content or ""
    return (
        content
        if normalise(content).startswith(normalise(summary))
        else f"{summary}\n\n{content}".strip()
    )


def _relative(path: str, scope: Scope) -> str:
    """Make a path relative to `project_path`, where an agent in a container sees the repo."""
    if scope.project_path:
        with suppress(ValueError):  # a Windows path may be spelt with either slash
            return PureWindowsPath(path).relative_to(scope.project_path).as_posix()
    return path


def _scope(scope: Scope) -> str | None:
    parts = given(branch=scope.branch_name, topic=scope.topic, feature=scope.feature)
    return ", ".join(f"{name}={value}" for name, value in parts.items()) or None


def _subject(draft: Draft) -> set[str]:
    """Return the terms that only the title has, if the text is nothing but routine words."""
    said = tfidf.bag(draft.text).counts.keys()
    own = tfidf.bag(draft.fields["title"]).counts.keys() - said
    return own if len(own) > 1 and len(said - tfidf.bag(_ROUTINE).tokens) <= 1 else set()


@reconciled
def _archived_copy(corpus: Corpus, text: str) -> Entry | None:
    return next(
        (entry for entry in queries.with_text(corpus.index, text) if entry.superseded), None
    )


def _keep(corpus: Corpus, draft: Draft) -> tuple[Status, Entry | None]:
    # A stale event contradicts nothing, and must not be merged into a current entry.
    if "stale" in draft.fields:
        if archived := _archived_copy(corpus, draft.text):
            return "duplicate", archived
        return _written(admit_one(corpus, replace(draft, force=True)))
    subject = _subject(draft)
    # The duplicate check compares only texts. If just the title tells this event from an earlier
    # entry, put the title into the text.
    if subject and any(
        _terms_missing_from(subject, match.entry)
        for match in admit_one(corpus, draft, dry_run=True).matches
    ):
        draft = replace(draft, text=f"{draft.fields['title']}: {draft.text}")
    result = admit_one(corpus, draft)
    if result.entry:
        return _written(result)
    return _resolve_matches(corpus, draft, result, subject)


def _resolve_matches(
    corpus: Corpus, draft: Draft, result: AddResult, subject: set[str]
) -> tuple[Status, Entry | None]:
    """Drop, hold, merge or add a draft that resembles stored entries, without asking anybody."""
    kin = [
        match.entry for match in result.matches if _is_captured_alike(corpus, match.entry, draft)
    ]
    for entry in kin:
        if editing.holds(entry, Entry(id="", title=draft.fields["title"], text=draft.text)):
            return "duplicate", entry
    for match in result.matches:
        if match.relation == "conflict":
            _hold(corpus, draft, match.entry)
            return "held", None
    for entry in kin:
        if 2 * len(_terms_missing_from(subject, entry)) <= len(subject):
            with suppress(InvalidInputError):  # the merged entry would pass a size limit
                return _written(admit_one(corpus, replace(draft, merge=entry.id)))
    return _written(admit_one(corpus, replace(draft, force=True)))


def _terms_missing_from(terms: set[str], entry: Entry) -> set[str]:
    return terms - tfidf.bag(entry.wording).tokens


def _written(result: AddResult) -> tuple[Status, Entry | None]:
    return _STATUSES[result.status], result.entry


def _is_captured_alike(corpus: Corpus, entry: Entry, draft: Draft) -> bool:
    """Whether an entry was captured in this store, with the draft's kind and scope.

    A captured entry is recognised by its confidence, which capturing always sets.
    """
    own = bool(corpus.own([entry]))
    same = all(
        normalise(getattr(entry, name) or "") == normalise(draft.fields.get(name, ""))
        for name in ("kind", "scope")
    )
    return own and same and entry.confidence is not None and not entry.stale


def _hold(corpus: Corpus, draft: Draft, rival: Entry) -> None:
    named = "a personal entry" if rival.is_personal else rival.id
    offer_id = offers.hold(corpus, draft, reason=f"conflicts with {named}")
    log.info(
        "It conflicts with %s, so it waits in the inbox as %s. `budmem flush` decides.",
        rival.id,
        offer_id,
    )
