"""Give an agent the shared rule files that its own program does not load.

Each file comes once, with its rules in order and under their headings.
"""

import re
from collections.abc import Iterable, Iterator

from budmem.agents.telling.already_told import Agent
from budmem.agents.telling.loaded_rules import applies_to, from_root, text_of
from budmem.entry import Entry, derived_id, normalise
from budmem.markdown import rule_file
from budmem.operations.outdated_warnings import warnings_for
from budmem.recall.context import Excerpt
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.store.local import verify_cache
from budmem.store.rule_files import RuleFile

_RULE_FILE_ENDINGS = (".md", ".mdc", ".markdown", ".txt", ".cursorrules")
# Matches a line of a tool's output that starts with a line number, such as "12: text" from
# `grep -n`. `nl` and the agents' own tools number lines too. The group is the text after the
# number.
_NUMBERED_LINE = r"\s*\d+(?:[→\t:.-]| ?\|)(.*)"

# Rule files, each paired with those of its rules that should be sent to the agent.
Due = list[tuple[RuleFile, list[Entry]]]


def due(agent: Agent) -> tuple[Due, Due]:
    """Return the files to send to the agent now, each with the rules that the agent lacks.

    Only files that `budmem import --rules` has shared with all agents are considered. The first
    list has rule files, such as CLAUDE.md. The second has documents that rule files only link to.

    At the start of a session the agent is not working on any file yet. It then gets the files that
    apply to the whole repository, or to the folder where it was started.

    Files with the widest scope come first, because agents load their own rule files in that order.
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
            # Nothing in this file needs sending. Record it as sent, so that later events skip it.
            agent.note(_key(file))
    return rule_files, documents


def _applies(agent: Agent, file: RuleFile) -> bool:
    first = queries.first_in_file(agent.corpus.index, file.path)
    if not first or _is_on_request(agent.corpus, file):
        return False
    if first.links:
        return applies_to(first.links, agent.paths or agent.loaded.start_paths)
    # This rule file applies to the whole repository, so it is normally sent at the start of the
    # session, when `agent.paths` is empty. But the agent may have been started in a parent folder
    # of the repository. Then send the rules when it first uses a file in the repository.
    return not agent.paths or agent.loaded.start in agent.corpus.store.base.parents


def _lacking(agent: Agent, file: RuleFile) -> list[Entry]:
    """Return the rules of a rule file that should be sent to the agent.

    Normally these are the rules that the agent does not load by itself. If the agent already loads
    the whole file, return only the rules that may be outdated, so that it is warned about them.
    """
    rules = _rules_of(agent.corpus, file)
    if not agent.loaded.has(file):
        known = agent.loaded.among(rules)
        return [rule for rule in rules if rule not in known]
    # Checking every rule of the file against the code would be too slow for a hook. So recheck only
    # the rules that `budmem verify` has already found outdated.
    found = verify_cache.read(agent.corpus.store, rules)
    suspects = [rule for rule, (_, verdict) in found.items() if verdict.evidence]
    warnings = warnings_for(agent.corpus, suspects)
    return [rule for rule in suspects if rule in warnings]


def give(agent: Agent, excerpt: Excerpt, files: Due, budget: int) -> None:
    """Add the rules of `files` to `excerpt` within a token budget, and record them as sent.

    `excerpt` is the text that the agent will get. Each file is sent only once. If only part of a
    file fits, the excerpt says where to read the rest. If earlier files leave no room at all, only
    the file's name is added, and its rules are sent at a later hook event.

    A document that a rule file only links to is never cut. If it does not fit, only its name is
    added.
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
    """Return the paths of the files whose rules are sent singly, when a prompt matches a rule.

    There are two kinds: documents that a rule file only links to, and Cursor rule files that have
    no globs and are not always on. A file must have been shared by `budmem import --rules`, and is
    left out if the agent loads it by itself. The paths are relative to the store.
    """
    return [
        file.path
        for file in _shared(agent.corpus)
        if _is_only_linked(file) or _is_on_request(agent.corpus, file)
        if not agent.loaded.has(file)
    ]


def note_reading(agent: Agent) -> None:
    """If the agent's tool call has just read a rule file, record the rules that it saw as sent."""
    corpus, event = agent.corpus, agent.event
    if event.writes or not any(path.lower().endswith(_RULE_FILE_ENDINGS) for path in agent.paths):
        return
    for file in corpus.index.rule_files():
        path = from_root(corpus.store, file.path)
        if {path, *file.names}.isdisjoint(agent.paths):
            continue
        rules = _rules_of(corpus, file)
        # The tool may have shown only part of the file, so count only the rules whose lines are all
        # in its output.
        if event.output is not None:
            shown = {"", *map(str.strip, _lines_in([event.output]))}
            lines = [line.strip() for line in text_of(corpus.store, path).split("\n")]
            rules = [rule for rule in rules if shown >= {*lines[rule.line - 1 : rule.end_line]}]
        agent.mark(rules)


def _lines_in(values: Iterable[object]) -> Iterator[str]:
    """Yield the lines of every string nested in a tool's result.

    A line that starts with a line number is yielded a second time without it.
    """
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
    """Whether a file is a document that a rule file merely links to, which no agent loads."""
    return not (file.names or file.imported_by)


def _is_on_request(corpus: Corpus, file: RuleFile) -> bool:
    return file.path.endswith(".mdc") and rule_file.is_on_request(
        text_of(corpus.store, from_root(corpus.store, file.path))
    )


def _rules_of(corpus: Corpus, file: RuleFile) -> list[Entry]:
    return [rule for rule in queries.in_file(corpus.index, file.path) if rule.state == "current"]


def _key(file: RuleFile) -> str:
    return derived_id("rule file", file.path)
