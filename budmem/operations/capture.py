"""Save a work event that scores high enough as a new entry, or merge it into an earlier entry.

An event that conflicts with an entry is put in the inbox for the user to decide on.
"""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import PureWindowsPath
from typing import Any

from budmem.entry import AddResult, Entry, new_id, normalise, shorten
from budmem.errors import BudmemError, InvalidInputError, NoStoreError
from budmem.learning.work_events import Assessment, EventScope, WorkEvent, assess
from budmem.operations import inbox
from budmem.recall import tfidf
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.secrets.filter import SecretFilter
from budmem.store.local import activity_log
from budmem.writing import editing
from budmem.writing.drafts import Draft, accepted
from budmem.writing.intake import admit_one

log = logging.getLogger(__name__)


# Maps a status of `add` to the name that `capture` reports for it. Other statuses keep their names.
_STATUSES = {"added": "promoted", "conflict": "held"}
_LOGGED_WIDTH = 400
# Generic words that do not say what the work was about, as in "Fixed, with a regression test" or
# "Agreed at the standup".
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
    """The outcome of capturing a work event.

    `promoted_memory_id` is the id of the entry that now holds the event's text, if there is one.
    """

    event_id: str
    event_type: str
    signal_score: float
    promotion_threshold: float
    promoted_memory_id: str | None
    # One of "ignored", "duplicate", "promoted" (saved as a new entry), "merged" (into an earlier
    # entry) or "held" (it conflicts with an entry, and waits for the user to decide).
    status: str


def capture(corpus: Corpus, event: WorkEvent) -> CapturedEvent:
    if not corpus.store.exists:
        raise NoStoreError(
            f"There is no memory store in {corpus.store.root}. Run `budmem init` first."
        )
    worth, secrets = assess(event), SecretFilter(corpus.store)
    event_id = new_id()
    record = {
        "event_id": event_id,
        "event_type": event.event_type,
        "title": secrets.hide(event.title),
        # Redact before truncating, since the filter would not recognise a truncated secret.
        "text": shorten(secrets.hide(_text(event)), _LOGGED_WIDTH),
        "signal": worth.signal,
        "threshold": worth.threshold,
    }
    status, entry = "ignored", None
    try:
        with activity_log.timed(corpus.store, "capture", **record) as details:
            if worth.matters:
                result = _keep(corpus, _draft(corpus, event, worth))
                status, entry = _STATUSES.get(result.status, result.status), result.entry
            details["status"] = status
            if entry and (not entry.is_personal or corpus.store.personal):
                details["id"] = entry.id
    except BudmemError:
        activity_log.record(corpus.store, "capture", **record, status="refused")
        raise
    entry_id = entry.id if entry else None
    return CapturedEvent(
        event_id, event.event_type, worth.signal, worth.threshold, entry_id, status
    )


def _draft(corpus: Corpus, event: WorkEvent, worth: Assessment) -> Draft:
    """Convert a work event to a draft entry.

    Its secrets are redacted now, so that it can be compared with stored entries, which are
    redacted.
    """
    scope = event.scope
    parts = {"branch": scope.branch_name, "topic": scope.topic, "feature": scope.feature}
    optional = {
        "category": "preference" if event.event_type == "preference" else "",
        "tags": event.tags,
        "links": [
            _relative(link.path, scope) + (f":{link.line}" if link.line else "")
            for link in event.links
        ],
        "when": event.when,
        "scope": ", ".join(f"{name}={value}" for name, value in parts.items() if value),
        "source": _relative(event.source_ref, scope),
        "stale": None if event.memory_status == "active" else date.today(),
        "superseded": event.memory_status == "archived",
    }
    fields: dict[str, Any] = {
        "text": _text(event),
        "title": event.title,
        "importance": worth.importance,
        "confidence": worth.confidence,
        "kind": worth.kind,
        **{name: value for name, value in optional.items() if value},
    }
    fields = accepted(corpus.store, SecretFilter(corpus.store), fields)
    return Draft(fields.pop("text"), fields)


def _text(event: WorkEvent) -> str:
    """Join an event's summary and content, omitting the summary if the content starts with it."""
    summary, content = event.summary, event.content
    return (
        content
        if normalise(content).startswith(normalise(summary))
        else f"{summary}\n\n{content}".strip()
    )


