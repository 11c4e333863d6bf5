"""Merge three versions of a memory file by entry, and an entry that both sides changed by field."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from budmem.config import is_curated
from budmem.entry import BLANK, GUARD_FIELDS, Entry
from budmem.markdown import sections, splice
from budmem.markdown.bullets import labels_empty_section
from budmem.markdown.document import Document
from budmem.markdown.fields import split_field
from budmem.markdown.merge_basics import (
    MARKER_SIZE,
    LineMerger,
    Merged,
    agree,
    choose,
    marked,
    take_apart,
    united,
)
from budmem.markdown.merge_layout import FileVersion, in_order, lay_out
from budmem.markdown.merge_pieces import Piece, cut, identify
from budmem.markdown.parse import is_table_rule, parse
from budmem.text.lines import line_end, split_lines

# Matches the file titles and the table separator row that budmem itself generates.
_OWN_LINE = re.compile(rf"# (?:(?:[\d-]+ )?Learnings|{sections.TITLE})|\|(?: --- \|)+")

# If both sides changed one of these list fields, the merge keeps the additions of both. `when`
# holds phrases that say when an entry applies, such as "adding a migration". Fields such as
# `forbid_in` (where a guard applies) and `require_commands` are left out on purpose, because a
# second value in them would change the meaning of the first. So changing one of those on both sides
# is a conflict.
_UNITED = (
    "when",
    "forbid_commands",
    "forbid_edits",
    "forbid_texts",
    "watch_texts",
    "check_before",
    "repeats",
)


def merge(
    base: str,
    ours: str,
    theirs: str,
    *,
    path: str,
    merge_lines: LineMerger,
    marker_size: int = MARKER_SIZE,
) -> Merged:
    """Merge three versions of the memory file at `path`, entry by entry.

    `merge_lines` is a line-based merge. It is used for the text outside entries, and for the whole
    file if that cannot be merged by entry.
    """
    if agree(base, ours, theirs):
        return Merged(choose(base, ours, theirs))
    files = [Document.of(text, path) for text in (base, ours, theirs)]
    newline = _newline(files)
    texts = [_with_line_ends(file, newline) for file in files]
    documents = [
        _settled_base(texts[0], path, marker_size),
        *(parse(text, path) for text in texts[1:]),
    ]
    merged = None
    if not any(
        each.conflicted or take_apart("".join(each.lines), marker_size + 1) for each in documents
    ):
        merged = _by_entry(documents, _Merger(path, newline, merge_lines, marker_size))
    text, conflicts = merged or merge_lines(*texts)
    if not conflicts and choose(
        *(bool(file.lines) and not line_end(file.lines[-1]) for file in files)
    ):
        text = text.removesuffix(newline)
    # Git does not recognise a conflict marker that follows a byte order mark. So drop the byte
    # order mark if the file starts with a conflict marker.
    bom = "" if conflicts and text[0] == "<" else choose(*(file.bom for file in files))
    return Merged(bom + text, conflicts)


def _newline(files: Sequence[Document]) -> str:
    """Choose the merged file's line ending: ours, unless only their side changed it.

    A version that has no line ending at all is ignored.
    """
    base, ours, theirs = (
        file.newline if file.lines and line_end(file.lines[0]) else None for file in files
    )
    return choose(base, ours, theirs) or ours or theirs or "\n"


def _with_line_ends(file: Document, newline: str) -> str:
    """Return the file's text with its line endings converted to `newline`.

    If most lines already end with `newline`, no ending is converted. In both cases, a missing final
    line ending is added.
    """
    if file.newline == newline:
        return "".join(line if line_end(line) else line + newline for line in file.lines)
    return "".join(line.rstrip("\r\n") + newline for line in file.lines)


def _settled_base(text: str, path: str, marker_size: int) -> Document:
    """Parse the merge base, dropping any conflicted regions in it.

    When there are several merge bases, git merges them first, and leaves any conflicts in the
    result.
    """
    document = parse(text, path)
    sides = take_apart(text, MARKER_SIZE if document.conflicted else marker_size + 1)
    return parse(sides.shared, path) if sides else document


@dataclass
class _Merger:
    """Merges a file one piece at a time, and counts the conflicts.

    A piece is an entry, a heading or another run of lines.
    """

    path: str
    newline: str
    merge_lines: LineMerger
    marker_size: int
    conflicts: int = 0

    def piece(self, base: Piece | None, ours: Piece | None, theirs: Piece | None) -> Piece | None:
        """Return the merge of one piece's versions, or None if the piece is removed."""
        old, mine, other = (piece and piece.bare for piece in (base, ours, theirs))
        if agree(old, mine, other):
            return theirs if mine == old != other else ours
        if ours and theirs:
            return self._spelled(
                ours if theirs.closer else theirs, self._changed_twice(base, ours, theirs)
            )
        kept = ours or theirs
        assert base and kept
        if kept.span and not _is_edited(base, kept, self.path):
            return None
        return self._spelled(kept, marked(mine or (), other or (), self.marker_size))

    def _changed_twice(self, base: Piece | None, ours: Piece, theirs: Piece) -> Merged:
        if ours.span:
            text = _combine(base, ours, theirs, self.path, self.merge_lines)
            return Merged(text) if text else marked(ours.bare, theirs.bare, self.marker_size)
        # Both sides added the same heading in different formats, so either version will do.
        if base is None and ours.kind == "heading":
            return Merged(min(ours.text, theirs.text))
        by_hand = [piece.text for piece in (ours, theirs) if not _OWN_LINE.fullmatch(piece.bare[0])]
        # If both sides added this piece, avoid a conflict in two cases. First, budmem generated at
        # least one version, such as a default title: keep the hand-written one, if any. Second, the
        # piece is a table's separator row: either version will do.
        if base is None and (len(by_hand) < 2 or is_table_rule(ours.text.strip())):
            return Merged(min(by_hand or (ours.text, theirs.text)))
        return self.merge_lines(base.text if base else "", ours.text, theirs.text)

    def _spelled(self, piece: Piece, merged: Merged) -> Piece:
        """Return `piece` with its lines replaced by the merged text, and count any conflicts.

        If the text has conflicts or is empty, the result is a plain "text" piece, and not an entry.
        """
        self.conflicts += merged.conflicts
        lines = tuple(line.rstrip("\r\n") + self.newline for line in split_lines(merged.text))
        return (
            Piece("text", lines, (), None)
            if merged.conflicts or not lines
            else replace(piece, lines=lines)
        )


