"""An entry's fields: their labels, and how their values are written in markdown and read back."""

import ast
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from budmem.entry import (
    DEFAULT_IMPORTANCE,
    FIELDS,
    GUARD_FIELDS,
    ID_PATTERN,
    LISTS,
    Entry,
    Shape,
    code_span,
    spell_category,
)
from budmem.errors import InvalidInputError
from budmem.markdown.document import Document
from budmem.text.date_formats import parse_day
from budmem.text.globs import BRACES
from budmem.text.lazy_regex import lazy_regex

# The fields whose labels every release of budmem has recognised. Never add to this set. An existing
# entry's text may start with a line such as "Confirmed: it works", and adding that label here would
# turn the line into a field. log_entries.py accepts a newer label only where the line's position
# shows that it is a field.
BASIC_FIELDS = frozenset(
    {"category", "services", "tags", "importance", "confidence", "links", "source"}
    | {"kind", "scope", "supersedes", "stale", "date", "id"}
)

_NAMES = {
    label.lower(): name for name, field in FIELDS.items() for label in (field.label, *field.aliases)
}
_FIELD = lazy_regex(
    r"\s*(?:[-+*]\s+)?(\*\*|__|\*|_|)([^\W\d_][\w -]{0,30}?)\s?(?:\1\s?[:：]|[:：]\1)(.*)"
)
_MISSPELT_WATCH = lazy_regex(
    r"(?:watch|watche[sd]|require[sd]?) (?:in|file|path|edit|change|command|text|pattern|test)s?"
    r"|check(?:s|ed)? before"
)
_NEXT_FIELD = lazy_regex(rf"(?i) \*\*(?:{'|'.join(_NAMES)})(?:\*\*:|:\*\*) ")

# Matches a character that markdown would read as markup: emphasis, a backslash escape, an HTML tag,
# a strikethrough or a link.
_SPECIAL = r"[*\\]|(?<![^\W_])_|_(?![^\W_])|<(?=[\w!/?])|~(?=~)|\](?=\()"
_CODE = r"((?<!`)`[^`]+`(?!`))"
_ESCAPE = lazy_regex(
    rf"{_CODE}|(`|{_SPECIAL}|\[(?=(?i:promoted|superseded)\])|(?<!\S)#(?=#*$)|^[-:|](?= ))"
)
_ESCAPE_IN_PHRASE = lazy_regex(rf"{_CODE}|(`|;|{_SPECIAL})")
_PHRASE = lazy_regex(rf"(?:\\.|{_CODE}|[^;])+")
_UNESCAPE = lazy_regex(rf"{_CODE}|\\([!-/:-@\[-`{{-~])")
_NEEDS_CODE = lazy_regex(rf"""{_SPECIAL}|[,;，\[\]]|\{{(?![^{{}}]*\}})|^[#"']|["']$""")
_NAME_ITEM = lazy_regex(rf"\s*(?:`([^`]*)`|((?:{BRACES}|[^,;，])+))")
# The most characters in a field of patterns; enough for the maximum number of patterns at their
# maximum length.
_MAX_LENGTH = 30_000
_SPAN = lazy_regex(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)")
_PATTERN_ITEM = lazy_regex(rf"(?:{_SPAN.pattern}|\{{[^{{}}]*\}}|[^,;，])+")
_BETWEEN_SPANS = lazy_regex(r"[\s.]*(?:(?:and|or)\s*)?")
_BRACKETED = lazy_regex(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}")
_QUOTED = lazy_regex(r"[\"'“‘]([^\"'“”‘’]+)[\"'”’]")
_UNCLEAR = (
    "It is not clear where each pattern ends. Put each in backticks, with only commas between them."
)


def split_field(line: str) -> tuple[str | None, str] | None:
    """Split a `Label: value` line into the name of the `Entry` attribute and the raw value.

    The name is None for an unknown label. Return None if the line does not look like a field.
    """
    found = _FIELD.match(line)
    return (name_of(found[2]), found[3].strip()) if found else None


def name_of(label: str) -> str | None:
    """Return the attribute of an entry that a label stands for, if any."""
    return _NAMES.get(label.strip().lower().replace("-", " ").replace("forbidden", "forbid"))


