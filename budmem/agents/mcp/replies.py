"""What the MCP tools say. Stored text appears only inside the frame of notes."""

from collections.abc import Sequence

from budmem.entry import AddResult, Entry, file_of, marks, shown_fields
from budmem.operations.add import answers_to
from budmem.operations.context import with_files
from budmem.operations.status import Overview
from budmem.operations.undo.undo import Write
from budmem.recall.context import framed, note, title_note, tokens
from budmem.recall.corpus import Corpus
from budmem.text.notes import inert

# Claude Code warns of a result past 10,000 tokens, and one entry alone may have 25,000.
_MOST_TOKENS = 8000
_MATCH_TOKENS = 500
_MOST_UNDONE = 10
_READ_THE_NEAREST = (
    "Read the nearest entries. If one says the same or the opposite, tell the user,"
    " and offer to merge, replace or"
    " undo: call memory_undo, and for the first two call memory_add again with merge and"
    " wording, or supersedes."
)
_ANSWERS = {
    "keep both": "force=true to keep both",
    "merge": 'merge="{}" and a wording to join them',
    "replace": 'supersedes="{}" to replace it',
}


def listing(corpus: Corpus, entries: Sequence[Entry], detail: str) -> str:
    """List entries in order. Entries that do not fit are given as titles."""
    lines, room, shortened = [], _MOST_TOKENS, 0
    for entry in entries:
        line = _note(corpus, entry, detail)
        if tokens(line) > room and detail != "titles":
            line, shortened = title_note(entry), shortened + 1
        room -= tokens(line)
        lines.append(_placed(entry, line))
    if shortened:
        lines.append(f"({shortened} shortened to titles; memory_get has more)")
    return framed(lines)


def whole(corpus: Corpus, entry: Entry, detail: str) -> str:
    lines = [_placed(entry, _note(corpus, entry, detail))]
    if detail != "titles":
        lines += [f"  {label}: {inert(value)}" for label, value in shown_fields(entry).items()]
    return framed(lines)


def summary(corpus: Corpus, seen: Overview) -> str:
    lines = [f"## MEMORY.md: {seen.curated:,}"]
    lines += [
        f"{'  ' * (section.level - 2)}- {inert(section.name)}: {section.entries:,}"
        for section in seen.sections
    ]
    logged = sum(log.entries for log in seen.logs)
    lines += [
        f"## Logs: {logged:,}",
        f"Files: {len(seen.logs):,}, and {seen.archived:,} more in the archive",
    ]
    if seen.without_cues:
        lines.append(f"Without cues: {seen.without_cues:,}, which memory_enrich lists")
    if seen.recent:
        lines += ["## Latest", *map(title_note, seen.recent)]
    return f"Entries in the store at {inert(str(corpus.store.root))}:\n{framed(lines)}"


def addition(corpus: Corpus, result: AddResult) -> str:
    if entry := result.entry:
        place = f"{entry.id} in {_place(entry)}"
        outcomes = {
            "merged": f"Merged into {place}.",
            "duplicate": f"Already stored as {place}. Nothing was added.",
        }
        if entry.supersedes:
            outcomes["duplicate"] += f" It supersedes {inert(', '.join(entry.supersedes))}."
        if result.restored:
            outcomes["duplicate"] = f"Restored {place}, which was retired."
        fields = inert(f"Category: {entry.category}. Service: {', '.join(entry.services)}.")
        return outcomes.get(result.status, f"Added as {place}. {fields}{_nearest(result)}")
    first = result.matches[0].entry
    *others, last = (
        text.format(first.id)
        for name, text in _ANSWERS.items()
        if name in answers_to(corpus.store, result)
    )
    answers = ", ".join([*others, f"or {last}" if others else last])
    verb = "conflicts with" if result.status == "conflict" else "is similar to"
    shown = [*result.matches, *(match for match in result.nearest if match.relation == "near")]
    notes = [_placed(match.entry, _bounded(match.entry)) for match in shown]
    return (
        f"Not added: it {verb} {first.id}. Ask the user, then call again with {answers}.\n"
        f"{framed(notes)}"
    )


def _nearest(result: AddResult) -> str:
    if not result.nearest:
        return ""
    notes = [_placed(match.entry, _bounded(match.entry)) for match in result.nearest]
    return f"\n{_READ_THE_NEAREST}\n{framed(notes)}"


def undoing(write: Write) -> str:
    lines = [f"- {inert(phrase)}" for phrase in write.did[:_MOST_UNDONE]]
    if write.dropped:
        lines += ["## Words that are gone", *map(_bounded, write.dropped[:_MOST_UNDONE])]
    return f"Undid the write that did this:\n{framed(lines)}"


def removal(entry: Entry) -> str:
    places = " and ".join(filter(None, (file_of(entry), entry.log_path)))
    return f"Forgot {entry.id} from {inert(places)}.\n{framed([_bounded(entry)])}"


def _note(corpus: Corpus, entry: Entry, detail: str) -> str:
    if detail == "files":
        return with_files(corpus, entry)
    return title_note(entry) if detail == "titles" else note(entry)


def _bounded(entry: Entry) -> str:
    return note(entry) if tokens(entry.text) <= _MATCH_TOKENS else title_note(entry)


def _placed(entry: Entry, line: str) -> str:
    return f"{line}\n  ({_place(entry)})"


def _place(entry: Entry) -> str:
    return ", ".join([inert(f"{file_of(entry)}:{entry.line}"), *marks(entry)])
