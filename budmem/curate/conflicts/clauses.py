"""Reading English as clauses that assert or deny something."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from budmem.curate.conflicts.quantities import Quantity, read_quantity
from budmem.text import terms
from budmem.text.sentences import sentences


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_NEGATIONS = _set(
    """
    never not no nor cannot cant dont doesnt didnt isnt arent wasnt werent wont shouldnt mustnt neednt nothing nobody
    neither avoid skip omit forget stop forbid
    """
)
# These negate only as an order: "to avoid deadlocks" gives a reason, and "scans stop" a fact.
_COMMANDS = _set("avoid skip omit forget stop")
_URGING = _set("should must we always please")
# What follows one of these is the option that lost.
_CONTRASTS = _set("instead rather")
_PREFERRING = _set("prefer prefers preferred favour favor favours favors choose chose pick better")
_OUTRANKED = _set("over than")
_QUALIFYING = _set("in for on at with as from to inside")
# After a form of "be", these deny what stands before them.
_VERDICTS = _set(
    """
    banned forbidden prohibited disallowed deprecated discouraged retired dropped removed abandoned replaced avoided
    obsolete optional unnecessary unsupported
    """
)
BE = _set("is are was were be been being isnt arent")
# What follows is a reason or an exception, which claims nothing of its own.
_ASIDES = _set("because since so otherwise unless except without else if replace replaces")
_JOINTS = _set("and but when while whenever which where until then")
_PAUSES = _set(", : ( ) - -- – —")
_ARTICLES = _set("a an the our its their your only always also just")
CHOOSING = _set("use uses using prefer prefers choose pick")
_PREDICATES = BE | _set("use uses has have must should can cannot cant needs requires")
# These say how firmly a rule holds, not what it is about.
_LIGHT = CHOOSING | _set(
    """
    used preferred always ever every need needs needed require requires required mandatory allowed permitted fine ok
    okay safe please longer anymore via per like better now still get gets go goes one ones eg etc within
    add put call called bring introduce
    """
)
_SMALL = terms.STOP_WORDS | _LIGHT | _NEGATIONS | _CONTRASTS | _VERDICTS | _PREFERRING
# Each line is one scale: the words for one end, then those for the other.
_OPPOSITES = """
    enable on / disable off
    allow accept permit / deny reject refuse block
    include / exclude
    before / after
    first / last
    ascending / descending
    increase / decrease
    minimum min / maximum max
    above / below
    upper uppercase / lower lowercase
    true / false
    public / private
    internal / external
    open / closed
    sync synchronous synchronously / async asynchronous asynchronously
    mutable / immutable
    stateful / stateless
    encrypted / unencrypted
    sensitive / insensitive
    automatic automatically / manual manually
    explicit explicitly / implicit implicitly
    eager eagerly / lazy lazily
    absolute / relative
    singular / plural
    parallel concurrently / serial serially sequentially
    newest / oldest
"""
_SWITCHING = _set("turn turns turned switch switches switched")
_TOKEN = re.compile(r"(?<![\w-])(?:--?|\.)?\w+(?:(?:[-./:@=']|::|(?<=\d),(?=\d{3}))\w+)*(?:%|\+\+?|#)?|[,:()–—]| --? ")
_EXAMPLES = re.compile(r"\b(?:e\.g\.|such as|for example|for instance|including|(?<![Ww]e )(?<!I )(?<!'t )like )[^)]*")
# With these, a negation sets a condition or a limit: "never merge without a review" agrees with "merge after one".
HEDGE = re.compile(r"(?i)\b(?:with no|without|until|unless|except|no \w+ than)\b")
_CONDITION = re.compile(r"\b(?:if|when|whenever|while)\b([^,:]*)")
_PLAINER = {
    re.compile(r"(?i)\b(?:keep|leave) ([^,]{1,100}) out of"): lambda found: (
        f"never {found[1].replace(' and ', ' or ')} in"
    ),
    re.compile(r"\b(?:half|a (quarter) of) an? "): lambda found: "0.25 " if found[1] else "0.5 ",
    re.compile(r"=(?=\d|[Tt]rue\b|[Ff]alse\b)"): lambda found: " ",
}
_NAME_MARK = re.compile(r"[\d_./:@=+#]|^-")
_ASIDE_LABELS = _set("note important remember update correction warning rule decision actually")
_LONGEST_LABEL = 8
_LONGEST_LIST_ITEM = 2


class Word(NamedTuple):
    """A word that carries meaning. `lead` is the small word before it, such as "in" or "use", articles aside."""

    text: str
    keys: frozenset[str]  # what it is compared by: the stems of its parts, its amount or its scale
    lead: str = ""
    name: bool = False
    quantity: Quantity | None = None
    scale: int | None = None  # which line of _OPPOSITES
    end: bool = False  # and which end of it
    subject: bool = False
    denied: bool = False
    clause: int = 0

    @property
    def orders(self) -> bool:
        return self.text in ("before", "after", "above", "below")


Sentence = tuple[Word, ...]


def statements(text: str) -> list[str]:
    """A text's sentences and their halves, as `read` takes them."""
    plain = unicodedata.normalize("NFC", text).replace("’", "'")
    return [" ".join(part.body.split()) for part in sentences(plain, semicolons=True) if part.body]


