"""An entry, its limits, and the results that carry one."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

from budmem.errors import BudmemError, UnknownEntryError

CATEGORIES = ("correction", "pattern", "preference", "architecture", "convention")
GENERAL = "general"
DEFAULT_IMPORTANCE = 3
TITLE_WIDTH = 60  # characters of a title that is taken from the text
SECTION_SEPARATOR = " > "
# The Source of an entry that another tool wrote to git notes or to Mem0 starts with one of these.
NOTES_SOURCE = "git-notes:"
MEM0_SOURCE = "mem0:"
ID_PATTERN = r"[a-z0-9][a-z0-9-]{0,63}"

MAX_TEXT_BYTES = 100 * 1024
MAX_TITLE = 400
MAX_LIST = 50
MAX_QUERY = 4000
MAX_CUE = 200
MAX_CUES = 20
MAX_REPEATS = 10_000

_BASE32 = "abcdefghijklmnopqrstuvwxyz234567"
_LABEL_WIDTH = 80
_ORIGIN_MARKS = {"project": "", "instructions": "rule file"}
# What would steer a terminal or reorder a line: controls other than tab and line feed, and
# direction overrides.
CONTROLS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)

Origin = Literal["project", "personal", "instructions", "inherited", "package", "shared"]
State = Literal["current", "retired", "superseded", "detached"]
Relation = Literal["duplicate", "similar", "conflict", "near"]
# Only a batch has refused texts, and only an import has the last three statuses.
AddStatus = Literal[
    "added",
    "merged",
    "duplicate",
    "similar",
    "conflict",
    "refused",
    "forgotten",
    "skipped",
    "differs",
]
Decision = Literal["keep both", "merge", "replace"]  # about a text that resembles an entry


# How a field's value is spelt, checked and merged. A name is a short text, and a line a longer one.
Shape = Literal[
    "category",
    "names",
    "paths",
    "ids",
    "cues",
    "patterns",
    "regexes",
    "importance",
    "confidence",
    "name",
    "line",
    "day",
    "id",
]
LISTS = ("names", "paths", "ids", "cues", "patterns", "regexes")


class Field(NamedTuple):
    """An attribute of an entry that its markdown spells out.

    The parser, the renderer, the merge, the flags and the MCP tools are all driven by these.
    """

    label: str
    shape: Shape
    aliases: tuple[str, ...] = ()  # other labels that people type
    searched: bool = False  # its words find the entry
    # The option of `add` and `edit`, with its metavar. A field that has one is in MCP too.
    flag: str = ""
    help: str = ""

    @property
    def joint(self) -> str:
        """What stands between the items of a list."""
        return "; " if self.shape == "cues" else ", "

    @property
    def is_free_text(self) -> bool:
        return self.shape not in ("id", "ids", "day")


def _field(default: object, label: str, shape: Shape, **more: Any) -> Any:
    return field(default=default, metadata={Field: Field(label, shape, **more)})


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One memory.

    `path` is relative to its store, lines count from 1, and `date` and `time` are ISO text.
    """

    id: str = field(metadata={Field: Field("Id", "id")})
    title: str
    text: str
    path: str = ""
    line: int = 0
    end_line: int = 0
    date: str | None = _field(None, "Date", "day", aliases=("logged",))
    time: str | None = None
    category: str | None = _field(
        None,
        "Category",
        "category",
        searched=True,
        flag="--category NAME",
        help=f"What sort of lesson it is. Usually one of {', '.join(CATEGORIES)}.",
    )
    services: tuple[str, ...] = _field(
        (GENERAL,),
        "Service",
        "names",
        aliases=("services",),
        searched=True,
        flag="--service NAME",
        help="The part of the project that it is about.",
    )
    tags: tuple[str, ...] = _field(
        (),
        "Tags",
        "names",
        aliases=("tag",),
        searched=True,
        flag="--tag TAG",
        help="A word to find it by.",
    )
    importance: int = _field(
        DEFAULT_IMPORTANCE,
        "Importance",
        "importance",
        flag="--importance 1-5",
        help="How much it matters. 3 is ordinary, and 4 or 5 is worth promoting.",
    )
    confidence: float | None = _field(None, "Confidence", "confidence")
    links: tuple[str, ...] = _field(
        (),
        "Links",
        "paths",
        aliases=("link",),
        searched=True,
        flag="--link PATH",
        help="Code that it is about: a file, file:line, folder or glob, from the git root.",
    )
    when: tuple[str, ...] = _field(
        (),
        "Applies when",
        "cues",
        flag="--when CUE",
        help=(
            "A task or a symptom that it applies to, in the words of someone who does not know it."
        ),
    )
    forbid_commands: tuple[str, ...] = _field(
        (),
        "Forbid command",
        "patterns",
        aliases=("forbid commands",),
        flag="--forbid-command WORDS",
        help="The first words of a shell command that agents must not run."
        " Its options match in any position. A lone * is any words. !WORDS excepts.",
    )
    forbid_edits: tuple[str, ...] = _field(
        (),
        "Forbid edit",
        "patterns",
        aliases=("forbid edits",),
        flag="--forbid-edit GLOB",
        help="Files that agents must not change, from the git root. !GLOB excepts.",
    )
    forbid_texts: tuple[str, ...] = _field(
        (),
        "Forbid text",
        "regexes",
        aliases=("forbid texts",),
        flag="--forbid-text REGEX",
        help="A regular expression that agents must not newly write.",
    )
    forbid_in: tuple[str, ...] = _field(
        (),
        "Forbid in",
        "patterns",
        flag="--forbid-in GLOB",
        help="Limit the forbidden text to these files, and the commands to these working folders."
        " branch:GLOB limits all that is forbidden to those branches. ! before either excepts.",
    )
    watch_in: tuple[str, ...] = _field(
        (),
        "Watch in",
        "patterns",
        flag="--watch-in GLOB",
        help="A change to these files raises the rule. !GLOB excepts.",
    )
    watch_texts: tuple[str, ...] = _field(
        (),
        "Watch text",
        "regexes",
        aliases=("watch texts",),
        flag="--watch-text REGEX",
        help="An added line that matches this regular expression raises the rule.",
    )
    require_changes: tuple[str, ...] = _field(
        (),
        "Require change",
        "patterns",
        aliases=("require changes",),
        flag="--require-change GLOB",
        help="One of these files must change along with the watched ones.",
    )
    require_commands: tuple[str, ...] = _field(
        (),
        "Require command",
        "patterns",
        aliases=("require commands",),
        flag="--require-command WORDS",
        help="One of these commands must succeed after the last watched change.",
    )
    check_before: tuple[str, ...] = _field(
        (),
        "Check before",
        "patterns",
        flag="--check-before WORDS",
        help=(
            "Check the rule before this command, such as "
            "git commit, and not at the end of the turn."
        ),
    )
    source: str | None = _field(
        None,
        "Source",
        "line",
        searched=True,
        flag="--source TEXT",
        help="Where it comes from, such as the link to a review comment.",
    )
    kind: str | None = _field(
        None,
        "Kind",
        "name",
        searched=True,
        flag="--kind KIND",
        help="A free label to filter by. IDEA, COMP, FEAT or BUG is also its type in Mem0.",
    )
    scope: str | None = _field(None, "Scope", "line", searched=True)
    supersedes: tuple[str, ...] = _field((), "Supersedes", "ids")
    # The day on which somebody found that the entry still holds, and a digest of each change to
    # the code that they saw.
    confirmed: tuple[str, ...] = _field((), "Confirmed", "names")
    # Each time that somebody had to say the entry again: see text/repeat_marks.py.
    repeats: tuple[str, ...] = _field((), "Repeated", "names")
    stale: str | None = _field(None, "Stale", "day")
    # The next two fields make an entry an annotation: see markdown/annotations.py.
    annotates: str | None = _field(None, "Annotates", "line")
    lookalikes: tuple[str, ...] = _field((), "Lookalikes", "ids")
    promoted: bool = False
    superseded: bool = False
    log_path: str | None = None
    section: str | None = None
    origin: Origin = "project"
    # The path to the entry's store from the opened one, unless it is the project's or personal.
    store: str = ""

    @property
    def state(self) -> State:
        """The entry's state. Agents get only a current entry, and only its guards hold."""
        if self.is_annotation and not self.stale:
            # An annotation that has its rule is joined with it, so one that stands alone has none.
            return "detached"
        if self.superseded:
            return "superseded"
        return "retired" if self.stale else "current"

    @property
    def is_rule(self) -> bool:
        """Whether the entry stands in a rule file, such as AGENTS.md, which is never changed."""
        return self.origin == "instructions"

    @property
    def is_personal(self) -> bool:
        return self.origin == "personal"

    @property
    def is_of_project(self) -> bool:
        """Whether the project's store that the user opened holds it in its own files."""
        return self.origin == "project"

    @property
    def is_of_package(self) -> bool:
        return self.origin == "package"

    @property
    def is_inherited(self) -> bool:
        """Whether it is from a store above the opened store, which overrides it and leaves it."""
        return self.origin == "inherited"

    @property
    def is_shared(self) -> bool:
        return self.origin == "shared"

    @property
    def is_from_outside(self) -> bool:
        """Whether the entry is personal or shared, and so not about this repository's code."""
        return self.origin in ("personal", "shared")

    @property
    def is_writable(self) -> bool:
        """Whether budmem may change the entry's words."""
        return self.origin not in ("instructions", "shared")

    @property
    def is_annotation(self) -> bool:
        """Whether the entry only holds cues and guards for a rule that stands in a rule file."""
        return bool(self.annotates) and not self.is_rule

    @property
    def label(self) -> str:
        """A one-line name: the title, unless that only repeats the headings above the entry."""
        return shorten(self.title if has_own_title(self) else self.text, _LABEL_WIDTH)

    @property
    def wording(self) -> str:
        """The text, after the title where that adds words of its own."""
        return f"{self.title}: {self.text}" if heading_of(self) else self.text


