"""What a caller wants stored, and the checks and the secret filter that each of its fields passes."""

import logging
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from budmem.entry import (
    CATEGORIES,
    CONTROLS,
    FIELDS,
    ID_PATTERN,
    MAX_CUE,
    MAX_CUES,
    MAX_LIST,
    MAX_REPEATS,
    MAX_TEXT_BYTES,
    MAX_TITLE,
    Entry,
    Match,
    Shape,
    spell_category,
)
from budmem.errors import InvalidInputError, blaming
from budmem.guards import patterns, wording
from budmem.markdown.given_lists import unbracketed
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.recall.links import on_disk, split_link
from budmem.secrets.filter import SecretFilter
from budmem.store import Store
from budmem.text import dates
from budmem.text.globs import is_glob
from budmem.text.lines import BOM, tidy

log = logging.getLogger(__name__)

_MAX_NAME = 200
_MAX_VALUE = 1000
_TIMES = ("date", "time", "stale")


_ALIKE = 0.8  # one letter in five

_BULLET = re.compile(r"(?:[-+*•]|\d{1,3}[.)])\s+")
_LABEL = re.compile(
    rf"(?i)\[\s*({'|'.join(CATEGORIES)}|[a-z-]{{3,30}}(?=/[\w ,-]+\]))\s*(?:/([^\[\]]*))?\](?!\():?\s*"
)


@dataclass(frozen=True)
class Draft:
    """A text to add. `fields` sets attributes of its entry; what it leaves out is derived."""

    text: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    force: bool = False  # keep it beside similar and conflicting entries
    merge: str | None = None  # the id of an entry to fold it into
    supersedes: str | None = None  # the id of an entry that it replaces
    by_user: bool = False  # so it may end the guards of the entry that it replaces
    keep_guards: bool = False  # it takes over the guards of the entry that it replaces
    matches: tuple[
        Match, ...
    ] = ()  # what it resembles by a bridge's own rules; only an import looks at these


def given(**fields: Any) -> dict[str, Any]:
    """The fields that a caller did set."""
    return {name: value for name, value in fields.items() if value is not None}


def accepted(
    store: Store, secrets: SecretFilter | None, fields: Mapping[str, Any], *, as_typed: bool = False
) -> dict[str, Any]:
    """Fields as they may be written. No error repeats a value that has not been filtered by then.

    With `as_typed`, they come from a file, where a pattern that is unfit is left for `check` to report. Without
    `secrets`, they are in the store already, or have been filtered: redacting them now would destroy what was typed.
    """
    result = {}
    for name, value in fields.items():
        if value is not None:
            with blaming(name):
                if name in FIELDS and not as_typed and isinstance(value, str | list | tuple):
                    value = unbracketed(value, FIELDS[name].shape)
                value = _CHECKS[name](value, name)
                if name == "links":
                    value = _limited([_link(store, path) for path in value], name)
        result[name] = value
    if secrets:
        cleaned = secrets.clean_in(
            {name: value for name, value in result.items() if name not in _TIMES}
        )
        for name, value in cleaned.items():
            result[name] = tuple(dict.fromkeys(value)) if isinstance(value, tuple) else value
            if name in ("id", "supersedes") and value:
                _CHECKS[name](value, name)  # a redacted id is no id
    for name, *fault in () if as_typed else patterns.faults(result):
        with blaming(name):
            raise InvalidInputError(wording.unfit(name, *fault))
    if "text" in result:
        _text(result["text"], "text")  # redacting can lengthen it
    return result


def warn_of_missing_files(store: Store, entry: Entry) -> None:
    """A link to nothing is kept, since its file may be yet to come. A personal entry's links are to any repository."""
    for link in entry.links if entry.origin == "project" and not store.personal else ():
        path = split_link(link)[0]
        if not (is_glob(path) or on_disk(store, path) or on_disk(store, path.partition("#")[0])):
            log.warning("There is no file %s in %s. The link is kept.", path, store.base)


