list:
  status: 0
  answer:
    guards:
    - id: r6fpavmw
      text: Use uv add, never pip.
      origin: project
      path: MEMORY.md
      line: <number>
      forbid_commands: [pip install, '!* --dry-run']
      forbid_edits: []
      forbid_texts: []
      forbid_in: []
      denials: 0
      lifted_until: null
    - id: i24g2owx
      text: Branch names start with the ticket's number.
      origin: project
      path: MEMORY.md
      line: <number>
      forbid_commands: [git switch -c wip]
      forbid_edits: []
      forbid_texts: []
      forbid_in: []
      denials: 0
      lifted_until: null
    - id: 5eerobbi
      text: Log with structlog.
      origin: project
      path: memory/2026-12-21.md
      line: <number>
      forbid_commands: []
      forbid_edits: []
      forbid_texts: ['(?<![\w.])print\(', 'a, `b`']
      forbid_in: [api/**/*.py]
      denials: 0
      lifted_until: null
    - id: 62p5l6te
      text: Never edit lock files by hand.
      origin: project
      path: memory/2026-12-21.md
      line: <number>
      forbid_commands: []
      forbid_edits: ['**/*.lock']
      forbid_texts: []
      forbid_in: []
      denials: 0
      lifted_until: null
  changes entries: false
try a command:
  status: 1
  answer:
    denied: true
    breaches:
    - {id: r6fpavmw, rule: 'Use uv add, never pip.', field: forbid_commands, pattern: pip install, path: null, found: pip
        install httpx}
  changes entries: false
try an exception:
  status: 0
  answer:
    denied: false
    breaches: []
  changes entries: false
try an edit:
  status: 1
  answer:
    denied: true
    breaches:
    - {id: 62p5l6te, rule: Never edit lock files by hand., field: forbid_edits, pattern: '**/*.lock', path: web/yarn.lock,
      found: ''}
  changes entries: false
try a text:
  status: 1
  answer:
    denied: true
    breaches:
    - {id: 5eerobbi, rule: Log with structlog., field: forbid_texts, pattern: '(?<![\w.])print\(', path: api/users.py,
      found: print(}
  changes entries: false
try a text elsewhere:
  status: 0
  answer:
    denied: false
    breaches: []
  changes entries: false
a denied call:
  status: 0
  answer:
    hookSpecificOutput: {hookEventName: PreToolUse, permissionDecision: deny}
  has: {r6fpavmw: true}
  changes entries: false
a denied call in Codex:
  status: 0
  answer:
    hookSpecificOutput: {hookEventName: PreToolUse, permissionDecision: deny}
  has: {r6fpavmw: true}
  changes entries: false
guards switched off:
  status: 0
  has: {r6fpavmw: false}
  changes entries: false
allow:
  status: 0
  answer:
    guards:
    - {id: r6fpavmw, lifted_until: <str>}
  changes entries: false
a lifted guard:
  status: 0
  has: {r6fpavmw: false}
  changes entries: false
allow ending:
  status: 0
  answer:
    guards:
    - {id: r6fpavmw, lifted_until: null}
  changes entries: false
superseding without a terminal: {status: 3, changes entries: false}
add a pattern that does not compile: {status: 1, changes entries: false}
add:
  status: 0
  answer:
    entry:
      forbid_commands: [git push * --force]
      forbid_edits: []
      forbid_texts: []
      forbid_in: []
  changes entries: true
  files:
    memory/2026-12-28.md: {'# 2026-12-28 Learnings': added, '## [12:00] Never force a push': added, '**Category**: convention': added,
      '**Service**: general': added, '**Tags**: given': added, '**Forbid command**: `git push * --force`': added,
      '**Id**: <new id>': added, '> Never force a push': added, '---': added}
check what is staged:
  status: 0
  answer:
    findings: []
    breaches:
    - kind: guard
      path: api/orders.py
      line: 1
      ids: [5eerobbi]
  changes entries: false
check failing for a guard: {status: 1, changes entries: false}
edit clearing:
  status: 0
  answer:
    entry:
      forbid_commands: []
      forbid_edits: []
      forbid_texts: []
      forbid_in: []
  changes entries: true
  files:
    memory/2026-12-21.md: {'**Forbid edit**: `**/*.lock`': removed}
check the change:
  status: 0
  answer:
    related: <list>
    outdated: <list>
    guards:
    - {change: added, id: <new id>, path: memory/2026-12-28.md, line: <number>, text: Never force a push, before: <dict>,
      after: <dict>}
    - {change: removed, id: 62p5l6te, path: memory/2026-12-21.md, line: <number>, text: Never edit lock files by
        hand., before: <dict>, after: <dict>}
  changes entries: false