def _by_entry(documents: Sequence[Document], merger: _Merger) -> Merged | None:
    """Merge the base, our and their document entry by entry.

    Return None if the result would duplicate a line, or would not parse back into the merged
    entries. The caller then merges by lines.
    """
    pieces = list(map(cut, documents))
    same = identify(*pieces)
    versions = [FileVersion.of(each, same) for each in pieces]
    merged = {}
    for key in dict.fromkeys(same.values()):
        if piece := merger.piece(*(version.pieces.get(key) for version in versions)):
            merged[key] = piece
    homes = {key: _home(key, versions) for key in merged if key.kind not in ("heading", "end")}
    _drop_placeholders(homes, versions)
    merged |= _needed_headings(homes, merged, versions)
    order = in_order(homes, merged, versions)
    lines, extents = lay_out({key: merged[key] for key in order}, versions, merger.newline)
    text = "".join(lines)
    named = {key for piece, key in same.items() if piece.written_id}
    unnamed = [[piece for piece in each if same[piece] not in named] for each in pieces]
    if _doubles_a_line([merged[key] for key in order if key not in named], unnamed):
        return None
    if (
        not merger.conflicts
        and [(span.start, span.end) for span in parse(text, merger.path).spans] != extents
    ):
        return None
    return Merged(text, merger.conflicts)


def _doubles_a_line(merged: Sequence[Piece], versions: Sequence[Sequence[Piece]]) -> bool:
    """Whether the merge has duplicated a line of text that occurs once in each of the `versions`.

    The versions are base, ours and theirs. A line can be duplicated when the two sides split or
    joined entries differently. Leave out of both arguments any entry that has an id written in some
    version, since such entries are matched reliably by id.
    """

    def count(pieces: Iterable[Piece]) -> Counter[str]:
        return Counter(line for piece in pieces for line in piece.bare)

    base, ours, theirs = map(count, versions)
    doubled = (
        line for line, times in count(each for each in merged if each.span).items() if times > 1
    )
    return any(
        base[line] == ours[line] == theirs[line] == 1 and _is_wording(line) for line in doubled
    )


