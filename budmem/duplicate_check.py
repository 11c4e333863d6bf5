"""Find the entries nearest to a text, and classify how two entries relate.

duplicate  The same text, apart from case and whitespace.
conflict   Nearly the same sentence, with a negation, a number or one name changed.
similar    Most words shared, a text that only leaves words out, or a high cosine.
near       Anything else. The agent judges these.
"""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from budmem.entry import GENERAL, MAX_LIST, Entry, Match, Relation, fingerprint, has_own_title
from budmem.recall import tfidf
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.recall.index.filters import Filters
from budmem.recall.links import covers, split_link
from budmem.secrets.key_shapes import without_redactions
from budmem.store.location import is_imported
from budmem.text import terms
from budmem.text.conflicts import find_conflict

if TYPE_CHECKING:
    from budmem.recall.meaning import Meaning

MAX_MATCHES = 5
NEAREST_SHOWN = 3

# Two texts count as similar if any one of these scores reaches its threshold. If a new text is
# similar to a stored entry, budmem asks before saving it. Lower thresholds would make budmem ask
# about more texts that are really new facts, as `benchmarks/quality.py` shows.
JACCARD = 0.6
TERMS_COSINE = 0.6
MEANING_COSINE = 0.7

# The fewest candidate entries to fetch by keywords. As many again are fetched by embedding.
_CANDIDATES = 6
# Only this many characters from the start of a text are embedded, to bound the time it takes.
OPENING = 1500


class Cosines(NamedTuple):
    """The cosine similarities of two texts, by TF-IDF (`terms`) and by embedding (`meaning`).

    `meaning` is None if no model was used, or if the model cannot read one of the texts.
    """

    terms: float
    meaning: float | None

    @property
    def score(self) -> float:
        return self.terms if self.meaning is None else (self.terms + self.meaning) / 2


def nearest(
    corpus: Corpus,
    text: str,
    limit: int = MAX_MATCHES,
    *,
    pending: Sequence[Entry] = (),
    by_meaning: bool = True,
    instructions: bool = True,
    stop_at_copy: bool = True,
) -> list[Match]:
    """Return up to `limit` entries most similar to a text, best first, with no minimum score.

    Superseded entries are left out. `pending` are entries that are about to be written, and are
    compared too. With `stop_at_copy`, if an entry has the same text, only that entry is returned
    and the embedding model is not loaded.
    """
    new, filters = Entry(id="", title="", text=text), Filters(instructions=instructions)
    if stop_at_copy and (copy := same_text(corpus, text, pending, instructions=instructions)):
        return [Match(copy, "duplicate", 1.0)]
    text = _without_secrets(text)
    meaning = reader_of(corpus, text) if by_meaning else None
    if meaning:
        # Embed the entries that have no vectors yet. This writes to the index, which ends the
        # current read snapshot, so entries added by other processes may appear. Do it first, so
        # that the keyword search and the search by meaning below see the same entries.
        meaning.catch_up()
    counts = tfidf.counts(corpus)
    counts.expect(pending)
    bag, wanted = tfidf.bag(text), max(limit, _CANDIDATES)
    rows = counts.candidates(filters, bag, wanted)
    by_row: dict[int, float | None] = dict.fromkeys(rows)
    if meaning:
        by_row |= _meaning_cosines(meaning, filters, text, rows, pending, wanted)
    # Cache the loaded entries. When many texts are added at once, as in an import, they often have
    # the same candidates.
    loaded = corpus.derived(_loaded_entries)
    loaded |= corpus.index.load(row for row in by_row if row >= 0 and row not in loaded)
    vector = counts.vector(bag, bag)
    scored = []
    for row, cosine in by_row.items():
        entry = pending[~row] if row < 0 else loaded[row]
        if not entry.superseded:
            by_terms = tfidf.cosine(vector, counts.vector(tfidf.bag(entry.wording), bag))
            scored.append((entry, Cosines(by_terms, cosine)))
    scored.sort(key=lambda pair: -pair[1].score)
    return [
        Match(entry, relation(corpus, new, entry, cosines), min(1.0, max(0.0, cosines.score)))
        for entry, cosines in scored[:limit]
    ]


