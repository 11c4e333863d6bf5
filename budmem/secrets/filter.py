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
from budmem.secrets.key_shapes import (
    Leak,
    find_keys,
    find_personal_data,
    find_random_strings,
    join_overlaps,
    redaction,
    without_redactions,
)
from budmem.secrets.labelled_passwords import find_credentials
from budmem.store import hashlist
from budmem.store.local import activity_log
from budmem.store.store import Store

log = logging.getLogger(__name__)

# A masked secret shows its first and last three characters. A secret shorter than this shows none,
# because six characters would give away too much of it.
_MIN_MASKED = 16
# Hiding one secret can make an adjacent secret detectable, so a text is filtered repeatedly.
# Limiting the passes keeps the time linear on a long chain of adjacent secrets.
_MAX_PASSES = 4
# The attributes of an entry that are checked for secrets, in addition to its free-text fields.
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
# A text can have two identical placeholders, such as `[REDACTED:password]`, that hide different
# secrets. To put each secret back after an edit, budmem identifies its placeholder by this many
# preceding words.
_WORDS_BEFORE = 2


def leak_hash(value: str) -> str:
    """Return a value's hash for the allowlist. Whitespace and line ends are normalised first."""
    return hashlib.sha256(" ".join(value.split()).encode(errors="replace")).hexdigest()[:16]


def could_leak(text: str) -> bool:
    """Whether any detector finds a secret or personal data in a text, whatever the settings."""
    return any(
        any(find(text))
        for find in (find_keys, find_credentials, find_personal_data, find_random_strings)
    )


def wordings(entry: Entry) -> Iterator[str]:
    """Yield every string of an entry that a person could have typed, and so could hold a secret."""
    for name, value in (vars(entry) | {"text": entry.wording}).items():
        if value and _is_worded(name):
            yield from value if isinstance(value, tuple) else [str(value)]


def _is_worded(name: str) -> bool:
    return name in _WORDED or (name in FIELDS and FIELDS[name].is_free_text)


def lead_of(fields: Mapping[str, Any]) -> str:
    """Return "Title: ", to put before an entry's text when scanning it for secrets.

    The title "Password" and the text "hunter2" are detected only when read together. Return "" if
    there is no title, or if it only repeats the section heading or the start of the text.
    """
    title = fields.get("title")
    if not isinstance(title, str) or title == fields.get("section") or opens(title, fields["text"]):
        return ""
    return f"{title}: "


