"""An audit as text, in parts that each fit in one result of an agent's tool."""

from collections.abc import Iterator

from budmem.entry import Entry, file_of
from budmem.errors import InvalidInputError
from budmem.guards.explanations import one_line
from budmem.operations.audit import Audit
from budmem.recall.context import framed
from budmem.text.escaping import inert
from budmem.text.plurals import count

# Each part of an audit must fit in one tool result. Claude Code truncates a command's output at
# 30,000 characters, and warns about an MCP result of over 10,000 tokens.
_PART_BYTES = 24_000
_MOST_PATHS = 40
_RAISED = "## Raised by a pattern. The line may or may not break the rule"
_IN_SCOPE = "## In the change's scope"


def spell(audit: Audit, number: int, next_step: str) -> str:
    """Return the text of part `number` of an audit, counting from 1.

    A long audit is split into parts that each fit in one tool result. `next_step` is the sentence
    that tells the agent how to get the next part, with {} in place of that part's number.
    """
    if not audit.paths:
        return (
            "Nothing has changed. To audit what a branch has committed, give its base,"
            " such as origin/main."
        )
    parts = _parts(audit)
    if not 1 <= number <= len(parts):
        raise InvalidInputError(f"This audit has {count(len(parts), 'part')}.")
    lines = list(_overview(audit)) if number == 1 else []
    if parts[number - 1]:
        lines.append(framed(parts[number - 1]))
    if len(parts) > 1:
        more = next_step.format(number + 1) if number < len(parts) else "That is all."
        lines.append(f"Part {number} of {len(parts)}. {more}")
    return "\n".join(lines)


def _overview(audit: Audit) -> Iterator[str]:
    named = ", ".join(inert(one_line(path)) for path in audit.paths[:_MOST_PATHS])
    more = ", …" if len(audit.paths) > _MOST_PATHS else ""
    yield f"The change has {count(len(audit.paths), 'file')}: {named}{more}"
    untracked = "" if audit.is_staged else ", but for the untracked files that `git status` lists"
    yield f"`{audit.diff}` shows it{untracked}."
    yield f"It raises {count(len(audit.raised), 'rule')}, of {len(audit.rules):,} in its scope."
    yield from map(inert, audit.left_out)


def _parts(audit: Audit) -> list[list[str]]:
    """Split an audit's headings and rules into parts of about `_PART_BYTES` at most.

    A rule is never split, so a rule that is longer than the limit gets a part to itself.
    """
    parts: list[list[str]] = [[]]
    room, last_heading = _PART_BYTES, ""
    for heading, item in _items(audit):
        size = len(item.encode()) + 1
        if size > room and parts[-1]:
            parts.append([])
            room, last_heading = _PART_BYTES, ""
        if heading != last_heading:
            parts[-1].append(heading)
            size += len(heading.encode()) + 1
        parts[-1].append(item)
        room, last_heading = room - size, heading
    return parts


def _items(audit: Audit) -> Iterator[tuple[str, str]]:
    """Yield (heading, bullet) for each rule that an audit asks the agent to check a change against.

    The "raised" rules come first. Those are the rules with a guard pattern that matches the change.
    """
    raised = {rule.guard.id for rule in audit.raised}
    entries = {entry.id: entry for entry in audit.rules}
    for rule in audit.raised:
        entry = entries.get(rule.guard.id)
        reasons = "".join(f"\n{reason}" for reason in rule.reasons)
        yield (
            _RAISED,
            f"- [{rule.guard.id}] {inert((entry.wording if entry else rule.guard.text) + reasons)}",
        )
    for entry in audit.rules:
        if entry.id not in raised:
            yield _heading(entry), f"- [{entry.id}] {inert(entry.wording)}"


def _heading(entry: Entry) -> str:
    """Return the heading to list an entry under, followed by the paths that it links to.

    A rule from a rule file, such as CLAUDE.md, may make no sense out of context, so its heading
    names that file and the section.
    """
    heading = _IN_SCOPE
    if entry.is_rule:
        heading = " > ".join(filter(None, (f"## {file_of(entry)}", entry.section)))
    return inert(f"{heading} (for {', '.join(entry.links)})" if entry.links else heading)
