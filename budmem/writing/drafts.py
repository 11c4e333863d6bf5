"""What a caller wants stored, and the checks and secret filter that each field passes."""

import logging
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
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
    Decision,
    Entry,
    Match,
    Shape,
    spell_category,
)
from budmem.errors import InvalidInputError, blaming
from budmem.guards import explanations, pattern_limits
from budmem.markdown.fields import unbracketed
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.recall.links import on_disk, split_link
from budmem.secrets.filter import SecretFilter
from budmem.store import Store
from budmem.text import date_formats
from budmem.text.globs import is_glob
from budmem.text.lines import tidy, with_lf

log = logging.getLogger(__name__)

_MAX_NAME = 200
_MAX_VALUE = 1000
# These hold only a date or a time, so they skip the secret filter.
_TIMES = ("date", "time", "stale")
_NEAR_MISS_RATIO = 0.8  # a name counts as mistyped if at most one letter in five differs


_LINE_START = (
    r"(?i)(?:(?:[-+*•]|\d{1,3}[.)])\s+)?"
    rf"(?:\[\s*({'|'.join(CATEGORIES)}|[a-z-]{{3,30}}(?=/[\w ,-]+\]))"
    r"\s*(?:/([^\[\]]*))?\](?!\():?\s*)?"
)


@dataclass(frozen=True)
class Draft:
    """A request to add `text` as an entry.

    `fields` sets attributes of the new entry, such as its category. Attributes that it leaves out
    are derived automatically.
    """

    text: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    force: bool = False  # add the text even if similar or conflicting entries exist
    merge: str | None = None  # the id of an entry to merge the text into
    supersedes: str | None = None  # the id of an entry to replace
    # The user asked for this, so it is allowed to remove or weaken the replaced entry's guards.
    by_user: bool = False
    keep_guards: bool = False  # copy the guards of the replaced entry to the new entry
    # For an import: similar entries that the importer already found.
    matches: tuple[Match, ...] = ()


def options_of(decision: Decision, entry_id: str) -> dict[str, Any]:
    """Translate the user's decision about a similar entry into arguments for `add` or `Draft`."""
    if decision == "keep both":
        return {"force": True}
    return {"merge" if decision == "merge" else "supersedes": entry_id}


