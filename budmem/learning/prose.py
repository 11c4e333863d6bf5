"""Which parts of a message are the user's own sentences."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from budmem.text.lines import with_lf
from budmem.text.sentences import sentences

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
