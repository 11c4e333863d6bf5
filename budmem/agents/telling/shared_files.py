"""Give an agent the shared rule files that its client does not load.

Each file comes once, with its rules in order and under their headings.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from budmem.agents.events import Event
from budmem.agents.telling import told
from budmem.agents.telling.loaded_rules import LoadedRules, applies_to, from_root
from budmem.entry import Entry, derived_id, normalise
from budmem.errors import StoreError
from budmem.markdown import rule_scope
from budmem.operations.outdated_warnings import warnings_for
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.recall.rule_text import Excerpt
from budmem.store.local import verdicts
from budmem.store.rule_files import RuleFile

# Matches the number that grep, nl and the clients' tools put before a line.
_LINE_NUMBER = re.compile(r"\s*\d+(?:[→\t:.-]| ?\|)")


class Due(NamedTuple):
    """A shared file that applies now, with the rules that the agent lacks or must be warned of."""

    file: RuleFile
    rules: list[Entry]


def is_only_linked(file: RuleFile) -> bool:
    """Whether a file is only linked from a rule file, so that no client loads it."""
    return not (file.names or file.imported_by)


def at_start(corpus: Corpus, event: Event, loaded: LoadedRules) -> list[Due]:
    """Return the shared rule files that are due as a conversation starts.

    They are those for the whole repository, and for the folder in which the client was started.
    """
    files = [
        file
        for file, links in _shared(corpus)
        if not links or applies_to(links, loaded.start_paths)
    ]
    return _due(corpus, event, loaded, files, is_afresh=not event.keeps_start)


def for_paths(
    corpus: Corpus, event: Event, loaded: LoadedRules, paths: Collection[str]
) -> list[Due]:
    """Return the files that are due for some paths from the git root.

    An agent that started above the repository also gets the files for the whole repository here.
    """
    is_from_above = loaded.start in corpus.store.base.parents
    files = [
        file
        for file, links in _shared(corpus)
        if applies_to(links, paths) or (is_from_above and not links)
    ]
    return _due(corpus, event, loaded, files)


def on_request(corpus: Corpus, loaded: LoadedRules) -> list[str]:
    """Return the shared files whose rules come singly with prompts, as paths from the store."""
    files = (file for file in corpus.index.rule_files() if file.is_shared)
    wanted = (file for file in files if is_only_linked(file) or _is_on_request(corpus, file))
    return [file.path for file in wanted if not loaded.has(file)]


def _shared(corpus: Corpus) -> Iterator[tuple[RuleFile, list[str]]]:
    """Yield each shared file with the paths that it is for, the widest first, as clients do."""
    files = (file for file in corpus.index.rule_files() if file.is_shared)
    for file in sorted(
        files,
        key=lambda file: (len("".join(file.scope.links)), not file.names, file.path.count("/")),
    ):
        if first := queries.first_in_file(corpus.index, file.path):
            yield file, list(first.links)


def _is_on_request(corpus: Corpus, file: RuleFile) -> bool:
    with suppress(StoreError):
        return file.path.endswith(".mdc") and rule_scope.is_on_request(corpus.store.read(file.path))
    return False


def _due(
    corpus: Corpus,
    event: Event,
    loaded: LoadedRules,
    files: Sequence[RuleFile],
    *,
    is_afresh: bool = False,
) -> list[Due]:
    new_files = told.new_keys(corpus, event, [_key(file) for file in files])
    due, seen = [], set[str]()
    for file in files:
        if not (is_afresh or _key(file) in new_files) or _is_on_request(corpus, file):
            continue
        rules = _rules_of(corpus, file)
        if loaded.has(file):
            rules = _outdated(corpus, rules)
        else:
            known = loaded.among(rules)
            rules = [rule for rule in rules if rule not in known]
        rules = [rule for rule in rules if normalise(rule.wording) not in seen]
        rules = rules if is_afresh else told.untold(corpus, event, rules)
        seen |= {normalise(rule.wording) for rule in rules}
        if rules:
            due.append(Due(file, rules))
        else:
            # Marking the file spares the next event this comparison.
            told.is_first_time(corpus, event, _key(file))
    return due


def _outdated(corpus: Corpus, rules: Sequence[Entry]) -> list[Entry]:
    """Return the rules that `verify` has found outdated, and that still are.

    The agent has these rules, but no warning. Comparing all of a file's rules with the code would
    cost a hook too much.
    """
    suspects = [
        rule
        for rule, (_, verdict) in verdicts.read(corpus.store, rules).items()
        if verdict.evidence
    ]
    warnings = warnings_for(corpus, suspects)
    return [rule for rule in suspects if rule in warnings]


def _rules_of(corpus: Corpus, file: RuleFile) -> list[Entry]:
    return [rule for rule in queries.in_file(corpus.index, file.path) if rule.state == "current"]


def _key(file: RuleFile) -> str:
    return derived_id("rule file", file.path)


def give(corpus: Corpus, event: Event, excerpt: Excerpt, files: Sequence[Due], budget: int) -> None:
    """Add files to an excerpt, as far as a budget allows, and record what the agent gets.

    A file is given once. If only a part fits, the excerpt says where to read on. A file of which
    nothing fits beside the others is only named, and comes at the next chance.
    """
    for due in files:
        path, is_alone = from_root(corpus.store, due.file.path), not excerpt.rules
        fitting = excerpt.fitting(path, due.rules, budget)
        if is_only_linked(due.file) and len(fitting) < len(due.rules):
            fitting = []
        given = excerpt.add(path, due.rules, budget, warnings_for(corpus, fitting), len(fitting))
        told.mark(corpus, event, given)
        if given or is_alone or is_only_linked(due.file):
            told.is_first_time(corpus, event, _key(due.file))


def note_reading(corpus: Corpus, event: Event, paths: Collection[str]) -> None:
    """Record the rules that the agent has just read in their file, with a tool or a command."""
    if event.writes:
        return
    for file in corpus.index.rule_files():
        if not {from_root(corpus.store, file.path), *file.names}.isdisjoint(paths):
            rules = _rules_of(corpus, file)
            if event.output is not None:
                rules = _shown(corpus, file, rules, event.output)
            told.mark(corpus, event, rules)


def _shown(corpus: Corpus, file: RuleFile, rules: Sequence[Entry], output: object) -> list[Entry]:
    """The rules whose lines are all in a tool's result, which may hold only a part of the file."""
    shown = {""}
    for line in "\n".join(_texts_in(output)).splitlines():
        number = _LINE_NUMBER.match(line)
        shown |= {line.strip(), line[number.end() :].strip() if number else ""}
    with suppress(StoreError):
        lines = [line.strip() for line in corpus.store.read(file.path).split("\n")]
        return [rule for rule in rules if shown.issuperset(lines[rule.line - 1 : rule.end_line])]
    return []


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