_DECLARED = {each.name: each.metadata[Field] for each in fields(Entry) if each.metadata}
# The fields in the order in which an entry's markdown has them: the date and the id come last.
FIELDS: dict[str, Field] = {name: _DECLARED[name] for name in (*list(_DECLARED)[2:], "date", "id")}
GUARD_FIELDS = tuple(name for name, each in FIELDS.items() if each.shape in ("patterns", "regexes"))
LONG_LISTS = ("when", *GUARD_FIELDS)  # the list fields whose items are phrases, not names
GATHERED_LISTS = (*LONG_LISTS, "repeats")  # two copies of one entry have the items of both


@dataclass(frozen=True)
class Hit:
    """An entry that a search found. `parts` names what its score is made of."""

    entry: Entry
    score: float
    parts: Mapping[str, float] = field(default_factory=dict, compare=False)
    weak: bool = False  # no entry matched the query well, and this is only among the nearest


@dataclass(frozen=True)
class Match:
    """A stored entry that a new text repeats, resembles, contradicts, or is only `near`."""

    entry: Entry
    relation: Relation
    score: float


@dataclass(frozen=True)
class AddResult:
    """What became of a text. `entry` holds it now, and is None if the text was not stored."""

    status: AddStatus
    entry: Entry | None = None
    matches: tuple[Match, ...] = ()
    restored: bool = False  # `entry` was retired, and saying it again has made it current
    nearest: tuple[Match, ...] = ()  # up to three, however far, for the caller to read
    text: str = ""  # one of several texts, with its secrets hidden
    error: BudmemError | None = None  # why the text was refused
    candidate: str | None = None  # the text's id in the inbox, if it came from there

    @property
    def is_open(self) -> bool:
        """Whether the text waits for a decision about its `matches`."""
        return self.status in ("similar", "conflict")


