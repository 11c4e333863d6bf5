list by kind:
  status: 0
  answer:
    entries:
    - id: 62p5l6te
      title: Never edit lock files by hand
      text: Never edit lock files by hand.
      path: memory/2026-12-21.md
      line: <number>
      end_line: <number>
      date: '2026-12-21'
      time: '12:00'
      category: correction
      services: [general]
      tags: [given]
      importance: 3
      confidence: null
      links: []
      when: []
      forbid_commands: []
      forbid_edits: ['**/*.lock']
      forbid_texts: []
      forbid_in: []
      source: null
      kind: BUG
      scope: null
      supersedes: []
      confirmed: []
      stale: null
      promoted: false
      superseded: false
      log_path: null
      section: null
      origin: project
  changes entries: false
add:
  status: 0
  answer:
    status: added
    entry:
      when: [planning a launch, one; two]
      kind: IDEA
  changes entries: true
  files:
    memory/2026-12-28.md: {'# 2026-12-28 Learnings': added, '## [12:00] Ship releases on Mondays': added, '**Category**: convention': added,
      '**Service**: general': added, '**Tags**: given': added, '**Applies when**: planning a launch; one\; two': added,
      '**Kind**: IDEA': added, '**Id**: <new id>': added, '> Ship releases on Mondays': added, '---': added}
add with a list as one value:
  status: 0
  answer:
    entry:
      tags: [redis, cache]
  changes entries: true
  files:
    memory/2026-12-28.md: {'---': added, '## [12:00] Cache thumbnails': added, '**Id**: <new id>': added, '> Cache thumbnails': added}
context for a prompt:
  status: 0
  has: {lkwpkutj: true}
  changes entries: false
a failed command:
  status: 0
  answer:
    hookSpecificOutput: {hookEventName: PostToolUseFailure}
  has: {lkwpkutj: true}
  changes entries: false
enrich listing:
  status: 0
  answer: {entries: <list>, without_cues: <number>}
  has: {qize5fgo: true, lkwpkutj: false}
  changes entries: false
enrich:
  status: 0
  answer:
    enriched:
    - id: qize5fgo
      when: [listing orders, a slow page]
      forbid_texts: [OFFSET]
    without_cues: <number>
  changes entries: true
  files:
    memory/2026-12-21.md: {'**Applies when**: listing orders; a slow page': added, '**Forbid text**: `OFFSET`': added}
edit:
  status: 0
  answer:
    entry:
      when: [adding a worker]
  changes entries: true
  files:
    memory/2026-12-21.md: {'**Applies when**: jobs pile up while pods sit idle': removed, '**Applies when**: adding a worker': added}
edit clearing:
  status: 0
  answer:
    entry:
      when: []
  changes entries: true
  files:
    memory/2026-12-21.md: {'**Applies when**: adding a worker': removed}
capture a retired event:
  status: 0
  answer: {status: promoted}
  changes entries: true
  files:
    memory/2026-12-28.md: {'---': added, '## [12:00] Queues': added, '**Importance**: 5': added, '**Confidence**: 0.9': added,
      '**Applies when**: sending mail later': added, '**Kind**: knowledge': added, '**Stale**: 2026-12-28': added,
      '**Id**: <new id>': added, '> We chose SQS for background jobs.': added}
enrich through MCP:
  status: ok
  changes entries: true
  files:
    memory/2026-12-21.md: {'**Applies when**: a queue grows': added}
add through MCP:
  status: ok
  changes entries: true
  files:
    memory/2026-12-28.md: {'---': added, '## [12:00] Format with ruff': added, '**Applies when**: tidying a file': added,
      '**Forbid command**: `black`': added, '**Id**: <new id>': added, '> Format with ruff': added}
