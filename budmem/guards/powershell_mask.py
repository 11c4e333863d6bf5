"""Prepare a PowerShell script for the parser.

The grammar knows the arguments of cmdlets, and stumbles over those of other programs, such as
`--format=%H`, `--` or `@types/node`. So the parser gets a script of the same length, in which
every word of a command and every string is a run of x's. The tree of that script gives the places
of the true words.
"""

import re

# A text that is never closed runs to the end, so that no search for its end is repeated.
QUOTED = (
    r"""@'[ \t]*\n(?P<literal>.*?)\n?(?:^'@|\Z)"""
    r"""|@"[ \t]*\n(?P<expanding>.*?)\n?(?:^"@|\Z)"""
    r"""|'(?P<single>(?:[^']|'')*+)'?"""
    r"""|"(?P<double>(?:\$\([^()\n]*+\)|[^"`]|`.|"")*+)"?"""
    r"""|`(?P<escaped>[^\n])"""
)
_LAYOUT = (
    r"(?P<blank>[ \t]+|`\n|<#.*?(?:#>|\Z)|#[^\n]*)"
    r"|(?P<separator>[;\n]|\|\|?|&&)"
    r"|(?P<open>[$@]?\(|@?\{)"
    r"|(?P<close>[)}])"
)
_WORD = rf"(?P<word>(?:{QUOTED}|\$\{{[^{{}}]*+\}}|\{{\}}|>&\d|(?![$@]\()[^\s;|&(){{}}`])+)"
_KEYWORDS = (
    "if|elseif|else|switch|for|foreach|while|do|until|try|catch|finally|trap|function|filter|param"
    "|begin|process|end|class|enum|using|data|return|throw|exit|break|continue"
)


def _compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode(), re.DOTALL | re.MULTILINE | re.IGNORECASE)


_IN_COMMAND = _compiled(rf"(?!\{{\}})(?:{_LAYOUT})|{_WORD}|.")
# After an assignment, or one of these words, a command may start.
_IN_EXPRESSION = _compiled(
    rf"{_LAYOUT}|(?P<word>{QUOTED})|(?P<assignment>=|(?:in|return)\b)"
    r"|(?P<redirection>[\d*]?>(?:&\d)?)|\$\{[^{}]*+\}|[$-]?\w+|."
)
# A name that is no keyword, and no key of a hash table.
_COMMAND_NAME = _compiled(
    rf"(?!(?:{_KEYWORDS})(?![\w./\\-])|\w++[ \t]*+=)(?:[a-z_/\\~%?]|\.\S|\d++[a-z]\b)"
)
_CALL = _compiled(r"&(?!&)|\.(?=\s)")
_SUBSTITUTION = _compiled(r"`.|\$\(((?:[^()]|\([^()]*+\))*+)\)")
_QUOTED = _compiled(QUOTED)


def masked(source: bytes) -> bytes:
    parts: list[bytes] = []
    # As in PowerShell itself, the start of a statement decides how the rest of it is read.
    mode, outer_modes, position = "start", [], 0
    while position < len(source):
        if mode == "start" and _CALL.match(source, position):
            parts.append(source[position : position + 1])
            mode, position = "command", position + 1
            continue
        if mode == "start" and _COMMAND_NAME.match(source, position):
            mode = "command"
        token = (_IN_COMMAND if mode == "command" else _IN_EXPRESSION).match(source, position)
        assert token, "both patterns take any character"
        kind, text, position = token.lastgroup, token[0], token.end()
        parts.append(_token(kind, text, mode))
        if kind == "open":
            outer_modes.append("command" if mode == "command" else "expression")
        if kind in ("open", "separator", "assignment") or text == b"&":
            mode = "start"
        elif kind == "redirection":
            mode = "command"
        elif kind == "close":
            mode = outer_modes.pop() if outer_modes else "expression"
        elif mode == "start" and kind != "blank":
            mode = "expression"
    return b"".join(parts)


def _token(kind: str | None, text: bytes, mode: str) -> bytes:
    if kind == "blank":
        return b" " * len(text)
    if text == b"&":  # it starts a job in the background, which the grammar lacks
        return b";"
    if kind == "redirection":
        # A redirection after an expression is masked as a pipe, which may have any target.
        return b"|".ljust(len(text), b"x")
    if kind != "word":
        return text
    within = bytearray(b"x" * len(text))
    for string in _QUOTED.finditer(text):
        group = "double" if string["double"] else "expanding"
        if not string[group]:
            continue
        for found in _SUBSTITUTION.finditer(text, *string.span(group)):
            if found[1] and found.end() < len(text):
                within[found.start() : found.end()] = b"$(%s)" % masked(found[1])
    if len(text) > 1 and (mode != "command" or b"$" in within):
        return b'"%s"' % within[1:-1]
    return bytes(within)
