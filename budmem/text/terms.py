"""How text becomes the terms of the keyword index."""

import _thread
import re
import sqlite3
import unicodedata
from functools import cache

from budmem.text.lazy_regex import lazy_regex

# The FTS5 tokenizer only needs to know ASCII, because `indexable` has already normalised all other
# characters, using Python's Unicode tables, which are newer than SQLite's.
TOKENIZER = "porter ascii"

# These are in lower case, without apostrophes and not stemmed, to match the output of `words`. The
# list includes negations such as "not".
STOP_WORDS = frozenset(
    """
    a about above after again against all also am an and any are arent as at be because been before
    being below between both but by can cannot cant could couldnt d did didnt do does doesnt doing
    dont down during each few for from further had hadnt has hasnt have havent having he her here
    hers herself him himself his how i if in into is isnt it its itself just ll m may me might more
    most must my myself no nor not of off on once only or other our ours ourselves out over own re s
    same shall she should shouldnt so some such t than that the their theirs them themselves then
    there these they this those through to too under until up us ve very was wasnt we were werent
    what when where which while who whom whose why will with wont would wouldnt you your yours
    yourself
    """.split()  # noqa: SIM905
)

# Every non-ASCII character counts as part of a word, since `indexable` has already replaced
# non-ASCII punctuation and symbols with spaces.
_WORD = lazy_regex(r"[^\x00-/:-`{-\x7f]+")
_MIXED_CASE = lazy_regex(
    r"(?<![A-Za-z0-9])(?=[A-Za-z0-9]*?(?:[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}))[A-Za-z0-9]+"
)
_HUMP = lazy_regex(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z]{2})")
_LANGUAGE = lazy_regex(r"\b([a-z])(\+\+|#(?!\w))")
# These two patterns are left as strings, so that they are only compiled when a text has non-ASCII
# characters.
_ACCENTS = "[\u00ad\u0300-\u036f\u0591-\u05bd\u064b-\u0652\u200b-\u200d\ufe00-\ufe0f]"
_UNSPACED = (
    "[\u0e01-\u0e4e\u0e81-\u0edf\u1000-\u1049\u1780-\u17d3\u3005\u3041-\u3096\u30a1-\u30fa\u30fc"
    "\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af]+"
)
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'", "ʼ": "'"},
)
_stemming = _thread.allocate_lock()


def indexable(text: str) -> str:
    """Normalise a text for SQLite's FTS5 keyword index.

    Case is folded, accents are removed, and a camelCase name is followed by its parts. Scripts that
    put no spaces between words, such as Chinese, are cut into overlapping pairs of characters.
    """
    if not text.isascii():
        text = unicodedata.normalize(
            "NFC", re.sub(_ACCENTS, "", unicodedata.normalize("NFKD", text))
        )
    text = _MIXED_CASE.sub(_with_parts, text).casefold()
    if not text.isascii():
        text = re.sub(_UNSPACED, _in_pairs, text.translate(_PLAIN_LETTERS))
        text = "".join(
            char if unicodedata.category(char)[0] in "LNM" or char.isascii() else " "
            for char in text
        )
    return _LANGUAGE.sub(_spell_language, text.replace("n't", "nt").replace("\0", " "))


def words(text: str) -> list[str]:
    """Split a text into normalised words as the keyword index does, but do not stem them."""
    return _WORD.findall(indexable(text))


def stems(text: str) -> list[str]:
    """Return the stemmed words of a text, in order.

    The stemming is done by SQLite's own tokenizer, so the result always matches the keyword index.
    """
    with _stemming:
        db = _stemmer()
        try:
            db.execute("INSERT INTO text VALUES (?)", (indexable(text),))
            return [term for (term,) in db.execute("SELECT term FROM terms ORDER BY offset")]
        finally:
            db.rollback()


def is_unspaced(word: str) -> bool:
    """Return whether a word is in a script that has no spaces between words, such as Chinese."""
    return not word.isascii() and re.fullmatch(_UNSPACED, word) is not None


def _with_parts(name: re.Match[str]) -> str:
    parts = _HUMP.sub(" ", name[0])
    return name[0] if parts == name[0] else f"{name[0]} {parts}"


def _in_pairs(run: re.Match[str]) -> str:
    # Split text that has no spaces, such as Chinese, into overlapping pairs: ABC gives AB, BC and
    # C. The last C is added so that every character starts a term. A search for one character can
    # then find it as a prefix.
    return " " + " ".join(run[0][start : start + 2] for start in range(len(run[0]))) + " "


def _spell_language(name: re.Match[str]) -> str:
    return name[1] + ("sharp " if name[2] == "#" else "plusplus ")


@cache
def _stemmer() -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", check_same_thread=False)
    db.execute(f"CREATE VIRTUAL TABLE text USING fts5(body, content='', tokenize=\"{TOKENIZER}\")")
    db.execute("CREATE VIRTUAL TABLE terms USING fts5vocab(text, instance)")
    return db
