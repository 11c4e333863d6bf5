"""Keep a title or a field's value plain text inside a line of markdown."""

import re

from budmem.text.globs import BRACES

_SPECIAL = r"[*\\]|(?<![^\W_])_|_(?![^\W_])|<(?=[\w!/?])|~(?=~)|\](?=\()"
_CODE = r"((?<!`)`[^`]+`(?!`))"
_ESCAPE = re.compile(
    rf"{_CODE}|(`|{_SPECIAL}|\[(?=(?i:promoted|superseded)\])|(?<!\S)#(?=#*$)|^[-:|](?= ))"
)
_ESCAPE_IN_PHRASE = re.compile(rf"{_CODE}|(`|;|{_SPECIAL})")
_PHRASE = re.compile(rf"(?:\\.|{_CODE}|[^;])+")
_UNESCAPE = re.compile(rf"{_CODE}|\\([!-/:-@\[-`{{-~])")
_NEEDS_CODE = re.compile(rf"""{_SPECIAL}|[,;，\[\]]|\{{(?![^{{}}]*\}})|^[#"']|["']$""")
_NAME_ITEM = re.compile(rf"\s*(?:`([^`]*)`|((?:{BRACES}|[^,;，])+))")


def escape(text: str) -> str:
    return _ESCAPE.sub(_with_backslash, text)


def _with_backslash(found: re.Match[str]) -> str:
    return found[1] or "\\" + found[2]


def unescape(text: str) -> str:
    return _UNESCAPE.sub(lambda found: found[1] or found[2], text) if "\\" in text else text


def join_items(items: tuple[str, ...]) -> str:
    return ", ".join(f"`{item}`" if _NEEDS_CODE.search(item) else item for item in items)


def split_items(text: str) -> tuple[str, ...]:
    """The items of `a, b`, `[a, b]`, `"a", "b"` or `#a #b`."""
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    if text.startswith("#"):
        text = text.replace(" #", ",")
    items = (
        code or unescape(plain.strip().strip("\"'").removeprefix("#"))
        for code, plain in _NAME_ITEM.findall(text)
    )
    return tuple(dict.fromkeys(filter(None, items)))


def join_phrases(phrases: tuple[str, ...]) -> str:
    return "; ".join(_ESCAPE_IN_PHRASE.sub(_with_backslash, each) for each in phrases)


def split_phrases(text: str) -> tuple[str, ...]:
    """Split a text at each semicolon that is neither escaped nor in a code span."""
    phrases = (unescape(found[0].strip()) for found in _PHRASE.finditer(text))
    return tuple(dict.fromkeys(filter(None, phrases)))