def _is_wording(line: str) -> bool:
    """Whether a line is prose, as opposed to a field, an HTML comment, a fence or a heading."""
    return (
        any(map(str.isalnum, line))
        and not split_field(line)
        and not line.startswith(("<!--", "```", "#"))
    )


def _home(key: Piece, versions: Sequence[FileVersion]) -> Piece | None:
    """Return the heading that a piece goes under in the merged file, or None for no heading.

    If one side moved the piece, that move wins. If the sides chose different headings, the first in
    alphabetical order wins.
    """
    homes = [side.section[key] for side in versions[1:] if key in side.pieces]
    if key in versions[0].pieces:
        homes = [home for home in homes if home is not versions[0].section[key]] or homes
    return min(homes, key=lambda home: home.names if home else ())


def _drop_placeholders(homes: dict[Piece, Piece | None], versions: Sequence[FileVersion]) -> None:
    """Drop a placeholder such as `<!-- Nothing yet -->` if its section is no longer empty.

    This happens when one side adds the placeholder, and the other side has an entry in that
    section. `homes` maps each piece of the merged file to its heading. The placeholder is deleted
    from `homes`.
    """
    base, ours, theirs = (version.pieces for version in versions)
    for own, other in ((ours, theirs), (theirs, ours)):
        filled = {home for key, home in homes.items() if key.span and key in other}
        filled -= {None, *(home for key, home in homes.items() if key.span and key in own)}
        for key in own.keys() - base.keys() - other.keys():
            if key.kind == "text" and homes[key] in filled and labels_empty_section(key.text):
                del homes[key]


def _needed_headings(
    homes: Mapping[Piece, Piece | None],
    merged: Mapping[Piece, Piece],
    versions: Sequence[FileVersion],
) -> dict[Piece, Piece]:
    """Return the headings that one side removed while the other put something under them."""
    base = versions[0].pieces
    needed: dict[Piece, Piece] = {}
    for side in versions[1:]:
        used = {home for key, home in homes.items() if key in side.pieces}
        above: list[Piece] = []
        for key, piece in side.pieces.items():
            if piece.kind == "heading":
                above = [*(each for each in above if side.pieces[each].level < piece.level), key]
                if key not in base or (key in used and key not in merged):
                    needed |= {each: side.pieces[each] for each in above if each not in merged}
    return needed


def _combine(
    base: Piece | None, ours: Piece, theirs: Piece, path: str, merge_lines: LineMerger
) -> str | None:
    """Return an entry with the changes of both sides, or None if those changes conflict."""
    entries = [_read(piece.text, path) if piece else BLANK for piece in (base, ours, theirs)]
    values = [_values(entry) for entry in entries if entry]
    entry_id = _merged_id(base, ours, theirs)
    if len(values) < 3 or not entry_id:
        return None
    if _hides_an_edit(*values) if base else _may_have_lost_a_pattern(*values[1:]):
        return None
    fields = {}
    for name in values[0]:
        old, *sides = (each[name] for each in values)
        if agree(old, *sides):
            fields[name] = choose(old, *sides)
        elif name in _UNITED:
            fields[name] = tuple(united(old, *sorted(sides)))
        else:
            return None
    # Write the merged values into all three versions. They then differ only in formatting, comments
    # and unknown fields, which are merged as text.
    wanted = Entry(**fields, id=entry_id, path=path)
    old, mine, other = (
        _revised(piece.text, wanted) if piece else "" for piece in (base, ours, theirs)
    )
    text = _merge_remainder(old, mine, other, merge_lines)
    result = _read(text, path) if text else None
    return text if result and _values(result) == fields else None