class Tie(NamedTuple):
    """An annotation, and whether its rule is still in its rule file.

    Unless the fate is `followed`, `rule` is only the likeliest match.
    """

    annotation: Entry
    fate: Literal["followed", "reversed", "gone"]
    rule: Entry | None = None

    @property
    def is_only_history(self) -> bool:
        """Whether the annotation has lost its rule, but held nothing except repeats."""
        has_more = any(getattr(self.annotation, name) for name in (*LONG_LISTS, "confirmed"))
        return self.fate != "followed" and bool(self.annotation.repeats) and not has_more


@dataclass(frozen=True)
class Candidate:
    """Something in a user's message that is worth keeping."""

    text: str
    action: Literal["save", "offer"]


def spell_category(name: str) -> str:
    """Return a standard category in lower case, and any other name as it stands."""
    return name.lower() if name.lower() in CATEGORIES else name


def shown_fields(entry: Entry) -> dict[str, str]:
    """Return the fields that are set as text by label, without the id and the date."""
    values = {
        name: value
        for name in FIELDS
        if name not in ("id", "date") and (value := getattr(entry, name))
    }
    values |= {name: map(code_span, values[name]) for name in GUARD_FIELDS if name in values}
    return {
        FIELDS[name].label: FIELDS[name].joint.join(value)
        if FIELDS[name].shape in LISTS
        else str(value)
        for name, value in values.items()
    }


