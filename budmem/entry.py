"""The `Entry` class, its fields and limits, and the result types that refer to an entry."""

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
TITLE_WIDTH = 60  # the most characters in a title that is generated from an entry's text
SECTION_SEPARATOR = " > "
# If another tool wrote an entry to git notes or to Mem0, and budmem imported it from there, the
# entry's Source field starts with one of these prefixes.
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
# Characters that could control a terminal or reorder a line of text: control characters other than
# tab and line feed, Unicode line separators, bidirectional overrides and lone surrogates.
CONTROLS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)

Origin = Literal["project", "personal", "instructions", "inherited", "package", "shared"]
State = Literal["current", "retired", "superseded", "detached"]
Relation = Literal["duplicate", "similar", "conflict", "near"]
# The outcome of adding a text. "refused" occurs only when several texts are added at once.
# "forgotten", "skipped" and "differs" occur only when entries are imported.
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
# What to do with a new text that is similar to a stored entry.
Decision = Literal["keep both", "merge", "replace"]


# The value type of an entry's field, which determines how it is formatted, validated and merged.
# "name" is a short string, and "line" is a longer one.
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
    """Describes one of the fields that appear in an entry's markdown, such as Tags.

    The parser, the renderer, the merge, the command-line flags and the MCP tools are all driven by
    these descriptions.
    """

    label: str
    shape: Shape
    aliases: tuple[str, ...] = ()  # other labels that people type
    searched: bool = False  # whether search matches the words in this field
    # The field's command-line option for `add` and `edit`, with its metavar, such as "--tag TAG". A
    # field that has an option is also a parameter of the MCP tools.
    flag: str = ""
    help: str = ""

    @property
    def joint(self) -> str:
        """The separator between the items of a list field."""
        return "; " if self.shape == "cues" else ", "

    @property
    def is_free_text(self) -> bool:
        return self.shape not in ("id", "ids", "day")


def _field(default: object, label: str, shape: Shape, **more: Any) -> Any:
    return field(default=default, metadata={Field: Field(label, shape, **more)})


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One saved memory, or one rule of a rule file.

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
    # `budmem verify` reports code changes that may have made an entry untrue, and somebody can then
    # confirm that the entry is still true. This field holds the date of that confirmation, and a
    # hash of each code change that was reviewed. Those changes are not reported again.
    confirmed: tuple[str, ...] = _field((), "Confirmed", "names")
    # One item for each time that a user had to tell an agent this lesson again, although it was
    # already saved. text/repeats.py has the format.
    repeats: tuple[str, ...] = _field((), "Repeated", "names")
    stale: str | None = _field(None, "Stale", "day")
    # The next two fields are set only on an annotation. budmem never edits a rule in a file such as
    # AGENTS.md. It keeps the rule's guards and "Applies when" phrases in a separate entry, called
    # an annotation. See markdown/annotations.py.
    annotates: str | None = _field(None, "Annotates", "line")
    lookalikes: tuple[str, ...] = _field((), "Lookalikes", "ids")
    promoted: bool = False
    superseded: bool = False
    log_path: str | None = None
    section: str | None = None
    origin: Origin = "project"
    # The folder of the store that holds this entry, relative to the store that the user works in,
    # such as "packages/api". It is empty if the two are the same store, and for a personal entry.
    store: str = ""

    @property
    def state(self) -> State:
        """The entry's state. Only a current entry is sent to agents and has its guards enforced."""
        if self.is_annotation and not self.stale:
            # An annotation is an entry that holds extra fields, such as guards, for a rule in a
            # file like AGENTS.md. Loading merges the annotation into that rule. This one is still a
            # separate entry, so its rule was not found.
            return "detached"
        if self.superseded:
            return "superseded"
        return "retired" if self.stale else "current"

    @property
    def is_rule(self) -> bool:
        """Whether the entry is in a rule file, such as AGENTS.md, which budmem never changes."""
        return self.origin == "instructions"

    @property
    def is_personal(self) -> bool:
        return self.origin == "personal"

    @property
    def is_of_project(self) -> bool:
        """Whether the entry is in a memory file of the project store that the user works in.

        This is false for a rule in a file like AGENTS.md, and for an entry of any other store.
        """
        return self.origin == "project"

    @property
    def is_of_package(self) -> bool:
        return self.origin == "package"

    @property
    def is_inherited(self) -> bool:
        """Whether the entry comes from a store in a parent folder of the opened store.

        An example is an entry of the repository's root store, seen from a store in `packages/api/`.
        If the opened store supersedes such an entry, the entry's file is not changed, and the entry
        still applies outside the opened store.
        """
        return self.origin == "inherited"

    @property
    def is_shared(self) -> bool:
        return self.origin == "shared"

    @property
    def is_from_outside(self) -> bool:
        """Whether the entry is from a personal or shared store, so not about this repository."""
        return self.origin in ("personal", "shared")

    @property
    def is_writable(self) -> bool:
        """Whether budmem may edit the entry.

        Two origins are read-only: "instructions" is a rule file such as AGENTS.md, and "shared" is
        a store that the `include` setting names.
        """
        return self.origin not in ("instructions", "shared")

    @property
    def is_annotation(self) -> bool:
        """Whether the entry exists only to hold extra fields for a rule in a file like AGENTS.md.

        budmem never edits such a file, so it keeps the rule's guards and "Applies when" phrases in
        a separate entry.
        """
        return bool(self.annotates) and not self.is_rule

    @property
    def label(self) -> str:
        """A one-line name: the title, or the text if the title is just the section's heading."""
        return shorten(self.title if has_own_title(self) else self.text, _LABEL_WIDTH)

    @property
    def wording(self) -> str:
        """The entry as one string, in the form "title: text".

        The title is left out if it only repeats the start of the text or the section's heading.
        """
        return f"{self.title}: {self.text}" if heading_of(self) else self.text


