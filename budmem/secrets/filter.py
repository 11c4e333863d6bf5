"""The one filter that every text passes on its way into a store, and from there to an agent.

The allowlist has the hashes of the values that it lets through.
"""

import hashlib
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import cached_property
from typing import Any

from budmem.entry import FIELDS, GUARD_FIELDS, TITLE_WIDTH, Entry, opens, shorten
from budmem.errors import InvalidInputError, SecretError, blaming
from budmem.secrets.credentials import find_credentials
from budmem.secrets.shapes import (
    Leak,
    find_keys,
    find_personal_data,
    find_random_strings,
    join_overlaps,
    redaction,
    without_redactions,
)
from budmem.store import hashlist
from budmem.store.local import journal
from budmem.store.store import Store

log = logging.getLogger(__name__)

# A mask shows six characters, which would be most of anything shorter.
_MIN_MASKED = 16
# Hiding a value can reveal another that touched it. This bound keeps the cost of a chain linear.
_MAX_PASSES = 4
# The attributes that can hold a secret, besides the fields of free text.
_WORDED = ("title", "text", "section", "path", "log_path", "supersedes")
_ALLOW = "If it is no secret, allow it with `budmem check --allow -`."
_NOTICES = {
    "redact": f"Redacted %s in %s. {_ALLOW}",
    "mask": f"Masked %s in %s. {_ALLOW}",
    "warn": "Found %s in %s, and kept it because `secrets` is set to warn.",
}


_CANNOT = (
    "This has a hidden secret, and it is not clear where that belongs in the new words."
    " Edit the file by hand, or leave the hidden part out."
)
_WORDS_BEFORE = 2  # the words before a mark tell apart two secrets that have the same mark


def leak_hash(value: str) -> str:
    """What the allowlist holds for a value, whatever its line ends and the space around it."""
    return hashlib.sha256(" ".join(value.split()).encode(errors="replace")).hexdigest()[:16]


def could_leak(text: str) -> bool:
    """Whether any store's filter could find something in a text."""
    return any(
        any(find(text))
        for find in (find_keys, find_credentials, find_personal_data, find_random_strings)
    )


def wordings(entry: Entry) -> Iterator[str]:
    """All the texts of an entry that somebody has typed."""
    for name, value in (vars(entry) | {"text": entry.wording}).items():
        if value and _is_worded(name):
            yield from value if isinstance(value, tuple) else [str(value)]


def _is_worded(name: str) -> bool:
    return name in _WORDED or (name in FIELDS and FIELDS[name].is_free_text)


def lead_of(fields: Mapping[str, Any]) -> str:
    """Return what an entry's title puts before its text.

    "Password: hunter2" is a secret, and neither half is.
    """
    title = fields.get("title")
    if not isinstance(title, str) or title == fields.get("section") or opens(title, fields["text"]):
        return ""
    return f"{title}: "


def _as_a_whole(fields: Mapping[str, Any], apply: Callable[[str, str, str], str]) -> dict[str, Any]:
    """Filter an entry's fields with `apply(name, text, lead)`.

    A title or a tag that was taken from the text may hold a part of a secret, which no filter
    would know. Such a title is taken again, and such a tag is dropped.
    """
    result = dict(fields)
    for name, value in fields.items():
        if isinstance(value, str):
            result[name] = apply(name, value, lead_of(fields) if name == "text" else "")
        elif isinstance(value, list | tuple):
            result[name] = type(value)(apply(name, item, "") for item in value)
    title, text = fields.get("title") or "", fields.get("text") or ""
    new_text = result.get("text") or ""
    if title and new_text != text and opens(title, text) and not opens(result["title"], new_text):
        result["title"] = shorten(new_text, TITLE_WIDTH)
    if tags := result.get("tags"):
        old, new = f"{title} {text}".lower(), f"{result.get('title') or ''} {new_text}".lower()
        result["tags"] = type(tags)(
            tag for tag in tags if tag.lower() in new or tag.lower() not in old
        )
    return result


