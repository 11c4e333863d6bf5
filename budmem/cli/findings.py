"""Print the findings of `check` and `review`."""

from collections.abc import Iterable
from typing import Any

from budmem.cli import output
from budmem.findings import Finding


def line(finding: Finding) -> output.Styled:
    """Format a finding as `path:line: message`, on one line even if a part has line breaks."""
    place = output.without_workflow_commands(f"{finding.path}:{finding.line}:".replace("\n", "\\n"))
    message = output.without_workflow_commands(finding.message.replace("\n", " "))
    return output.join(output.styled(place, fg="cyan"), " ", message)


def as_json(findings: Iterable[Finding]) -> list[dict[str, Any]]:
    return [finding.as_json() for finding in findings]


def show(findings: Iterable[Finding]) -> None:
    for finding in findings:
        output.say(line(finding))