def looks_like_guard(line: str) -> bool:
    """Whether a line looks like an attempt at a guard field, perhaps with a misspelt label.

    Ordinary prose such as "**Watch out**: ..." does not count.
    """
    found = _FIELD.match(line)
    if not found or not found[1]:
        return False
    label, value = found[2].lower().replace("_", " "), found[3].strip()
    return label.startswith("forbid ") or bool(
        _MISSPELT_WATCH.fullmatch(label) and value.startswith("`")
    )


def read_value(name: str, text: str) -> Any:
    """Parse `text` as the value of the field `name`. Raise InvalidInputError if it is invalid."""
    if _NEXT_FIELD.search(text, text.rfind("`") + 1):
        raise InvalidInputError("Each field needs a line of its own.")
    try:
        return _READERS.get(FIELDS[name].shape, unescape)(text)
    except InvalidInputError:
        # These two fields hold globs that limit a guard to certain files. If an invalid value were
        # ignored, the guard would apply to every file. So keep the whole text as one glob, which in
        # practice matches no file.
        if name in ("forbid_in", "watch_in"):
            return (text,)
        raise


def read_field(document: Document, line: int, name: str, raws: Sequence[str]) -> Any:
    """Parse a field's value from `raws`, which has one string for each line or list item.

    If the value is invalid, record a problem in `document` and return None. There are two
    exceptions. An invalid `id` returns None without recording a problem. An invalid `watch_texts`
    (a guard's regexes) records the problem, but returns the raw strings.
    """
    try:
        values = [read_value(name, raw) for raw in raws]
    except InvalidInputError as error:
        # `watch_texts` holds regexes that narrow a guard: the agent is questioned only if it adds a
        # line that matches one. If an invalid value were ignored, the agent would be questioned
        # about every change to the guard's files. So use the raw text as the regex.
        if name == "watch_texts":
            document.note(line, f"{error} The line is read as one pattern.")
            return tuple(raws)
        if name != "id":  # an invalid id needs no warning, since an id is derived from the text
            document.note(line, f"{error} The field is ignored.")
        return None
    return values[0] if len(values) == 1 else tuple(dict.fromkeys(chain(*values)))


def spell_value(entry: Entry, name: str) -> str:
    """Format an entry's field for markdown. Return "" if it is unset or has its default value."""
    value = getattr(entry, name)
    if value is None or (name == "importance" and value == DEFAULT_IMPORTANCE):
        return ""
    if FIELDS[name].shape == "cues":
        return "; ".join(_ESCAPE_IN_PHRASE.sub(_with_backslash, cue) for cue in value)
    if name in GUARD_FIELDS:
        return ", ".join(map(code_span, value))
    if isinstance(value, tuple):
        return ", ".join(f"`{item}`" if _NEEDS_CODE.search(item) else item for item in value)
    return escape(str(value))


def _importance(text: str) -> int:
    if not (found := re.fullmatch(r"([1-5])(?:\.0|\s?/\s?5)?", text)):
        raise InvalidInputError("Importance must be 1 to 5.")
    return int(found[1])


def _confidence(text: str) -> float:
    found = re.fullmatch(r"(\d{0,3}[.,]?\d+(?:e-\d+)?)\s?(%?)", text[:40])
    value = float(found[1].replace(",", ".")) / (100 if found[2] else 1) if found else -1
    if not 0 <= value <= 1:
        raise InvalidInputError("Confidence must be 0 to 1.")
    return value


def _id(text: str) -> str:
    if not re.fullmatch(ID_PATTERN, spelled := text.strip("`").lower()):
        raise InvalidInputError("An Id has only letters, digits and hyphens.")
    return spelled


def _day(text: str) -> str:
    # Reject relative dates such as "yesterday", whose meaning would change from day to day.
    if not re.search(r"\d{4}|\d/\d", text):
        raise InvalidInputError("This is not a date. Write it as YYYY-MM-DD.")
    return parse_day(text).isoformat()


def escape(text: str) -> str:
    """Backslash-escape whatever markdown or budmem would read as markup, except in code spans."""
    return _ESCAPE.sub(_with_backslash, text)


def _with_backslash(found: re.Match[str]) -> str:
    return found[1] or "\\" + found[2]


def unescape(text: str) -> str:
    return _UNESCAPE.sub(lambda found: found[1] or found[2], text) if "\\" in text else text


def split_items(text: str) -> tuple[str, ...]:
    """Split a list of names, spelt `a, b`, `[a, b]`, `"a", "b"` or `#a #b`."""
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    if text.startswith("#"):
        text = text.replace(" #", ",")
    items = (
        code or unescape(plain.strip().strip("\"'").removeprefix("#"))
        for code, plain in _NAME_ITEM.findall(text)
    )
    return tuple(dict.fromkeys(filter(None, items)))


