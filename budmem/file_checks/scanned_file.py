"""A file's entries and secrets, each worked out once and only if asked for."""

import posixpath
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from budmem.entry import Entry, derived_id
from budmem.findings import Finding
from budmem.markdown.document import Document
from budmem.markdown.parse import ARCHIVE_SUFFIX, parse
from budmem.markdown.rule_file import Scope, parse_rules
from budmem.secrets.filter import SecretFilter, leak_hash
from budmem.secrets.shapes import Leak, redaction
from budmem.text.lines import split_lines

_ADVICE = (
    "Take it out, and revoke it if it was shared. If it is no secret,"
    " allow it with `budmem check --allow -`."
)
_WITHHELD = "(not shown, since it holds a secret)"
_LEAD_IN = 40  # characters before a secret that tell it from the file's others


@dataclass(frozen=True)
class Scanned:
    path: str
    text: str
    filter: SecretFilter
    scope: Scope | None = None  # for a rule file
    place: str = ""  # of its store, if that is a package of the one that is checked

    @cached_property
    def document(self) -> Document:
        return (
            parse_rules(self.text, self.path, self.scope)
            if self.scope
            else parse(self.text, self.path)
        )

    @cached_property
    def leaks(self) -> list[Leak]:
        """The secrets in the raw text, so comments, front matter and unknown fields count too."""
        return self.filter.find(self.text)

    @cached_property
    def shown_path(self) -> str:
        return self.filter.hide(self._full_path)

    @property
    def _full_path(self) -> str:
        return posixpath.normpath(posixpath.join(self.place, self.path))

    def hash_of(self, leak: Leak) -> str:
        return leak_hash(self.text[leak.start : leak.end])

    def finding(
        self, kind: str, line: int, message: str, ids: tuple[str, ...], *about: str
    ) -> Finding:
        """Build a finding whose id outlasts archiving.

        The id does not depend on `ids`, since one of those may be a hash of a text with a secret.
        """
        name = ARCHIVE_SUFFIX.sub("", self.shown_path.rpartition("/")[2])
        return Finding(
            derived_id(kind, name, *about),
            kind,
            self.shown_path,
            line,
            message,
            tuple(map(self.filter.hide, ids)),
        )

    def about(self, kind: str, entry: Entry, message: str) -> Finding:
        """Build a finding on one entry. `{0}` in the message stands for the entry's id."""
        name = self.filter.hide(entry.id)
        return self.finding(kind, entry.line, message.format(name), (entry.id,), name)

    def secrets(self) -> Iterator[tuple[Leak, Finding]]:
        seen: Counter[tuple[str, str]] = Counter()
        end = 0
        for leak in self.leaks:
            line = self.line_at(leak.start)
            key = (
                leak.type,
                self.text[max(end, self._starts[line - 1], leak.start - _LEAD_IN) : leak.start],
            )
            seen[key] += 1
            message = f"Possible secret ({leak.type}). {_ADVICE}"
            yield (
                leak,
                self.finding("secret", line, message, self.ids_at(line), *key, str(seen[key])),
            )
            end = leak.end

    def secret_in_name(self) -> Iterator[Finding]:
        if self.shown_path != self._full_path:
            yield self.finding("secret", 1, "The file's name may hold a secret. Rename it.", ())

    def line_at(self, offset: int) -> int:
        return bisect_right(self._starts, offset)

    def ids_at(self, line: int) -> tuple[str, ...]:
        spans = self.document.spans
        position = bisect_right(spans, line, key=lambda span: span.entry.line)
        return (
            (spans[position - 1].entry.id,) if position and line <= spans[position - 1].end else ()
        )

    def values_on(self, first: int, last: int) -> dict[str, str]:
        """The type of each secret that touches these lines, by its value."""
        if not self.leaks:
            return {}
        start, end = self._starts[first - 1], self._starts[min(last, len(self._starts) - 1)]
        low = bisect_right(self.leaks, start, key=lambda leak: leak.end)
        high = bisect_right(self.leaks, end - 1, key=lambda leak: leak.start)
        return {self.text[leak.start : leak.end]: leak.type for leak in self.leaks[low:high]}

    def wording(self, entry: Entry) -> str:
        """Return an entry's words without its secrets, even those that only its markup revealed."""
        text = entry.wording
        for value, type_ in self.values_on(entry.line, entry.end_line).items():
            if value not in text:
                return _WITHHELD
            text = text.replace(value, redaction(type_))
        return self.filter.hide(text)

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(len, split_lines(self.text)))]
