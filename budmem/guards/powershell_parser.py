"""Parse a PowerShell script into the steps of `script_outline.py`.

The tree-sitter grammar knows the arguments of cmdlets, but fails on those of other programs, such
as `--format=%H`, `--` or `@types/node`. So the parser gets a masked script of the same length, in
which every word of a command and every string is a run of x's. The offsets in that script's tree
locate the real words.

The grammar also lacks some valid syntax, such as `$a ? 1 : 2`. So a tree with errors is still used,
provided that it has every command whose start was seen while masking.
"""

import re
from functools import cache

import tree_sitter_powershell
from tree_sitter import Language, Node, Parser

from budmem.guards import script_outline
from budmem.guards.command_patterns import Quoted
from budmem.guards.script_outline import (
    Conditional,
    Group,
    Items,
    Redirection,
    Simple,
    UnreadableError,
)

# Matches a PowerShell string, here-string or backtick escape. An unclosed string matches to the end
# of the script, so that the search for its closing quote is not repeated.
_STRING = (
    r"""@'[ \t]*\n(?P<literal>.*?)\n?(?:^'@|\Z)"""
    r"""|@"[ \t]*\n(?P<expanding>.*?)\n?(?:^"@|\Z)"""
    r"""|'(?P<single>(?:[^']|'')*+)'?"""
    r"""|"(?P<double>(?:\$\((?:[^()\n]|\([^()\n]*+\))*+\)|[^"`]|`.|"")*+)"?"""
    r"""|`(?P<escaped>[^\n])"""
)
_LAYOUT = (
    # A newline counts as a blank after a backtick or a comma, and before a pipe, because the
    # statement continues on the next line.
    r"(?P<blank>[ \t]+|`\n|(?<=,)\n|\n(?=[ \t]*+\|)|<#.*?(?:#>|\Z)|#[^\n]*)"
    r"|(?P<separator>[;\n]|\|\|?|&&)"
    r"|(?P<open>[$@]?\(|@?\{)"
    r"|(?P<close>[)}])"
)
_BRACES = r"\$\{[^{}]*+\}|[@^]\{\w+\}|\{\}"  # as in `${a b}`, `stash@{0}` and `-I{}`
_WORD = rf"(?P<word>(?:{_STRING}|{_BRACES}|>&\d|(?![$@]\()[^\s;|&(){{}}`])+)"
_KEYWORDS = (
    "if|elseif|else|switch|for|foreach|while|do|until|try|catch|finally|trap|function|filter|param"
    "|begin|process|end|class|enum|using|data|return|throw|exit|break|continue"
)


def _compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode(), re.DOTALL | re.MULTILINE | re.IGNORECASE)


# Matches one token among a command's arguments. The group `member` is a member access, such as
# `.Count` in `(ls).Count`, which is replaced with spaces before parsing.
_IN_COMMAND = _compiled(rf"(?!\{{\}})(?:{_LAYOUT})|(?P<member>(?<=\))[.\[][\w.\[\]-]*)|{_WORD}|.")
# Matches one token of an expression. The group `assignment` is anything after which a command may
# start: `=`, `in`, `return`, and `??`, which is replaced with `=` before parsing.
_IN_EXPRESSION = _compiled(
    rf"{_LAYOUT}|(?P<word>{_STRING})|(?P<assignment>=|\?\?=?|(?:in|return)\b)"
    r"|(?P<redirection>[\d*]?>(?:&\d)?)|\$\{[^{}]*+\}|[$-]?\w+|."
)
# Matches the start of a command's name, but not a keyword or a hash table's key (`name =`).
_COMMAND_NAME = _compiled(
    rf"(?!(?:{_KEYWORDS})(?![\w./\\-])|\w++[ \t]*+=)(?:[a-z_/\\~%?]|\.\S|\d++[a-z]\b)"
)
_CALL = _compiled(r"&(?!&)|\.(?=\s)")
_SUBSTITUTION = _compiled(r"`.|\$\(((?:[^()]|\([^()]*+\))*+)\)")
_QUOTED_BYTES = _compiled(_STRING)


_QUOTED = re.compile(_STRING, re.DOTALL | re.MULTILINE)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_REDIRECTION = re.compile(r"([\d*]?)(>>?)(.*)", re.DOTALL)
_TESTS_SUCCESS = re.compile(r"\$\?|\$lastexitcode\s+-eq\s+0", re.IGNORECASE)
_TESTS_FAILURE = re.compile(r"(?:!|-not)\s*\$\?|\$lastexitcode(?:\s+-ne\s+0)?", re.IGNORECASE)
# A script that has parse errors and exceeds this size is treated as unreadable. Errors make the
# syntax tree flat, with many children under one node, and such a tree is slow to walk.
_MOST_BYTES_WITH_ERRORS = 32 * 1024
_RUN_LATER = ("function_statement", "script_block_expression", "class_statement", "trap_statement")
_TRY_CLAUSES = ("try_statement", "finally_clause")


