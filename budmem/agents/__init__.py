"""What coding agents talk to: hooks, transcripts, the MCP server, and their installation."""
