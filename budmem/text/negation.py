"""Find the words of a rule that are negated, as `print` is in "use logging, never print"."""

from collections.abc import Iterator

from budmem.text.lazy_regex import lazy_regex
from budmem.text.terms import STOP_WORDS, stems, words

# A clause ends at punctuation, at a dash, at a conjunction such as "but", and at a comma that
# introduces the alternative, as in "never print, use logging".
_CLAUSE_END = lazy_regex(
    r"(?i)[.!?;:]+(?=\s|$)|[\n()—–。；]| -+ |,\s*(?=(?:always|use|prefer|so|which)\b)"
    r"|,(?=[^,]{1,200} instead\b(?! of))|\b(?:but|unless|except|because)\b"
)
# Words that negate the rest of their clause, in English and then in a few other languages. They do
# not count inside a name such as `--no-verify`.
_NEGATES_WHAT_FOLLOWS = lazy_regex(
    r"(?i)(?<![\w-])(?:never|not|no|nor|cannot|avoid(?:ing)?|stop(?= \w+ing\b)|without|instead of"
    r"|rather than|\w+n['’]t|dont|nunca|não|jamais|jamás|ne|evite|evita|évitez|non|не|никогда)"
    r"(?![\w-])|不要|禁止|[❌🚫⛔]"
)
# A label such as "Don't:", from a table's header or the line that introduces a list. It negates the
# text after its colon, although a colon normally ends a clause.
_NEGATING_LABEL = lazy_regex(
    r"(?i)\b(don['’]t|do not|never|avoid)(?: (?:do|use|run))?(?: th[ei]se?)?:"
)
# "Over" negates in "prefer tuples over lists", and not in "served over HTTPS".
_PREFERENCE = lazy_regex(r"(?i)\b((?:prefer|favou?r|choose|use)\w{0,4} .{1,200}?) over\b")
# These negate their whole clause, as in "print is forbidden".
_NEGATES_ITS_CLAUSE = lazy_regex(
    r"(?i)(?<![\w-])(?:forbidden|prohibited|banned|disallowed|discouraged|deprecated|avoided"
    r"|(?:not|no longer|never) (?:be )?(?:allowed|permitted|used|needed|required)"
    r"|(?:must|should|may) (?:not|never) be (?:called|imported|run|edited|committed)"
    r"|(?:was|were|been) (?:removed|retired|dropped|replaced|abandoned)"
    r"|nicht|nie|niemals|keine?[nmr]?|verboten|interdite?s?)(?![\w-])"
)
# Words that turn a negation into a condition or a limit, so that it is not an outright ban. For
# example, "never merge without a review" means the same as "merge after a review".
HEDGE = lazy_regex(r"(?i)\b(?:with no|without|until|unless|except|not? \w+ than|not only)\b")


def stretches(text: str) -> Iterator[tuple[str, bool]]:
    """Split a text into parts, and yield `(part, is_negated)`. Words like "not" are removed."""
    for clause in _CLAUSE_END.split(_NEGATING_LABEL.sub(r"\1", text)):
        if _NEGATES_ITS_CLAUSE.search(clause):
            yield _NEGATES_ITS_CLAUSE.sub(" ", clause), True
            continue
        positive, *negative = _NEGATES_WHAT_FOLLOWS.split(_PREFERENCE.sub(r"\1 not", clause))
        yield positive, False
        for part in negative:
            yield part, True


def polarities(text: str) -> tuple[set[str], set[str]]:
    """Return two sets of word stems: those never negated in a text, and those always negated."""
    parts = list(stretches(text))
    said = content_stems(" ".join(part for part, negated in parts if not negated))
    denied = content_stems(" ".join(part for part, negated in parts if negated))
    return said - denied, denied - said


def content_stems(text: str) -> set[str]:
    return set(stems(" ".join(word for word in words(text) if word not in STOP_WORDS)))
