"""A work event as an agent reports it, and whether it matters enough to keep."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

from budmem.entry import MAX_LIST, MAX_TITLE
from budmem.errors import InvalidInputError

EVENT_TYPES = ("task", "bugfix", "decision", "review", "preference")
FINISHED = ("completed", "resolved", "merged")
STATUSES = ("in_progress", *FINISHED, "ignored")
MEMORY_STATUSES = ("active", "stale", "archived")

MAX_SUMMARY = 4000
MAX_CONTENT = 20_000
MAX_FILES = 10_000
MAX_REFERENCE = 1000
# So that whatever is accepted here fits the fields of an entry.
_MAX_NAME = 200
_MAX_SCOPE_PART = 300

_THRESHOLDS = {"decision": 2.25, "preference": 2.25, "bugfix": 2.5, "review": 2.5}
_LASTING_WORDING = re.compile(
    r"(?i)\b(?:(?:bug|hot)?fix(?:e[sd])?|resolve[sd]?|solved|root[- ]cause[sd]?|workaround"
    r"|decid(?:e[sd]?)"
    r"|chose|chosen|agreed|adopt(?:s|ed)?|settled on|always|never|must|prefer(?:s|red)?"
    r"|from now on)\b"
)
# These nouns also name things that one can merely look at, such as a folder of rules.
_LASTING_NOUNS = re.compile(
    r"(?i)\b(?:decisions?|preferences?|conventions?|rules?|polic(?:y|ies))\b"
)
_DENIAL = re.compile(
    r"(?i)(?:\b(?:no|not|nothing|without)|n't) (?:(?:yet|been|is|was|a|any) ){0,3}\w+"
)
_EXPLORING_WORDING = re.compile(
    r"(?i)\b(?:explor(?:e[sd]?|ing|ation|atory)|investigat(?:e[sd]?|ing|ion)"
    r"|look(?:s|ed|ing)? (?:at|into|around|through)"
    r"|brows(?:e[sd]?|ing)|skim(?:med|ming)?|pok(?:ed?|ing) around|read(?:ing)? through"
    r"|experiment(?:ed|ing)"
    r"|inspect(?:ed|ing)|research(?:ed|ing)|brainstorm\w*|tr(?:ied|ying) out|wip)\b"
)


@dataclass(frozen=True)
class Link:
    path: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


@dataclass(frozen=True)
class Scope:
    project_path: str | None = None
    branch_name: str | None = None
    topic: str | None = None
    feature: str | None = None


@dataclass(frozen=True, kw_only=True)
class Event:
    """The fields as given: None is unset, and `importance` runs from 0 to 100."""

    event_type: str
    status: str
    title: str
    summary: str | None = None
    content: str | None = None
    kind: str | None = None
    importance: float | None = None
    confidence: float | None = None
    files_changed: int = 0
    has_tests: bool = False
    tags: tuple[str, ...] = ()
    links: tuple[Link, ...] = ()
    when: tuple[object, ...] = ()  # checked as an entry's are
    scope: Scope = Scope()
    source_ref: str | None = None
    memory_status: str = "active"


@dataclass(frozen=True)
class Assessment:
    """What an event is worth. `kind`, `importance` (1 to 5) and `confidence` are for its entry."""

    signal: float
    threshold: float
    kind: str
    importance: int
    confidence: float

    @property
    def matters(self) -> bool:
        return self.signal >= self.threshold


def assess(event: Event) -> Assessment:
    wording = "\n".join(filter(None, (event.title, event.summary, event.content)))
    asserted, explores = _DENIAL.sub("", wording), bool(_EXPLORING_WORDING.search(wording))
    lasting = bool(
        _LASTING_WORDING.search(asserted) or (_LASTING_NOUNS.search(asserted) and not explores)
    )
    penalty = 1.5 if explores and not lasting else 0.0
    # Rounded, so that float error cannot move a sum across a threshold or a step of importance.
    signal = round(max(0.0, _evidence(event) + (1 if lasting else 0) - penalty), 6)
    threshold = _THRESHOLDS.get(event.event_type, 2.75 if event.status in FINISHED else 3.0)
    importance = min(95, 20 * signal) if event.importance is None else event.importance
    confidence = round(min(0.95, 0.45 + 0.1 * signal), 6)
    return Assessment(
        signal=signal,
        threshold=threshold + penalty / 2,
        kind=event.kind or ("preference" if event.event_type == "preference" else "knowledge"),
        importance=max(1, math.ceil(importance / 20)),
        confidence=confidence if event.confidence is None else event.confidence,
    )


def _evidence(event: Event) -> float:
    is_task, finished = event.event_type == "task", event.status in FINISHED
    return (
        (0 if is_task else 2)
        + (1.5 if finished else 0)
        + (0.75 if finished and is_task else 0)
        + (event.importance or 0) / 50
        + min(1.5, 0.2 * event.files_changed)
        + (0.75 if event.has_tests else 0)
        + min(1.0, 0.2 * len(event.tags))
    )


def read_event(text: str) -> Event:
    """The event in a JSON text."""
    try:
        data = json.loads(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise InvalidInputError(f"The event is not valid JSON: {error}.") from None
    except (ValueError, RecursionError):
        raise InvalidInputError(
            "The event is nested too deeply, or holds a number that is too long."
        ) from None
    return parse_event(data)


def parse_event(data: object) -> Event:
    """Check decoded JSON, in which null means unset.

    An error names the field but not its value, which may be a secret.
    """
    given = _object(data, "The event", Event)
    event = Event(
        event_type=_choice(given.get("event_type"), "event_type", EVENT_TYPES),
        status=_choice(given.get("status", "completed"), "status", STATUSES),
        title=_required(given.get("title"), "title", MAX_TITLE),
        summary=_text(given.get("summary"), "summary", MAX_SUMMARY),
        content=_text(given.get("content"), "content", MAX_CONTENT),
        kind=_text(given.get("kind"), "kind", _MAX_NAME),
        importance=_number(given.get("importance"), "importance", 0, 100),
        confidence=_number(given.get("confidence"), "confidence", 0, 1),
        files_changed=_whole(given.get("files_changed"), "files_changed", 0, MAX_FILES) or 0,
        has_tests=_flag(given.get("has_tests", False), "has_tests"),
        tags=_tags(given.get("tags", ())),
        links=tuple(
            _link(link, f"links[{n}]")
            for n, link in enumerate(_list(given.get("links", ()), "links"))
        ),
        when=tuple(_list(given.get("when", ()), "when")),
        scope=_scope(given.get("scope", {})),
        source_ref=_text(given.get("source_ref"), "source_ref", MAX_REFERENCE),
        memory_status=_choice(
            given.get("memory_status", "active"), "memory_status", MEMORY_STATUSES
        ),
    )
    if not (event.summary or event.content):
        raise InvalidInputError("The event needs a `summary` or `content`.")
    return event


def _object(value: object, name: str, shape: type[Event | Link | Scope]) -> dict[str, object]:
    known = [field.name for field in fields(shape)]
    if not isinstance(value, Mapping):
        raise InvalidInputError(
            f"{name} must be a JSON object with fields among {', '.join(known)}."
        )
    for key in value:
        if key not in known:
            shown = f" `{key}`" if re.fullmatch(r"[A-Za-z_-]{1,24}", str(key)) else ""
            raise InvalidInputError(
                f"{name} has an unknown field{shown}. Its fields are {', '.join(known)}."
            )
    return {key: item for key, item in value.items() if item is not None}


def _choice(value: object, name: str, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InvalidInputError(f"`{name}` must be one of {', '.join(choices)}.")
    return value


def _text(value: object, name: str, limit: int) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise InvalidInputError(f"`{name}` must be a string.")
    if len(value.strip()) > limit:
        raise InvalidInputError(
            f"`{name}` has {len(value.strip()):,} characters; the limit is {limit:,}."
        )
    if re.search("[\0\ud800-\udfff]", value):
        raise InvalidInputError(
            f"`{name}` holds a NUL or half of a surrogate pair, which is not text."
        )
    return value.strip() or None


def _required(value: object, name: str, limit: int) -> str:
    if text := _text(value, name, limit):
        return text
    raise InvalidInputError(f"`{name}` is required, and takes 1 to {limit:,} characters.")


def _number(value: object, name: str, low: int, high: int) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise InvalidInputError(f"`{name}` must be a number from {low} to {high:,}.")
    return value


def _whole(value: object, name: str, low: int, high: int) -> int | None:
    number = _number(value, name, low, high)
    if number is not None and number % 1:
        raise InvalidInputError(f"`{name}` must be a whole number.")
    return None if number is None else int(number)


def _flag(value: object, name: str) -> bool:
    if not isinstance(value, bool):
        raise InvalidInputError(f"`{name}` must be true or false.")
    return value


def _list(value: object, name: str) -> Sequence[object]:
    if not isinstance(value, list | tuple) or len(value) > MAX_LIST:
        raise InvalidInputError(f"`{name}` must be a list of at most {MAX_LIST} items.")
    return value


def _tags(value: object) -> tuple[str, ...]:
    tags = (_text(tag, f"tags[{n}]", _MAX_NAME) for n, tag in enumerate(_list(value, "tags")))
    return tuple(dict.fromkeys(filter(None, tags)))


def _link(value: object, name: str) -> Link:
    given = _object(value, f"`{name}`", Link)
    path = _required(given.get("path"), f"{name}.path", MAX_REFERENCE)
    return Link(path, _whole(given.get("line"), f"{name}.line", 1, 1_000_000_000))


def _scope(value: object) -> Scope:
    given = _object(value, "`scope`", Scope)
    limits = {key: MAX_REFERENCE if key == "project_path" else _MAX_SCOPE_PART for key in given}
    return Scope(**{key: _text(item, f"scope.{key}", limits[key]) for key, item in given.items()})