class SecretFilter:
    """A store's filter. It reads the allowlist only once, so make a filter for each operation."""

    def __init__(self, store: Store, *, allowed: Set[str] | None = None) -> None:
        """`allowed` stands in for the allowlist on disk."""
        self._store = store
        self._given = allowed
        # Labels, paths and headings recur in every entry of an export, so each is read only once.
        self._clean_labels: set[str] = set()

    def find(self, text: str) -> list[Leak]:
        """Return the disjoint leaks, in text order, that no setting or allowed hash permits."""
        config = self._store.config
        if config.secrets == "off" or text in self._clean_labels:
            return []
        leaks = [*find_keys(text), *find_credentials(text)]
        if config.detect_personal_data:
            leaks += find_personal_data(text)
        if config.detect_entropy:
            leaks += find_random_strings(text)
        if not leaks and len(text) <= TITLE_WIDTH:
            self._clean_labels.add(text)
        return [
            leak
            for leak in join_overlaps(leaks)
            if leak_hash(text[leak.start : leak.end]) not in self._allowed
        ]

    def clean(self, text: str, *, place: str, lead: str = "") -> str:
        """Apply the `secrets` setting, and report leaks. `place` names the text: "the title"."""
        action = self._store.config.secrets
        hidden, leaks = self._hidden(text, lead)
        if leaks:
            self._report(leaks, action, self.hide(place))
        return text if action == "warn" else hidden

    def clean_in(self, fields: Mapping[str, Any], *, place: str | None = None) -> dict[str, Any]:
        """Clean an entry's fields as a whole. Without a `place`, a notice names the field."""

        def clean(name: str, text: str, lead: str) -> str:
            field = (
                "a cue" if name == "when" else "a guard" if name in GUARD_FIELDS else f"the {name}"
            )
            with blaming(name):
                return self.clean(text, place=place or field, lead=lead)

        return _as_a_whole(fields, clean)

    def hide(self, text: str, lead: str = "") -> str:
        """Hide a text's secrets, even under block and warn, with no notice, record or refusal."""
        return self._hidden(text, lead)[0]

    def hide_in(self, entry: Entry) -> Entry:
        """An entry as it may be shown."""
        worded = {name: value for name, value in vars(entry).items() if _is_worded(name)}
        return replace(entry, **_as_a_whole(worded, lambda _, text, lead: self.hide(text, lead)))

    def stand_in(self, value: str, type_: str) -> str:
        """What is shown in the place of a secret."""
        return _mask(value) if self._store.config.secrets == "mask" else redaction(type_)

    def _replaced(self, text: str, leaks: list[Leak]) -> str:
        pieces: list[str] = []
        end = 0
        for leak in leaks:
            pieces += text[end : leak.start], self.stand_in(text[leak.start : leak.end], leak.type)
            end = leak.end
        return "".join(pieces) + text[end:]

    def _hidden(self, text: str, lead: str) -> tuple[str, list[Leak]]:
        leaks: list[Leak] = []
        for _ in range(_MAX_PASSES):
            if not (found := self._find_after(lead, text) or self.find(text)):
                break
            text = self._replaced(text, found)
            leaks += found
        return text, leaks

    def _find_after(self, lead: str, text: str) -> list[Leak]:
        """Return the leaks in a text that is read after `lead`, with their places in the text."""
        found = self.find(lead + text) if lead else []
        size = len(lead)
        return [
            Leak(max(leak.start - size, 0), leak.end - size, leak.type)
            for leak in found
            if leak.end > size
        ]

    @cached_property
    def _allowed(self) -> Set[str]:
        return (
            hashlist.read(self._store, hashlist.ALLOWLIST) if self._given is None else self._given
        )

    def _report(self, leaks: list[Leak], action: str, place: str) -> None:
        counts = Counter(leak.type for leak in leaks)
        for type_, count in counts.items():
            journal.record(
                self._store, "secret", type=type_, action=action, place=place, count=count
            )
        found = ", ".join(
            f"{count} {type_}{'s' if count > 1 else ''}" for type_, count in counts.items()
        )
        if action == "block":
            raise SecretError(
                f"Found {found} in {place}, and `secrets` is set to block. Take it out. {_ALLOW}"
            )
        log.warning(_NOTICES[action], found, place)