_DECLARED = {each.name: each.metadata[Field] for each in fields(Entry) if each.metadata}
# The fields in the order in which an entry's markdown has them: the date and the id come last.
FIELDS: dict[str, Field] = {name: _DECLARED[name] for name in (*list(_DECLARED)[2:], "date", "id")}
GUARD_FIELDS = tuple(name for name, each in FIELDS.items() if each.shape in ("patterns", "regexes"))
# The list fields whose items are whole phrases or patterns, and not short names such as tags.
# `when` is the "Applies when" field.
LONG_LISTS = ("when", *GUARD_FIELDS)
# The list fields for which merging two copies of an entry takes the union of their items.
GATHERED_LISTS = (*LONG_LISTS, "repeats")


@dataclass(frozen=True)
class Hit:
    """An entry that a search found. `parts` has the components of its score, by name."""

    entry: Entry
    score: float
    parts: Mapping[str, float] = field(default_factory=dict, compare=False)
    # True if no entry matched the query well, so that this hit is merely among the nearest.
    weak: bool = False


@dataclass(frozen=True)
class Match:
    """The result of comparing a new text with one stored entry.

    `relation` is the verdict, such as "duplicate" or "conflict". `score` runs from 0 to 1.
    """

    entry: Entry
    relation: Relation
    score: float


@dataclass(frozen=True)
class AddResult:
    """The outcome of adding a text. `entry` is the entry that holds it, or None if not stored."""

    status: AddStatus
    entry: Entry | None = None
    matches: tuple[Match, ...] = ()
    restored: bool = False  # `entry` was retired, and adding its text again has restored it
    # Up to three most similar entries, with no minimum score, for the caller to judge.
    nearest: tuple[Match, ...] = ()
    text: str = ""  # the submitted text with secrets hidden; set when adding several at once
    error: BudmemError | None = None  # why the text was refused
    # The text's id in the inbox (the queue of suggested lessons that await approval), if it came
    # from there.
    candidate: str | None = None

    @property
    def is_open(self) -> bool:
        """Whether the text was held back until somebody decides what to do about `matches`."""
        return self.status in ("similar", "conflict")