def close(matches: Sequence[Match]) -> list[Match]:
    """Return the matches that are so close that a new text must not be saved without asking."""
    return [match for match in matches if match.relation != "near"]


def relation(corpus: Corpus, new: Entry, known: Entry, cosines: Cosines | None = None) -> Relation:
    """Classify two entries as "duplicate", "conflict", "similar" or, failing those, "near".

    Pass their `cosines` if they are known, to avoid running the embedding model.
    """
    if fingerprint(new.text) == fingerprint(known.text):
        return "duplicate"
    text = _without_secrets(new.text)
    if find_conflict(new.text, known.text):
        return "similar" if _can_both_hold(corpus, new, known) else "conflict"
    if share_most_words(text, known.text) or _is_shortened(text, known.wording):
        return "similar"
    by_terms, by_meaning = cosines or _cosines(corpus, new, known)
    return "similar" if by_terms >= TERMS_COSINE or (by_meaning or 0) >= MEANING_COSINE else "near"


def share_most_words(first: str, second: str) -> bool:
    return tfidf.jaccard(tfidf.bag(first), tfidf.bag(second)) > JACCARD


def same_text(
    corpus: Corpus, text: str, pending: Sequence[Entry], *, instructions: bool
) -> Entry | None:
    """Return an entry with this text that is not superseded, or None if there is none.

    Among several, prefer a current entry, then a retired entry, then a rule of a rule file, and
    last an entry in `pending`, which is not written yet.
    """
    stored = queries.first_with_text(corpus.index, text, Filters(instructions=instructions))
    if stored or not pending:
        return stored
    counts = tfidf.counts(corpus)
    counts.expect(pending)
    return counts.pending_by_fingerprint.get(fingerprint(text))


def reader_of(corpus: Corpus, text: str) -> "Meaning | None":
    """Return the store's embedding model and vectors, for comparing `text` by meaning.

    Return None if there is no model, or if it does not know the script that the text is in.
    """
    meaning = corpus.meaning
    return meaning if meaning and can_read(meaning, text) else None


def can_read(meaning: "Meaning", text: str) -> bool:
    words = [word for word in terms.words(text[:OPENING]) if not word.isdigit()]
    return meaning.model.can_read(words, 1 / 2)


def _without_secrets(text: str) -> str:
    """Remove `[REDACTED:...]` placeholders, which would make unrelated texts look alike."""
    return without_redactions(text).strip() or text


def _meaning_cosines(
    meaning: "Meaning",
    filters: Filters,
    text: str,
    rows: list[int],
    pending: Sequence[Entry],
    limit: int,
) -> dict[int, float | None]:
    """Return the cosine between the embeddings of `text` and of candidate entries, by index row.

    The candidates are `rows`, plus the `limit` nearest stored entries and the `limit` nearest
    `pending` entries. A pending entry has no row yet, so `pending[n]` gets the negative key `~n`.
    """
    from budmem.recall.model import RECENT_TEXTS

    vector = meaning.vector(text[:OPENING])
    cosines = meaning.nearest(vector, filters, limit, also=[row for row in rows if row > 0])
    # `pending` entries are about to be written, so they have no stored vectors. Embed only the
    # latest ones, few enough to fit in the model's cache of recent embeddings. The earlier ones can
    # still be found by keywords.
    spare = 64  # cache slots left free for the other texts that are embedded during an add
    recent = range(len(pending))[-(RECENT_TEXTS - spare) :]
    vectors = [meaning.embed(pending[at].text[:OPENING]).pooled for at in recent]
    unwritten = {~at: float(each.dot(vector)) for at, each in zip(recent, vectors, strict=True)}
    best = sorted(unwritten, key=lambda row: -unwritten[row])[:limit]
    return cosines | {row: unwritten[row] for row in (*best, *rows) if row in unwritten}


def _loaded_entries(corpus: Corpus) -> dict[int, Entry]:
    return {}


