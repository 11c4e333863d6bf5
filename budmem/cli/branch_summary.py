"""What a branch does to memory, as markdown for a job summary or as JSON."""

from collections import Counter
from typing import Any, get_args

from budmem.cli import findings, output
from budmem.entry import FIELDS, GUARD_FIELDS, code_span, printable
from budmem.file_checks.changes import Kind
from budmem.findings import Finding
from budmem.operations.check_branch import GuardChange, Item, Quote, Report, keeping_both
from budmem.store.hashlist import DISMISSED

# GitHub drops a job summary that is over 1 MiB.
_MOST_LISTED = 100


def as_json(report: Report) -> dict[str, Any]:
    changes = [
        {
            "change": item.kind,
            **vars(item.entry),
            "before": item.before,
            "fields": list(item.fields),
        }
        for item in report.changes
    ]
    return {
        "findings": findings.as_json(report.findings),
        "base": report.base,
        "changes": changes,
        "allowed": report.allowed,
        "unchecked": report.unchecked,
        "breaches": findings.as_json(report.breaches),
        "raised": findings.as_json(report.raised),
        "detached": findings.as_json(report.detached),
        "related": [list(map(vars, pair)) for pair in report.related],
        "outdated": findings.as_json(finding for _, finding, _ in report.outdated),
        "guards": [
            {"change": each.kind, **vars(each.entry), "before": each.before, "after": each.after}
            for each in report.guards
        ],
    }


def markdown(report: Report) -> str:
    sections = {
        "Contradictions": [_contradiction(*pair) for pair in report.contradictions],
        "Secrets": [f"{_place(each)} {each.message}" for each in report.secrets],
        "Damage from a merge": list(map(_finding, report.damage)),
        "Broken guards": list(map(_finding, report.breaches)),
        "Raised rules": list(map(_finding, report.raised)),
        "Cues and guards that have stopped": list(map(_finding, report.detached)),
        "May be outdated": [
            f"{_entry(quote)}\n  - {_code(evidence)}" for quote, _, evidence in report.outdated
        ],
        "Related: look at both": [
            f"{_entry(one)}\n  - beside {_entry(other)}" for one, other in report.related
        ],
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


def _verdict(report: Report) -> str:
    counts = Counter(item.kind for item in report.changes)
    changed = (
        ", ".join(f"{counts[kind]:,} {kind}" for kind in get_args(Kind) if counts[kind])
        or "none changed"
    )
    faults = {"contradiction": len(report.contradictions), "possible secret": len(report.secrets)}
    brought = " and ".join(output.count(number, noun) for noun, number in faults.items() if number)
    verdict = (
        f"**The change brings in {brought}.**"
        if brought
        else "No new contradiction or secret was found."
    )
    sentences = [f"Entries since {report.base[:10]}: {changed}.", verdict]
    if report.breaches:
        sentences.append(f"**It breaks a guard in {output.count(len(report.breaches), 'place')}.**")
    if report.raised:
        sentences.append(
            f"It raises {output.count(len({each.ids for each in report.raised}), 'rule')}."
        )
    if report.detached:
        sentences.append(
            f"It stops the cues and guards of {output.count(len(report.detached), 'rule')}."
        )
    if report.outdated:
        sentences.append(f"It may outdate {output.count(len(report.outdated), 'entry')}.")
    return " ".join(sentences)


def _finding(finding: Finding) -> str:
    return f"{_place(finding)} {_code(finding.message)}"


def _place(found: Finding | Quote) -> str:
    return _code(f"{found.path}:{found.line}")


def _contradiction(one: Quote, other: Quote) -> str:
    remedy = (
        f"Edit or supersede one. To keep both, run {_code(keeping_both(one, other))}, "
        f"and commit {_code(DISMISSED)}."
    )
    return f"{_entry(one)}\n  - contradicts {_entry(other)}\n  - {remedy}"


def _item(item: Item) -> str:
    fields = [name for name in item.fields if name != "text"]
    was = f"\n  - was {_code(item.before)}" if item.before else ""
    changed = f"\n  - changed: {', '.join(fields)}" if fields else ""
    return _entry(item.entry) + was + changed


def _guard_change(change: GuardChange) -> str:
    lines = [f"{change.kind.title()}: {_entry(change.entry)}"]
    for name in GUARD_FIELDS:
        old, new = change.before.get(name, []), change.after.get(name, [])
        gained = [pattern for pattern in new if pattern not in old]
        lost = [pattern for pattern in old if pattern not in new]
        for verb, listed in (("gains", gained), ("loses", lost)):
            if listed:
                lines.append(f"  - {FIELDS[name].label} {verb} {', '.join(map(_code, listed))}")
    return "\n".join(lines)


def _entry(quote: Quote) -> str:
    return f"{_code(quote.text)} ({_place(quote)}, {_code(quote.id)})"


def _code(text: str) -> str:
    return code_span(output.without_workflow_commands(" ".join(printable(text).split())))
