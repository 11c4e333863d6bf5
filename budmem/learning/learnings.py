"""Find what is worth keeping in a user's message: marked texts, and plainly worded rules.

People mostly correct an agent with a question or half a sentence, which only an agent can read:
see `flush --history`. Add no pattern without a gain on real turns that it was not written for.
The patterns for rules take one sentence in lower case, with quoted words blanked out.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Literal

from budmem.entry import Candidate
from budmem.learning.prose import CODE, Line, own_words, read_lines
from budmem.text.sentences import AsciiTwin

# Nobody types a rule as one sentence of this length. The limit also bounds the patterns' cost.
_MAX_SENTENCE = 600
# A shorter line was ended on purpose, not wrapped.
_MIN_WRAPPED = 50
# Of a longer message, only the two ends are read. This many characters take about 0.15 s.
MOST_READ = 250_000
_END_READ = 20_000

_ORDERS = "decision|decided|learned|learnt|lesson learned|remember|til"  # in brackets
# These words may also name a request's subject, as in "Memory: it climbs to 4 GB" and
# "[architecture] draw it".
_SUBJECTS = "decision|decided|learned|learnt|learning|lesson(?: learned)?|memory|til"
_KINDS = "convention|pattern|preference|correction|architecture|rule|gotcha|learning|lesson|memory"
_LATER = (
    r"(?: for (?:later|next time|(?:the )?future(?: sessions| reference)?|good)| going forward"
    r"| from now on)?"
)
_MARKER = re.compile(
    rf"""(?:^|(?<=[,;:—–] )|(?<= - ))(?:[-*•#_\s]|\d{{1,3}}[.)] ){{0,8}}+"""
    r"(?:(?:ok(?:ay)?|oh|hey|also|and|but|so|just|please|pls|btw|claude"
    r"|i (?:want|need) you to)\b[,!]? ){0,4}+"
    rf"(?:\[(?:{_ORDERS}|(?P<kind>{_KINDS}))\](?![(\[]):?"
    rf"|(?:(?P<subject>{_SUBJECTS})|(?:remember|memori[sz]e)(?: this| that| the following)?{_LATER}"
    r"|note to self"
    r"|note for (?:later|next time|the future|future \w+)"
    r"|(?:for (?:your|the)|to|things? to) (?:memory|remember)"
    r"|(?:save|add|store|commit|put|record|write)(?: this| that)? (?:to|in|into) (?:your |the )?"
    r"(?:memory|budmem)"
    rf"|(?:save|record) this{_LATER}|make a note(?: of this)?|note this down)\**(?: ?:| [-—–]+ )"
    rf"|(?P<spoken>(?:remember|memori[sz]e){_LATER} that,?|make a note that"
    r"|(?:save|add) to memory that"
    r"|remember,? to(?= always| never)"
    r"|remember(?= (?:always|never|we (?:always|never|use|don't)) ))(?= )"
    r")(?:\*\*(?=\s|$))?\s*+",
    re.IGNORECASE,
)
_REPORTED = re.compile(
    r"\b(?:says?|said|wrote|reads|like|such as|e\.g\.|example|label|text|words?|markers?)\W*$"
)
# In "remember that bug we had", "that" points at something, and nothing is being stated.
_REMINISCENCE = re.compile(
    r"(?i)(?:one\b|time (?:i|we|you|the|it)\b"
    r"|(?!(?:the|in|on|for|when|if|here|now|\w+s)\b)(?:\w+ ){1,2}"
    r"(?:(?:we|you|i) (?:had|saw|hit|found|wrote|made|did|were|\w+ed)"
    r"|from (?:last|yesterday|earlier|before)|where)\b)"
)
# In `login(user, remember: true)` and `memory: 512Mi`, the marker is a key.
_LITERAL = re.compile(
    r"(?<=: )(?:(?i:true|false|null|nil) ?(?:[)}\]]|, \w+:)"
    r"|(?:(?i:true|false|null|nil|none|yes|no|on|off)"
    r"|\d\w*+(?:\.\d++)?)[,;]?$)"
)
_BREAKS_OFF = re.compile(
    r"(?i)(?::|\b(?:run|use|call|type|do|is|are|be|with|via|by|as|like|this|following|command))$"
)
_FENCED = re.compile(r"[ \t]*+(?:```|~~~)")
_MOVES_ON = re.compile(
    r"(?i)(?:ok(?:ay)?,? |and |so )?(?:now|next|anyway|thanks|thank you|go ahead|carry on|let's)\b"
)
_REFERS_BACK = re.compile(r"\b(?:it|them|there|that)\W*$")
_BULLET = re.compile(r"^(?:[-*•]|\d{1,3}[.)]) ++")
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
# A standing order. "Never seen that" and "always fails" only tell what happens, so are left out.
_STANDING = re.compile(
    r"from now on\b|(?:we )?(?:always|never) (?!(?:mind|seen|been|had|\w{2,}[^e]ed|\w+[^su\W]s)\b)"
)
_PREFERENCE = re.compile(
    r"(?:i |we )?prefer |use .+, not "
    r"|(?:i like|stop \w+ing|(?:don'?t|do not) (?!worry|know)\w+) (?!(?:it|that|this)\b)"
)
_OWN_TASTE = re.compile(r"\bi (?:\w+ )?(?:like|prefer|hate)\b|\bpersonally\b")


def find_learnings(text: str) -> list[Candidate]:
    """The learnings in a message, in order.

    Text after an order to remember, such as `remember:` or `[decision]`, has the action "save".
    Text after a doubtful marker has "offer", as has a plainly worded rule such as "always use uv".
    Questions, one-off orders, code, quotes and pasted text give nothing.
    """
    twin = AsciiTwin(own_words(text))
    found = (each for passage in _passages(twin.text) for each in _candidates(twin, passage))
    return list(dict.fromkeys(each for each in found if any(map(str.isalnum, each.text))))


def find_in_message(words: str) -> list[Candidate]:
    """Like `find_learnings`, at a bounded cost: of a very long message, only the ends are read.

    A learning that is marked at the far end is only offered, since it may lie within pasted text.
    """
    if len(words) <= MOST_READ:
        return find_learnings(words)
    start, end = words[:_END_READ].rpartition("\n")[0], words[-_END_READ:].partition("\n")[2]
    found = {each.text: each for each in find_learnings(start)}
    for each in find_learnings(end):
        found.setdefault(each.text, Candidate(each.text, "offer"))
    return list(found.values())


def _passages(text: str) -> Iterator[list[Line]]:
    """Yield the sentences of each line.

    A marked line takes with it the list, code or paragraph that it announces.
    """
    waiting = deque(_unwrap(read_lines(text)))
    while waiting:
        line = waiting.popleft()
        parts = [] if line.plain.startswith(CODE) else line.sentences()
        start = (
            _marked_text_start(parts[-1])
            if parts and line.plain.endswith((":", "]", ":**"))
            else None
        )
        if start is not None and (start == line.end or line.plain.endswith(":")):
            end = line.end
            while waiting and not waiting[0].plain:
                waiting.popleft()
            while (
                waiting
                and waiting[0].plain
                and not _marker(waiting[0].plain)
                and not _moves_on(waiting[0])
            ):
                end = waiting.popleft().end
            parts[-1] = _extended(parts[-1], end)
        elif waiting and _FENCED.match(text, waiting[0].start) and _is_unfinished(parts):
            parts[-1] = _extended(parts[-1], waiting.popleft().end)
        yield parts


def _extended(sentence: Line, end: int) -> Line:
    """Extend a sentence to the offset `end`, with the added part blanked out as code."""
    rest = " " + CODE * (end - sentence.end - 1) if end > sentence.end else ""
    return Line(sentence.start, sentence.plain + rest)


def _is_unfinished(parts: list[Line]) -> bool:
    """Whether a marked text breaks off at the end, as "remember: to reset it, run" does."""
    if parts and _BREAKS_OFF.search(parts[-1].plain[-20:]):
        for part in reversed(parts):
            if _marked_text_start(part) is not None:
                return True
            if _moves_on(part):
                break
    return False


def _unwrap(lines: Iterable[Line]) -> Iterator[Line]:
    """Join the lines of a sentence that was wrapped by hand."""
    held: list[Line] = []
    for line in lines:
        if held and not _continues(held[-1], line):
            yield _joined(held)
            held = []
        held.append(line)
    if held:
        yield _joined(held)


def _continues(previous: Line, line: Line) -> bool:
    """Whether a line goes on with a sentence that the previous line left open."""
    is_open = len(previous.plain) >= _MIN_WRAPPED and previous.plain[-1] not in f".!?:{CODE}"
    return (
        is_open
        and line.plain.lstrip()[:1].islower()
        and not _marker(line.plain)
        and not _moves_on(line)
    )


def _joined(lines: list[Line]) -> Line:
    padded = (line.plain.ljust(following.start - line.start) for line, following in pairwise(lines))
    return Line(lines[0].start, "".join(padded) + lines[-1].plain)


def _candidates(text: AsciiTwin, parts: list[Line]) -> Iterator[Candidate]:
    """Yield the candidates in one passage.

    A marked text runs to the end of the passage, the next marker, or a change of subject.
    """
    starts = [_marked_text_start(part) for part in parts]
    index = 0
    while index < len(parts):
        start, first = starts[index], index
        index += 1
        while (
            index < len(parts)
            and starts[index] is None
            and (start is None or not _moves_on(parts[index]))
        ):
            index += 1
        if start is None:
            yield from _offers(text, parts[first:index])
        elif action := _action(parts[first], start):
            yield Candidate(text.typed(start, parts[index - 1].end).strip(), action)


def _action(sentence: Line, start: int) -> Literal["save", "offer"] | None:
    """Decide what to do with a marked text. Saving affects the whole team, so doubt only offers."""
    marker = _marker(sentence.plain)
    said = sentence.plain[start - sentence.start :][:_MAX_SENTENCE].lower()
    assert marker
    asks = is_question(said)
    if marker["kind"] or marker["subject"]:
        return None if asks else "offer"
    # "Fix it, and remember that the demo is tomorrow" only reminds the agent of something.
    reminds = marker["spoken"] and (marker.start() or is_one_off(said))
    return "offer" if asks or reminds else "save"


def _marker(plain: str) -> re.Match[str] | None:
    """Find an order to remember, such as `remember:` or `[decision]`, in a sentence."""
    opening = plain[:_MAX_SENTENCE]
    marker = _MARKER.search(opening)
    # "The decision: ..." late in a sentence, or after "she said:", is not said to the agent.
    if (
        marker
        and marker.start()
        and not _may_precede_marker(opening[: marker.start()].lower(), marker[0].lower())
    ):
        return None
    return marker


def _may_precede_marker(before: str, marker: str) -> bool:
    return not _REPORTED.search(before) and (
        "remember" in marker or "[" in marker or len(before.split()) <= 4
    )


def _marked_text_start(sentence: Line) -> int | None:
    """Return the offset of the text after a sentence's marker, or None without a marker."""
    marker = _marker(sentence.plain)
    if not marker or _LITERAL.match(sentence.plain, marker.end()):
        return None
    if marker["spoken"] and (
        sentence.plain.endswith("?") or _REMINISCENCE.match(sentence.plain, marker.end())
    ):
        return None
    return sentence.start + marker.end()


def _moves_on(sentence: Line) -> bool:
    """Whether a sentence changes the subject, and so ends a marked text."""
    return bool(_MOVES_ON.match(sentence.plain)) or sentence.plain.endswith("?")


def _offers(text: AsciiTwin, parts: list[Line]) -> Iterator[Candidate]:
    """Yield each sentence that teaches something, with the previous sentence if it refers back."""
    for previous, part in zip([None, *parts], parts, strict=False):
        sentence = part.plain.lower()
        if len(sentence) <= _MAX_SENTENCE and teaches(sentence):
            start = part.start
            if (
                previous
                and _REFERS_BACK.search(sentence)
                and part.end - previous.start <= _MAX_SENTENCE
            ):
                start = previous.start
            yield Candidate(_BULLET.sub("", text.typed(start, part.end)), "offer")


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
