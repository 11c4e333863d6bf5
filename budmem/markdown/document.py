"""A parsed file: its lines as they are on disk, and the positions of its entries and headings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from budmem.entry import Entry
from budmem.text.lines import line_end, split_bom, split_lines

Form = Literal["headed", "item", "paragraph", "row", "file"]
ProblemKind = Literal["conflict-markers", "unclosed", "unclear", "unreadable", "mixed"]


@dataclass(frozen=True)
class Span:
    """An entry and its position in a file. Line numbers count from 0, and `end` is exclusive."""

    entry: Entry
    form: Form
    # Text that is not the entry's own, but that a search also matches. Examples are the headings
    # above the entry, and field lines whose labels budmem does not know.
    context: str = ""
    has_id: bool = False
    # Maps the name of each field that the file has for this entry to the field's line numbers.
    fields: Mapping[str, range] = field(default_factory=dict)
    body: Sequence[int] = ()  # the lines that hold the text

    @property
    def start(self) -> int:
        return self.entry.line - 1

    @property
    def end(self) -> int:
        return self.entry.end_line


class Heading(NamedTuple):
    """A heading that groups entries, and does not start an entry."""

    level: int
    name: str
    line: int
    # The names of the enclosing headings and of this one, such as ("Backend", "Tests"). The file's
    # title is left out.
    names: tuple[str, ...]


class Problem(NamedTuple):
    kind: ProblemKind
    line: int  # counted from 1
    message: str


@dataclass
class Document:
    path: str
    bom: str
    lines: list[str]  # with their line ends
    spans: list[Span] = field(default_factory=list)
    headings: list[Heading] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    # Maps the line number of each table's header row to the line after the table.
    table_ends: dict[int, int] = field(default_factory=dict)
    closer: str = ""  # the closing delimiter, if the file ends inside a code fence or HTML comment

    @classmethod
    def of(cls, text: str, path: str) -> "Document":
        bom, body = split_bom(text)
        return cls(path, bom, split_lines(body))

    def lines_of(self, span: Span) -> list[str]:
        """Return an entry's lines without their line ends."""
        return [line.rstrip("\r\n") for line in self.lines[span.start : span.end]]

    def note(self, number: int, message: str, kind: ProblemKind = "unclear") -> None:
        """Record a problem on a line, which is counted from 0."""
        self.problems.append(Problem(kind, number + 1, message))

    @property
    def text(self) -> str:
        return self.bom + "".join(self.lines)

    @property
    def entries(self) -> list[Entry]:
        return [span.entry for span in self.spans]

    @property
    def conflicted(self) -> bool:
        return any(problem.kind == "conflict-markers" for problem in self.problems)

    @property
    def newline(self) -> str:
        """The line end that most of the file uses."""
        ends = [line_end(line) for line in self.lines[:1000]]
        return max(("\n", "\r\n", "\r"), key=ends.count)
