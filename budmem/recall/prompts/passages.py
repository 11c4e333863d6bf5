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
_END = 10_000  # of a very long text, only this much of the start and of the end is read
_MATCHED = 1600  # the most that the model embeds, over all passages together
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
# A prompt of more words than this is matched to actions more strictly, because it often has clauses
# that only look like requests.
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
    """Split a text into the passages to match separately, dropping sentences that have no topic.

    If the remaining sentences are short enough, the first passage is all of them joined together.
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
    """Choose pieces of a prompt up to `_MATCHED` characters, and return them in their own order.

    The first and last piece are taken first, then prose before code, and then the pieces whose
    words occur in the store but are rarest there.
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
    """Return the rows of entries whose cues or text name an action that the prompt requests.

    A request such as "commit this" has too few words to score well, yet it is exactly when the
    entry "run the linter before committing" is needed. So requests are matched by their verbs.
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
    """Return an FTS5 query for entries that may apply to a request, whose first word is its verb.

    It finds the verb in an entry's cues, or next to a word such as "before" or "when".
    """
    verb = phrase(request[0])
    ways = [f"cues: {verb}", *(f"NEAR({word} {verb}, 1)" for word in _TIME_WORDS)]
    # People "open", "create" or "raise" a pull request, so match its cues whatever the verb.
    if "request" in request:
        ways.append("cues: (request OR pr OR mr)")
    return " OR ".join(ways)


def _occasions(entry: Entry) -> list[list[str]]:
    """Return the stems of each phrase that says when an entry applies.

    The phrases are the entry's cues, and any such as "before committing" in its text.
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
