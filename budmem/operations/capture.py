"""Keep a work event that matters: as a new entry, in an earlier one, or in the inbox if it conflicts."""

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

_LOGGED_WIDTH = 400
# Words that could report any piece of work, as in "Fixed, with a regression test" or "Agreed at the standup".
_ROUTINE = (
    "fixed resolved solved done finished completed implemented added updated changed merged shipped deployed closed"
    " verified passing agreed decided approved discussed reviewed confirmed test regression unit bug issue problem task"
    " ticket pr commit code comment decision team meeting standup call weekly daily today yesterday now again see title"
)


@dataclass(frozen=True)
class Outcome:
    """What became of an event. `promoted_memory_id` is the entry that holds its text now."""

    event_id: str
    event_type: str
    signal_score: float
    promotion_threshold: float
    promoted_memory_id: str | None
    status: Status


def capture(corpus: Corpus, event: Event) -> Outcome:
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
    return Outcome(
        event_id,
        event.event_type,
        worth.signal,
        worth.threshold,
        entry.id if entry else None,
        status,
    )


def _for_the_log(secrets: SecretFilter, event: Event, worth: Assessment) -> dict[str, object]:
    # Filtered before it is cut, since half a secret is not recognised.
    title, text = secrets.hide(event.title), secrets.hide(_text(event))
    scores = {"signal": worth.signal, "threshold": worth.threshold}
    return {
        "event_type": event.event_type,
        "title": title,
        "text": shorten(text, _LOGGED_WIDTH),
        **scores,
    }


def _draft(corpus: Corpus, event: Event, worth: Assessment) -> Draft:
    """Filtered here, so that its kind and scope compare with those that are stored."""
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
    """An agent in a container knows the repository by another path, which it gives as `project_path`."""
    if scope.project_path:
        with suppress(ValueError):  # a Windows path may be spelt with either slash
            return PureWindowsPath(path).relative_to(scope.project_path).as_posix()
    return path


def _scope(scope: Scope) -> str | None:
    parts = given(branch=scope.branch_name, topic=scope.topic, feature=scope.feature)
    return ", ".join(f"{name}={value}" for name, value in parts.items()) or None


def _subject(draft: Draft) -> set[str]:
    """The terms that only the title has, if the text names next to nothing."""
    said = tfidf.bag(draft.text).counts.keys()
    own = tfidf.bag(draft.fields["title"]).counts.keys() - said
    return own if len(own) > 1 and len(said - tfidf.bag(_ROUTINE).tokens) <= 1 else set()


@reconciled
def _archived_copy(corpus: Corpus, text: str) -> Entry | None:
    return next(
        (entry for entry in queries.with_text(corpus.index, text) if entry.superseded), None
    )


def _keep(corpus: Corpus, draft: Draft) -> tuple[Status, Entry | None]:
    if (
        "stale" in draft.fields
    ):  # what no longer holds must not be folded into what does, and contradicts nothing
        if archived := _archived_copy(corpus, draft.text):
            return "duplicate", archived
        return _written(admit_one(corpus, replace(draft, force=True)))
    subject = _subject(draft)
    # The check compares texts, so a title that tells this event from an earlier one must become part of its text.
    if subject and any(
        _unsaid(subject, match.entry) for match in admit_one(corpus, draft, dry_run=True).matches
    ):
        draft = replace(draft, text=f"{draft.fields['title']}: {draft.text}")
    result = admit_one(corpus, draft)
    if result.entry:
        return _written(result)
    kin = [match.entry for match in result.matches if _is_kin(corpus, match.entry, draft)]
    if same := next((entry for entry in kin if _has_absorbed(entry, draft)), None):
        return "duplicate", same
    if rival := next(
        (match.entry for match in result.matches if match.relation == "conflict"), None
    ):
        _hold(corpus, draft, rival)
        return "held", None
    for entry in (entry for entry in kin if 2 * len(_unsaid(subject, entry)) <= len(subject)):
        with suppress(InvalidInputError):  # together they would pass a limit of an entry
            return _written(admit_one(corpus, replace(draft, merge=entry.id)))
    return _written(admit_one(corpus, replace(draft, force=True)))


def _unsaid(terms: set[str], entry: Entry) -> set[str]:
    return terms - tfidf.bag(entry.wording).tokens


def _written(result: AddResult) -> tuple[Status, Entry | None]:
    statuses: dict[str, Status] = {
        "added": "promoted",
        "merged": "merged",
        "duplicate": "duplicate",
    }
    return statuses[result.status], result.entry


def _is_kin(corpus: Corpus, entry: Entry, draft: Draft) -> bool:
    """Whether an entry of this store was captured, which sets both kind and confidence, for the same kind and scope."""
    own = entry.origin == corpus.store.label
    same = all(
        normalise(getattr(entry, name) or "") == normalise(draft.fields.get(name, ""))
        for name in ("kind", "scope")
    )
    return own and same and entry.confidence is not None and not entry.stale


def _has_absorbed(entry: Entry, draft: Draft) -> bool:
    return editing.holds(entry, Entry(id="", title=draft.fields["title"], text=draft.text))


def _hold(corpus: Corpus, draft: Draft, rival: Entry) -> None:
    named = "a personal entry" if rival.is_personal else rival.id
    offer_id = offers.hold(corpus, draft, reason=f"conflicts with {named}")
    log.info(
        "It conflicts with %s, so it waits in the inbox as %s. `budmem flush` decides.",
        rival.id,
        offer_id,
    )
