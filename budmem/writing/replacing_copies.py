"""Replace the copies that an import made of rules by the rules themselves, where they stand."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any, Literal, NamedTuple

from budmem.entry import (
    BLANK,
    LONG_LISTS,
    Entry,
    Tie,
    file_of_rule,
    heading_of,
    is_guarding,
    normalise,
)
from budmem.errors import InvalidInputError
from budmem.markdown import annotations
from budmem.markdown.annotations import ADDED_FIELDS
from budmem.markdown.document import Document
from budmem.markdown.log_entries import asides
from budmem.markdown.parse import parse
from budmem.recall import rule_copies
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.store import Store, writer
from budmem.store.git.privacy import private_paths
from budmem.store.local import undo_log
from budmem.writing import annotating, editing

_BELOW_ALL_HEADINGS = 7
_LABELS = (
    "category",
    "services",
    "tags",
    "importance",
    "confidence",
    "kind",
    "scope",
    "supersedes",
)


class Fate(NamedTuple):
    copy: Entry
    action: Literal["removed", "retired", "kept"]
    reason: str = ""  # why it is not removed


def replace_copies(corpus: Corpus, *, dry_run: bool) -> tuple[list[Fate], int]:
    """Decide what happens to each copy, and write that. The caller holds the lock.

    A copy is removed only if a file that git shares has its rule. Return the copies' fates, and
    how many rules have taken over cues or guards.
    """
    sources = rule_copies.by_source(corpus, rule_copies.imported(corpus))
    fates: list[Fate] = []
    gained: dict[Entry, dict[str, Any]] = {}  # each rule's fields, with those of its copy added
    rules = queries.rules(corpus.index) if sources else []
    private = private_paths(corpus.store, {rule.path for rule in rules})
    rules = [rule for rule in rules if rule.path not in private]
    copies = [copy for each in sources.values() for copy in each]
    with_comments = _with_comments(corpus.store, copies)
    ties = dict(zip(copies, _ties(sources, rules), strict=True))
    for source, own in sources.items():
        # If a file has lost all its copied rules, the team probably moved them into the store.
        was_moved = all(ties[copy].fate == "gone" for copy in own)
        for copy in own:
            if copy.state != "current" and ties[copy].fate != "followed":
                continue  # the copy and its rule have both ended
            reason = (
                "it has a comment"
                if copy.id in with_comments
                else _change_to(copy, ties[copy].rule, rules)
            )
            fates.append(
                Fate(copy, "kept", reason)
                if reason
                else _replaced(copy, ties[copy], source, gained, was_moved=was_moved)
            )
    if not dry_run:
        # Annotations come first, so that a crash leaves a copy too many and loses no guard.
        editing.change_all(corpus, gained)
        ending = [fate for fate in fates if fate.action != "kept"]
        for path in sorted({fate.copy.path for fate in ending}):
            writer.load(corpus.store, path)  # says why, if the file cannot be written
            undo_log.rewrite(corpus.store, path, partial(_without_copies, path, ending))
            corpus.store.delete_if_empty(path)
    return fates, len(gained)


def _ties(sources: dict[str, list[Entry]], rules: Sequence[Entry]) -> list[Tie]:
    """Find each copy's rule, in the way that an annotation's rule is found."""
    placed = [replace(copy, path=source) for source, copies in sources.items() for copy in copies]
    all_copies = annotations.Rules(placed)
    as_annotations = [
        replace(copy, **annotations.reference_to(copy, all_copies)) for copy in placed
    ]
    ties = annotations.follow(as_annotations, rules)
    return [tie if tie.annotation.source else _by_containment(tie, rules) for tie in ties]


def _by_containment(tie: Tie, rules: Sequence[Entry]) -> Tie:
    """Tie a copy with no Source to a rule that starts or ends with the copy's words.

    The copy may be a list item without its lead-in, such as "Never do these:", or that lead-in
    alone.
    """
    if tie.fate == "followed":
        return tie
    words = normalise(tie.annotation.text).replace("**", "")
    for rule in rules:
        text = normalise(rule.text).replace("**", "")
        if rule.path == file_of_rule(tie.annotation) and (
            text.startswith(words) or text.endswith(words)
        ):
            return Tie(tie.annotation, "followed", rule)
    return tie


def _with_comments(store: Store, copies: Sequence[Entry]) -> set[str]:
    """Return the ids of the copies in which a person has typed comments or unknown fields."""
    documents = [
        parse(store.read(path), path) for path in {copy.log_path or copy.path for copy in copies}
    ]
    return {
        span.entry.id for document in documents for span in document.spans if asides(document, span)
    }


def _change_to(copy: Entry, rule: Entry | None, rules: Sequence[Entry]) -> str:
    """Say how somebody has changed a copy, cues and guards aside. Return '' if nobody has."""
    if copy.state != "current":
        return f"it is {copy.state} here"
    if copy.promoted:
        return "it is in MEMORY.md"
    has_new_title = rule is not None and heading_of(copy) not in ("", heading_of(rule))
    if has_new_title or any(
        getattr(copy, name) != getattr(rule or BLANK, name) for name in _LABELS
    ):
        return "it has a title or labels that its rule lacks"
    has_rules_words = rule is not None and normalise(rule.wording) == normalise(copy.wording)
    if not (has_rules_words or rule_copies.was_made_from(copy, copy.text)):
        return "its words differ from the rule's"
    if rule and not set(copy.links) <= set(rule.links):
        # One copy stood for the same rule in several files, with the paths of all.
        links = {link for other in rules if other.text == rule.text for link in other.links}
        if not set(copy.links) <= links:
            return "it has other links than its rule"
    return ""


def _replaced(
    copy: Entry, tie: Tie, source: str, gained: dict[Entry, dict[str, Any]], *, was_moved: bool
) -> Fate:
    """Decide the fate of an unchanged copy, and add what its rule takes over to `gained`."""
    if tie.fate == "followed" and tie.rule:
        if any(set(getattr(copy, name)) - set(getattr(tie.rule, name)) for name in ADDED_FIELDS):
            try:
                gained[tie.rule] = annotating.united(
                    replace(tie.rule, **gained.get(tie.rule, {})), copy
                )
            except InvalidInputError:
                return Fate(copy, "kept", "its guards do not fit with those of its rule")
        return Fate(copy, "removed")
    reason = f"{source} no longer has its rule"
    if tie.fate == "reversed":
        if not any(getattr(copy, name) for name in LONG_LISTS):
            return Fate(copy, "removed")
        reason = f"{source} may now mean something else"
    if is_guarding(copy):
        return Fate(copy, "kept", f"it has guards, and {reason}")
    return Fate(copy, "kept" if was_moved else "retired", reason)


def _without_copies(path: str, fates: Sequence[Fate], text: str) -> str:
    retire = partial(replace, stale=date.today().isoformat())
    changes = {
        fate.copy.id: retire if fate.action == "retired" else lambda _: None
        for fate in fates
        if fate.copy.path == path
    }
    rest = writer.revised(parse(text, path), changes)
    return _without_empty_sections(parse(rest, path))


def _without_empty_sections(document: Document) -> str:
    """Drop each heading with nothing left under it. A file of only headings becomes empty."""
    levels = {heading.line: heading.level for heading in document.headings}
    kept: list[str] = []
    deepest_kept = 0  # a heading with a smaller level than this has something kept under it
    for number in reversed(range(len(document.lines))):
        line = document.lines[number]
        if number in levels and levels[number] >= deepest_kept:
            while kept and not kept[-1].strip():
                kept.pop()
            continue
        if line.strip():
            deepest_kept = levels.get(number, _BELOW_ALL_HEADINGS)
        kept.append(line)
    return document.bom + "".join(reversed(kept)) if deepest_kept else ""
