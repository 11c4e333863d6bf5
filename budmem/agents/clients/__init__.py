"""One module for each agent: its payloads, answers, transcripts and settings."""

from pathlib import Path

from budmem.agents.clients import claude
from budmem.agents.events import Client

DEFAULT: Client = claude


def outdated(base: Path) -> tuple[str, str] | None:
    """What a project's installation lacks that a new one has, and the command that adds it."""
    missing, is_users = DEFAULT.missing_hooks(base)
    lack = f"The hooks for {DEFAULT.TITLE} are from an earlier budmem, and lack {', '.join(missing)}."
    return (lack, f"budmem install{' --user' * is_users}") if missing else None
