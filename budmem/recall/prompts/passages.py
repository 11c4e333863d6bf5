"""Read a prompt or an error: its passages, and the actions that it asks for.

Passages are matched separately, so that one does not dilute another.
"""

import re

from budmem.entry import Entry
from budmem.recall.index import word_index
from budmem.recall.index.index import Index
from budmem.recall.index.word_index import Selection, phrase
from budmem.recall.search.parse_query import content_words
from budmem.text.sentences import joined_in_runs, typed_sentences
from budmem.text.terms import STOP_WORDS, stems, words

# Limits, in characters, on how much of a prompt is processed while the user waits.
_END = 10_000  # a very long prompt is cut to this many characters from each of its ends
_MATCHED = 1600  # the most characters of one prompt that are given to the embedding model
_PASSAGE = 400
_MOST_PASSAGES = 8
# A line with this many stop words counts as prose. Code and stack traces seldom have as many.
_PROSE_STOP_WORDS = 2
# Words that people say to a coding agent whatever the topic. They are ignored when working out what
# a prompt is about.
_TALK = frozenset(
    stems(
        """
        actually ahead alright anyway awesome bad bye cheers cool fine good got great hello hey hi
        hmm lgtm nah nice nope oh ok okay oops perfect please right sorry sounds sure thank thanks
        thx well wow wrong yeah yep yes another anything bit else everything first last later like
        next now one really rest something step still stuff thing time today way yet bug code diff
        file function issue problem carry change check continue done explain finish fix get give go
        help keep know let look make mean need proceed read retry revert say see show start stop
        summarise summarize tell think try understand undo wait want work
        """
    )
)

# Requests are looked for only in this many sentences at each end of a prompt, since people put what
# they want first or last.
_END_SENTENCES = 3
_MOST_REQUESTS = 6
_CANDIDATES = 16
# A prompt that requests an action, such as "commit this", brings up the entries about that action.
# Above this many words, the request must match an entry more closely, because a long prompt often
# has clauses that only look like requests.
_SHORT_PROMPT = 12
_TERSE = 2  # the most content words in a very brief request, such as "commit this"
# In a cue of at most this many content words, any one word may name the action: the request
# "commit" matches the cue "writing a commit message".
_SHORT_CUE = 3

_CLAUSE_END = re.compile(r"[,;:&]|\b(?:and|then)\b")
# A clause is not a request if one of these words precedes its first content word, which is then a
# noun ("the commit") or something not to do ("never commit").
_NO_REQUEST = frozenset(words("the my our your its is are was no not don't never without"))
_TIME_WORDS = ("before", "after", "when", "whenever")
_OCCASION = re.compile(rf"(?i)\b(?:{'|'.join(_TIME_WORDS)}) (?!the )([\w ]{{1,80}})")
_ABBREVIATION = re.compile(r"(?i)\b[pm]rs?\b")  # "PR" or "MR": a pull or merge request


def ends(text: str) -> str:
    """Return a text with its middle cut out if it is very long, and otherwise unchanged."""
    return text if len(text) <= 2 * _END else f"{text[:_END]}\n{text[-_END:]}"


def subject_stems(text: str) -> list[str]:
    """Return the stems of the words that say what a text is about."""
    return [stem for stem in stems(" ".join(content_words(text))) if stem not in _TALK]


def passages(index: Index, text: str) -> list[str]:
    """Split a prompt into passages, each of which is searched for separately in the store.

    Sentences with no topic, such as "OK, thanks", are dropped. If several sentences remain and they
    are short enough, an extra first passage holds all of them joined together.
    """
    pieces = [
        sentence[start : start + _PASSAGE]
        for sentence in typed_sentences(ends(text))
        for start in range(0, len(sentence), _PASSAGE)
    ]
    # Deduplicate pieces that differ only in their numbers, as the lines of a pasted log do.
    distinct = {re.sub(r"\d+", "", piece): piece for piece in pieces}.values()
    kept = [piece for piece in distinct if subject_stems(piece)]
    if sum(map(len, kept)) > _MATCHED:
        kept = _most_telling(index, kept)
    whole = [" ".join(kept)] if len(kept) > 1 and sum(map(len, kept)) <= _PASSAGE else []
    return whole + joined_in_runs(kept, _MOST_PASSAGES)


