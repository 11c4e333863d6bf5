"""Outline the line that `cmd /c` is given."""

import re

from budmem.guards.commands import Quoted
from budmem.guards.steps import Items, Redirection, Simple, UnreadableError

_CMD_TOKEN = re.compile(r'&&|\|\||[&|\n]|\d?>&\d|\d?>>?|<|(?:"[^"]*"?|\^.?|[^\s"^&|<>])+')
_OPERATORS = {"&&": "&&", "||": "||", "|": "|", "&": ";", "\n": ";"}


def parse(text: str) -> Items:
    items: list[Simple | str] = []
    words: list[str] = []
    redirections: list[Redirection] = []
    tokens = iter(_CMD_TOKEN.findall(f"{text}\n"))
    for token in tokens:
        if token in _OPERATORS:
            if words and words[0].lower() in ("rem", "if", "for"):
                # The rest of the line belongs to this keyword, and may never run.
                return items
            items += [Simple(tuple(words), redirections), _OPERATORS[token]]
            words, redirections = [], []
        elif re.fullmatch(r"\d?>>?|<", token):
            target = _word(next(tokens, ""))
            if token != "<":
                redirections.append(Redirection(target, ">>" in token, token[0] in ">1"))
        elif not re.fullmatch(r"\d?>&\d", token):
            words.append(_word(token if words else token.lstrip("@")))
    if words:  # a quote is not closed
        raise UnreadableError
    return items


def _word(token: str) -> str:
    word = re.sub(r'"([^"]*)"|\^(.)', lambda found: found[1] or found[2] or "", token)
    return Quoted(word) if token.startswith('"') else word