def gathered_lists(logged: Entry, bullet: Entry) -> dict[str, Any]:
    """Return the cues, guards and repeats of a promoted entry's two copies together."""
    return {
        name: tuple(dict.fromkeys(getattr(logged, name) + getattr(bullet, name)))
        for name in GATHERED_LISTS
    }


def code_span(text: str) -> str:
    """Return one line as markdown code, in which no link, image, tag or mention is live."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text or text[:1] == text[-1:] == " " else f"`{text}`"


def is_guarding(entry: Entry) -> bool:
    """Whether an entry is current and has a guard. `Forbid in` alone is no guard."""
    has_guards = any(getattr(entry, name) for name in GUARD_FIELDS if name != "forbid_in")
    return has_guards and entry.state == "current"


def confirmed_on(entry: Entry) -> str | None:
    return max(
        (item[:10] for item in entry.confirmed if re.match(r"\d{4}-\d\d-\d\d", item)), default=None
    )


def has_own_title(entry: Entry) -> bool:
    """Whether an entry has a title of its own, and not just the heading of its section."""
    return bool(entry.title) and entry.title != entry.section


def heading_of(entry: Entry) -> str:
    """Return an entry's title, or '' if that only repeats its section or its first words."""
    return entry.title if has_own_title(entry) and not opens(entry.title, entry.text) else ""


def cue_text(entry: Entry) -> str:
    """Return an entry's cues as one text, within the limits, for the index and the model."""
    return "; ".join(cue[:MAX_CUE] for cue in entry.when[:MAX_CUES])


def file_of(entry: Entry) -> str:
    """Return the path of an entry's file from the opened store, or from the personal store."""
    return f"{entry.store}/{entry.path}" if entry.store else entry.path


def file_of_rule(annotation: Entry) -> str:
    """The file that an annotation's rule was last seen in, from the store."""
    return (annotation.annotates or "").partition(SECTION_SEPARATOR)[0]


def store_of(entry: Entry) -> str:
    """Return the name of an entry's store, or '' for the project's store."""
    return entry.store or ("personal" if entry.is_personal else "")


def marks(entry: Entry) -> list[str]:
    """Return the words, such as `retired`, that set an entry apart from a current, local one."""
    found = [_ORIGIN_MARKS.get(entry.origin, entry.origin)]
    if entry.state in ("superseded", "detached"):
        found.append(entry.state)
    if entry.stale:
        found.append("retired")
    return list(filter(None, found))


def normalise(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).lower().split())


def opens(title: str, text: str) -> bool:
    """Whether a title is no more than the first words of the text."""
    return normalise(text[: 4 * MAX_TITLE]).startswith(normalise(title).rstrip(".…"))


def shorten(text: str, width: int) -> str:
    line = " ".join(text[: 8 * width].split())
    return line if len(line) <= width else line[: width - 1].rstrip() + "…"


def printable(text: str) -> str:
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def fingerprint(text: str) -> str:
    return hashlib.sha256(normalise(text).encode()).hexdigest()[:16]


def new_id() -> str:
    return _spell_id(os.urandom(8))


def derived_id(*parts: str) -> str:
    """Return an id that depends only on `parts`, and so is the same in every clone."""
    return _spell_id(hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).digest())


def by_prefix(ids: Iterable[str], given: str, noun: str, advice: str) -> str:
    """Return the id that is `given`, or the only one that starts so. `advice` ends an error."""
    prefix = given.strip().lower()
    found = {each for each in ids if prefix and each.startswith(prefix)}
    if prefix in found:
        return prefix
    if not found:
        raise UnknownEntryError(f"No {noun} has the id {given[:70]!r}. {advice}")
    if len(found) > 1:
        raise UnknownEntryError(f"{given!r} starts {len(found)} ids. Give more of the id.")
    return found.pop()


def _spell_id(data: bytes) -> str:
    return "".join(_BASE32[byte % 32] for byte in data[:8])


BLANK = Entry(id="", title="", text="")  # every field has its default


def to_json(entry: Entry) -> dict[str, Any]:
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in vars(entry).items()
    }


def from_json(data: Mapping[str, Any]) -> Entry:
    values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in data.items()
    }
    return Entry(**values)