def _relative(path: str, scope: EventScope) -> str:
    """Make a path relative to `scope.project_path`, or return it unchanged if it is not inside.

    `project_path` is the repository's location as the agent sees it, which may be in a container.
    """
    if scope.project_path:
        # PureWindowsPath accepts both kinds of slash, so it handles POSIX and Windows paths.
        with suppress(ValueError):
            return PureWindowsPath(path).relative_to(scope.project_path).as_posix()
    return path


def _subject(draft: Draft) -> set[str]:
    """Return the words of a draft's title that name its subject, if its text is generic.

    For the title "Login timeout" and the text "Fixed it", these are "login" and "timeout". Only
    words that the text lacks are returned. Return an empty set if there are fewer than two of them,
    or if the text is not generic.
    """
    said = tfidf.bag(draft.text).counts.keys()
    own = tfidf.bag(draft.fields["title"]).counts.keys() - said
    return own if len(own) > 1 and len(said - tfidf.bag(_ROUTINE).tokens) <= 1 else set()


@reconciled
def _keep(corpus: Corpus, draft: Draft) -> AddResult:
    """Store a draft, or return the entry that it duplicates, without asking the user."""
    # An event reported as stale is no longer in force, so it cannot conflict with a current entry
    # and must not be merged into one. Add it without those checks, unless it is a duplicate.
    if "stale" in draft.fields:
        for copy in queries.with_text(corpus.index, draft.text):
            if copy.superseded:
                return AddResult("duplicate", copy)
        return admit_one(corpus, replace(draft, force=True))
    subject = _subject(draft)
    # The duplicate check compares texts and ignores titles. If only the title distinguishes this
    # event from an earlier entry, prefix the text with the title.
    if subject and any(
        _terms_missing_from(subject, match.entry)
        for match in admit_one(corpus, draft, dry_run=True).matches
    ):
        draft = replace(draft, text=f"{draft.fields['title']}: {draft.text}")
    result = admit_one(corpus, draft)
    return result if result.entry else _resolve_matches(corpus, draft, result, subject)


def _resolve_matches(
    corpus: Corpus, draft: Draft, result: AddResult, subject: set[str]
) -> AddResult:
    """Decide what to do with a draft that resembles stored entries, without asking the user.

    Drop the draft if it duplicates an entry that `capture` saved earlier. If it conflicts with any
    entry, put it in the inbox, where it waits for the user to decide. Otherwise merge it into an
    entry that `capture` saved on the same subject. If there is none, add it as a new entry.
    """
    kin = [
        match.entry for match in result.matches if _is_captured_alike(corpus, match.entry, draft)
    ]
    for entry in kin:
        if editing.holds(entry, Entry(id="", title=draft.fields["title"], text=draft.text)):
            return AddResult("duplicate", entry)
    for match in result.matches:
        if match.relation == "conflict":
            _hold(corpus, draft, match.entry)
            return AddResult("conflict")
    for entry in kin:
        if 2 * len(_terms_missing_from(subject, entry)) <= len(subject):
            # If the merged entry would exceed a size limit, try the next entry.
            with suppress(InvalidInputError):
                return admit_one(corpus, replace(draft, merge=entry.id))
    return admit_one(corpus, replace(draft, force=True))


def _terms_missing_from(terms: set[str], entry: Entry) -> set[str]:
    return terms - tfidf.bag(entry.wording).tokens


def _is_captured_alike(corpus: Corpus, entry: Entry, draft: Draft) -> bool:
    """Return whether `capture` saved this entry earlier, with the same kind and scope as `draft`.

    `kind` and `scope` are fields, and a scope looks like "branch=main". The entry must also be in
    this store, and not retired (marked as no longer valid). `capture` always sets the `confidence`
    field, so any entry with that field is taken to come from `capture`.
    """
    own = bool(corpus.own([entry]))
    same = all(
        normalise(getattr(entry, name) or "") == normalise(draft.fields.get(name, ""))
        for name in ("kind", "scope")
    )
    return own and same and entry.confidence is not None and not entry.stale


def _hold(corpus: Corpus, draft: Draft, rival: Entry) -> None:
    # The draft will wait in the project's inbox until the user decides on it. `rival` may be in the
    # user's personal store, and ids from there must not be recorded in the project.
    named = "a personal entry" if rival.is_personal else rival.id
    item = inbox.as_item(corpus, SecretFilter(corpus.store), draft, f"conflicts with {named}")
    inbox.put(corpus, [item], despite=["saved"])
    log.info(
        "It conflicts with %s, so it waits in the inbox as %s. `budmem flush` decides.",
        rival.id,
        item.id,
    )
