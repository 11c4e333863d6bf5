"""budmem mcp"""

import click

from budmem.cli.options import global_option, named_store, wants_personal
from budmem.errors import EXTRAS, BudmemError, install_command
from budmem.store import location


@click.command("mcp")
@global_option
def command(personal: bool) -> None:
    """Serve the memory to an MCP client over stdio.

    The store is the one that --store or BUDMEM_STORE names, or else the nearest to
    CLAUDE_PROJECT_DIR or the working folder. This needs the mcp extra.

    \b
    Example:
      claude mcp add budmem -- budmem mcp
    """
    try:
        from budmem.agents.mcp.server import serve
    except ImportError as error:
        if (error.name or "").partition(".")[0] not in ("mcp", "pydantic"):
            raise
        command = install_command(*EXTRAS["mcp"])
        raise BudmemError(
            f"`budmem mcp` needs version 2 of the MCP SDK. Run `{command}`."
        ) from None
    serve(location.personal_root() if wants_personal() else named_store())
