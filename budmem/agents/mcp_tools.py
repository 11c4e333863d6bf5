"""The MCP tools. The model reads their docstrings and their parameters' descriptions.

A result quotes stored text only inside the tags that `framed` adds, which mark it as notes rather
than instructions.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from budmem.entry import (
    CATEGORIES,
    FIELDS,
    GUARD_FIELDS,
    LISTS,
    AddResult,
    Entry,
    Match,
    file_of,
    marks,
    shown_fields,
)
from budmem.learning import work_events
from budmem.operations import enrich, repeats
from budmem.operations.add import add, answers_to
from budmem.operations.capture import capture
from budmem.operations.clean_and_forget import forget
from budmem.operations.context import brief, with_files
from budmem.operations.promote import promote
from budmem.operations.search import ALL_WEAK, search_all
from budmem.operations.show import get
from budmem.operations.status import overview
from budmem.operations.undo import restore, undo
from budmem.recall.context import TOO_SMALL, curated_overflow, framed, note, title_note, tokens
from budmem.recall.corpus import Corpus
from budmem.text.escaping import inert

# The token budget for a list of entries. Claude Code warns of a tool result over 10,000 tokens, and
# a single entry may be as long as 25,000.
_MOST_TOKENS = 8000
_MATCH_TOKENS = 500
_MOST_UNDONE = 10
_READ_THE_NEAREST = (
    "Read the nearest entries. If one says the same or the opposite, tell the user, and offer to"
    " merge, replace or undo: call memory_undo, and for the first two call memory_add again with"
    " merge and wording, or supersedes."
)
_ANSWERS = {
    "keep both": "force=true to keep both",
    "merge": 'merge="{}" and a wording to join them',
    "replace": 'supersedes="{}" to replace it',
}

Id = Annotated[str, Field(description="An entry's id, or the start of one.")]
Detail = Annotated[
    Literal["titles", "full", "files"],
    Field(
        description=(
            "Titles with ids, full entries, or also the lines of the files that they link to."
        )
    ),
]
Day = Annotated[
    str | None, Field(description="A date such as 2026-12-25, `yesterday` or `7d`. Inclusive.")
]


def _entry_fields(title: str, names: Iterable[str]) -> type[BaseModel]:
    """Build a pydantic model with the named fields of `Entry`, all of them optional."""
    declared: dict[str, Any] = {}
    for name in names:
        field = FIELDS[name]
        kind: Any = list[str] if field.shape in LISTS else str
        if field.shape == "importance":
            kind = Annotated[int, Field(ge=1, le=5)]
        declared[name] = kind | None, Field(None, description=field.help or None)
    return create_model(title, __config__=ConfigDict(extra="forbid"), **declared)


Guard: Any = _entry_fields("Guard", GUARD_FIELDS)


def memory_search(
    corpus: Corpus,
    query: Annotated[str, Field(description="A question or some keywords, as plain text.")],
    limit: Annotated[int, Field(ge=1, le=100)] = 10,
    detail: Detail = "full",
    category: Annotated[
        str, Field(description=f"Only this category, such as {', '.join(CATEGORIES)}.")
    ] = "",
    service: Annotated[str, Field(description="Only this service.")] = "",
    tag: Annotated[str, Field(description="Only with this tag.")] = "",
    kind: Annotated[str, Field(description="Only this kind, such as BUG.")] = "",
    since: Day = None,
    until: Day = None,
    include_superseded: bool = False,
) -> str:
    """Find the project's conventions, decisions and corrections by meaning and by keywords,
    best first."""
    hits = search_all(
        corpus,
        query,
        limit=limit,
        category=category,
        service=service,
        tag=tag,
        kind=kind,
        since=since,
        until=until,
        include_superseded=include_superseded,
    )
    if not hits:
        return "Nothing found."
    listing = _listing(corpus, [hit.entry for hit in hits], detail)
    return f"{ALL_WEAK}\n{listing}" if hits[0].weak else listing


def memory_get(corpus: Corpus, id: Id, detail: Detail = "full") -> str:
    """Read one entry whole, with its fields."""
    entry = get(corpus, id)
    lines = [_placed(entry, _note(corpus, entry, detail))]
    if detail != "titles":
        lines += [f"  {label}: {inert(value)}" for label, value in shown_fields(entry).items()]
    return framed(lines)


def memory_context(
    corpus: Corpus,
    query: Annotated[str | None, Field(description="The task at hand.")] = None,
    file: Annotated[
        str | None, Field(description="A file's path, absolute or from the git root.")
    ] = None,
    budget: Annotated[
        int | None, Field(description="The most tokens to give. The default is 2,000.")
    ] = None,
    detail: Detail = "full",
) -> str:
    """Give MEMORY.md and the last seven days within a budget, or the entries that bear on a query
    or a file."""
    notes = brief(corpus, query, file=file, budget=budget, detail=detail)
    return notes.text or (TOO_SMALL if notes.left_out else "There are no notes to give.")


def memory_status(corpus: Corpus) -> str:
    """Say where the store is, what MEMORY.md and the logs hold, and what was learned last."""
    seen = overview(corpus)
    lines = [f"## MEMORY.md: {seen.curated:,}"]
    for section in seen.sections:
        lines.append(f"{'  ' * (section.level - 2)}- {inert(section.name)}: {section.entries:,}")
    lines += [
        f"## Logs: {sum(log.entries for log in seen.logs):,}",
        f"Files: {len(seen.logs):,}, and {seen.archived:,} more in the archive",
    ]
    if seen.without_cues:
        lines.append(f"Without cues: {seen.without_cues:,}, which memory_enrich lists")
    if seen.recent:
        lines += ["## Latest", *map(title_note, seen.recent)]
    place = f"Entries in the store at {inert(str(corpus.store.root))}:"
    return f"{place}\n{framed(lines)}\n{curated_overflow(corpus) or ''}".rstrip()


def memory_add(
    corpus: Corpus,
    text: Annotated[
        str, Field(description="One learning, in words that make sense without this conversation.")
    ],
    title: str | None = None,
    force: Annotated[
        bool, Field(description="Keep it beside a similar or conflicting entry.")
    ] = False,
    merge: Annotated[str | None, Field(description="The id of an entry to fold it into.")] = None,
    wording: Annotated[
        str | None, Field(description="With merge: one text that says all that both do.")
    ] = None,
    supersedes: Annotated[
        str | None, Field(description="The id of an entry that it replaces.")
    ] = None,
    keep_guards: Annotated[
        bool, Field(description="With supersedes: take over that entry's guards too.")
    ] = False,
    **fields: Any,
) -> str:
    """Save a learning to today's log, which the team shares. Title, category, services and tags are
    derived if unset.

    Always give three to five cues in `when`: they bring it to a later task that shares no words
    with it. A cue is a task or a symptom, as somebody who does not know the learning would put it.
    For "Scale workers with KEDA on queue depth, never on CPU", good cues are "make the workers
    scale on their own" and "jobs pile up while pods sit idle". Bad ones are "use KEDA" (the answer,
    which the task will not have) and "working on the backend" (fits anything).

    If a breach would show in a command, a path or a line, propose a guard, and let the user see it
    first. `forbid_` denies agents' calls, so it must match nothing that is allowed. `watch_` has
    the agent read the rule after a change that may break it. `require_` names what must go with
    that change. The reply says on how many recent commits the guard would have fired: what the team
    often merges is a watch and not a ban, and a watch must stay rare.

    If it resembles or contradicts an entry, nothing is written and the entries are returned. Ask
    the user, then call again with force, supersedes, or merge and a wording. Otherwise it is saved,
    and the three nearest entries are returned: read them, since one may still repeat it or clash.
    An entry that replaces another takes over its cues, links and place. Only the user can end that
    entry's guards, so give keep_guards if they still hold.
    """
    result = add(
        corpus,
        text,
        title=title,
        force=force,
        merge=merge,
        wording=wording,
        supersedes=supersedes,
        keep_guards=keep_guards,
        **fields,
    )
    return _addition(corpus, result)


def memory_enrich(
    corpus: Corpus,
    cues: Annotated[
        dict[str, list[str]] | None, Field(description="Three to five for each entry, by its id.")
    ] = None,
    guards: Annotated[
        dict[str, Guard] | None, Field(description="For rules that a pattern can check, by id.")
    ] = None,
) -> str:
    """With no arguments, list the entries, and the rules of rule files, that lack cues. Or add cues
    and guards.

    Write them as memory_add describes, and show them to the user first.
    """
    batch = [(key, {"when": each}) for key, each in (cues or {}).items()]
    batch += [(key, each.model_dump(exclude_none=True)) for key, each in (guards or {}).items()]
    if batch:
        return f"Saved them for {', '.join(entry.id for entry in enrich.add_to(corpus, batch))}."
    entries, total = enrich.lacking(corpus)
    if not total:
        return "All have cues."
    return f"Entries and rules without cues: {total:,}\n{_listing(corpus, entries, 'full')}"


def memory_audit(
    corpus: Corpus,
    base: Annotated[
        str | None,
        Field(description="Audit all that the branch has changed since it left this ref."),
    ] = None,
    staged: Annotated[bool, Field(description="Audit what is staged.")] = False,
    part: Annotated[int, Field(ge=1, description="Which part to give, if the rules are many.")] = 1,
) -> str:
    """Give the rules that the uncommitted change raises, and then every rule in its scope.

    Read the diff against all the parts, best in a fresh subagent, and report only clear breaches,
    each with its rule and line.
    """
    from budmem.agents.checking import audit_parts
    from budmem.operations.audit import audit

    found = audit(corpus, base=base, staged=staged)
    return audit_parts.spell(found, part, "Call this again with part={}.")


def memory_promote(
    corpus: Corpus,
    id: Id,
    section: Annotated[
        str | None, Field(description="A heading of MEMORY.md. By default the category decides.")
    ] = None,
) -> str:
    """Put an entry in MEMORY.md, where every session sees it."""
    (entry,) = promote(corpus, [id], section=section)
    done = inert(f"{entry.id} is in {file_of(entry)}:{entry.line}, under {entry.section}.")
    return "\n".join(filter(None, (done, curated_overflow(corpus))))


def memory_repeat(
    corpus: Corpus,
    id: Id,
    day: Annotated[
        str, Field(description="The day on which it was said, such as 2026-12-25.")
    ] = "today",
    link: Annotated[
        str, Field(description="The review comment that said it. One link counts once.")
    ] = "",
) -> str:
    """Record that somebody had to say an entry or a rule of a rule file again, in place of adding
    it twice.

    Call it once for each time, and tell the user. Then propose a guard for that rule, or a better
    one.
    """
    (recorded,) = repeats.record(corpus, [f"{id}@{day}@{link}"])
    return inert(recorded.describe())


def memory_restore(corpus: Corpus, id: Id) -> str:
    """Make a retired or superseded entry current. Use it only when the user asks."""
    (entry,) = restore(corpus, [id], by_user=False)
    return inert(f"{entry.id} is current, in {file_of(entry)}:{entry.line}.")


def memory_undo(corpus: Corpus) -> str:
    """Take back this clone's last write, whoever made it. Use it only when the user asks.

    It refuses if that would end a guard. The user can then run `budmem undo`.
    """
    write = undo(corpus)
    lines = [f"- {inert(phrase)}" for phrase in write.did[:_MOST_UNDONE]]
    if write.dropped:
        lines += ["## Words that are gone", *map(_bounded, write.dropped[:_MOST_UNDONE])]
    return f"Undid the write that did this:\n{framed(lines)}"


def memory_forget(corpus: Corpus, id: Id) -> str:
    """Delete an entry for good, from MEMORY.md too if it is promoted. Use it only when the user
    asks."""
    entry = forget(corpus, [id])[0]
    places = " and ".join(filter(None, (file_of(entry), entry.log_path)))
    return f"Forgot {entry.id} from {inert(places)}.\n{framed([_bounded(entry)])}"


def memory_capture_event(corpus: Corpus, **event: Any) -> str:
    """Report a piece of work, if you were told to. It is scored, and kept only if it matters. To
    save a lesson, use memory_add.

    The result's status is ignored, duplicate, promoted (a new log entry), merged (into an earlier
    one), or held (it conflicts with an entry, and waits for the user).
    """
    return json.dumps(vars(capture(corpus, work_events.parse_event(event))))


def _listing(corpus: Corpus, entries: Sequence[Entry], detail: str) -> str:
    """Format entries in order. An entry that would exceed the token budget shows only its title."""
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


def _addition(corpus: Corpus, result: AddResult) -> str:
    entry = result.entry
    if entry is None:
        first, possible = result.matches[0].entry, answers_to(corpus.store, result)
        answers = ", or ".join(_ANSWERS[answer].format(first.id) for answer in possible)
        verb = "conflicts with" if result.status == "conflict" else "is similar to"
        shown = [*result.matches, *(each for each in result.nearest if each.relation == "near")]
        opening = f"Not added: it {verb} {first.id}. Ask the user, then call again with {answers}."
        return f"{opening}\n{_matches(shown)}"
    place = f"{entry.id} in {_place(entry)}"
    if result.restored and result.status == "duplicate":
        return f"Restored {place}, which was retired."
    if result.status == "duplicate":
        replaced = f" It supersedes {', '.join(entry.supersedes)}." if entry.supersedes else ""
        return f"Already stored as {place}. Nothing was added.{inert(replaced)}"
    if result.status == "merged":
        return f"Merged into {place}."
    fields = inert(f"Category: {entry.category}. Service: {', '.join(entry.services)}.")
    nearest = f"\n{_READ_THE_NEAREST}\n{_matches(result.nearest)}" if result.nearest else ""
    return f"Added as {place}. {fields}{nearest}"


def _matches(matches: Iterable[Match]) -> str:
    return framed([_placed(match.entry, _bounded(match.entry)) for match in matches])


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


# For each tool with a `**` parameter, the pydantic model whose fields replace that parameter in the
# tool's input schema.
MORE_PARAMETERS: dict[object, type[BaseModel]] = {
    memory_add: _entry_fields("Fields", (name for name, field in FIELDS.items() if field.flag)),
    memory_capture_event: work_events.WorkEvent,
}