class Tie(NamedTuple):
    """The result of searching files such as AGENTS.md for the rule that an annotation describes.

    An annotation is a separate entry that holds extra fields, such as guards, for one rule. `fate`
    is one of:

    - "followed": the rule was found.
    - "reversed": the rule may have been edited to mean the opposite.
    - "gone": the rule was not found.

    In the last two cases, `rule` is only the likeliest match, if there is any.
    """

    annotation: Entry
    fate: Literal["followed", "reversed", "gone"]
    rule: Entry | None = None

    @property
    def is_only_history(self) -> bool:
        """Whether the annotation has lost its rule, and holds nothing but `repeats`.

        An annotation is an entry with extra fields for a rule in a file such as AGENTS.md.
        `repeats` records the times that a user had to tell an agent the rule again. Such an
        annotation has no guards, "Applies when" phrases or confirmations, so nothing needs moving
        to another rule.
        """
        has_more = any(getattr(self.annotation, name) for name in (*LONG_LISTS, "confirmed"))
        return self.fate != "followed" and bool(self.annotation.repeats) and not has_more


@dataclass(frozen=True)
class Candidate:
    """A possible lesson in a user's message, and whether to save it or only offer to save it."""

    text: str
    action: Literal["save", "offer"]


def spell_category(name: str) -> str:
    """Return a standard category in lower case, and any other name unchanged."""
    return name.lower() if name.lower() in CATEGORIES else name


def shown_fields(entry: Entry) -> dict[str, str]:
    """Map the label of each field that is set to its display text, omitting the id and date."""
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
    """Combine the list fields of an entry that is in both a daily log and MEMORY.md.

    `logged` is the copy in the daily log, and `bullet` is the copy in MEMORY.md. Return a map from
    each field name in `GATHERED_LISTS` (such as the guards) to the items of both copies, without
    duplicates.
    """
    return {
        name: tuple(dict.fromkeys(getattr(logged, name) + getattr(bullet, name)))
        for name in GATHERED_LISTS
    }


def code_span(text: str) -> str:
    """Wrap a line in a markdown code span, so that no link, image, tag or mention is rendered."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text or text[:1] == text[-1:] == " " else f"`{text}`"


def is_guarding(entry: Entry) -> bool:
    """Return whether an entry is current and has a guard.

    `Forbid in` does not count, because it only limits where the other guards apply.
    """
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
    """Return an entry's title, or '' if it only repeats the section heading or the text's start."""
    return entry.title if has_own_title(entry) and not opens(entry.title, entry.text) else ""


def cue_text(entry: Entry) -> str:
    """Join the phrases of an entry's "Applies when" field into one string for the search index.

    Only the first `MAX_CUES` phrases are used, and each is cut to `MAX_CUE` characters.
    """
    return "; ".join(cue[:MAX_CUE] for cue in entry.when[:MAX_CUES])


def file_of(entry: Entry) -> str:
    """Return the path of an entry's file, relative to the opened store.

    For a personal entry, the path is relative to the personal store.
    """
    return f"{entry.store}/{entry.path}" if entry.store else entry.path


def file_of_rule(annotation: Entry) -> str:
    """Return the file in an entry's `Annotates` field: "AGENTS.md" for "AGENTS.md > Testing".

    The path is relative to the store.
    """
    return (annotation.annotates or "").partition(SECTION_SEPARATOR)[0]


def store_of(entry: Entry) -> str:
    """Return the name of an entry's store, or '' for the project's store."""
    return entry.store or ("personal" if entry.is_personal else "")


def marks(entry: Entry) -> list[str]:
    """Return the labels to show beside an entry for its origin and state, such as `retired`.

    A current entry of the project's own store has none.
    """
    found = [_ORIGIN_MARKS.get(entry.origin, entry.origin)]
    if entry.state in ("superseded", "detached"):
        found.append(entry.state)
    if entry.stale:
        found.append("retired")
    return list(filter(None, found))


def normalise(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).lower().split())


def opens(title: str, text: str) -> bool:
    """Return whether `text` starts with `title`, ignoring case, spacing and a final ellipsis."""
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
    """Return the id that equals `given`, or else the only id that starts with it.

    Raise `UnknownEntryError` if none or several match. If none does, the message calls the missing
    thing `noun` and ends with `advice`.
    """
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