@lru_cache(maxsize=16_384)
def read(sentence: str) -> Sentence:
    """The words of a sentence's claims, in order, without those of its reasons and exceptions."""
    plain = _EXAMPLES.sub(" ", _split_label(sentence)[1]).replace("n't", "nt").replace("N'T", "NT")
    for pattern, plainer in _PLAINER.items():
        plain = pattern.sub(plainer, plain)
    spelt = [token.strip().removesuffix("'s") for token in _TOKEN.findall(plain)]
    tokens = [token.lower() for token in spelt]
    verb = next((at for at, token in enumerate(tokens) if token in _PREDICATES), 0)
    if plain.isupper() or (plain.istitle() and len(tokens) > 2):
        spelt = tokens  # capitals everywhere mark no names
    words = []
    for clause, (span, denied) in enumerate(_clauses(tokens)):
        for at, lead, amount in _content(tokens, spelt, span):
            token, scale = tokens[at], None if amount else _scale(tokens, at)
            line, end = scale or (None, False)
            keys = frozenset([repr(amount) if amount else f"scale {line}"]) if amount or scale else _stems(token)
            name = not (amount or scale) and _is_name(spelt[at], opens=at == 0)
            words.append(Word(token, keys, lead, name, amount, line, end, at < verb, denied, clause))
    return tuple(words)


def _is_name(word: str, *, opens: bool) -> bool:
    rest = word[1:] if opens else word
    return rest != rest.lower() or bool(_NAME_MARK.search(word))


def topic(sentence: str) -> frozenset[str]:
    """The stems of the label that opens a sentence, if there is one."""
    label = _split_label(sentence)[0].lower()
    return frozenset(stem for word in label.split() if word not in _SMALL for stem in _stems(word))


def conditions(sentence: str) -> frozenset[str]:
    """The stems of what a sentence says after "if" or "when"."""
    words = " ".join(_CONDITION.findall(sentence.lower())).split()
    return frozenset(stem for word in words if word not in _SMALL for stem in _stems(word))


def _split_label(sentence: str) -> tuple[str, str]:
    """In "Error Handling: Log and carry on", the label claims nothing and its capitals mark no names."""
    label, _, rest = sentence.replace("**", "").partition(": ")
    words = label.lower().replace("n't", "nt").split()
    # "Do not:" and "Never do these:" lead into what is denied. "No:" answers a question.
    if rest and words != ["no"] and _SMALL.issuperset(words) and not (_NEGATIONS | _VERDICTS).isdisjoint(words):
        is_denied = not _NEGATIONS.isdisjoint(rest.lower().replace("n't", "nt").split()[:2])
        return "", rest if is_denied else f"never {rest[0].lower()}{rest[1:]}"
    if not (0 < len(words) <= _LONGEST_LABEL and rest[:1].isupper() and len(rest.split()) > 2):
        return "", sentence
    if words[0] in _NEGATIONS:
        return "", f"{label.lower()}, {rest[0].lower()}{rest[1:]}"
    return ("" if label.lower() in _ASIDE_LABELS else label), rest


def _clauses(tokens: list[str]) -> Iterator[tuple[range, bool]]:
    """Each stretch of tokens that is asserted or denied as a whole."""
    listing = False
    for span in _phrases(tokens):
        phrase = tokens[span.start : span.stop]
        if listing and _continues_list(tokens, span):
            yield span, True
            continue
        cut = _denial_start(phrase)
        listing = cut < len(phrase)
        yield span[:cut], False
        if listing:
            stop = _denial_stop(phrase, cut)
            yield span[cut:stop], not _is_double_negative(phrase[cut:stop])
            yield span[stop:], False


