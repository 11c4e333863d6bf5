"""Give cues and guards to the rules of rule files, by writing annotations under memory/."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from budmem.entry import BLANK, TITLE_WIDTH, Entry, shorten
from budmem.errors import InvalidInputError
from budmem.markdown import annotations, render, splice
from budmem.markdown.annotations import ADDED_FIELDS
from budmem.markdown.document import Document
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.secrets.filter import SecretFilter
from budmem.store import writer
from budmem.store.git.privacy import private_paths
from budmem.store.listing import ANNOTATIONS
from budmem.writing import editing, guarding

_OPENING = [
    ["# Cues and guards for rules in rule files"],
    [
        "<!-- A quote here only finds its rule. To reword a rule,"
        " edit the file that Annotates names. -->"
    ],
]


def refuse_other_fields(rule: Entry, names: Iterable[str]) -> None:
    if set(names) - set(ADDED_FIELDS):
        raise InvalidInputError(
            f"{rule.id} is in {rule.path}, which budmem never writes to. Edit that file by hand."
            " Only cues and guards can be given to its rules."
        )


def refuse_private(corpus: Corpus, rules: Iterable[Entry]) -> None:
    """Refuse to annotate a rule that git ignores in a file that git commits.

    An annotation quotes its rule, so the private text would leak.
    """
    targets = {rule.path: rule.log_path or ANNOTATIONS for rule in rules}
    private = private_paths(corpus.store, [*targets, *targets.values()]) if targets else set()
    for path, target in targets.items():
        if path in private and target not in private:
            raise InvalidInputError(
                f"Git ignores {path}, so its rules are private,"
                f" and git would commit a quote of one in {target}."
            )


def annotate(
    corpus: Corpus, changes: Mapping[Entry, Mapping[str, Any]], *, by_user: bool = False
) -> list[Entry]:
    """Set fields of some rules, and return the updated rules.

    The caller holds the lock. Weakening a guard needs `by_user`. An annotation that is left with no
    fields is removed.
    """
    refuse_private(corpus, changes)
    changed = {rule: replace(rule, **fields) for rule, fields in changes.items()}
    for rule, new in changed.items():
        guarding.require_user(corpus.store, rule, [new], by_user=by_user)
    _write(corpus, changed.values())
    for rule, new in changed.items():
        guarding.tell_of_loss(corpus.store, rule, [new])
    corpus.index.refresh()
    return [_rule_now(corpus, rule) for rule in changes]


def attach(corpus: Corpus, annotation: Entry, rule: Entry) -> Entry:
    """Move a detached annotation to a rule, joining it with any annotation that the rule has.

    The caller holds the lock.
    """
    if not rule.is_rule:
        raise InvalidInputError(
            f"{rule.id} is not a rule of a rule file. `budmem search` shows those with their ids."
        )
    fields = united(rule, annotation)
    if not rule.log_path:  # keep the annotation's id, since people may know it
        rule = replace(rule, id=annotation.id, log_path=annotation.path)
    attached = annotate(corpus, {rule: fields})[0]
    if attached.id != annotation.id:
        writer.revise(corpus.store, annotation.path, {annotation.id: lambda _: None})
    return attached


def united(rule: Entry, other: Entry) -> dict[str, Any]:
    """The fields of a rule once it has gained those of another entry."""
    guarding.refuse_to_unite(rule, other)
    return {
        name: tuple(dict.fromkeys(getattr(rule, name) + getattr(other, name)))
        for name in ADDED_FIELDS
    }


def _write(corpus: Corpus, changed: Iterable[Entry]) -> None:
    as_in_file = {(rule.path, rule.line): rule for rule in corpus.index.rules()}
    rules, secrets = annotations.Rules(list(as_in_file.values())), SecretFilter(corpus.store)
    new: list[Entry] = []
    revised: dict[str, dict[str, Any]] = {}
    for entry in changed:
        rule = as_in_file[entry.path, entry.line]
        fields = {name: getattr(entry, name) for name in ADDED_FIELDS}
        fields["when"] = tuple(cue for cue in entry.when if cue not in rule.when)
        fields |= {
            name: ()
            for name, paths in annotations.implied_limits(rule, entry).items()
            if fields[name] == paths
        }
        if any(fields.values()):
            fields |= annotations.reference_to(rule, rules)
            fields |= {name: secrets.hide(fields[name]) for name in ("text", "annotates")}
            fields["title"] = shorten(fields["text"], TITLE_WIDTH)
        if entry.log_path:
            revised.setdefault(entry.log_path, {})[entry.id] = partial(_revised, fields)
        elif any(fields.values()):
            new.append(replace(BLANK, id=entry.id, services=(), **fields))
    for path, revisions in revised.items():
        writer.revise(corpus.store, path, revisions)
    if new:
        writer.extend(corpus.store, ANNOTATIONS, new, partial(_at_the_end, new))


def _revised(fields: Mapping[str, Any], annotation: Entry) -> Entry | None:
    return replace(annotation, **fields) if any(fields.values()) else None


def _at_the_end(new: list[Entry], document: Document) -> list[splice.Splice]:
    opening = [] if any(map(str.strip, document.lines)) else _OPENING
    return [splice.append(document, [*opening, *map(render.log_entry, new)])]


def _rule_now(corpus: Corpus, rule: Entry) -> Entry:
    """Read a rule again by its line, since its id changes when its annotation is removed."""
    found = queries.at_line(corpus.index, rule.path, rule.line)
    return (
        max(found, key=lambda each: each.id == rule.id) if found else editing.as_shown(corpus, rule)
    )
