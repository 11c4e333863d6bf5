"""Give an agent the shared rule files that its own program does not load.

Each file comes once, with its rules in order and under their headings.
"""

import re
from collections.abc import Iterable, Iterator

from budmem.agents.telling.agent import Agent
from budmem.agents.telling.loaded_rules import applies_to, from_root, text_of
from budmem.entry import Entry, derived_id, normalise
from budmem.markdown import rule_file
from budmem.operations.outdated_warnings import warnings_for
from budmem.recall.context import Excerpt
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.store.local import verdicts
from budmem.store.rule_files import RuleFile

_RULE_FILE_ENDINGS = (".md", ".mdc", ".markdown", ".txt", ".cursorrules")
# A line of a tool's result, after the number that grep, nl and the agents' tools may put first.
_NUMBERED_LINE = r"\s*\d+(?:[→\t:.-]| ?\|)(.*)"

Due = list[tuple[RuleFile, list[Entry]]]  # each file with the rules to give


def due(agent: Agent) -> tuple[Due, Due]:
    """Return the shared rule files that apply now, and apart from them the linked documents.

    At the start, when the agent has no paths, they are those for the whole repository and for the
    folder in which it was started. Like the agents' own programs, this gives the widest first.
    """
    corpus, is_start = agent.corpus, not agent.paths
    is_afresh = is_start and not agent.event.keeps_start
    files = sorted(
        _shared(corpus),
        key=lambda file: (len("".join(file.scope.links)), not file.names, file.path.count("/")),
    )
    rule_files: Due = []
    documents: Due = []
    seen = set[str]()
    untold = agent.new_keys(map(_key, files))
    for file in files:
        if not (is_afresh or _key(file) in untold) or not _applies(agent, file):
            continue
        rules = [rule for rule in _lacking(agent, file) if normalise(rule.wording) not in seen]
        if not is_afresh:
            rules = agent.untold(rules)
        seen |= {normalise(rule.wording) for rule in rules}
        if rules:
            (documents if _is_only_linked(file) else rule_files).append((file, rules))
        else:
            agent.note(_key(file))  # this spares the next event the comparison
    return rule_files, documents


def _applies(agent: Agent, file: RuleFile) -> bool:
    first = queries.first_in_file(agent.corpus.index, file.path)
    if not first or _is_on_request(agent.corpus, file):
        return False
    if first.links:
        return applies_to(first.links, agent.paths or agent.loaded.start_paths)
    # An agent that started above the repository gets such a file with its first path there.
    return not agent.paths or agent.loaded.start in agent.corpus.store.base.parents


def _lacking(agent: Agent, file: RuleFile) -> list[Entry]:
    """Return a file's rules that the agent has not loaded, or must be warned of."""
    rules = _rules_of(agent.corpus, file)
    if not agent.loaded.has(file):
        known = agent.loaded.among(rules)
        return [rule for rule in rules if rule not in known]
    # Comparing all of a file's rules with the code would cost a hook too much. So only those that
    # `verify` has found outdated are compared again.
    found = verdicts.read(agent.corpus.store, rules)
    suspects = [rule for rule, (_, verdict) in found.items() if verdict.evidence]
    warnings = warnings_for(agent.corpus, suspects)
    return [rule for rule in suspects if rule in warnings]


def give(agent: Agent, excerpt: Excerpt, files: Due, budget: int) -> None:
    """Add files to an excerpt, as far as a budget allows, and record what the agent gets.

    A file is given once. If only a part fits, the excerpt says where to read on. A file of which
    nothing fits beside the others is only named, and comes at the next chance. A linked document
    comes whole, or is only named.
    """
    for file, rules in files:
        path, is_alone = from_root(agent.corpus.store, file.path), not excerpt.rules
        fitting = excerpt.fitting(path, rules, budget)
        if _is_only_linked(file) and len(fitting) < len(rules):
            fitting = []
        given = excerpt.add(path, rules, budget, warnings_for(agent.corpus, fitting), len(fitting))
        agent.mark(given)
        if given or is_alone or _is_only_linked(file):
            agent.note(_key(file))


def on_request(agent: Agent) -> list[str]:
    """Return the shared files whose rules come singly with prompts, as paths from the store."""
    return [
        file.path
        for file in _shared(agent.corpus)
        if _is_only_linked(file) or _is_on_request(agent.corpus, file)
        if not agent.loaded.has(file)
    ]


def note_reading(agent: Agent) -> None:
    """Record the rules that the agent has just read in their file, with a tool or a command."""
    corpus, event = agent.corpus, agent.event
    if event.writes or not any(path.lower().endswith(_RULE_FILE_ENDINGS) for path in agent.paths):
        return
    for file in corpus.index.rule_files():
        path = from_root(corpus.store, file.path)
        if {path, *file.names}.isdisjoint(agent.paths):
            continue
        rules = _rules_of(corpus, file)
        if event.output is not None:  # the result may hold only a part of the file
            shown = {"", *map(str.strip, _lines_in([event.output]))}
            lines = [line.strip() for line in text_of(corpus.store, path).split("\n")]
            rules = [rule for rule in rules if shown >= {*lines[rule.line - 1 : rule.end_line]}]
        agent.mark(rules)


def _lines_in(values: Iterable[object]) -> Iterator[str]:
    """Yield the lines of every text in a tool's result, with and without a leading number."""
    for value in values:
        if isinstance(value, str):
            for line in value.splitlines():
                yield line
                if numbered := re.match(_NUMBERED_LINE, line):
                    yield numbered[1]
        elif isinstance(value, dict | list):
            yield from _lines_in(value.values() if isinstance(value, dict) else value)


def _shared(corpus: Corpus) -> list[RuleFile]:
    return [file for file in corpus.index.rule_files() if file.is_shared]


def _is_only_linked(file: RuleFile) -> bool:
    """Whether a file is only linked from a rule file, so that no agent loads it."""
    return not (file.names or file.imported_by)


def _is_on_request(corpus: Corpus, file: RuleFile) -> bool:
    return file.path.endswith(".mdc") and rule_file.is_on_request(
        text_of(corpus.store, from_root(corpus.store, file.path))
    )


def _rules_of(corpus: Corpus, file: RuleFile) -> list[Entry]:
    return [rule for rule in queries.in_file(corpus.index, file.path) if rule.state == "current"]


def _key(file: RuleFile) -> str:
    return derived_id("rule file", file.path)