def _phrases(tokens: list[str]) -> Iterator[range]:
    start, aside = 0, False
    for at, token in enumerate([*tokens, ","]):
        if token in _PAUSES or token in _JOINTS or token in _ASIDES:
            if not aside and start < at:
                yield range(start, at)
            start, aside = at + 1, token in _ASIDES or (aside and token not in _PAUSES)


def _continues_list(tokens: list[str], span: range) -> bool:
    """Whether a phrase is a later item in "not a, b or c"."""
    ahead = tokens[span.start : span.start + 4 * _LONGEST_LIST_ITEM]
    if tokens[span.start - 1] != "," or "or" not in ahead:
        return False
    items = " ".join(ahead[: ahead.index("or")]).split(",")
    return ahead[0] not in CHOOSING and all(len(item.split()) <= _LONGEST_LIST_ITEM for item in items)


def _denial_start(phrase: list[str]) -> int:
    """Where the denied part of a phrase begins, which is its end if it denies nothing."""
    preferring = False
    for at, token in enumerate(phrase):
        if token in _VERDICTS and BE.intersection(phrase[max(0, at - 2) : at]):
            return 0
        if token in _NEGATIONS and not (at and token in _COMMANDS and phrase[at - 1] not in _URGING):
            rest = (word for word in phrase[at + 1 : at + 5] if word not in terms.STOP_WORDS)
            # "X is not allowed" denies X, and "X is not Y" only Y.
            passive = BE.intersection(phrase[max(0, at - 1) : at + 2]) and next(rest, "used") in _LIGHT | _VERDICTS
            return 0 if passive and at else at
        if (token in _CONTRASTS and at + 1 < len(phrase)) or (preferring and token in _OUTRANKED):
            return at
        if token == "to" and preferring and phrase[at - 1] not in _PREFERRING and not _OUTRANKED.intersection(phrase):
            return at
        preferring = preferring or token in _PREFERRING
    return len(phrase)


def _denial_stop(phrase: list[str], start: int) -> int:
    """Where a denial ends. In "a rather than b in tests", the last words are true of a too."""
    contrast = phrase[start] in _CONTRASTS | _OUTRANKED | {"to"}
    enders = _QUALIFYING if contrast else _CONTRASTS
    return next((at for at in range(start + 2, len(phrase)) if phrase[at] in enders), len(phrase))


def _is_double_negative(phrase: list[str]) -> bool:
    denying = [token for token in phrase if token in _NEGATIONS or token in _VERDICTS]
    return len(denying) == 2 and denying[1] in _VERDICTS | _COMMANDS


def _content(tokens: list[str], spelt: list[str], span: range) -> Iterator[tuple[int, str, Quantity | None]]:
    """Where each word that carries meaning is, with its lead and the amount that it starts."""
    before = tokens[span.start - 1] if span.start else ""
    lead, at = "is" if before == ":" else "", span.start
    while at < span.stop:
        token = tokens[at]
        amount, size = read_quantity(tokens[at : min(at + 2, span.stop)]) or (None, 1)
        proper = at > 0 and token in _LIGHT and spelt[at].istitle()  # as the language Go is
        if amount or proper or token.partition("'")[0] not in _SMALL or _scale(tokens, at):
            yield at, lead, amount
            lead = lead if amount and not amount.kind else ""
        elif token not in _ARTICLES:
            lead = token
        at += size


def _scale(tokens: list[str], at: int) -> tuple[int, bool] | None:
    if tokens[at] == "on" and not (at and tokens[at - 1] in _SWITCHING):
        return None
    return _scales().get(_stems(tokens[at]))


@lru_cache(maxsize=1)
def _scales() -> dict[frozenset[str], tuple[int, bool]]:
    """Each opposite's line and end, by its stem."""
    return {
        frozenset([stem]): (number, bool(side))
        for number, line in enumerate(_OPPOSITES.splitlines())
        for side, end in enumerate(line.split("/"))
        for stem in terms.stems(end)
    }


@lru_cache(maxsize=65_536)
def _stems(word: str) -> frozenset[str]:
    return frozenset(terms.stems(word) or [word])