def _may_have_lost_a_pattern(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    """Whether two versions of an entry that is not in the merge base have conflicting guards.

    Such an entry can result from a squash merge. Without a base, a pattern that only one side has
    may have been added there or removed on the other side, so any difference is a conflict.

    The exception is two annotations (entries that hold guards for a rule in a rule file) with no
    cue or pattern in common. Those were created independently, and can be combined.
    """
    if ours["annotates"] and all(set(ours[name]).isdisjoint(theirs[name]) for name in _UNITED):
        return False
    return any(set(ours[name]) != set(theirs[name]) for name in GUARD_FIELDS)


def _hides_an_edit(base: dict[str, Any], ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    """Whether one side retired or superseded an entry while the other changed its text or guards.

    The caller makes this a conflict. Otherwise the change would end up in an entry that is no
    longer used, and nobody would notice. Only new text and added guards count as changes.
    """
    current = [side for side in (ours, theirs) if not (side["superseded"] or side["stale"])]
    if len(current) != 1:
        return False
    kept = current[0]
    ended = theirs if kept is ours else ours
    if all(ended[name] == base[name] for name in ("superseded", "stale")):
        return False  # the entry was already inactive in the base, and one side restored it
    has_new_guard = any(set(kept[name]) - {*base[name], *ended[name]} for name in GUARD_FIELDS)
    return has_new_guard or kept["text"] not in (base["text"], ended["text"])


def _merged_id(base: Piece | None, ours: Piece, theirs: Piece) -> str | None:
    """Return the id of a merged entry, or None if the sides' ids conflict."""
    first = (base or ours).span
    assert first
    ids = [piece and piece.written_id for piece in (base, ours, theirs)]
    if agree(*ids):
        return choose(*ids) or first.entry.id
    if ids[0]:
        return None
    # The base has no id, and the sides added different ids. One side may have promoted the entry,
    # which copies it from a log into MEMORY.md. Keep that side's id, so that the two copies still
    # match.
    sides = [piece.span.entry for piece in (ours, theirs) if piece.span]
    promoted = [entry.id for entry in sides if entry.promoted and not is_curated(entry.path)]
    if promoted:
        return promoted[0] if len(promoted) == 1 else None
    return first.entry.id if first.entry.id in ids else min(entry.id for entry in sides)


def _is_edited(base: Piece, piece: Piece, path: str) -> bool:
    """Whether an entry differs from `base` by more than formatting or the addition of its id."""
    before, after = _read(base.text, path), _read(piece.text, path)
    if not before or not after or _values(before) != _values(after):
        return True
    return _words(_revised(base.text, after)) != _words(_revised(piece.text, after))


def _read(text: str, path: str) -> Entry | None:
    """Parse a text on its own, and return its entry, or None unless it has exactly one.

    The entry lacks the fields that it would inherit from the headings above it in its file.
    """
    entries = parse(text, path).entries
    return entries[0] if len(entries) == 1 else None


def _values(entry: Entry) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(entry).items()
        if name not in ("id", "path", "line", "end_line")
    }


def _revised(text: str, wanted: Entry) -> str:
    """Return an entry's lines with the values of `wanted` written into them."""
    document = parse(text, wanted.path)
    span = document.spans[0]
    placed = replace(wanted, line=span.entry.line, end_line=span.entry.end_line)
    return splice.apply(document, splice.revise(document, span, placed))


def _words(text: str) -> Counter[str]:
    """Count the words of an entry, leaving out the number of a list item."""
    return Counter(re.findall(r"\w+", re.sub(r"\A\s*\d+[.)]\s", "", text)))


def _merge_remainder(base: str, ours: str, theirs: str, merge_lines: LineMerger) -> str | None:
    """Merge three versions of an entry that differ only in formatting, comments and unknown fields.

    Return None if they conflict.
    """
    if agree(base, ours, theirs):
        return choose(base, ours, theirs)
    old, mine, other = map(_words, (base, ours, theirs))
    if mine == other:
        # The sides have the same words. Prefer the version that is not a bullet: `budmem import`
        # writes bullets, so any other format was chosen by the author.
        return max(ours, theirs, key=lambda text: (not text.startswith("- "), len(text), text))
    if old in (mine, other):
        return theirs if mine == old else ours
    merged = merge_lines(base, ours, theirs)
    return None if merged.conflicts else merged.text
