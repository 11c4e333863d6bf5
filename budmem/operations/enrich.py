"""Add cues and guards to stored entries, and to the rules of rule files.

Also rank the rules of rule files by how much they would gain from cues and guards. The ranking goes
by wording, and only sorts and shortens the list. The agent that reads the list decides which rules
get any.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from budmem.entry import Entry
from budmem.errors import BudmemError, InvalidInputError
from budmem.operations.guard_reach import tell_reach
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.secrets.filter import SecretFilter
from budmem.store.git.privacy import private_paths
from budmem.text.terms import STOP_WORDS
from budmem.writing import editing, guard_safety, life_cycle, lookup
from budmem.writing.drafts import accepted

# The default number of entries to give an agent to write cues for. A cue names a task that an entry
# applies to, such as "adding an endpoint". The number is small because a person has to review the
# cues afterwards.
BATCH = 20
MAX_BATCH = 200

# Maps the name of an entry's field to the items to add to it. The field is a guard field such as
# `forbid_commands`, or `when`, which lists tasks that the entry applies to (its cues).
Fields = Mapping[str, Sequence[str]]
_ABSOLUTE = re.compile(
    r"(?i)\b(?:never|always|must|do not|don['’]t|forbidden|banned|prohibited|not allowed"
    r"|mandatory|is required)\b"
)
_ADVICE = re.compile(
    r"(?i)\b(?:should|avoid|prefer|instead of|rather than|make sure|be sure|needs? to|ha(?:ve|s)"
    r" to)\b"
)
_VERBS = """
    add annotate apply ask assert assign avoid build bump call catch change check choose commit
    consider consolidate convert create declare define delete deprecate describe document edit
    enable ensure export expose extend extract fail fix follow format generate give group guard
    handle implement import include inherit inline install keep leave link list log maintain make
    mark match mock move name omit order pass pin place prefix preserve promote provide put raise
    read record refactor register regenerate reject remove rename replace require return reuse run
    scope set show skip sort specify split start store structure test treat update use validate
    verify wait wrap write