def given(**fields: Any) -> dict[str, Any]:
    """Return the keyword arguments that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def accepted(
    store: Store, secrets: SecretFilter | None, fields: Mapping[str, Any], *, as_typed: bool = False
) -> dict[str, Any]:
    """Validate and normalise an entry's fields, redact their secrets, and return the result.

    An error message quotes a value only after the value has been through the secret filter.

    Set `as_typed` for fields that come from a file. An invalid guard pattern is then accepted, and
    left for `budmem check` to report.

    Pass None as `secrets` to skip redaction. Do so if the fields were redacted before. Also do so
    if they are already stored, since redacting would overwrite what somebody typed into the file.
    """
    result = {
        name: None if value is None else _checked(store, name, value, as_typed=as_typed)
        for name, value in fields.items()
    }
    if secrets:
        cleaned = secrets.clean_in(
            {name: value for name, value in result.items() if name not in _TIMES}
        )
        for name, value in cleaned.items():
            result[name] = tuple(dict.fromkeys(value)) if isinstance(value, tuple) else value
            if name in ("id", "supersedes") and value:
                # If the secret filter redacted part of an id, the id is now invalid.
                _CHECKS[name](value, name)
    if not as_typed:
        for name, *fault in pattern_limits.faults(result):
            with blaming(name):
                raise InvalidInputError(explanations.unfit(name, *fault))
    if "text" in result:
        _text(result["text"], "text")  # redacting can make the text too long
    return result


def _checked(store: Store, name: str, value: Any, *, as_typed: bool) -> Any:
    with blaming(name):
        if name in FIELDS and not as_typed and isinstance(value, str | list | tuple):
            value = unbracketed(value, FIELDS[name].shape)
        if name != "links":
            return _CHECKS[name](value, name)
        links = (link.replace("`", "") for link in _strings(value, name))
        return _limited([_link(store, link) for link in links if link.strip()], name)


def warn_of_missing_files(store: Store, entry: Entry) -> None:
    """Log a warning for each of an entry's links that points to a missing file.

    The link is kept, since the file may be created later. Personal entries are not checked, because
    their links may refer to any repository.
    """
    if not entry.is_of_project or store.personal:
        return
    for link in entry.links:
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
    text = with_lf(_string(value, name)).strip()
    if not text:
        raise InvalidInputError("The text is empty. Say what should be remembered.")
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise InvalidInputError(
            "The text is longer than the limit of 100 KB. Split it, or link to a file."
        )
    return text


def _line(value: object, name: str, limit: int = _MAX_NAME) -> str:
    line = " ".join(unicodedata.normalize("NFC", _string(value, name)).split())
    if not line:
        raise InvalidInputError(f"The {name} is empty.")
    if len(line) > limit:
        raise InvalidInputError(f"The {name} is longer than the limit of {limit:,} characters.")
    return line


def _category(value: object, name: str) -> str:
    return spell_category(_line(_line(value, name).strip("`\"'"), name))


def _strings(value: object, name: str) -> list[str]:
    """Validate a list of strings and return it. A single string becomes a one-item list."""
    if not isinstance(value, str | list | tuple):
        raise InvalidInputError(f"The {name} must be a list of texts.")
    items = [value] if isinstance(value, str) else value
    return [_string(item, f"item among the {name}") for item in items]


def _names(value: object, name: str, most: int = MAX_LIST) -> tuple[str, ...]:
    parts = ",".join(_strings(value, name)).replace("`", "").split(",")
    return _limited(
        [_line(part, f"name among the {name}") for part in parts if part.strip()], name, most
    )


def _limited(items: list[str], name: str, most: int = MAX_LIST) -> tuple[str, ...]:
    distinct = tuple(dict.fromkeys(items))
    if len(distinct) > most:
        raise InvalidInputError(f"There are {len(distinct):,} {name}, and the limit is {most}.")
    return distinct


def _cues(value: object, name: str) -> tuple[str, ...]:
    given = [item.strip() for item in _strings(value, "cues")]
    if not all(given):
        raise InvalidInputError(
            "A cue is empty. Name a task or a symptom. `budmem edit ID --clear when` removes all."
        )
    if any(len(cue.splitlines()) > 1 for cue in given):
        raise InvalidInputError("A cue has a line break. Give each cue on its own, as one line.")
    return _limited([_line(cue, "cue", MAX_CUE) for cue in given], "cues", MAX_CUES)


def _patterns(value: object, name: str) -> tuple[str, ...]:
    """Validate a list of guard patterns. Spaces within a pattern are significant, and are kept."""
    label = FIELDS[name].label
    given = [tidy(f"{item}.")[:-1] for item in _strings(value, f"patterns of {label}")]
    if not all(map(str.strip, given)):
        raise InvalidInputError(
            f"A pattern of {label} is empty. `budmem edit ID --clear {name}` removes all."
        )
    if any(CONTROLS.search(item) or len(f"{item}.".splitlines()) > 1 for item in given):
        raise InvalidInputError(
            f"A pattern of {label} has a line break or a control character. Give each as one line."
        )
    if sum(map(len, given)) > MAX_LIST * pattern_limits.MAX_LENGTH:
        raise InvalidInputError(
            f"A pattern of {label} is longer than the limit of"
            f" {pattern_limits.MAX_LENGTH} characters."
        )
    return _limited(
        [item if FIELDS[name].shape == "regexes" else item.strip() for item in given],
        f"patterns of {label}",
    )


def _link(store: Store, link: str) -> str:
    """Normalise a link to a path from the git root, with forward slashes.

    Raise if it is a URL or points outside the repository.
    """
    path = _line(link, "link", _MAX_VALUE).replace("\\", "/")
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
    return f"{relative}/" if path.endswith("/") and relative != "." else relative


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
        else date_formats.parse_day(_string(value, name)).isoformat()
    )


def _time(value: object, name: str) -> str:
    text = _string(value, name).strip()
    if not (re.fullmatch(date_formats.TIME, text) and (time := date_formats.parse_time(text))):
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
    "paths": _strings,  # `_checked` validates links itself, since that needs the store
    "ids": lambda value, name: tuple(_id(item, name) for item in _names(value, name)),
    "cues": _cues,
    "patterns": _patterns,
    "regexes": _patterns,
    "importance": _importance,
    "confidence": _confidence,
    "name": _line,
    "line": partial(_line, limit=_MAX_VALUE),
    "day": _day,
    "id": _id,
}
_CHECKS: Mapping[str, Callable[[object, str], Any]] = {
    name: _BY_SHAPE[each.shape] for name, each in FIELDS.items()
} | {
    "text": _text,
    "title": partial(_line, limit=MAX_TITLE),
    "section": partial(_line, limit=_MAX_VALUE),
    "time": _time,
    "repeats": partial(_names, most=MAX_REPEATS),
    "promoted": _flag,
    "superseded": _flag,
}


def warn_of_near_misses(corpus: Corpus, fields: Mapping[str, Any]) -> None:
    """Warn if a new category or service looks like a typo for an existing one.

    Labels for later entries are derived from the stored ones, so a typo would spread.
    """
    labels = [("service", name) for name in fields.get("services") or ()]
    if fields.get("category") not in (None, *CATEGORIES):
        labels.append(("category", fields["category"]))
    for kind, name in labels:
        known = corpus.derived(_known_labels)[kind]
        if name.lower() not in known:
            from difflib import get_close_matches

            for close in get_close_matches(name.lower(), known, 1, _NEAR_MISS_RATIO):
                log.warning(
                    "%s is a new %s, beside %s. `budmem edit` corrects a slip.",
                    name,
                    kind,
                    known[close],
                )


def _known_labels(corpus: Corpus) -> dict[str, dict[str, str]]:
    """Return a store's categories and services, each as a map from lower case to its spelling."""
    return {
        "category": {
            name.lower(): name for name in (*CATEGORIES, *queries.categories(corpus.index))
        },
        "service": {name.lower(): name for name in corpus.index.services()},
    }


def read_drafts(lines: Iterable[str]) -> list[Draft]:
    """Parse each non-blank line into a draft.

    A line may start with a list bullet or number, and then `[category]` or `[category/service]`.
    """
    drafts = []
    for line in filter(None, map(str.strip, lines)):
        start = re.match(_LINE_START, line)
        assert start
        fields = given(category=start[1], services=(start[2] or "").strip() or None)
        drafts.append(Draft(line[start.end() :], fields))
    return drafts