def _cosines(corpus: Corpus, first: Entry, second: Entry) -> Cosines:
    counts = tfidf.counts(corpus)
    by_terms = tfidf.cosine(
        counts.vector(tfidf.bag(first.wording)), counts.vector(tfidf.bag(second.wording))
    )
    meaning = reader_of(corpus, first.wording) and reader_of(corpus, second.wording)
    if not meaning:
        return Cosines(by_terms, None)
    one, other = (meaning.vector(each.wording[:OPENING]) for each in (first, second))
    return Cosines(by_terms, float(one @ other))


def _is_shortened(text: str, known: str) -> bool:
    """Return whether `text` uses only words of `known`, and at least a third of them."""
    short, long = tfidf.bag(text).counts.keys(), tfidf.bag(known).counts.keys()
    return len(short) > 1 and short <= long and 3 * len(short) >= len(long)


def _can_both_hold(corpus: Corpus, first: Entry, second: Entry) -> bool:
    """Return whether two entries that seem to conflict can both be true.

    They can if they are items of the same list, or apply to different services or files.
    """
    if differ_in_scope(first, second) or _in_one_list(first, second):
        return True
    return are_apart(named_services(corpus, first.text), named_services(corpus, second.text))


def _in_one_list(first: Entry, second: Entry) -> bool:
    """Return whether two entries are items, rows or paragraphs under one heading of a document.

    Their author wrote them side by side, so they describe different cases and do not contradict
    each other. A copy made by `budmem import` still counts as part of its original file. Entries
    that were saved separately and later promoted to one section of MEMORY.md do not count.
    """
    place = _place_in_document(first)
    return place is not None and place == _place_in_document(second)


def _place_in_document(entry: Entry) -> tuple[str, str, str | None] | None:
    """Return the store, file and section of an entry that is part of a larger document.

    An example is a rule in CLAUDE.md. Return None for an entry that was saved on its own, as
    `budmem add` does.
    """
    if entry.is_rule:
        return entry.store, entry.path, entry.section
    if is_imported(entry) and not entry.time:
        return entry.store, entry.source or entry.path, entry.section
    if has_own_title(entry) or entry.log_path or not entry.path:
        return None
    return entry.store, entry.path, entry.section


def known_services(corpus: Corpus) -> dict[str, str]:
    """Map the lower-case name of each service in the store to its spelling, omitting `general`."""
    return corpus.derived(_spellings)


def named_services(corpus: Corpus, text: str) -> list[str]:
    """Return the known services that a text mentions, in order of first mention.

    Only whole names match: "billing-api" does not mention the service `api`.
    """
    known = known_services(corpus)
    if not known:
        return []
    found = corpus.derived(_name_pattern).findall(unicodedata.normalize("NFC", text).lower())
    return [known[name] for name in dict.fromkeys(found)]


def linked_services(corpus: Corpus, links: Sequence[str]) -> list[str]:
    """Return the services whose configured paths or globs match any of `links`."""
    paths = [split_link(link)[0].rstrip("/") for link in links]
    return [
        known_services(corpus).get(name.lower(), name)
        for name, globs in corpus.store.config.services.items()
        if any(covers(glob, path) for glob in globs for path in paths)
    ]


def are_apart(mine: Collection[str], theirs: Collection[str]) -> bool:
    """Return whether two collections of service names are both non-empty and share no name.

    Two rules for such different services do not contradict each other.
    """
    return bool(mine and theirs) and set(mine).isdisjoint(theirs)


def differ_in_scope(first: Entry, second: Entry) -> bool:
    """Whether two entries are filed under different services, or link to different places."""
    mine, theirs = (
        {service.lower() for service in entry.services} - {GENERAL} for entry in (first, second)
    )
    links = [[split_link(link)[0] for link in entry.links[:MAX_LIST]] for entry in (first, second)]
    meet = any(
        covers(one, other.rstrip("/")) or covers(other, one.rstrip("/"))
        for one, other in product(*links)
    )
    return are_apart(mine, theirs) or (all(links) and not meet)


def _spellings(corpus: Corpus) -> dict[str, str]:
    return {name.lower(): name for name in corpus.index.services() if name and name != GENERAL}


def _name_pattern(corpus: Corpus) -> re.Pattern[str]:
    names = "|".join(map(re.escape, sorted(known_services(corpus), key=len, reverse=True)))
    return re.compile(rf"(?<![\w-])({names})s?(?![\w-])")
