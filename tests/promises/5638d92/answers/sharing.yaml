an imported rule comes with its file:
  status: 0
  has: {fdoy4qpl: true}
  changes entries: false
import rules:
  status: 0
  changes entries: true
  files:
    memory/imported-sql.md: {'## [<new id>] Name each index.': added, '**Service**: general': added, '**Links**: `db/**`': added,
      '**Source**: .claude/rules/sql.md': added, '**Id**: <new id>': added, '> Name each index.': added, '---': added}
publish:
  status: 0
  answer:
    entries: <number>
    changed: [AGENTS.md]
    behind: []
    edited: []
    warnings: <list>
  changes entries: false
  files: {AGENTS.md: written}
publish checking:
  status: 0
  answer:
    entries: <number>
    changed: []
    behind: []
    edited: []
    warnings: <list>
  changes entries: false
promote:
  status: 0
  changes entries: true
  files:
    MEMORY.md: {'- Paginate with cursors. _(2026-12-21)_ <!-- id:qize5fgo -->': added}
    memory/2026-12-21.md: {'## [12:00] Paginate with cursors': removed, '## [12:00] Paginate with cursors [PROMOTED]': added}
publish checking what is behind:
  status: 1
  answer:
    entries: <number>
    changed: []
    behind: [AGENTS.md]
    edited: []
    warnings: <list>
  changes entries: false
install for other clients:
  status: 0
  changes entries: false
  files: {.agents/skills/budmem/SKILL.md: written, .codex/config.toml: written, .codex/hooks.json: written, .cursor/hooks.json: written,
    .cursor/mcp.json: written, .gemini/settings.json: written, .github/hooks/budmem.json: written, .mcp.json: written,
    .opencode/plugins/budmem.js: written, .vscode/mcp.json: written, opencode.json: written}
uninstall one client:
  status: 0
  changes entries: false
  files: {.cursor/hooks.json: removed, .cursor/mcp.json: removed}