def _most_telling(index: Index, pieces: list[str]) -> list[str]:
    """Choose pieces of a prompt, up to `_MATCHED` characters in all, and keep their order.

    The first and last pieces are chosen first. Among the rest, prose is preferred to code. After
    that, a piece is preferred if it has words that occur in only a few of the store's entries.
    """
    size, terms = index.count(), {piece: set(content_words(piece)) for piece in pieces}
    counts = {term: word_index.frequency(index, term) for term in set().union(*terms.values())}

    def rank(piece: str) -> tuple[bool, float]:
        is_prose = sum(word in STOP_WORDS for word in piece.lower().split()) >= _PROSE_STOP_WORDS
        rarities = sorted(
            word_index.rarity(counts[term], size) for term in terms[piece] if counts[term]
        )
        return is_prose, sum(rarities[-3:])

    room, taken = _MATCHED, set()
    # Always take the first and last piece. People put their request there, and it could rank low
    # because it shares no word with the store.
    for piece in dict.fromkeys([pieces[0], pieces[-1], *sorted(pieces, key=rank, reverse=True)]):
        if len(piece) <= room:
            taken.add(piece)
            room -= len(piece)
    return [piece for piece in pieces if piece in taken]


def for_actions(selection: Selection, text: str) -> set[int]:
    """Return the index rows of the entries that are about an action that the prompt requests.

    The prompt "commit this" has too few words to score well in a search, yet it needs the entry
    "run the linter before committing". So the request's verb is looked for in each entry's text,
    and in its cues: phrases such as "writing a commit message" that say when the entry applies.
    """
    requests = _requests(text)
    rows = selection.best(map(_candidates, requests), _CANDIDATES)
    asked = [subject_stems(" ".join(request)) for request in requests]
    is_short = len(text.split()) <= _SHORT_PROMPT
    return {
        row
        for row, entry in selection.index.load(rows).items()
        if any(
            _is_for(occasion, request, is_short)
            for occasion in _occasions(entry)
            for request in asked
        )
    }


def _requests(text: str) -> list[list[str]]:
    """Return the words of each clause that may be an instruction, starting at its verb."""
    sentences = typed_sentences(_spelt_out(text))
    outer = dict.fromkeys([*sentences[-_END_SENTENCES:], *sentences[:_END_SENTENCES]])
    requests = []
    for clause in _CLAUSE_END.split(",".join(outer)):
        said = words(clause)
        verb = next((at for at, word in enumerate(said) if subject_stems(word)), None)
        if verb is not None and _NO_REQUEST.isdisjoint(said[:verb]):
            requests.append(said[verb:])
        if len(requests) == _MOST_REQUESTS:
            break
    return requests


def _candidates(request: list[str]) -> str:
    """Return an FTS5 query for the entries that may apply to a request such as "commit this".

    The request's first word is its verb. The query finds that verb next to a word such as "before"
    or "when". It also finds it in an entry's cues, the phrases that say when the entry applies.
    """
    verb = phrase(request[0])
    ways = [f"cues: {verb}", *(f"NEAR({word} {verb}, 1)" for word in _TIME_WORDS)]
    # People use many verbs for a pull request: "open", "create", "raise". So also match any entry
    # with a cue that mentions a pull request, whatever its verb.
    if "request" in request:
        ways.append("cues: (request OR pr OR mr)")
    return " OR ".join(ways)


def _occasions(entry: Entry) -> list[list[str]]:
    """Return the word stems of each phrase that says when an entry applies.

    These are the phrases listed in `entry.when`, such as "adding a migration", and phrases in the
    entry's text such as "before committing".
    """
    said = [*entry.when, *_OCCASION.findall(entry.wording)]
    return [found for each in said if (found := subject_stems(_spelt_out(each)))]


def _is_for(occasion: list[str], request: list[str], in_short_prompt: bool) -> bool:
    same_verb, is_short_cue = occasion[:1] == request[:1], len(occasion) <= _SHORT_CUE
    if same_verb and set(occasion) <= set(request):
        return True
    if len(request) > _TERSE and occasion[1:] == request[1:]:
        # Only the verbs differ, as in "open a pull request" and "creating a pull request".
        return True
    if len(request) > _TERSE + 1 or not set(request) <= set(occasion):
        return False
    return (same_verb or is_short_cue) if in_short_prompt else (same_verb and is_short_cue)


def _spelt_out(text: str) -> str:
    return _ABBREVIATION.sub("pull request", text)