def _string(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise InvalidInputError(f"The {name} must be text.")
    if "\0" in value:
        raise InvalidInputError(
            f"The {name} has a NUL byte, so it is not UTF-8 text as people write it."
        )
    if re.search("[\ud800-\udfff]", value):
        raise InvalidInputError(f"The {name} is not UTF-8 text.")
    return value


def _text(value: object, name: str) -> str:
    text = _string(value, name).removeprefix(BOM).replace("\r\n", "\n").replace("\r", "\n").strip()
    if not text:
        raise InvalidInputError("The text is empty. Say what should be remembered.")
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise InvalidInputError(
            "The text is longer than the limit of 100 KB. Split it, or link to a file."
        )
    return text


def _line(limit: int) -> Callable[[object, str], str]:
    def check(value: object, name: str) -> str:
        line = " ".join(unicodedata.normalize("NFC", _string(value, name)).split())
        if not line:
            raise InvalidInputError(f"The {name} is empty.")
        if len(line) > limit:
            raise InvalidInputError(f"The {name} is longer than the limit of {limit:,} characters.")
        return line

    return check


def _category(value: object, name: str) -> str:
    category = _line(_MAX_NAME)(value, name).strip("`\"' ")
    if not category:
        raise InvalidInputError(f"The {name} is empty.")
    return spell_category(category)


def _strings(value: object, subject: str, item_name: str) -> list[str]:
    """One text stands for a list of it."""
    if not isinstance(value, str | list | tuple):
        raise InvalidInputError(f"{subject} must be a list of texts.")
    return [_string(item, item_name) for item in ([value] if isinstance(value, str) else value)]


def _items(value: object, name: str) -> list[str]:
    return [item.replace("`", "") for item in _strings(value, f"The {name}", name)]


def _names(value: object, name: str, most: int = MAX_LIST) -> tuple[str, ...]:
    parts = (part for item in _items(value, name) for part in item.split(",") if part.strip())
    return _limited(
        [_line(_MAX_NAME)(part, f"name among the {name}") for part in parts], name, most
    )


def _limited(items: list[str], name: str, most: int = MAX_LIST) -> tuple[str, ...]:
    distinct = tuple(dict.fromkeys(items))
    if len(distinct) > most:
        raise InvalidInputError(f"There are {len(distinct):,} {name}, and the limit is {most}.")
    return distinct


def _cues(value: object, name: str) -> tuple[str, ...]:
    given = [item.strip() for item in _strings(value, "The cues", "cue")]
    if not all(given):
        raise InvalidInputError(
            "A cue is empty. Name a task or a symptom. `budmem edit ID --clear when` removes all."
        )
    if any(len(cue.splitlines()) > 1 for cue in given):
        raise InvalidInputError("A cue has a line break. Give each cue on its own, as one line.")
    return _limited([_line(MAX_CUE)(cue, "cue") for cue in given], "cues", MAX_CUES)


def _patterns(value: object, name: str) -> tuple[str, ...]:
    """To the letter, since a space may be part of one."""
    label = FIELDS[name].label
    given = [tidy(f"{item}.")[:-1] for item in _strings(value, label, "pattern")]
    if not all(map(str.strip, given)):
        raise InvalidInputError(
            f"A pattern of {label} is empty. `budmem edit ID --clear {name}` removes all."
        )
    if any(CONTROLS.search(item) or len(f"{item}.".splitlines()) > 1 for item in given):
        raise InvalidInputError(
            f"A pattern of {label} has a line break or a control character. Give each as one line."
        )
    if sum(map(len, given)) > MAX_LIST * patterns.MAX_LENGTH:
        raise InvalidInputError(
            f"A pattern of {label} is longer than the limit of {patterns.MAX_LENGTH} characters."
        )
    return _limited(
        [item if FIELDS[name].shape == "regexes" else item.strip() for item in given],
        f"patterns of {label}",
    )


def _paths(value: object, name: str) -> list[str]:
    return [_line(_MAX_VALUE)(item, "link") for item in _items(value, name) if item.strip()]


def _link(store: Store, link: str) -> str:
    """A link as it is written: from the git root, with `/`."""
    path = link.replace("\\", "/")
    if "://" in path:
        raise InvalidInputError(
            "A link is a file, a folder or a glob in the repository. Put a URL in the text."
        )
    relative = os.path.normpath(path).replace(os.sep, "/")
    if os.path.isabs(path):
        real = Path(os.path.realpath(path))
        relative = (
            real.relative_to(store.base).as_posix() if real.is_relative_to(store.base) else ".."
        )
    if relative.split("/")[0] in ("..", "~", "") or re.match(r"[A-Za-z]:/", relative):
        raise InvalidInputError(
            "A link must stay inside the repository. Give its path from the git root."
        )
    return relative + "/" * (path.endswith("/") and relative != ".")


def _importance(value: object, name: str) -> int:
    if type(value) is not int or not 1 <= value <= 5:
        raise InvalidInputError("The importance must be a whole number from 1 to 5.")
    return value


def _confidence(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise InvalidInputError("The confidence must be a number from 0 to 1.")
    return round(float(value), 4)


def _day(value: object, name: str) -> str:
    return (
        value.isoformat()[:10]
        if isinstance(value, date)
        else dates.parse_day(_string(value, name)).isoformat()
    )


def _time(value: object, name: str) -> str:
    text = _string(value, name).strip()
    if not (re.fullmatch(dates.TIME, text) and (time := dates.parse_time(text))):
        raise InvalidInputError("The time must be HH:MM.")
    return time


def _id(value: object, name: str) -> str:
    if not re.fullmatch(ID_PATTERN, entry_id := _string(value, name).lower()):
        raise InvalidInputError("An id has only letters, digits and hyphens, 64 at most.")
    return entry_id


def _flag(value: object, name: str) -> bool:
    if not isinstance(value, bool):
        raise InvalidInputError(f"`{name}` must be true or false.")
    return value


_BY_SHAPE: Mapping[Shape, Callable[[object, str], Any]] = {
    "category": _category,
    "names": _names,
    "paths": _paths,
    "ids": lambda value, name: tuple(_id(item, name) for item in _names(value, name)),
    "cues": _cues,
    "patterns": _patterns,
    "regexes": _patterns,
    "importance": _importance,
    "confidence": _confidence,
    "name": _line(_MAX_NAME),
    "line": _line(_MAX_VALUE),
    "day": _day,
    "id": _id,
}
_CHECKS: Mapping[str, Callable[[object, str], Any]] = {
    name: _BY_SHAPE[each.shape] for name, each in FIELDS.items()
} | {
    "text": _text,
    "title": _line(MAX_TITLE),
    "section": _line(_MAX_VALUE),
    "time": _time,
    "repeats": partial(_names, most=MAX_REPEATS),
    "promoted": _flag,
    "superseded": _flag,
}


def warn_of_near_misses(corpus: Corpus, fields: Mapping[str, Any]) -> None:
    """Point out a mistyped category or service. Later entries would be given it too, since labels are learnt."""
    if (category := fields.get("category")) and category not in CATEGORIES:
        _compare("category", category, [*CATEGORIES, *queries.categories(corpus.index)])
    known = corpus.index.services() if fields.get("services") else []
    for service in fields.get("services") or ():
        _compare("service", service, known)


def _compare(field: str, name: str, known: Collection[str]) -> None:
    spellings = {each.lower(): each for each in known}
    if name.lower() not in spellings:
        from difflib import get_close_matches

        for close in get_close_matches(name.lower(), spellings, 1, _ALIKE):
            log.warning(
                "%s is a new %s, beside %s. `budmem edit` corrects a slip.",
                name,
                field,
                spellings[close],
            )


def read_drafts(lines: Iterable[str]) -> list[Draft]:
    """One learning a line. Each may start with a list marker, then `[category]` or `[category/service]`."""
    return [_draft(line.strip()) for line in lines if line.strip()]


def _draft(line: str) -> Draft:
    line = line[bullet.end() :] if (bullet := _BULLET.match(line)) else line
    label = _LABEL.match(line)
    if not label:
        return Draft(line)
    return Draft(
        line[label.end() :], given(category=label[1], services=(label[2] or "").strip() or None)
    )
