"""Report to GitHub Actions: marks on lines through workflow commands, and the job's summary."""

import os
import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence

from budmem.cli import output
from budmem.entry import printable
from budmem.findings import Finding
from budmem.store import Store

_FROM_GIT_ROOT = ("guard", "raised")  # the paths of other findings start at the store


def mark(
    store: Store,
    *,
    errors: Sequence[Finding],
    warnings: Sequence[Finding],
    notices: Sequence[Finding] = (),
) -> None:
    """Print one command for each finding. An error is not repeated as a warning."""
    failing = set(errors)
    levels = {
        "error": errors,
        "warning": [each for each in warnings if each not in failing],
        "notice": notices,
    }
    home = store.root.relative_to(store.base).as_posix()
    for level, findings in levels.items():
        for finding in _each_rule_first(findings):
            path = finding.path
            if finding.kind not in _FROM_GIT_ROOT:
                path = posixpath.normpath(f"{home}/{path}")
            output.say(
                f"::{level} "
                f"file={_property(path)},line={finding.line},title=budmem::{_data(finding.message)}"
            )


def summarise(markdown: str) -> None:
    """Append to the job's summary, when running in GitHub Actions."""
    path = os.environ.get("GITHUB_STEP_SUMMARY")
    if path:
        with open(path, "a", encoding="utf-8") as summary:
            print(markdown, file=summary)


def _each_rule_first(findings: Iterable[Finding]) -> list[Finding]:
    """Put each rule's first finding before any second, since GitHub shows ten marks a level."""
    seen: Counter[tuple[str, ...]] = Counter()
    turns = {}
    for finding in findings:
        turns[finding] = seen[finding.ids]
        seen[finding.ids] += 1
    return sorted(turns, key=turns.__getitem__)


def _data(text: str) -> str:
    escaped = text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    return output.without_workflow_commands(printable(escaped))


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