def _mask(value: str) -> str:
    """Mask a value. Only letters and digits show, so that a mask adds no quote or line end."""
    shown = "".join(filter(str.isalnum, value))
    return f"{shown[:3]}...{shown[-3:]}" if len(shown) >= _MIN_MASKED else "..."


def with_secrets(
    secrets: SecretFilter, typed: str, shown: str, edited: str, *, lead: str = ""
) -> str:
    """Return `edited` with each secret of `typed` in the place of the mark that hid it in `shown`.

    An editor sees only the marks, and the edit must not lose the secrets behind them.
    `lead` is what stands before the text, such as a title, if that is what makes it a secret.
    """
    values_by_mark = defaultdict(list)
    for leak in secrets.find(lead + typed):
        if leak.start >= len(lead):
            value = (lead + typed)[leak.start : leak.end]
            values_by_mark[secrets.stand_in(value, leak.type)].append(value)
    marks_back, result = shown, edited
    for mark, values in values_by_mark.items():
        marks_back = _put_back(mark, values, shown, marks_back)
        result = _put_back(mark, values, shown, result)
    if marks_back != typed and without_redactions(result) != result:
        raise InvalidInputError(_CANNOT)
    if result != edited:
        refuse_to_reveal(secrets, lead + typed, lead + result)
    return result


def refuse_to_reveal(secrets: SecretFilter, old: str, new: str) -> None:
    """Refuse an edit, such as a new title, after which the filter would miss a hidden secret."""
    shown_before, shown_next = secrets.hide(old), secrets.hide(new)
    for leak in secrets.find(old):
        value = old[leak.start : leak.end]
        if shown_next.count(value) > shown_before.count(value):
            raise InvalidInputError(
                "This would show a hidden secret. Edit the file by hand, or take the secret out."
            )


def _put_back(mark: str, values: Sequence[str], shown: str, edited: str) -> str:
    """Replace each `mark` in `edited` by the value that it stood for in `shown`."""
    *before_marks, rest = edited.split(mark)
    contexts = [_context(piece) for piece in shown.split(mark)[:-1]]
    if before_marks and len(contexts) != len(values):
        raise InvalidInputError(_CANNOT)
    pieces = []
    for number, before in enumerate(before_marks):
        if contexts.count(_context(before)) == 1:
            pieces += [before, values[contexts.index(_context(before))]]
        elif len(before_marks) == len(values):
            pieces += [before, values[number]]
        else:
            raise InvalidInputError(_CANNOT)
    return "".join(pieces) + rest


def _context(before: str) -> list[str]:
    return re.findall(r"\w+", before)[-_WORDS_BEFORE:]


def hashes(store: Store) -> list[str]:
    return sorted(hashlist.read(store, hashlist.ALLOWLIST))


def allow(store: Store, text: str) -> dict[str, str | None]:
    """Allow what the filter finds in a text, or else the text itself.

    Returns each hash with the type of its secret, if known.
    """
    if not text.strip():
        raise InvalidInputError(
            "There is nothing to allow. Give the value, or the line that holds it."
        )
    leaks = SecretFilter(store, allowed=frozenset()).find(text)
    found: dict[str, str | None] = {
        leak_hash(text[leak.start : leak.end]): leak.type for leak in leaks
    }
    found = found or {leak_hash(text): None}
    if hashlist.add(store, hashlist.ALLOWLIST, found):
        journal.record(store, "allow", count=len(found))
    return found


def disallow(store: Store, prefix: str) -> str:
    """Remove the hash with this prefix. No error repeats the prefix, which may be the secret."""
    start = prefix.strip().lower()
    matching = [each for each in hashes(store) if start and each.startswith(start)]
    if len(matching) != 1:
        problem = "Several allowed hashes start so" if matching else "That is not an allowed hash"
        raise InvalidInputError(f"{problem}. `budmem check --allowed` lists them.")
    hashlist.remove(store, hashlist.ALLOWLIST, matching)
    journal.record(store, "disallow", count=1)
    return matching[0]
