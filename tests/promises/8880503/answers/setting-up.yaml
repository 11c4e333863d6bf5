doctor before init: {status: 1, changes entries: false}
init a new store:
  status: 0
  changes entries: true
  files:
    docs/.gitattributes: written
    docs/MEMORY.md: {'# Long-term Memory': added, '## Architecture Decisions': added, '## Coding Preferences': added,
      '## Project Conventions': added, '## Service-Specific': added, '### api': added, '### general': added, '## Anti-patterns': added}
    docs/budmem.toml: written
    docs/memory/README.md: written
index: {status: 0, changes entries: false}
install:
  status: 0
  changes entries: false
  files: {.claude/settings.json: written, .claude/settings.local.json: written, .claude/skills/budmem/SKILL.md: written}
install the rest:
  status: 0
  changes entries: false
  files: {.agents/skills/budmem/SKILL.md: written, .mcp.json: written, AGENTS.md: written}
uninstall:
  status: 0
  changes entries: false
  files: {.agents/skills/budmem/SKILL.md: removed, .claude/settings.json: removed, .claude/settings.local.json: removed,
    .claude/skills/budmem/SKILL.md: removed, .mcp.json: removed, AGENTS.md: removed}
install over broken settings: {status: 1, changes entries: false}
