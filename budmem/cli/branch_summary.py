"""Summarise how a branch changes the memory, as markdown for a CI job summary or as JSON."""

from collections import Counter
from typing import Any, get_args

from budmem.cli import output
from budmem.entry import FIELDS, GUARD_FIELDS, Entry, code_span, printable
from budmem.file_checks.changes import EntryChange, Kind
from budmem.findings import Finding, summary_of
from budmem.operations.check_branch import MERGE_DAMAGE, BranchReport, keeping_both
from budmem.store.hashlist import DISMISSED

# The most items listed in each section, because GitHub drops a job summary larger than 1 MiB.
_MOST_LISTED = 100
_SECTIONS = {
    "Contradictions": ["conflict"],
    "Secrets": ["secret"],
    "Damage from a merge": list(MERGE_DAMAGE),
    "Broken guards": ["guard"],
    "Raised rules": ["raised"],
    "Cues and guards that have stopped": ["detached"],
    "May be outdated": ["outdated"],
    "Similar: look at both": ["related"],
}


def as_json(report: BranchReport) -> dict[str, Any]:
    changes = [
        {**_as_json(each.entry), "change": each.kind, "before": _was(each), "fields": each.fields}
        for each in report.changes
    ]
    guards = [
        {
            **_as_json(each.entry),
            "change": _guard_verb(each),
            "before": _patterns(each.old),
            "after": _patterns(each.new),
        }
        for each in report.guards
    ]
    kinds = {
        "breaches": "guard",
        "raised": "raised",
        "detached": "detached",
        "outdated": "outdated",
    }
    return {
        "findings": report.findings,
        "base": report.base,
        "changes": changes,
        "allowed": report.allowed,
        "unchecked": report.unchecked,
        **{key: report.of_kind(kind) for key, kind in kinds.items()},
        "related": [list(map(_as_json, each.entries)) for each in report.of_kind("related")],
        "guards": guards,
    }


def _as_json(entry: Entry) -> dict[str, Any]:
    return {"id": entry.id, "path": entry.path, "line": entry.line, "text": entry.text}


def markdown(report: BranchReport) -> str:
    sections = {
        title: list(map(_finding, report.of_kind(*kinds))) for title, kinds in _SECTIONS.items()
    } | {
        "Changes to guards": list(map(_guard_change, report.guards)),
        "Not checked": list(map(_code, report.unchecked)),
        "Put on the allowlist": list(map(_code, report.allowed)),
    }
    for kind in get_args(Kind):
        if kind != "archived":
            sections[kind.title()] = [_item(item) for item in report.changes if item.kind == kind]
    lines = ["## Memory", "", _verdict(report)]
    for title, items in sections.items():
        if items:
            lines += ["", f"### {title}", "", *(f"- {item}" for item in items[:_MOST_LISTED])]
        if len(items) > _MOST_LISTED:
            lines.append(f"- and {len(items) - _MOST_LISTED:,} more, which `--json` lists")
    return "\n".join(lines)


def _verdict(report: BranchReport) -> str:
    counts = Counter(item.kind for item in report.changes)
    changed = (
        ", ".join(f"{counts[kind]:,} {kind}" for kind in get_args(Kind) if counts[kind])
        or "none changed"
    )
    found = Counter(finding.kind for finding in report.found)
    faults = {"contradiction": found["conflict"], "possible secret": found["secret"]}
    brought = " and ".join(output.count(number, noun) for noun, number in faults.items() if number)
    verdict = (
        f"**The change brings in {brought}.**"
        if brought
        else "No new contradiction or secret was found."
    )
    sentences = [f"Entries since {report.base[:10]}: {changed}.", verdict]
    found["raised"] = len({each.ids for each in report.of_kind("raised")})
    for kind, noun, sentence in (
        ("guard", "place", "**It breaks a guard in {}.**"),
        ("raised", "rule", "It raises {}."),
        ("detached", "rule", "It stops the cues and guards of {}."),
        ("outdated", "entry", "It may outdate {}."),
    ):
        if found[kind]:
            sentences.append(sentence.format(output.count(found[kind], noun)))
    return " ".join(sentences)


def _finding(finding: Finding) -> str:
    if finding.kind == "conflict":
        return _contradiction(*finding.entries)
    if finding.kind == "related":
        return f"{_entry(finding.entry)}\n  - beside {_entry(finding.entries[1])}"
    if finding.kind == "outdated":
        return f"{_entry(finding.entry)}\n  - {_code(summary_of(finding.evidence))}"
    message = finding.message if finding.kind == "secret" else _code(finding.message)
    return f"{_place(finding)} {message}"


def _place(found: Finding | Entry) -> str:
    return _code(f"{found.path}:{found.line}")


def _contradiction(one: Entry, other: Entry) -> str:
    remedy = (
        f"Edit or supersede one. To keep both, run {_code(keeping_both(one, other))}, "
        f"and commit {_code(DISMISSED)}."
    )
    return f"{_entry(one)}\n  - contradicts {_entry(other)}\n  - {remedy}"


def _was(change: EntryChange) -> str | None:
    """Return the entry's text before the change, or None unless its text or title was edited."""
    return change.old.text if change.old and {"text", "title"} & set(change.fields) else None


def _patterns(entry: Entry | None) -> dict[str, list[str]]:
    return {name: list(getattr(entry, name)) for name in GUARD_FIELDS if getattr(entry, name, ())}


def _guard_verb(change: EntryChange) -> str:
    if change.old and change.new:
        return "altered"
    return "added" if change.new else "removed"


def _item(item: EntryChange) -> str:
    fields = [name for name in item.fields if name != "text"]
    before = _was(item)
    was = f"\n  - was {_code(before)}" if before else ""
    changed = f"\n  - changed: {', '.join(fields)}" if fields else ""
    return _entry(item.entry) + was + changed


def _guard_change(change: EntryChange) -> str:
    lines = [f"{_guard_verb(change).title()}: {_entry(change.entry)}"]
    for name in GUARD_FIELDS:
        old, new = getattr(change.old, name, ()), getattr(change.new, name, ())
        gained = [pattern for pattern in new if pattern not in old]
        lost = [pattern for pattern in old if pattern not in new]
        for verb, listed in (("gains", gained), ("loses", lost)):
            if listed:
                lines.append(f"  - {FIELDS[name].label} {verb} {', '.join(map(_code, listed))}")
    return "\n".join(lines)


def _entry(quote: Entry) -> str:
    return f"{_code(quote.text)} ({_place(quote)}, {_code(quote.id)})"


def _code(text: str) -> str:
    return code_span(output.without_workflow_commands(" ".join(printable(text).split())))