def _as_a_whole(fields: Mapping[str, Any], apply: Callable[[str, str, str], str]) -> dict[str, Any]:
    """Return an entry's fields, each filtered for secrets by `apply(field name, value, prefix)`.

    The prefix is scanned together with the value. For the text it can be the title, such as
    "Password: ".

    A title or tag that was generated from the text may hold a fragment of a secret, and the filter
    cannot detect a fragment. So such a title is generated again from the filtered text. A tag is
    dropped if it was part of the words that are now hidden.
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
    """Finds and hides secrets according to a store's settings.

    It reads the allowlist only once, so create a new filter for each operation.
    """

    def __init__(self, store: Store, *, allowed: Set[str] | None = None) -> None:
        """Create a filter.

        `allowed` holds the hashes of values that are not to be treated as secrets. If it is None,
        the store's allowlist is used.
        """
        self._store = store
        self._given = allowed
        # A cache of short texts that had no secrets. Labels, paths and headings recur in every
        # entry of an export, and this way each is scanned only once.
        self._clean_labels: set[str] = set()

    def find(self, text: str) -> list[Leak]:
        """Return the secrets and personal data in a text, in order and without overlaps.

        Values on the allowlist are left out, as are the kinds that the store's settings turn off.
        """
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
        """Report the secrets in a text, and return the version of the text that may be stored.

        The `secrets` setting decides what happens to them. `redact` and `mask` hide them, `warn`
        keeps them, and `block` raises SecretError. `place` names the text in messages, such as "the
        title". `lead` is a prefix, such as "Password: ", that is scanned with the text but not
        returned.
        """
        action = self._store.config.secrets
        hidden, leaks = self._hidden(text, lead)
        if leaks:
            self._report(leaks, action, self.hide(place))
        return text if action == "warn" else hidden

    def clean_in(self, fields: Mapping[str, Any], *, place: str | None = None) -> dict[str, Any]:
        """Apply `clean` to all of an entry's fields.

        `place` is how a warning or an error says where a secret was found. By default it names the
        field, as in "the title".
        """

        def clean(name: str, text: str, lead: str) -> str:
            field = (
                "a cue" if name == "when" else "a guard" if name in GUARD_FIELDS else f"the {name}"
            )
            with blaming(name):
                return self.clean(text, place=place or field, lead=lead)

        return _as_a_whole(fields, clean)

    def hide(self, text: str, lead: str = "") -> str:
        """Return a text with its secrets hidden, even if `secrets` is set to `block` or `warn`.

        Unlike `clean`, this does not warn about the secrets, record them or refuse the text.
        """
        return self._hidden(text, lead)[0]

    def hide_in(self, entry: Entry) -> Entry:
        """Return a copy of an entry with the secrets in all its fields hidden."""
        worded = {name: value for name, value in vars(entry).items() if _is_worded(name)}
        return replace(entry, **_as_a_whole(worded, lambda _, text, lead: self.hide(text, lead)))

    def stand_in(self, value: str, type_: str) -> str:
        """Return the placeholder that replaces a secret: its masked form, or `[REDACTED:type]`."""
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
        """Scan `lead + text` for secrets, and return those that lie at least partly in `text`.

        Their offsets are relative to `text`. Return [] if `lead` is empty.
        """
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
            activity_log.record(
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
    """Return a secret's first and last three characters around "...", or only "..." if it is short.

    Only letters and digits are shown, so that the result never contains a quote or a line break.
    """
    shown = "".join(filter(str.isalnum, value))
    return f"{shown[:3]}...{shown[-3:]}" if len(shown) >= _MIN_MASKED else "..."


def with_secrets(
    secrets: SecretFilter, typed: str, shown: str, edited: str, *, lead: str = ""
) -> str:
    """Return `edited` with its placeholders replaced by the secrets that they hide.

    `typed` is the stored text, `shown` is that text with its secrets hidden, and `edited` is the
    user's edit of `shown`. Saving the edit as it is would lose the secrets. `lead` is a prefix,
    such as the title "Password: ", that the filter may need in order to detect them.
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
    """Raise an error if a secret that is hidden in `old` would be shown in the edited text `new`.

    Some secrets are detected only by the words before them, such as the title "Password". If an
    edit removes those words, the secret is no longer hidden.
    """
    shown_before, shown_next = secrets.hide(old), secrets.hide(new)
    for leak in secrets.find(old):
        value = old[leak.start : leak.end]
        if shown_next.count(value) > shown_before.count(value):
            raise InvalidInputError(
                "This would show a hidden secret. Edit the file by hand, or take the secret out."
            )


def _put_back(mark: str, values: Sequence[str], shown: str, edited: str) -> str:
    """Replace each placeholder `mark` in `edited` with the secret that it stands for.

    `shown` is the text before the user's edit, and `values` are the secrets that `mark` hid there,
    in order. Each placeholder is matched to its secret by the words before it, or else by its
    position. If neither works, an error is raised.
    """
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
    """Add the secrets found in a text to the allowlist, or the whole text if none are found.

    Return a map from each hash to the type of its secret, which is None for the whole text.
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
        activity_log.record(store, "allow", count=len(found))
    return found


def disallow(store: Store, prefix: str) -> str:
    """Remove the hash that starts with `prefix` from the allowlist, and return that hash.

    Error messages never quote `prefix`, in case the user passed the secret itself.
    """
    start = prefix.strip().lower()
    matching = [each for each in hashes(store) if start and each.startswith(start)]
    if len(matching) != 1:
        problem = "Several allowed hashes start so" if matching else "That is not an allowed hash"
        raise InvalidInputError(f"{problem}. `budmem check --allowed` lists them.")
    hashlist.remove(store, hashlist.ALLOWLIST, matching)
    activity_log.record(store, "disallow", count=1)
    return matching[0]
