"""Cut a prompt or an error into passages, which are matched separately to avoid dilution."""

import re

from budmem.recall.index import frequencies
from budmem.recall.index.index import Index
from budmem.recall.search.query import content_words
from budmem.text.sentences import typed_sentences
from budmem.text.terms import STOP_WORDS, stems

# These bound the time that the user waits, in characters.
_END = 10_000  # of a longer text only the two ends are read
_MATCHED = 1600  # what the model reads of all passages together
_PASSAGE = 400
_MOST_PASSAGES = 8
_PROSE_STOP_WORDS = 2  # a line of a trace or of code seldom has so many
# Words that steer a conversation, or a coding agent, whatever the work is about.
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


def ends(text: str) -> str:
    """A text, without its middle if it is very long."""
    return text if len(text) <= 2 * _END else f"{text[:_END]}\n{text[-_END:]}"


def subject_stems(text: str) -> list[str]:
    """Return the stems of the words that say what a text is about."""
    return [stem for stem in stems(" ".join(content_words(text))) if stem not in _TALK]


def is_talk(text: str) -> bool:
    return not subject_stems(text)


def passages(index: Index, text: str) -> list[str]:
    """A text's sentences that have a subject. If they are short, their whole comes first."""
    pieces = [
        sentence[start : start + _PASSAGE]
        for sentence in typed_sentences(ends(text))
        for start in range(0, len(sentence), _PASSAGE)
    ]
    # The lines of a log repeat with other numbers.
    distinct = {re.sub(r"\d+", "", piece): piece for piece in pieces}.values()
    kept = [piece for piece in distinct if not is_talk(piece)]
    if sum(map(len, kept)) > _MATCHED:
        kept = _most_telling(index, kept)
    whole = [" ".join(kept)] if len(kept) > 1 and sum(map(len, kept)) <= _PASSAGE else []
    step = -(-len(kept) // _MOST_PASSAGES) or 1
    return whole + [" ".join(kept[start : start + step]) for start in range(0, len(kept), step)]


def _most_telling(index: Index, pieces: list[str]) -> list[str]:
    """The pieces that fit the model's budget, in order. Prose wins, and then rare store words."""
    size, terms = index.count(), {piece: set(content_words(piece)) for piece in pieces}
    counts = {term: frequencies.frequency(index, term) for term in set().union(*terms.values())}

    def rank(piece: str) -> tuple[bool, float]:
        is_prose = sum(word in STOP_WORDS for word in piece.lower().split()) >= _PROSE_STOP_WORDS
        rarities = sorted(
            frequencies.rarity(counts[term], size) for term in terms[piece] if counts[term]
        )
        return is_prose, sum(rarities[-3:])

    room, taken = _MATCHED, set()
    # People put what they want first or last, and that may have no word of the store's.
    for piece in dict.fromkeys([pieces[0], pieces[-1], *sorted(pieces, key=rank, reverse=True)]):
        if len(piece) <= room:
            taken.add(piece)
            room -= len(piece)
    return [piece for piece in pieces if piece in taken]
