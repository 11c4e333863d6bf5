"""Outline a PowerShell script."""

import re
from functools import cache

import tree_sitter_powershell
from tree_sitter import Language, Node, Parser

from budmem.guards import powershell_mask, syntax_trees
from budmem.guards.options import Quoted
from budmem.guards.steps import Block, Choice, Items, Redirection, Simple, UnreadableError

_QUOTED = re.compile(powershell_mask.QUOTED, re.DOTALL | re.MULTILINE)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_REDIRECTION = re.compile(r"([\d*]?)(>>?)(.*)", re.DOTALL)
_TESTS_SUCCESS = re.compile(r"\$\?|\$lastexitcode\s+-eq\s+0", re.IGNORECASE)
_RUN_LATER = ("function_statement", "script_block_expression", "class_statement", "trap_statement")
_TRY_CLAUSES = ("try_statement", "finally_clause")


def parse(text: str) -> Items:
    source = f"{text}\n".encode()
    masked = powershell_mask.masked(source)
    if not masked.strip():
        return []
    root = syntax_trees.tree_of(_parser(), masked)
    if root.has_error:
        raise UnreadableError
    return _Outline(source).items(root)


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_powershell.language()))


class _Outline:
    """Turns the tree of a masked script into steps, with the words of the script itself."""

    def __init__(self, source: bytes) -> None:
        self._source = source

    def items(self, node: Node) -> Items:
        if node.type == "statement_list":
            return self._statements(node)
        if node.type == "pipeline_chain":
            return self._pipe(node)
        if node.type == "pipeline_chain_tail":
            return [self._text(node)]
        if node.type == "flow_control_statement" and node.children[0].type == "exit":
            return [Simple(tuple(self._text(node).lower().split()))]
        children = node.named_children
        if node.type in ("program", "pipeline"):
            return [item for child in children for item in self.items(child)]
        if node.type == "if_statement":
            return [self._choice(node, [])]
        within = [item for child in children for item in (*self.items(child), ";")]
        if not any(item != ";" for item in within):
            return []
        if node.type in _RUN_LATER:
            return [Block([Choice([], within)], keeps_folder=True)]
        is_tried = node.parent is not None and node.parent.type in _TRY_CLAUSES
        if node.type == "catch_clause" or (node.type == "statement_block" and not is_tried):
            return [Choice([], within)]
        return [Block(within, hides_status=True)]

    def _statements(self, node: Node) -> Items:
        statements: list[Items] = []
        for child in node.named_children:
            condition = (
                child.child_by_field_name("condition") if child.type == "if_statement" else None
            )
            if statements and condition and _TESTS_SUCCESS.fullmatch(self._text(condition).strip()):
                # Windows PowerShell has no `&&`, so it chains commands with `a; if ($?) { b }`.
                statements.append([self._choice(child, statements.pop())])
            elif child.type != "empty_statement":
                statements.append(self.items(child))
            elif statements and self._text(child) == "&":
                statements.append([Block([*statements.pop(), "&"])])
        return [item for statement in statements for item in (*statement, ";")]

    def _choice(self, node: Node, tested: Items) -> Choice:
        condition, block, *others = node.named_children
        then = [item for child in block.named_children for item in self.items(child)]
        otherwise = [item for child in others for item in (*self.items(child), ";")]
        # A condition tests a value, and not whether its commands succeeded.
        return Choice(tested or [Block(self.items(condition), hides_status=True)], then, otherwise)

    def _pipe(self, node: Node) -> Items:
        items: list[Simple | str] = []
        for child in node.named_children:
            if child.type == "command":
                items += [self._command(child), "|"]
            else:  # an expression. What it gives to the pipe is known only if it is a string.
                text = self._text(child)
                stdin = _word(text) if _QUOTED.fullmatch(text) else None
                items += [Simple(stdin=stdin, substitutions=self.items(child)), "|"]
        return items

    def _command(self, node: Node) -> Simple:
        parts, pipe = [], node.prev_sibling
        if pipe and self._text(pipe) != "|":  # it masks a redirection
            parts.append(pipe)
        for child in node.named_children:
            if child.type == "command_elements":
                parts += child.named_children
            elif child.type != "command_invokation_operator":  # `&` and `.`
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
            for start, end in syntax_trees.joined(spans)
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
    """Remove a word's quotes. What PowerShell would expand stays as it is written."""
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
