"""Remove the entries that an import copied from rule files, in favour of the original rules."""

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
    reason: str = ""  # why the copy was kept or retired, and not removed


def replace_copies(corpus: Corpus, *, dry_run: bool) -> tuple[list[Fate], int]:
    """Clean up the entries that an earlier import copied from rule files such as CLAUDE.md.

    Each copy is removed, retired or kept. A copy is removed only if its original rule is still in a
    rule file, and git does not ignore that file. The copy's guards and cues then move to the
    original rule. (A cue is a task that the rule applies to, such as "adding an endpoint".) But the
    original may have been reworded so that it seems to mean the opposite. In that case the copy is
    removed only if it has no guards or cues.

    Return what happened to each copy, and the number of rules that gained cues or guards. The
    caller must hold the store's lock.
    """
    sources = rule_copies.by_source(corpus, rule_copies.imported(corpus))
    fates: list[Fate] = []
    # Maps an original rule to its new field values: its own, merged with those of its copy.
    gained: dict[Entry, dict[str, Any]] = {}
    rules = queries.rules(corpus.index) if sources else []
    private = private_paths(corpus.store, {rule.path for rule in rules})
    rules = [rule for rule in rules if rule.path not in private]
    copies = [copy for each in sources.values() for copy in each]
    with_comments = _with_comments(corpus.store, copies)
    ties = dict(zip(copies, _ties(sources, rules), strict=True))
    for source, own in sources.items():
        # If all the copied rules are gone from their rule file, the team probably moved them into
        # the store on purpose, so the copies are kept and not retired.
        was_moved = all(ties[copy].fate == "gone" for copy in own)
        for copy in own:
            if copy.state != "current" and ties[copy].fate != "followed":
                # The copy is already retired or superseded, and its original rule is gone or may
                # now mean the opposite. Leave the copy as it is.
                continue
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
        # Save the rules' new cues and guards before deleting the copies, so that a crash in between
        # leaves a redundant copy and loses no guard.
        editing.change_all(corpus, gained)
        ending = [fate for fate in fates if fate.action != "kept"]
        for path in sorted({fate.copy.path for fate in ending}):
            # Raises, with the reason, if the file cannot be written.
            writer.load(corpus.store, path)
            undo_log.rewrite(corpus.store, path, partial(_without_copies, path, ending))
            corpus.store.delete_if_empty(path)
    return fates, len(gained)


def _ties(sources: dict[str, list[Entry]], rules: Sequence[Entry]) -> list[Tie]:
    """Match each copied entry to the rule that it came from, and return the matches in order.

    `sources` maps a rule file to its copies. A rule may have been reworded or moved since it was
    copied. `annotations.follow` can find such a rule, but it expects annotations: entries that
    quote a rule and hold its extra fields. So each copy is first converted to an annotation.
    """
    placed = [replace(copy, path=source) for source, copies in sources.items() for copy in copies]
    all_copies = annotations.Rules(placed)
    as_annotations = [
        replace(copy, **annotations.reference_to(copy, all_copies)) for copy in placed
    ]
    ties = annotations.follow(as_annotations, rules)
    return [tie if tie.annotation.source else _by_containment(tie, rules) for tie in ties]


def _by_containment(tie: Tie, rules: Sequence[Entry]) -> Tie:
    """Match an imported copy of a rule to a rule that starts or ends with the copy's text.

    `tie` holds the copy and the result of an earlier attempt to match it. This second attempt is
    for a copy with no Source field, which may hold only part of its rule. For example, the rule
    "Never do these: push to main" may have been copied as just the list item "push to main", or
    just the line "Never do these:". Return `tie` unchanged if the earlier attempt found the rule,
    or if no rule matches.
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
    """Return the ids of the `copies` (imported rules) that a person has added lines to by hand.

    The lines that count are comments, and fields that budmem does not know.
    """
    documents = [
        parse(store.read(path), path) for path in {copy.log_path or copy.path for copy in copies}
    ]
    return {
        span.entry.id for document in documents for span in document.spans if asides(document, span)
    }


def _change_to(copy: Entry, rule: Entry | None, rules: Sequence[Entry]) -> str:
    """Describe how an entry that was copied from `rule` has been edited since, or return "".

    Changes to its cues and guards do not count.
    """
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
        # If several files had the same rule, they were imported as one copy with the links of all
        # of them. So compare with the links of every rule that has this text.
        links = {link for other in rules if other.text == rule.text for link in other.links}
        if not set(copy.links) <= links:
            return "it has other links than its rule"
    return ""


def _replaced(
    copy: Entry, tie: Tie, source: str, gained: dict[Entry, dict[str, Any]], *, was_moved: bool
) -> Fate:
    """Decide whether an entry that is an unedited copy of a rule is removed, retired or kept.

    The copy may have fields that the original rule lacks, such as a guard. So that removing the
    copy does not lose those fields, they are merged with the rule's own. The merged fields are put
    in `gained`, for the caller to save.
    """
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
    """Return a document's text without its empty sections, or "" if only headings are left."""
    levels = {heading.line: heading.level for heading in document.headings}
    kept: list[str] = []
    # Read the lines from the bottom up. `deepest_kept` is the level of the nearest non-blank line
    # kept below: 1 to 6 for a heading, 7 for body text, and 0 if there is none yet. A heading's
    # section is empty unless that line has a greater level than the heading.
    deepest_kept = 0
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
