"""Give cues and guards to the rules of rule files, by writing annotations under memory/."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from budmem.entry import BLANK, TITLE_WIDTH, Entry, shorten
from budmem.errors import InvalidInputError
from budmem.markdown import annotations, render, splice
from budmem.markdown.annotations import ADDED_FIELDS
from budmem.markdown.document import Document
from budmem.recall.corpus import Corpus
from budmem.secrets.filter import SecretFilter
from budmem.store import writer
from budmem.store.git.privacy import private_paths
from budmem.store.listing import ANNOTATIONS
from budmem.writing import guard_safety

_OPENING = [
    ["# Cues and guards for rules in rule files"],
    [
        "<!-- A quote here only finds its rule. To reword a rule,"
        " edit the file that Annotates names. -->"
    ],
]


def refuse_private(corpus: Corpus, rules: Iterable[Entry]) -> None:
    """Raise if saving these rules' extra fields would leak a private rule into git.

    A rule's extra fields, such as its guards, are saved in a separate entry that quotes the rule.
    That is a leak if git ignores the rule's own file, but not the file that would hold the quote.
    """
    targets = {rule.path: rule.log_path or ANNOTATIONS for rule in rules}
    private = private_paths(corpus.store, [*targets, *targets.values()]) if targets else set()
    for path, target in targets.items():
        if path in private and target not in private:
            raise InvalidInputError(
                f"Git ignores {path}, so its rules are private,"
                f" and git would commit a quote of one in {target}."
            )


def united(rule: Entry, other: Entry) -> dict[str, Any]:
    """Merge the lists that budmem adds to a rule, such as its guard patterns, with `other`'s.

    Return a map from each field's name to the items of both entries, without duplicates.
    """
    guard_safety.refuse_to_unite(rule, other)
    return {
        name: tuple(dict.fromkeys(getattr(rule, name) + getattr(other, name)))
        for name in ADDED_FIELDS
    }


def write(corpus: Corpus, changed: Iterable[Entry]) -> None:
    """Save the cues and guards of changed rules as annotations, leaving the rule files alone.

    An annotation is an entry in the store that holds a rule's extra fields. If a rule has no such
    fields left, its annotation is deleted.
    """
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
            revised.setdefault(entry.log_path, {})[entry.id] = (
                partial(replace, **fields) if any(fields.values()) else lambda _: None
            )
        elif any(fields.values()):
            new.append(replace(BLANK, id=entry.id, services=(), **fields))
    for path, revisions in revised.items():
        writer.revise(corpus.store, path, revisions)

    def at_the_end(document: Document) -> list[splice.Splice]:
        opening = [] if any(map(str.strip, document.lines)) else _OPENING
        return [splice.append(document, [*opening, *map(render.log_entry, new)])]

    if new:
        writer.extend(corpus.store, ANNOTATIONS, new, at_the_end)