def parse(text: str) -> Items:
    source = f"{text}\n".encode()
    masked, starts = _mask(source)
    if not masked.strip():
        return []
    root = script_outline.tree_of(_parser(), masked)
    is_open = any(masked.count(left) != masked.count(right) for left, right in (b"()", b"{}"))
    if root.has_error and (is_open or len(masked) > _MOST_BYTES_WITH_ERRORS):
        raise UnreadableError
    outline = _Outline(source)
    items = outline.items(root)
    if root.has_error and not starts <= outline.starts:
        raise UnreadableError
    return items


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_powershell.language()))


class _Outline:
    """Converts a script's syntax tree into steps: commands, groups and conditionals.

    The tree was parsed from a copy of the script with its words masked by x's, so the real words
    are read from `source`, at the same offsets.
    """

    def __init__(self, source: bytes) -> None:
        self._source = source
        self.starts: set[int] = set()  # the byte offsets of the commands converted so far

    def items(self, node: Node) -> Items:
        if node.type == "statement_list":
            return self._statements(node)
        if node.type == "pipeline_chain":
            return self._pipe(node)
        if node.type == "pipeline_chain_tail" and node.parent and not node.parent.is_error:
            return [self._text(node)]
        if node.type == "flow_control_statement" and self._text(node).lower().startswith("exit"):
            return [Simple(tuple(self._text(node).lower().split()))]
        children = node.named_children
        if node.type in ("program", "pipeline"):
            return [item for child in children for item in self.items(child)]
        if node.type == "if_statement":
            return [self._conditional(node, [])]
        within = [item for child in children for item in (*self.items(child), ";")]
        if not any(item != ";" for item in within):
            return []
        if node.type in _RUN_LATER:
            return [Group([Conditional([], within)], keeps_folder=True)]
        is_tried = node.parent is not None and node.parent.type in _TRY_CLAUSES
        if node.type == "catch_clause" or (node.type == "statement_block" and not is_tried):
            return [Conditional([], within)]
        return [Group(within, hides_status=True)]

    def _statements(self, node: Node) -> Items:
        statements: list[Items] = []
        for child in node.named_children:
            condition = (
                child.child_by_field_name("condition") if child.type == "if_statement" else None
            )
            test = self._text(condition).strip() if statements and condition else ""
            if _TESTS_SUCCESS.fullmatch(test):
                # Windows PowerShell has no `&&`, so it chains commands with `a; if ($?) { b }`.
                statements.append([self._conditional(child, statements.pop())])
            elif _TESTS_FAILURE.fullmatch(test):
                statements.append([*statements.pop(), *self._on_failure(child)])
            elif child.type != "empty_statement":
                statements.append(self.items(child))
            elif statements and self._text(child) == "&":
                statements.append([Group([*statements.pop(), "&"])])
        return [item for statement in statements for item in (*statement, ";")]

    def _on_failure(self, node: Node) -> Items:
        """Convert an `if` that tests whether the last command failed into `[operator, step]`.

        Windows PowerShell has no `||`, so scripts write `if (!$?) { exit 1 }` instead. If the block
        ends in `exit` and there is no `else`, return "||" and the `exit` command. Otherwise return
        ";" and the `if` as an ordinary `Conditional`.
        """
        conditional = self._conditional(node, [])
        match conditional:
            case Conditional(_, [*before, Simple(("exit", *_)) as leaving, ";"], []):
                return ["||", leaving._replace(substitutions=before)]
        return [";", conditional]

    def _conditional(self, node: Node, tested: Items) -> Conditional:
        if len(node.named_children) < 2:
            raise UnreadableError
        condition, block, *others = node.named_children
        then = [item for child in block.named_children for item in self.items(child)]
        otherwise = [item for child in others for item in (*self.items(child), ";")]
        # A PowerShell condition tests a value and not an exit status, so taking the branch does not
        # show that the condition's commands succeeded. Hence `hides_status`.
        return Conditional(
            tested or [Group(self.items(condition), hides_status=True)], then, otherwise
        )

    def _pipe(self, node: Node) -> Items:
        items: list[Simple | str] = []
        for child in node.named_children:
            if child.type == "command":
                items += [self._command(child), "|"]
            else:  # an expression, whose output is known only if it is a string literal
                text = self._text(child)
                stdin = _word(text) if _QUOTED.fullmatch(text) else None
                items += [Simple(stdin=stdin, substitutions=self.items(child)), "|"]
        return items

    def _command(self, node: Node) -> Simple:
        self.starts.add(node.start_byte)
        parts, pipe = [], node.prev_sibling
        # Before parsing, a redirection such as the `>` in `"a" > file` was replaced with a pipe. If
        # the source has no real `|` here, this is such a redirection, so keep it as part of the
        # command.
        if pipe and self._text(pipe) != "|":
            parts.append(pipe)
        for child in node.named_children:
            if child.type == "command_elements":
                parts += child.named_children
            elif child.type != "command_invokation_operator":  # skip the call operators `&` and `.`
                parts.append(child)
        return self._simple(parts)

    def _simple(self, parts: list[Node]) -> Simple:
        spans = []
        for part in parts:
            masked = part.text or b""
            if masked.strip():
                start = part.start_byte + len(masked) - len(masked.lstrip())
                spans.append((start, start + len(masked.strip())))
        texts = (
            self._source[start:end].decode(errors="replace")
            for start, end in script_outline.joined(spans)
        )
        words, redirections = [], []
        for text in texts:
            found = _REDIRECTION.fullmatch(text)
            if not found:
                words.append(_word(text))
            elif not found[3].startswith("&"):
                stream, operator, target = found.groups()
                target = _word(target.strip() or next(texts, ""))
                redirections.append(Redirection(target, operator == ">>", stream in ("", "1", "*")))
        substitutions = [item for part in parts for item in (*self.items(part), ";")]
        return Simple(tuple(words), redirections, None, substitutions)

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")


