"""Which words of a rule are said in the negative, as `print` is in "use logging, never print"."""

import re

from budmem.text.terms import STOP_WORDS, stems, words

# A clause ends at punctuation, at a dash, and where a sentence turns to what is wanted instead.
_CLAUSE_END = re.compile(
    r"(?i)[.!?;:]+(?=\s|$)|[\n()—–。；]| -+ |,\s*(?=(?:always|use|prefer|so|which)\b)|\b(?:but|unless|except|because)\b"
)
# These negate the rest of their clause. The English ones are followed by those of a few other languages.
_NEGATES_WHAT_FOLLOWS = re.compile(
    r"(?i)\b(?:never|not|no|nor|cannot|avoid(?:ing)?|stop|without|instead of|rather than|over|\w+n['’]t|dont"
    r"|nunca|não|jamais|jamás|ne|evite|evita|évitez|non|не|никогда)\b|不要|禁止|[❌🚫⛔]"
)
# These negate their whole clause, as in "print is forbidden".
_NEGATES_ITS_CLAUSE = re.compile(
    r"(?i)\b(?:forbidden|prohibited|banned|disallowed|discouraged|deprecated|avoided|(?:not|no longer|never)"
    r" (?:be )?(?:allowed|permitted|used|needed|required)|nicht|nie|niemals|keine?[nmr]?|verboten|interdite?s?)\b"
)


def polarities(text: str) -> tuple[set[str], set[str]]:
    """The stems that a text has only in the positive, and those that it has only in the negative."""
    positive, negative = [], []
    for clause in _CLAUSE_END.split(text):
        if _NEGATES_ITS_CLAUSE.search(clause):
            negative.append(clause)
        else:
            before, *after = _NEGATES_WHAT_FOLLOWS.split(clause)
            positive.append(before)
            negative += after
    said, denied = content_stems(" ".join(positive)), content_stems(" ".join(negative))
    return said - denied, denied - said


def content_stems(text: str) -> set[str]:
    return set(stems(" ".join(word for word in words(text) if word not in STOP_WORDS)))
