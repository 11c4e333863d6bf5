"""The plainest English wordings of a rule.

People mostly correct an agent with a question or half a sentence, which only an agent can read:
see `flush --history`. Add no pattern without a gain on real turns that it was not written for.

Every function takes one sentence in lower case, with quoted words blanked out.
"""

import re

_LEAD = re.compile(
    r"(?:[-*•_(\s—–]|\d{1,3}[.)] |(?:ok|okay|also|and|but|so|please|no|nope|actually)\b[,!:]?)*+"
)
_QUESTION = re.compile(
    r"(?:what|why|how|where|which|who)\b(?! (?:we|i|you) )|(?:is|are|does|did|should) "
    r"|(?:do|can|could) (?:you|we|i)\b"
)
_ONE_OFF = re.compile(
    r"\b(?:for now|right now|this once|this time|today|tomorrow|yet|(?:this|that) one)\b"
)
# "Never seen that" and "always fails" tell what happens. They give no order.
_STANDING = re.compile(
    r"from now on\b|(?:we )?(?:always|never) (?!(?:mind|seen|been|had|\w{2,}[^e]ed|\w+[^su\W]s)\b)"
)
_PREFERENCE = re.compile(
    r"(?:i |we )?prefer |use .+, not "
    r"|(?:i like|stop \w+ing|(?:don'?t|do not) (?!worry|know)\w+) (?!(?:it|that|this)\b)"
)
_OWN_TASTE = re.compile(r"\bi (?:\w+ )?(?:like|prefer|hate)\b|\bpersonally\b")


def _without_lead(sentence: str) -> str:
    """Return a sentence without its bullet and openers such as "no, also"."""
    return _LEAD.sub("", sentence, count=1)


def is_question(sentence: str) -> bool:
    return sentence.rstrip(")!*_").endswith("?") or bool(_QUESTION.match(_without_lead(sentence)))


def is_one_off(sentence: str) -> bool:
    return bool(_ONE_OFF.search(sentence))


def is_own_taste(sentence: str) -> bool:
    """Whether the speaker gives a preference of their own, which the team may not share."""
    return bool(_OWN_TASTE.search(sentence))


def teaches(sentence: str) -> bool:
    """Whether a sentence plainly says something that should hold beyond the task at hand."""
    if is_question(sentence):
        return False
    body = _without_lead(sentence)
    return bool(_STANDING.match(body) or (_PREFERENCE.match(body) and not is_one_off(sentence)))
