"""Find entries by an id, by the start of an id, or by words."""

from collections.abc import Iterable, Sequence

from budmem.entry import Entry
from budmem.errors import InvalidInputError, UnknownEntryError
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.recall.index.filters import Filters
from budmem.store import other_stores

_NAMED_IN_ERROR = 5
_MOST_BY_WORDS = 200
# The shortest id prefix that `pick` accepts. A shorter one could be meant as a search word, such as
# "ci" or "db", that happens to be the start of an id.
SHORTEST_PREFIX = 4
_REPEATED = (
    "If they are two sides of a git conflict, keep one. If not,"
    " `budmem check --fix` gives each its own id."
)


def get(corpus: Corpus, entry_id: str) -> Entry:
    """Return the only entry, in any store, that has this id or an id that starts with it."""
    found = with_prefix(corpus, entry_id)
    if not found:
        raise UnknownEntryError(
            f"No entry has the id {entry_id[:70]!r}. `budmem list` and `budmem search` show ids."
        )
    if len(found) > 1:
        named = ", ".join(map(name_of, found[:_NAMED_IN_ERROR]))
        repeated = len({entry.id for entry in found}) == 1
        advice = _REPEATED if repeated else "Give more of the id."
        more = " and more" if len(found) > _NAMED_IN_ERROR else ""
        raise UnknownEntryError(
            f"{entry_id!r} matches {len(found)} entries: {named}{more}. {advice}"
        )
    return found[0]


@reconciled
def completions(corpus: Corpus, begun: str) -> list[Entry]:
    """Return the entries of every store whose ids start with `begun`, which may be empty.

    Rule files can hold hundreds of rules, so those are offered only once an id has been begun.
    """
    found = [entry for each in corpus.stores for entry in queries.with_id_prefix(each.index, begun)]
    return found if begun else [entry for entry in found if not entry.is_rule]


def name_of(entry: Entry) -> str:
    """Format an entry as `id (label)`, for use in messages."""
    return f"{entry.id} ({entry.label})"


def name_and_place(entry: Entry) -> str:
    return f"{name_of(entry)} at {entry.path}:{entry.line}"


def with_prefix(corpus: Corpus, given: str) -> list[Entry]:
    """Return the entries with exactly this id, from the first store that has any.

    If no store has the exact id, return the entries of all stores whose ids start with `given`.
    """
    prefix = given.strip().lower()
    if not prefix or not prefix.isascii():
        return []
    if store := corpus.meant.get(prefix):
        return _own(queries.with_id(corpus.open(store).index, prefix))
    # Every store of a repository indexes the same rule files. To avoid duplicates, take rules only
    # from the store that was opened.
    for each in corpus.stores:
        exact = queries.with_id(each.index, prefix)
        if own := _own(exact):
            return own
        if exact and each is corpus:
            return [rule for rule in exact if rule.log_path] or exact[:1]
    found = []
    for each in corpus.stores:
        begun = queries.with_id_prefix(each.index, prefix)
        found += begun if each is corpus else _own(begun)
    return found or _in_packages(corpus, prefix)


def _own(entries: Sequence[Entry]) -> list[Entry]:
    """Return `entries` without the rules that were read from rule files such as AGENTS.md."""
    return [entry for entry in entries if not entry.is_rule]


def _in_packages(corpus: Corpus, entry_id: str) -> list[Entry]:
    """Return the entries with this exact id in the stores of a monorepo's packages.

    An agent that works at the repository's root is sent those entries too, so their ids must
    resolve from there.
    """
    if corpus.store.seen_from:
        return []
    for store in other_stores.read_with_packages(corpus.store):
        if store.place and (other := corpus.open(store)) not in corpus.stores:
            other.index.refresh()
            if found := _own(queries.with_id(other.index, entry_id)):
                return found
    return []


def owner(corpus: Corpus, entry: Entry) -> Corpus:
    """Return the corpus through which an entry can be changed.

    Raise if the entry is read-only. That is so for a rule in a file like AGENTS.md, and for an
    entry of a shared store that this project only includes, such as a company-wide one.
    """
    if entry.is_rule:
        raise InvalidInputError(
            f"{entry.id} is in {entry.path}, which budmem never writes to. Edit that file by hand."
        )
    holder = corpus.holder_of(entry)
    holder.store.refuse_if_included()
    return holder


def by_owner(corpus: Corpus, entries: Iterable[Entry]) -> dict[Corpus, list[Entry]]:
    """Group entries by the corpus that holds them.

    Raise if any entry is read-only, such as a rule in AGENTS.md.
    """
    groups: dict[Corpus, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(owner(corpus, entry), []).append(entry)
    return groups


def get_all(corpus: Corpus, ids: Iterable[str]) -> list[Entry]:
    """Return the entries for a list of ids or id prefixes, without duplicates."""
    return list(dict.fromkeys(get(corpus, entry_id) for entry_id in ids))


def owner_of_cues(corpus: Corpus, entry: Entry) -> Corpus:
    """Return the corpus in which to save an entry's guards and "Applies when" phrases (cues).

    That is normally the corpus that holds the entry. But the entry may be a rule in a file like
    AGENTS.md, which budmem never edits. In that case, return `corpus` itself.
    """
    return corpus if entry.is_rule else owner(corpus, entry)


@reconciled
def pick(corpus: Corpus, terms: Sequence[str]) -> list[Entry]:
    """Return the entries that `terms` name, either as ids or as words that must all occur.

    Raise for the id of a read-only entry, such as a rule in AGENTS.md. Otherwise the user would be
    asked to confirm a change that then fails.
    """
    by_id = [with_prefix(corpus, term) for term in terms]
    whole = all(
        found and found[0].id == term.strip().lower()
        for term, found in zip(terms, by_id, strict=True)
    )
    by_words = [] if whole else _with_words(corpus, " ".join(terms))
    if by_words:
        if all(len(found) == 1 for found in by_id):
            raise UnknownEntryError(
                f"{' '.join(terms)!r} could be words or the start of an id. Give more of either."
            )
        return by_words
    if not any(by_id):
        raise UnknownEntryError(
            f"No entry has the id or the words {' '.join(terms)[:70]!r}. Try `budmem search`."
        )
    picked = [get(corpus, term) for term in terms]
    for term, entry in zip(terms, picked, strict=True):
        if len(term.strip()) < min(SHORTEST_PREFIX, len(entry.id)):
            raise UnknownEntryError(
                f"No entry has the word {term!r}. For {name_of(entry)}, give more of its id."
            )
        owner(corpus, entry)
    return list(dict.fromkeys(picked))


def _with_words(corpus: Corpus, words: str) -> list[Entry]:
    """Return this store's entries that contain all the words.

    If only another store has such an entry, raise an error that says how to reach it.
    """
    from budmem.recall.search.search import search
    from budmem.text.terms import stems

    wanted = set(stems(words))
    if not wanted:
        return []
    filters = Filters(superseded=True, instructions=False)
    hits = search(corpus, words, mode="keyword", filters=filters, limit=_MOST_BY_WORDS)
    found = [hit.entry for hit in hits if wanted <= set(stems(hit.entry.wording))]
    if found:
        return found
    for other in corpus.others:
        elsewhere = _with_words(other, words)
        if not elsewhere:
            continue
        entry = elsewhere[0]
        if entry.is_personal:
            raise UnknownEntryError(
                "Only your personal store has those words. Run it again with --global."
            )
        raise UnknownEntryError(
            f"Only {name_of(entry)}, of the store in {entry.store}, has those words. Give its id."
        )
    return []