def split_phrases(text: str) -> tuple[str, ...]:
    """Split a text at each semicolon that is neither escaped nor in a code span."""
    phrases = (unescape(found[0].strip()) for found in _PHRASE.finditer(text))
    return tuple(dict.fromkeys(filter(None, phrases)))


def split_patterns(text: str) -> tuple[str, ...]:
    """Split a field's value into its command or glob patterns.

    The value is a comma-separated list of code spans or plain text, or a list like `["a", "b"]`.
    """
    items = _pattern_items(text)
    if (listed := _bracketed_strings(text)) is not None:
        return tuple(dict.fromkeys(filter(str.strip, listed)))
    patterns = []
    for item in items:
        patterns += _spans(item) or [_bare(item)]
    return tuple(dict.fromkeys(filter(str.strip, patterns)))


def split_regexes(text: str) -> tuple[str, ...]:
    """Split a field's value into regexes, each of which is in backticks.

    A value without backticks is a single regex, even if it has a comma, as `a{1,3}` does. Raise
    InvalidInputError if it is unclear where each regex ends, as in "foo, bar" without backticks.
    """
    coded = [bool(_SPAN.search(item)) for item in _pattern_items(text)]
    if coded and all(coded):
        return split_patterns(text)
    if any(coded) or ", " in _BRACKETED.sub("", text):
        raise InvalidInputError(_UNCLEAR)
    return (text,) if text else ()


def _pattern_items(text: str) -> list[str]:
    if len(text) > _MAX_LENGTH:
        raise InvalidInputError(
            f"The patterns are longer than the limit of {_MAX_LENGTH:,} characters."
        )
    return [item for found in _PATTERN_ITEM.finditer(text) if (item := found[0].strip())]


def _spans(item: str) -> list[str]:
    """Return the contents of the code spans in one item of a list of patterns.

    Raise InvalidInputError if there are words around them other than "and" or "or". In "`pip` (use
    `uv`)", for example, the second span is a replacement and must not become a pattern.
    """
    parts = _SPAN.split(item)
    if parts[1:] and not all(map(_BETWEEN_SPANS.fullmatch, parts[::3])):
        raise InvalidInputError(_UNCLEAR)
    return [code[1:-1] if code[0] == code[-1] == " " else code for code in parts[2::3]]


def _bare(item: str) -> str:
    """Parse a pattern that is not in backticks, dropping any quotes around it.

    Raise InvalidInputError if it contains a stray backtick.
    """
    if "`" in item:
        raise InvalidInputError(_UNCLEAR)
    return unescape(quoted[1] if (quoted := _QUOTED.fullmatch(item)) else item)


def unbracketed(given: str | Iterable[Any], shape: Shape) -> Any:
    """Flatten a list argument in which an item is itself a list in a string, like `'["a", "b"]'`.

    Agents and people often pass lists that way. The unquoted form `[a, b]` is expanded only for
    names and ids, because in a glob or a pattern, brackets are a character class.
    """
    if shape not in LISTS or shape == "regexes":
        return given
    return [
        item
        for each in ([given] if isinstance(given, str) else given)
        for item in _given_items(each, shape)
    ]


def _given_items(given: Any, shape: Shape) -> Iterable[Any]:
    text = given.strip() if isinstance(given, str) else ""
    if not (text.startswith("[") and text.endswith("]")):
        return [given]
    if (listed := _bracketed_strings(text)) is not None:
        return listed
    return split_items(text) if shape in ("names", "ids") else [given]


def _bracketed_strings(text: str) -> list[str] | None:
    """Return the items of `["a", "b"]`, or None if the text is no such list."""
    if text.startswith("["):
        for read in (json.loads, ast.literal_eval):  # literal_eval also accepts single quotes
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                items = read(text)
                if all(isinstance(item, str) for item in items):
                    return list(items)
    return None


_READERS: Mapping[Shape, Callable[[str], Any]] = {
    "category": lambda text: spell_category(unescape(text).strip("`\"'")),
    "names": split_items,
    "paths": split_items,
    "ids": lambda text: split_items(text.lower()),
    "cues": split_phrases,
    "patterns": split_patterns,
    "regexes": split_regexes,
    "importance": _importance,
    "confidence": _confidence,
    "day": _day,
    "id": _id,
}