"""
# Matches an imperative: a listed verb at the start of a sentence or line, or after punctuation, as
# in "Tests: run ..." or "If it fails, run ...".
_ORDER = re.compile(
    r"(?i)(?:^|[.:;,!] |\n"
    rf")[-*_ ]*(?:only |also |then )?(?:{'|'.join(_VERBS.split())}) (?!of\b|is\b)"
)
_CODE_BLOCK = re.compile(r"(?s)(```|~~~).*?(?:\1|\Z)")
_CODE_SPAN = re.compile(r"`[^`\n]+`")
_DEFINED_NAME = re.compile(r": `[^`\n]+` [-–—] ")
# A text counts as English if at least this share of its words are stop words such as "the" and
# "of". Even terse English lists have more.
_ENGLISH_SHARE = 0.05


@reconciled
def lacking(corpus: Corpus, limit: int = BATCH) -> tuple[list[Entry], int]:
    """Return up to `limit` entries and rules that have no cues yet, and the total number of them.

    A cue names a task that an entry applies to, such as "adding an endpoint".

    The store's own entries come first, the most important at the top. Then come the rules from
    files such as CLAUDE.md, starting with those that would benefit most from cues and guards.
    """
    if not 1 <= limit <= MAX_BATCH:
        raise InvalidInputError(f"The limit must be from 1 to {MAX_BATCH}.")
    index = corpus.index
    plain = queries.bare_rules(index)
    private = private_paths(corpus.store, {rule.path for rule in plain})
    unloaded = {file.path for file in index.rule_files() if not (file.names or file.imported_by)}
    rules = most_to_gain([rule for rule in plain if rule.path not in private], unloaded)
    listed = [*queries.worthiest(index, limit, without="cues"), *rules][:limit]
    return listed, index.count_without_cues() + len(rules)


@reconciled
def add_to(corpus: Corpus, batch: Iterable[tuple[str, Fields]]) -> list[Entry]:
    """Add cues and guards to entries, from (entry id, fields) pairs, and return the saved entries.

    If any pair is refused, an error is raised and nothing is saved.
    """
    batch = list(batch)
    if (count := len({entry_id for entry_id, _ in batch})) > MAX_BATCH:
        raise InvalidInputError(
            f"There are cues for {count:,} entries, and the limit is {MAX_BATCH} at a time."
        )
    with _as_batch_error():
        entries = [lookup.get(corpus, entry_id) for entry_id, _ in batch]
        lookup.by_owner(corpus, (entry for entry in entries if not entry.is_rule))
    with editing.locked(corpus, entries, tie=False) as entries:
        additions: dict[Entry, dict[str, list[str]]] = {}
        for entry, (_, fields) in zip(entries, batch, strict=True):
            with _as_batch_error(f"{entry.id}: "):
                _gather(additions.setdefault(entry, {}), fields)
        planned = {entry: _checked(corpus, entry, new) for entry, new in additions.items()}
        with _as_batch_error():
            editing.check_writable(corpus, planned)
        names = sorted({name for changes in planned.values() for name in changes})
        with editing.journaled(corpus, "edit", list(planned), fields=names):
            saved = editing.change_all(corpus, planned)
    given = zip(saved, planned.values(), strict=True)
    tell_reach(corpus.store, [entry for entry, changes in given if changes.keys() - {"when"}])
    return saved


@contextmanager
def _as_batch_error(subject: str = "") -> Iterator[None]:
    try:
        yield
    except BudmemError as error:
        raise type(error)(f"{subject}{error} Nothing was saved.") from None


def _gather(known: dict[str, list[str]], fields: Fields) -> None:
    for name, items in fields.items():
        if not items:
            raise InvalidInputError(
                "No cue follows the id." if name == "when" else "No pattern follows the label."
            )
        known.setdefault(name, []).extend(items)


def _checked(corpus: Corpus, entry: Entry, new: Fields) -> dict[str, Any]:
    corpus = corpus.holder_of(entry)
    with _as_batch_error(f"{entry.id}: "):
        more = accepted(corpus.store, SecretFilter(corpus.store), new)
        changes = {name: getattr(entry, name) + items for name, items in more.items()}
        changes = accepted(corpus.store, None, changes, as_typed=True)
        life_cycle.check_cues_and_guards(corpus, entry, changes)
        if new.keys() - {"when"}:
            guard_safety.refuse_to_unite(entry, replace(entry, **more))
            guard_safety.refuse_idle(corpus.store, vars(entry) | changes)
        return changes


def most_to_gain(rules: Sequence[Entry], unloaded_files: Collection[str]) -> list[Entry]:
    """Return the items of rule files that read as instructions, the most worth enriching first.

    To enrich a rule is to add guards and cues (tasks that it applies to, such as "adding an
    endpoint"). A rule ranks higher if it is strongly worded, or if it mentions code, which a guard
    could check. It also ranks higher if its file is in `unloaded_files`. No agent loads those
    files, so such a rule is sent only when one of its cues matches.

    The wording can be judged only in English, so all items of files in other languages are kept.
    The agent that reads the list makes the final choice.
    """
    force = {rule: _force(rule) for rule in rules}
    foreign = _files_in_other_languages(rules)

    def gain(rule: Entry) -> int:
        names_code = bool(_CODE_SPAN.search(_prose(rule)))
        return force[rule] + (2 if names_code else 0) + (1 if rule.path in unloaded_files else 0)

    kept = [
        rule for rule in rules if force[rule] or (rule.path in foreign and _prose(rule).strip())
    ]
    return sorted(kept, key=gain, reverse=True)


def _force(rule: Entry) -> int:
    """Score how strongly a rule is worded.

    Return 3 for an absolute ("never", "must"), 2 for advice ("should", "prefer"), 1 for a plain
    imperative, and 0 for a description.
    """
    # A list item is stored with its list's introduction as a prefix. So an item that only describes
    # a command may read "Always use these: `make test` - runs the tests". For an item of that form,
    # score only the part after the dash. Otherwise the "Always" would make it look like a strong
    # rule.
    prose = _CODE_SPAN.sub("code", _DEFINED_NAME.split(_prose(rule), maxsplit=1)[-1])
    if _ABSOLUTE.search(prose):
        return 3
    if _ADVICE.search(prose):
        return 2
    return 1 if _ORDER.search(prose) else 0


def _prose(rule: Entry) -> str:
    return _CODE_BLOCK.sub("", rule.wording)


def _files_in_other_languages(rules: Sequence[Entry]) -> set[str]:
    """Return the paths of the rule files that are not in English.

    The English patterns for recognising an instruction cannot be applied to those files.
    """
    words_by_file = defaultdict[str, list[str]](list)
    for rule in rules:
        words_by_file[rule.path] += re.findall(
            r"[^\W\d_]{2,}", _CODE_SPAN.sub("", _prose(rule)).lower()
        )
    return {
        path
        for path, words in words_by_file.items()
        if sum(word in STOP_WORDS for word in words) < _ENGLISH_SHARE * len(words)
    }
