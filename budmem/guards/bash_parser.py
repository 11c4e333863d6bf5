"""Parse a script for bash, or a similar shell, into the steps of `script_outline.py`."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import tree_sitter_bash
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
    Words,
)

_MOST_REPAIRS = 20
# The most bytes to parse for one script, summed over all attempts, since the script is parsed again
# after each repair.
_MOST_PARSED = 1024 * 1024

_COMPARISON = re.compile(rb"(?<=[ \t])=[=~](?![^\s;&|()<>`])")
_ESCAPES = re.compile(rb"(?:\\[ -~])+")
_QUOTED = re.compile(r"""'([^']*+)'|"((?:[^"\\]|\\.)*+)"|\$'((?:[^'\\]|\\.)*+)'|\\(.)""", re.DOTALL)
_WORD = re.compile(rf"""(?:{_QUOTED.pattern}|[^'"\\ \t\n])*+""", re.DOTALL)
_ANSI_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}
_WRITING = (">", ">>", ">|", "&>", "&>>")
_OPERATORS = {"&&": "&&", "||": "||", "|": "|", "|&": "|"}
# Node types that chain commands. A redirection after a chain belongs to its last command.
_CHAINS = ("list", "pipeline")
_SUBSHELLS = ("subshell", "command_substitution", "process_substitution")
_WITHOUT_COMMAND = ("test_command", "variable_assignment", "variable_assignments")
_MAY_NOT_RUN = ("do_group", "case_item")
# Matches what follows `<<` in `cat <<EOF > file; next`. Group 1 is the rest of that command
# (`EOF > file`), and group 2 is the delimiter (`EOF`). Group 3 is the rest of the line after the
# `;`. Group 4 is the here-document's lines, including the closing delimiter.
_AFTER_HERE_DOCUMENT = re.compile(
    rb"""(['"\\]?(\w+)['"]?[^\n;'"]*);([^\n]*)(\n(?:.*?\n)??\t*\2)$""", re.DOTALL | re.MULTILINE
)


class _RunOnError(Exception):
    """The parser has wrongly read two lines as one command, as it does after some pipes.

    `args[0]` is the byte offset at which the first line ends.
    """


def parse(text: str) -> Items:
    """Parse a bash script into steps, or raise `UnreadableError`.

    tree-sitter misreads a few constructs. These are rewritten in an equivalent form, and the script
    is parsed again.
    """
    source = text.encode()
    for _ in range(min(_MOST_REPAIRS, _MOST_PARSED // (len(source) + 1))):
        root = script_outline.tree_of(_parser(), source)
        repaired = _comparisons_quoted(source, root)
        if repaired == source and root.has_error:
            repaired = _here_document_ended(source, root)
            if repaired == source:
                break
        if repaired == source:
            try:
                return _Outline(source).items(root)
            except _RunOnError as error:
                repaired = b"%s;%s" % (source[: error.args[0]], source[error.args[0] :])
        source = repaired
    raise UnreadableError


class _Outline:
    """Converts a script's tree-sitter syntax tree into steps: commands, groups and conditionals."""

    def __init__(self, source: bytes) -> None:
        self._source = source

    def items(self, node: Node, redirects: Sequence[Node] = ()) -> Items:
        children = node.named_children
        body = node.child_by_field_name("body")
        if node.type == "redirected_statement" and body:
            return self.items(body, [*(child for child in children if child != body), *redirects])
        if node.type in ("command", "redirected_statement"):
            return self._simple([*children, *redirects])
        # The keyword, such as `export`, is an unnamed node, so use all the children.
        if node.type in ("declaration_command", "unset_command"):
            return self._simple([*node.children, *redirects])
        if node.type in _CHAINS:
            return self._chain(node.children, redirects)
        if node.type == "negated_command":
            step, *rest = self.items(children[-1], redirects)
            return [Group([step], hides_status=True), *rest]
        if redirects:
            simple, *rest = self._simple(redirects, runs=False)
            return [Group([simple, ";", *self.items(node)]), *rest]
        if node.type == "if_statement":
            return [self._conditional(node.children)]
        return self._compound(node)

    def _compound(self, node: Node) -> Items:
        """Return the steps of a node that only holds statements, such as a loop or a subshell."""
        within = self._statements(node.children)
        if not within:
            return []
        if node.type == "function_definition":
            return [Group([Conditional([], within)], keeps_folder=True)]
        if node.type in _MAY_NOT_RUN:
            return [Conditional([], within)]
        is_group = node.type in ("program", "compound_statement", "subshell")
        return [Group(within, keeps_folder=node.type in _SUBSHELLS, hides_status=not is_group)]

    def _statements(self, nodes: Sequence[Node]) -> Items:
        items: list[Simple | Group | Conditional | str] = []
        for node in nodes:
            if node.type == "&" and items:
                items[-1] = "&"
            elif node.is_named:
                # A statement that runs no command, such as `[ -f a ]`, still has an exit status, so
                # an empty command takes its place.
                own = self.items(node) or ([Simple()] if node.type in _WITHOUT_COMMAND else [])
                items += [*own, ";"] if own else []
        return items

    def _chain(self, nodes: Sequence[Node], redirects: Sequence[Node] = ()) -> Items:
        items: list[Simple | Group | Conditional | str] = []
        for node in nodes:
            if node.type in _OPERATORS:
                items.append(_OPERATORS[node.type])
            elif node.is_named and node.type != "comment":
                items += self.items(node, redirects if node == nodes[-1] else ()) or [Simple()]
        return items

    def _conditional(self, nodes: Sequence[Node]) -> Conditional:
        """Build a `Conditional` from the child nodes of an `if` statement.

        For an `elif`, `nodes` are its children followed by the remaining `elif` and `else` clauses.
        """
        kinds = [node.type for node in nodes]
        then = kinds.index("then")
        clauses = [node for node in nodes if node.type in ("elif_clause", "else_clause")]
        end = kinds.index(clauses[0].type) if clauses else len(nodes)
        otherwise: Items = []
        if clauses and clauses[0].type == "elif_clause":
            otherwise = [self._conditional([*clauses[0].children, *clauses[1:]])]
        elif clauses:
            otherwise = self._statements(clauses[0].children)
        return Conditional(
            self._statements(nodes[:then]), self._statements(nodes[then:end]), otherwise
        )

    def _simple(self, parts: Sequence[Node], *, runs: bool = True) -> Items:
        """Return a `Simple` for one command, and the rest of its line if it has a here-document.

        In `cat <<EOF | next`, the parser nests `| next` inside the here-document's node, so it is
        extracted here. `runs=False` is for the redirections of a block, as in `{ a; b; } > file`.
        """
        parts, words, stdin = list(parts), [], None
        targets: list[tuple[str, Node]] = []
        expanded: list[Node] = []
        following: list[Node] = []
        for part in parts:  # the loop appends to the list, and visits the new items too
            if part.type == "file_redirect":
                target, *more = part.children_by_field_name("destination") or [part]
                operator = next(child.type for child in part.children if not child.is_named)
                targets.append((_text(part).partition(operator)[0] + operator, target))
                parts += more
            elif part.type == "heredoc_redirect":
                own = part.children_by_field_name("redirect")
                own += part.children_by_field_name("argument")
                parts += own
                expanded += [child for child in part.children if child.type == "heredoc_body"]
                following += [
                    each for each in part.children if each not in own and "heredoc" not in each.type
                ]
                stdin = self._here_document(part)
            elif part.type == "herestring_redirect":
                expanded.append(part)
                stdin = _word(_text(part.named_children[-1]))
            elif part.type != "comment":
                words.append(part)
        words.sort(key=lambda node: node.start_byte)
        typed = sorted(
            [*words, *(target for _, target in targets)], key=lambda node: node.start_byte
        )
        self._end_at_line(typed)
        redirections = [
            Redirection(_word(_text(target)), operator.endswith(">>"), operator[0] in ">&1")
            for operator, target in targets
            if operator.lstrip("0123456789") in _WRITING and target.type != "process_substitution"
        ]
        nested = [node for node in (*typed, *expanded) if node.type != "file_redirect"]
        spelt = _words(self._source, words) if runs else ()
        return [
            Simple(spelt, redirections, stdin, self._statements(nested)),
            *self._chain(following),
        ]

    def _end_at_line(self, nodes: Sequence[Node]) -> None:
        for first, second in pairwise(nodes):
            if b"\n" in self._source[first.end_byte : second.start_byte + 1].replace(b"\\\n", b""):
                raise _RunOnError(first.end_byte)

    def _here_document(self, node: Node) -> str:
        """Return the text of a here-document.

        The parser ends a here-document at any line that starts with the delimiter, but a shell
        needs the delimiter alone on its line. Raise `UnreadableError` if the two would disagree.
        """
        parts = {child.type: child for child in node.children}
        end = parts["heredoc_end"]
        before = self._source[self._source.rfind(b"\n", 0, end.start_byte) + 1 : end.start_byte]
        indent = b"\t" if "<<-" in parts else b""
        if before.strip(indent) or self._source[end.end_byte : end.end_byte + 1].strip(b"\n)`"):
            raise UnreadableError
        return _text(parts["heredoc_body"]) if "heredoc_body" in parts else ""


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def _here_document_ended(source: bytes, root: Node) -> bytes:
    """Return the script with `next` in `cat <<EOF; next` moved to after the here-document.

    The parser fails on the original form. Only the first occurrence is rewritten.
    """
    for node in _descendants(root):
        found = node.type == "heredoc_start" and _AFTER_HERE_DOCUMENT.match(source, node.start_byte)
        if found:
            command, _, rest, document = found.groups()
            return b"".join(
                (source[: found.start()], command, document, b"\n", rest, source[found.end() :])
            )
    return source


def _comparisons_quoted(source: bytes, root: Node) -> bytes:
    """Return the script with quotes around each `==` or `=~` that is a command's argument.

    The parser would take it for an operator, as in `echo == Tests ==`.
    """
    if not _COMPARISON.search(source):
        return source
    misread = {
        child.start_byte
        for node in _descendants(root)
        if node.type in ("command", "ERROR")
        for child in node.children
        if child.type in ("==", "=~")
    }
    return _COMPARISON.sub(
        lambda found: b"'%s'" % found[0] if found.start() in misread else found[0], source
    )


def _descendants(root: Node) -> list[Node]:
    nodes = [root]
    for node in nodes:  # the loop appends to the list, and visits the new items too
        nodes += node.children
    return nodes


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _words(source: bytes, nodes: Sequence[Node]) -> Words:
    """Return the unquoted shell words that `nodes` cover in `source`.

    The parser leaves out backslash escapes that directly follow a closing quote, so each node's
    span is extended to include them.
    """
    spans = []
    for node in nodes:
        escapes = _ESCAPES.match(source, node.end_byte)
        spans.append((node.start_byte, escapes.end() if escapes else node.end_byte))
    return tuple(
        _word(source[start:end].decode(errors="replace"))
        for start, end in script_outline.joined(spans)
    )


def _word(text: str) -> str:
    """Remove a shell word's quotes and escapes, without expanding variables or globs.

    A word that starts with a quote is returned as a `Quoted`.
    """
    word = _QUOTED.sub(_unquoted, text) if _WORD.fullmatch(text) else text
    return Quoted(word) if text.startswith(("'", '"', "$'")) else word


def _unquoted(found: re.Match[str]) -> str:
    single, double, ansi, escaped = found.groups("")
    double = re.sub(r'\\(?:([$`"\\])|\n)', r"\1", double)
    ansi = re.sub(r"\\(.)", lambda escape: _ANSI_ESCAPES.get(escape[1], escape[0]), ansi)
    return single + double + ansi + escaped.strip("\n")
