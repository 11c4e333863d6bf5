"""The words of a sentence as they were typed: `--no-verify` and `app/http.py` are one word each."""

import re
import unicodedata

from budmem.text.sentences import sentences

_WORD = re.compile(
    r"(?<![\w-])(?:--?|\.)?\w+(?:(?:[-./:@=']|::|(?<=\d),(?=\d{3}))\w+)*(?:%|\+\+?|#)?"
)
_NAME_MARK = re.compile(r"[\d_./:@=+#]|^-")

# The word after one of these is a name even in lower case, as in "use structlog".
CHOOSING = frozenset({"use", "uses", "using", "prefer", "prefers", "choose", "pick"})


def statements(text: str, *, semicolons: bool = True) -> list[str]:
    """A text's sentences, each on one line and without its full stop."""
    plain = unicodedata.normalize("NFC", text).replace("’", "'")
    parts = sentences(plain, semicolons=semicolons)
    return [" ".join(part.body.split()) for part in parts if part.body]


def typed_words(sentence: str) -> list[str]:
    return [word.removesuffix("'s") for word in _WORD.findall(sentence)]


def is_name(word: str, *, opens_sentence: bool) -> bool:
    """Whether a word has a capital, a digit or punctuation that marks it as a name."""
    letters = word[1:] if opens_sentence else word
    return letters != letters.lower() or bool(_NAME_MARK.search(word))
