"""The schema of a work event that an agent reports, and the score that decides if it is saved."""

import json
import math
import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    ValidationError,
    model_validator,
)

from budmem.entry import MAX_LIST, MAX_TITLE
from budmem.errors import InvalidInputError
from budmem.text.lines import without_bom

FINISHED = ("completed", "resolved", "merged")


MAX_SUMMARY = 4000
MAX_CONTENT = 20_000
MAX_FILES = 10_000
MAX_REFERENCE = 1000


_THRESHOLDS = {"decision": 2.25, "preference": 2.25, "bugfix": 2.5, "review": 2.5}
_LASTING_WORDING = re.compile(
    r"(?i)\b(?:(?:bug|hot)?fix(?:e[sd])?|resolve[sd]?|solved|root[- ]cause[sd]?|workaround"
    r"|decid(?:e[sd]?)"
    r"|chose|chosen|agreed|adopt(?:s|ed)?|settled on|always|never|must|prefer(?:s|red)?"
    r"|from now on)\b"
)
# Nouns that suggest an event is worth keeping. They do not count if the event describes exploring,
# since "looked at the rules folder" decides nothing.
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


def _text(limit: int, description: str | None = None) -> Any:
    """Declare a string field of at most `limit` characters that must not contain NUL."""
    return Field(max_length=limit, pattern=r"^[^\x00]*$", description=description)


def _as_int(number: object) -> object:
    """Convert a whole float such as 3.0 to an int, since JSON does not distinguish the two."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _distinct(tags: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, tags)))


class _Object(BaseModel, extra="forbid", str_strip_whitespace=True):
    @model_validator(mode="before")
    @classmethod
    def _without_unset(cls, data: object) -> object:
        """Drop the keys whose value is null or a blank string, so that they count as omitted."""
        if not isinstance(data, dict):
            return data
        return {
            key: value
            for key, value in data.items()
            if value is not None and (not isinstance(value, str) or value.strip())
        }


class EventLink(_Object):
    path: Annotated[str, _text(MAX_REFERENCE, "From the git root.")]
    line: Annotated[StrictInt, Field(ge=1, le=1_000_000_000), BeforeValidator(_as_int)] | None = (
        None
    )


class EventScope(_Object):
    project_path: Annotated[str, _text(MAX_REFERENCE)] = ""
    branch_name: Annotated[str, _text(300)] = ""
    topic: Annotated[str, _text(300)] = ""
    feature: Annotated[str, _text(300)] = ""


class WorkEvent(_Object):
    """The schema of `budmem capture` and of its MCP tool. What passes it fits an entry."""

    event_type: Literal["task", "bugfix", "decision", "review", "preference"]
    title: Annotated[str, _text(MAX_TITLE), Field(min_length=1)]
    status: Literal["in_progress", "completed", "resolved", "ignored", "merged"] = "completed"
    summary: Annotated[str, _text(MAX_SUMMARY, "This or content.")] = ""
    content: Annotated[str, _text(MAX_CONTENT)] = ""
    kind: Annotated[str, _text(200, "By default `knowledge`, or `preference` for that type.")] = ""
    importance: Annotated[StrictFloat | None, Field(ge=0, le=100)] = None
    confidence: Annotated[StrictFloat | None, Field(ge=0, le=1)] = None
    files_changed: Annotated[StrictInt, Field(ge=0, le=MAX_FILES), BeforeValidator(_as_int)] = 0
    has_tests: StrictBool = False
    tags: Annotated[
        tuple[Annotated[str, _text(200)], ...],
        Field(max_length=MAX_LIST),
        AfterValidator(_distinct),
    ] = ()
    links: tuple[EventLink, ...] = Field((), max_length=MAX_LIST)
    when: tuple[str, ...] = Field((), max_length=MAX_LIST, description="Cues, as for memory_add.")
    scope: EventScope = EventScope()
    source_ref: Annotated[str, _text(MAX_REFERENCE, "A commit or ticket.")] = ""
    memory_status: Literal["active", "stale", "archived"] = Field(
        "active",
        description="A stale entry is found by search only,"
        " and an archived one with include_superseded only.",
    )


@dataclass(frozen=True)
class Assessment:
    """The score of a work event, which is saved if `signal` reaches `threshold`.

    `kind`, `importance` (1 to 5) and `confidence` are the fields of the entry that it is saved as.
    """

    signal: float
    threshold: float
    kind: str
    importance: int
    confidence: float

    @property
    def matters(self) -> bool:
        return self.signal >= self.threshold


def assess(event: WorkEvent) -> Assessment:
    wording = "\n".join(filter(None, (event.title, event.summary, event.content)))
    asserted, explores = _DENIAL.sub("", wording), bool(_EXPLORING_WORDING.search(wording))
    lasting = bool(
        _LASTING_WORDING.search(asserted) or (_LASTING_NOUNS.search(asserted) and not explores)
    )
    penalty = 1.5 if explores and not lasting else 0.0
    # Round the score, so that floating-point error cannot change which side of the threshold it
    # falls on, or which importance it maps to.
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


def _evidence(event: WorkEvent) -> float:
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


def read_event(text: str) -> WorkEvent:
    """Parse and validate a work event from JSON text."""
    try:
        data = json.loads(without_bom(text))
    except json.JSONDecodeError as error:
        raise InvalidInputError(f"The event is not valid JSON: {error}.") from None
    except (ValueError, RecursionError):
        raise InvalidInputError(
            "The event is nested too deeply, or holds a number that is too long."
        ) from None
    return parse_event(data)


def parse_event(data: object) -> WorkEvent:
    """Validate decoded JSON as a work event.

    An error names the invalid field but not its value, which may be a secret.
    """
    try:
        event = WorkEvent.model_validate(data)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(map(_step, fault["loc"])).lstrip(".")
        subject = f"The event's `{place}`" if place else "The event"
        raise InvalidInputError(f"{subject} is not valid. {fault['msg']}.") from None
    if not (event.summary or event.content):
        raise InvalidInputError("The event needs a `summary` or `content`.")
    return event


def _step(key: str | int) -> str:
    """Format one part of a field's path for an error message, as `[0]` or `.name`.

    A key that does not look like a field name is omitted, since it may be a secret.
    """
    if isinstance(key, int):
        return f"[{key}]"
    return f".{key}" if re.fullmatch(r"[A-Za-z_-]{1,24}", key) else ""
