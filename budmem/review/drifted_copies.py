"""Find texts that have drifted from their originals.

A promoted entry's bullet may disagree with its log entry, and an annotation or an imported copy
with its rule file. Nothing in the files says which was edited, so the user is asked.

`status` runs this, so the parser and the code that writes are imported only where they are needed.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from budmem.config import is_curated
from budmem.entry import (
    FIELDS,
    GATHERED_LISTS,
    LISTS,
    Entry,
    Tie,
    file_of_rule,
    fingerprint,
    has_own_title,
    heading_of,
    shorten,
)
from budmem.errors import InvalidInputError
from budmem.findings import Finding
from budmem.recall import rule_copies
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.review.dismissals import Dismissals
from budmem.text.plurals import count
from budmem.writing.lookup import name_of

_QUOTED_WIDTH = 120
# A MEMORY.md bullet that shares at least this fraction of its words with a promoted log entry is
# reported as a reworded copy of that entry.
_SHARED_WORDS = 0.5


class _Pair(NamedTuple):
    entry: Entry  # the MEMORY.md bullet and the log entry, merged into one entry
    bullet: Entry | None
    logged: Entry


def find(corpus: Corpus) -> list[Finding]:
    """Report the promoted entries whose MEMORY.md bullet is missing or differs from the log entry.

    A promoted entry is one that was copied from a daily log into MEMORY.md, as a bullet. Findings
    that the user has dismissed are left out.
    """
    pairs = _pairs(corpus)
    noted = _noted_fields(corpus) if pairs else {}
    found = []
    for entry, bullet, logged in pairs:
        if bullet:
            phrases = list(_differences(entry, bullet, logged, noted.get(bullet.id, [])))
        else:
            phrases = ["is marked [PROMOTED], but no bullet of MEMORY.md is like it"]
        if phrases:
            found.append(_finding(entry, phrases, logged, bullet.state if bullet else "missing"))
    dismissed = Dismissals(corpus.store)
    return [finding for finding in found if not dismissed.cover(finding)]


def _pairs(corpus: Corpus) -> list[_Pair]:
    """Pair each promoted log entry with its bullet in MEMORY.md.

    The bullet is found by id, or else by identical text, or else by shared words. A current log
    entry with no such bullet is paired with None.
    """
    promoted = queries.promoted(corpus.index)
    pairs = []
    for entry in promoted:
        if not entry.log_path:
            continue
        places = {place.path: place for place in reversed(corpus.index.places(entry.id))}
        if entry.log_path in places:
            pairs.append(_Pair(entry, places[entry.path], places[entry.log_path]))
    logs = [entry for entry in promoted if not is_curated(entry.path)]
    bullets = {
        fingerprint(entry.text): entry
        for entry in promoted
        if is_curated(entry.path) and not entry.log_path
    }
    same = {logged.id: bullets.pop(fingerprint(logged.text), None) for logged in logs}
    spare = {bullet: _words(bullet) for bullet in bullets.values()}
    for logged in logs:
        if bullet := same[logged.id] or _most_alike(_words(logged), spare):
            from budmem.writing.editing import joined

            spare.pop(bullet, None)
            pairs.append(_Pair(joined(logged, bullet), bullet, logged))
        elif logged.state == "current":
            pairs.append(_Pair(logged, None, logged))
    return pairs


def _words(entry: Entry) -> set[str]:
    return set(re.findall(r"\w+", entry.text.lower()))


def _most_alike(words: set[str], bullets: Mapping[Entry, set[str]]) -> Entry | None:
    """Return the bullet that shares the most words with a log entry, if it shares enough."""
    shares = {bullet: len(words & own) / (len(words | own) or 1) for bullet, own in bullets.items()}
    best = max(shares, key=lambda bullet: shares[bullet], default=None)
    return best if best and shares[best] >= _SHARED_WORDS else None


def _finding(entry: Entry, phrases: list[str], logged: Entry, bullet_state: str) -> Finding:
    """Build the finding that an entry's MEMORY.md bullet and its log entry disagree.

    The finding's id depends on the log entry's text, so a dismissed finding returns if that text is
    edited again.
    """
    message = f"{name_of(entry)} {'; and it '.join(phrases)}"
    about = [fingerprint(logged.wording), logged.state, bullet_state]
    return Finding.on("copies", [entry], message, about=about)


def _noted_fields(corpus: Corpus) -> dict[str, list[str]]:
    """Return, by entry id, the fields in a MEMORY.md bullet's HTML comment that may be ignored.

    An example is Tags in `<!-- id:k3f6a2xq; Tags: db -->`. If the bullet was copied from a log
    entry, budmem reads such fields from that log entry. The values on the bullet then have no
    effect.
    """
    text = corpus.store.read(corpus.store.curated)
    if not re.search(r"<!--[^<>]*;", text):
        return {}
    from budmem.markdown.bullets import noted_fields
    from budmem.markdown.parse import parse

    document = parse(text, corpus.store.curated)
    ignored = FIELDS.keys() - {"id", "date", *GATHERED_LISTS}
    return {
        span.entry.id: [name for name in noted_fields(document, span) if name in ignored]
        for span in document.spans
    }


def _differences(entry: Entry, bullet: Entry, logged: Entry, noted: list[str]) -> Iterator[str]:
    log = f"{logged.path}:{logged.line}"
    if _is_reworded(entry, bullet, logged):
        fate = "do not get that" if bullet.id == logged.id else "get that too"
        words = shorten(logged.wording, _QUOTED_WIDTH)
        yield f"reads otherwise in {log}, and agents {fate}: {words}"
    if bullet.state != logged.state:
        yield f"is {bullet.state} in MEMORY.md and {logged.state} in {log}"
    if labels := [FIELDS[name].label for name in _only_in_bullet(bullet, logged, noted)]:
        yield f"has {', '.join(labels)} in its bullet's comment, which only counts in {log}"


def _is_reworded(entry: Entry, bullet: Entry, logged: Entry) -> bool:
    """Whether an entry is current, and its bullet and its log entry differ in text or title."""
    is_retitled = has_own_title(bullet) and heading_of(logged) not in ("", entry.title)
    return entry.state == "current" and (entry.text != logged.text or is_retitled)


def _only_in_bullet(bullet: Entry, logged: Entry, noted: list[str]) -> dict[str, Any]:
    """Return the changes that give a log entry the fields typed on its copy in MEMORY.md.

    `noted` names those fields, such as "tags". List fields are merged, and other fields are
    replaced. Fields that already agree are left out.
    """
    changes = {}
    for name in noted:
        own, typed = getattr(logged, name), getattr(bullet, name)
        value = tuple(dict.fromkeys(own + typed)) if FIELDS[name].shape in LISTS else typed
        if value != own:
            changes[name] = value
    return changes


def reconcile(corpus: Corpus, entry: Entry) -> None:
    """Make a log entry and its copy in MEMORY.md agree. If their texts differ, the log's is kept.

    The caller must hold the store's lock. Call this only at the user's request: it passes
    `by_user`, which allows changes that weaken a guard.
    """
    from budmem.store import writer
    from budmem.writing import editing, life_cycle

    _, bullet, logged = next(
        pair for pair in _pairs(corpus.unscreened) if pair.entry.id == entry.id
    )
    if not bullet:
        writer.revise(
            corpus.store, logged.path, {logged.id: lambda place: replace(place, promoted=False)}
        )
        return
    noted = _noted_fields(corpus).get(bullet.id, [])
    entry = editing.tied(corpus, logged, None if bullet.id == logged.id else bullet)
    # If the bullet's id differs from the log entry's, the two were separate entries until now.
    # Somebody may have retired the bullet in that time. If so, keep the merged entry retired.
    stale = entry.stale or (bullet.stale if bullet.id != logged.id else None)
    changes: dict[str, Any] = {"stale": stale, "superseded": entry.superseded}
    changes |= _only_in_bullet(bullet, logged, noted)
    if _is_reworded(entry, bullet, logged):
        if life_cycle.leaking(corpus, [logged]):
            raise InvalidInputError(
                f"Git ignores {logged.path}, so its words are not copied to MEMORY.md."
            )
        changes |= {"text": logged.text, "title": logged.title}
    editing.change(corpus, entry, changes, by_user=True)


_NAMED = 3


def detached(tie: Tie) -> Finding:
    """Report that the rule to which an annotation belongs is gone, or may now say the opposite.

    An annotation is an entry that holds extra fields, such as guards, for a rule in a file like
    CLAUDE.md. The message quotes the annotation and the rule, so the caller must hide their secrets
    first.
    """
    annotation, rule = tie.annotation, tie.rule
    message = f"The cues and guards of {name_of(annotation)} have stopped:"
    if rule and tie.fate == "reversed":
        message += (
            f" {_quoted(rule)} may now mean something else. If it does not,"
            f" run `budmem review --fix {annotation.id}`."
        )
    else:
        message += f" {file_of_rule(annotation)} no longer has that rule."
        if rule:
            message += f" If it became {_quoted(rule)}, run `budmem review --fix {annotation.id}`."
        else:
            message += (
                f" To give them to another, run `budmem review --fix {annotation.id} --to RULE`."
            )
    message += f" To end them, run `budmem review --retire {annotation.id}`."
    return Finding.on("detached", [annotation], message, target=rule.id if rule else None)


def _quoted(rule: Entry) -> str:
    return f'{rule.path}:{rule.line} ("{shorten(rule.wording, _QUOTED_WIDTH)}")'


def drifted_copies(corpus: Corpus) -> list[Finding]:
    findings = []
    for source, copies in rule_copies.drifted(corpus, rule_copies.imported(corpus)).items():
        is_gone = rule_copies.is_gone(corpus.store, source)
        named = ", ".join(map(name_of, copies[:_NAMED]))
        if len(copies) > _NAMED:
            named += " and more"
        message = f"{source} no longer has the rules of {count(len(copies), 'copy')}: {named}."
        if not is_gone:
            message += " `budmem import --rules` replaces copies by the rules where they stand."
        finding_id = rule_copies.finding_id(source, gone=is_gone)
        message += f" To keep them as the store's own, run `budmem review --dismiss {finding_id}`."
        findings.append(Finding(finding_id, "rule-copies", copies[0].path, copies[0].line, message))
    return findings
