"""Find the entries for an action that a prompt asks for, such as "commit this".

Such a request has too few words to score well, yet it is the very moment that a rule like
"run the linter before committing" was written for. So it is matched by its verb.
"""

import re

from budmem.entry import Entry
from budmem.recall.index.frequencies import match_term
from budmem.recall.prompts.passages import is_talk, subject_stems
from budmem.recall.search import keywords
from budmem.recall.search.scope import Scope
from budmem.text.sentences import typed_sentences
from budmem.text.terms import words

_END_SENTENCES = 3  # people put what they want first or last
_MOST_REQUESTS = 6
_CANDIDATES = 16
_SHORT_PROMPT = 12  # words. Longer prompts have clauses that only look like requests
_TERSE = 2  # content words in a request as brief as "commit this"
_SHORT_CUE = 3  # a cue of this many words is about each word, like "writing a commit message"

_CLAUSE_END = re.compile(r"[,;:&]|\b(?:and|then)\b")
# After these words, the first content word is a noun or something not to do.
_NO_REQUEST = frozenset(words("the my our your its is are was no not don't never without"))
_TIME_WORDS = ("before", "after", "when", "whenever")
_OCCASION = re.compile(rf"(?i)\b(?:{'|'.join(_TIME_WORDS)}) (?!the )([\w ]{{1,80}})")
_ABBREVIATION = re.compile(r"(?i)\b[pm]rs?\b")  # of a pull request or a merge request


def asked_for(scope: Scope, text: str) -> set[int]:
    """The rows of entries whose cues or text name an action that the prompt requests."""
    requests = _requests(text)
    if not requests:
        return set()
    rows = keywords.best_rows(scope, " OR ".join(map(_candidates, requests)), _CANDIDATES)
    asked = [subject_stems(" ".join(request)) for request in requests]
    is_short = len(text.split()) <= _SHORT_PROMPT
    return {
        row
        for row, entry in scope.index.load(rows).items()
        if any(
            _is_for(occasion, request, is_short)
            for occasion in _occasions(entry)
            for request in asked
        )
    }


def _requests(text: str) -> list[list[str]]:
    """Return the words of each clause that may be an order, from its verb on."""
    sentences = typed_sentences(_spelt_out(text))
    outer = dict.fromkeys([*sentences[-_END_SENTENCES:], *sentences[:_END_SENTENCES]])
    requests = []
    for clause in _CLAUSE_END.split(",".join(outer)):
        said = words(clause)
        verb = next((at for at, word in enumerate(said) if not is_talk(word)), None)
        if verb is not None and _NO_REQUEST.isdisjoint(said[:verb]):
            requests.append(said[verb:])
        if len(requests) == _MOST_REQUESTS:
            break
    return requests


def _candidates(request: list[str]) -> str:
    """FTS5 syntax for the entries that may be for a request."""
    verb = match_term(request[0])
    ways = [f"cues: {verb}", *(f"NEAR({word} {verb}, 1)" for word in _TIME_WORDS)]
    if "request" in request:  # it is opened, created or raised, so the verb may differ
        ways.append("cues: (request OR pr OR mr)")
    return " OR ".join(ways)


def _occasions(entry: Entry) -> list[list[str]]:
    """The stems of an entry's cues, and of phrases such as "before committing" in its text."""
    phrases = [*entry.when, *_OCCASION.findall(entry.wording)]
    return [stems for phrase in phrases if (stems := subject_stems(_spelt_out(phrase)))]


def _is_for(occasion: list[str], request: list[str], in_short_prompt: bool) -> bool:
    same_verb, is_short_cue = occasion[:1] == request[:1], len(occasion) <= _SHORT_CUE
    if same_verb and set(occasion) <= set(request):
        return True
    if len(request) > _TERSE and occasion[1:] == request[1:]:
        # The same object with another verb: "open a pull request", "creating a pull request".
        return True
    if len(request) > _TERSE + 1 or not set(request) <= set(occasion):
        return False
    return (same_verb or is_short_cue) if in_short_prompt else (same_verb and is_short_cue)


def _spelt_out(text: str) -> str:
    return _ABBREVIATION.sub("pull request", text)