def _word(text: str) -> str:
    """Remove a PowerShell word's quotes and escapes, without expanding variables.

    A word that starts with a quote is returned as a `Quoted`.
    """
    word = _QUOTED.sub(_unquoted, text)
    return Quoted(word) if text.startswith(("'", '"', "@'", '@"')) else word


def _unquoted(found: re.Match[str]) -> str:
    if found["single"] is not None:
        return found["single"].replace("''", "'")
    if found["literal"] is not None:
        return found["literal"]
    if found["escaped"]:
        text = found[0]
    else:
        text = found["expanding"] or (found["double"] or "").replace('""', '"')
    return re.sub(r"`(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text)


def _mask(source: bytes) -> tuple[bytes, set[int]]:
    """Return a masked copy of a script, and the byte offsets at which its commands start.

    The copy has the same length, but strings and the words of commands are replaced with x's,
    because the tree-sitter grammar fails on many arguments of ordinary programs.
    """
    parts: list[bytes] = []
    starts = set()
    # As in PowerShell itself, a statement's first token decides whether the rest is read as a
    # command or as an expression. `mode` is "start" until that token is seen.
    mode, outer_modes, position = "start", [], 0
    while position < len(source):
        if mode == "start" and _CALL.match(source, position):
            starts.add(position)
            parts.append(source[position : position + 1])
            mode, position = "command", position + 1
            continue
        if mode == "start" and _COMMAND_NAME.match(source, position):
            starts.add(position)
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
    return b"".join(parts), starts


def _token(kind: str | None, text: bytes, mode: str) -> bytes:
    if kind in ("blank", "member"):
        return b" " * len(text)
    if text == b"&":  # the grammar lacks `&` for a background job, so use a separator
        return b";"
    if text.startswith(b"??"):
        return b"=".ljust(len(text))
    if kind == "redirection":
        # The grammar rejects some redirection targets after an expression. So turn `"a" > file`
        # into `"a" | file`. The target is then parsed as a command, which can be any word.
        return b"|".ljust(len(text), b"x")
    return _masked_word(text, mode) if kind == "word" else text


def _masked_word(text: bytes, mode: str) -> bytes:
    """Return a stand-in of the same length for a word, made of x's, that the grammar can parse.

    A `$(...)` inside a double-quoted string is kept, with its content masked in turn, so that the
    commands in it are still found.
    """
    within = bytearray(b"x" * len(text))
    for string in _QUOTED_BYTES.finditer(text):
        group = "double" if string["double"] else "expanding"
        if not string[group]:
            continue
        for found in _SUBSTITUTION.finditer(text, *string.span(group)):
            if found[1] and found.end() < len(text):
                within[found.start() : found.end()] = b"$(%s)" % _mask(found[1])[0]
    if len(text) > 1 and (mode != "command" or b"$" in within):
        return b'"%s"' % within[1:-1]
    return bytes(within)
