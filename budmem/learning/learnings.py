"""Find what is worth keeping in a user's own sentences: marked texts, and plainly worded rules.

People mostly correct an agent with a question or half a sentence, which only an agent can read:
see `flush --history`. Add no pattern without a gain on real turns that it was not written for.
The patterns for rules take one sentence in lower case, with quoted words blanked out.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from budmem.entry import Candidate
from budmem.text.lines import with_lf
from budmem.text.sentences import AsciiTwin, sentences

# Stands for each character of a fenced block, line ends included, so that a block is one line.
CODE = "\0"

_NOT_TYPED = re.compile(
    r"\s*+(?:/[\w:-]++(?:\s|\Z)|<(?:command-|local-command-|bash-|task-notification)"
    r"|\[Request interrupted)"
)
_FRAME = re.compile(
    r"<(pasted_content|budmem-[a-z]++|task-notification|system-reminder|ide_selection"
    r"|ide_opened_file)"
    r"(\s[^<>]{0,500}+)?>"
)
_FENCE = re.compile(
    r"^[ \t]*+((`|~)\2{2,}+)[^`\n]*+$.*?(?:^[ \t]*+\1\2*+[ \t]*+$|\Z)|```.*?(?:```|\Z)",
    re.MULTILINE | re.DOTALL,
)
_QUOTED = re.compile(
    r"""`[^`\n]{1,500}+`|"[^"]{1,500}+"|"""
    r"""(?<!\w)'(?=\w)(?:[^'\n]|(?<=\w)'(?=\w)){1,200}+'(?!\w)"""
)
_OUTPUT = re.compile(
    r"""
    (?:[ ]{4}|\t)(?!\s*+(?:[-*•]|\d{1,3}[.)])[ ])
    | \s*+(?:
        [>$%{}|<] | // | /\* | \#(?!\s*+(?i:remember)) | --[ ] | \+ | @@ | \[[{"] | E[ ]{3}
      | at[ ]\S+[ (]\S*:\d
      | \[?(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d | [A-Z][a-z]{2}[ ]+\d+[ ]\d\d: | \w++=\S
      | \[?(?:TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|FATAL|PANIC|CRITICAL|FAIL(?:ED)?
            |HINT|DETAIL)\b
      | (?i:\[(?:debug|info|warn|warning|error)\]
          |(?:error|warning|fatal|panic|hint|remote|help)(?:\[\w+\])?:)
      | npm[ ](?:ERR|WARN|warn|error) | Traceback[ ] | File[ ]" | line[ ]\d+: | \d+:\d+\s
      | [\w.]+(?:Error|Exception|Warning): | [\w./\\-]++[:(]\d+[:,]
      | (?:def|func|fn|function|class)[ ]\w+[(:] | (?:const|let|var)[ ]\w+[ ]?[=:]
      | [\w.]++[ ]:?=[ ] | [\w.]++\(.*\)$
    )
    """,
    re.VERBOSE,
)
_OPENS_NEST = re.compile(r"[{(\[]$|^ *[a-z_][\w.-]*:$")
_NESTED_KEY = re.compile(r" {2,3}[a-z_][\w.-]*+:(?: ++\S++){0,2} *+$")  # a longer value is prose
_INTRODUCES_QUOTE = re.compile(
    r"(?i)\b(?:says?|said|wrote|reads|prints|printed|shows|output|logs?|trace|error|message|comment"
    r"|replied)\s?:$"
)


@dataclass(frozen=True)
class Line:
    """A line of the user's, or a fenced block."""

    start: int  # the offset in the message
    plain: str  # the text, with quoted words blanked out

    @property
    def end(self) -> int:
        return self.start + len(self.plain)

    def sentences(self) -> "list[Line]":
        return [
            Line(self.start + sentence.start, sentence.text) for sentence in sentences(self.plain)
        ]


def own_words(message: str, *, pasted: bool = False) -> str:
    """Return a message without injected text, and without pasted text unless `pasted`.

    A slash command or an agent's notice gives the empty string.
    """
    message = with_lf(message)
    if _NOT_TYPED.match(message):
        return ""
    pieces, position = [], 0
    while frame := _FRAME.search(message, position):
        pieces.append(message[position : frame.start()])
        # A paste's closing tag repeats its id, so any other closing tag within it is only text.
        closing = f"</{frame[0][1:]}" if frame[1] == "pasted_content" else f"</{frame[1]}>"
        close = message.find(closing, frame.end())
        if pasted and frame[1] == "pasted_content":
            pieces.append(message[frame.end() : close if close >= 0 else None])
        position = close + len(closing) if close >= 0 else len(message)
    return "\n\n".join([*pieces, message[position:]]).strip("\n").rstrip()


def read_lines(text: str) -> Iterator[Line]:
    """Yield the lines of an `AsciiTwin`, with code, quotations and program output blanked out.

    Every offset is kept.
    """
    text = _FENCE.sub(lambda block: CODE * len(block[0]), text)
    text = _QUOTED.sub(lambda quote: f"`{'x' * (len(quote[0]) - 2)}`", text)
    start, quoting, quoted, nests = 0, False, False, False
    for line in text.split("\n"):
        if not line.strip():
            quoting = quoting and not quoted
            yield Line(start, "")
        elif quoting or _is_output(line) or (nests and _NESTED_KEY.match(line)):
            quoted = True
            yield Line(start, CODE * len(line))
        else:
            quoting, quoted = bool(_INTRODUCES_QUOTE.search(line.rstrip()[-20:])), False
            yield Line(start, line.rstrip())
        nests = bool(_OPENS_NEST.search(line.rstrip()[-80:])) or (nests and line.startswith("  "))
        start += len(line) + 1


def pasted_lines(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each line, and whether it is code or output. An empty line counts as the one above."""
    fenced = _FENCE.sub(lambda block: re.sub("[^\n]+", CODE, block[0]), text)
    is_pasted = False
    for line, masked in zip(text.split("\n"), fenced.split("\n"), strict=True):
        if line.strip():
            is_pasted = masked == CODE or _is_output(line)
        yield line, is_pasted


def _is_output(line: str) -> bool:
    return bool(_OUTPUT.match(line[:200])) or line.rstrip().endswith(("{", ");"))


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
