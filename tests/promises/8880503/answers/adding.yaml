add:
  status: 0
  answer:
    status: added
    entry:
      id: <new id>
      title: Ship releases on Mondays
      text: Ship releases on Mondays
      path: memory/2026-12-28.md
      line: <number>
      end_line: <number>
      date: '2026-12-28'
      time: '12:00'
      category: convention
      services: [general]
      tags: [given]
      links: []
      importance: 3
      promoted: false
      superseded: false
      log_path: null
      confidence: null
      source: null
      kind: null
      scope: null
      supersedes: []
      stale: null
      section: null
      origin: project
    matches: []
  changes entries: true
  files:
    memory/2026-12-28.md: {'# 2026-12-28 Learnings': added, '## [12:00] Ship releases on Mondays': added, '**Category**: convention': added,
      '**Service**: general': added, '**Tags**: given': added, '**Id**: <new id>': added, '> Ship releases on Mondays': added,
      '---': added}
add with every field:
  status: 0
  answer:
    status: added
    entry:
      id: <new id>
      title: Invoices
      text: 'Invoices are rendered as PDF.


        The worker does it.'
      path: memory/2026-12-01.md
      line: <number>
      end_line: <number>
      date: '2026-12-01'
      time: '12:00'
      category: architecture
      services: [api, worker]
      tags: [pdf, billing]
      links: ['app/schema.sql:1']
      importance: 5
      promoted: false
      superseded: false
      log_path: null
      confidence: null
      source: null
      kind: null
      scope: null
      supersedes: []
      stale: null
      section: null
      origin: project
  changes entries: true
  files:
    memory/2026-12-01.md: {'# 2026-12-01 Learnings': added, '## [12:00] Invoices': added, '**Category**: architecture': added,
      '**Service**: api, worker': added, '**Tags**: pdf, billing': added, '**Importance**: 5': added, '**Links**: app/schema.sql:1': added,
      '**Id**: <new id>': added, '> Invoices are rendered as PDF.': added, '>': added, '> The worker does it.': added,
      '---': added}
add as a dry run:
  status: 0
  answer:
    status: added
    entry: {text: Feature flags live in LaunchDarkly}
  changes entries: false
add a duplicate:
  status: 0
  answer:
    status: duplicate
    entry: {id: linked22, text: Order ids are integers., path: memory/2026-03-04.md}
    matches:
    - {id: linked22, text: Order ids are integers., path: memory/2026-03-04.md, relation: duplicate, score: <number>}
  changes entries: false
add a conflict:
  status: 3
  answer:
    status: conflict
    entry: null
    matches:
    - id: gs2s5sud
      title: Log with structlog
      text: Always use structlog for logging in Python services.
      path: MEMORY.md
      line: <number>
      end_line: <number>
      date: '2026-03-02'
      time: '16:31'
      category: convention
      services: [general]
      tags: [structlog, python, logging]
      links: []
      importance: 3
      promoted: true
      superseded: false
      log_path: memory/2026-03-02.md
      confidence: null
      source: null
      kind: null
      scope: null
      supersedes: []
      stale: null
      section: Project Conventions
      origin: project
      relation: conflict
      score: <number>
  changes entries: false
add a similar text:
  status: 3
  answer:
    status: similar
    entry: null
    matches:
    - {id: gs2s5sud, text: Always use structlog for logging in Python services., path: MEMORY.md, relation: similar,
      score: <number>}
  changes entries: false
add by force:
  status: 0
  answer:
    status: added
    entry: {id: <new id>, text: Always use structlog for logging in the Python services., path: memory/2026-12-28.md}
    matches: []
  changes entries: true
  files:
    memory/2026-12-28.md: {'**Category**: convention': added, '**Service**: general': added, '**Tags**: given': added,
      '---': added, '## [12:00] Always use structlog for logging in the Python services': added, '**Id**: <new id>': added,
      '> Always use structlog for logging in the Python services.': added}
add by merging:
  status: 0
  answer:
    status: merged
    entry: {id: linked22, text: 'Order ids are integers.


        They start at 1000.', path: memory/2026-03-04.md}
    matches: []
  changes entries: true
  files:
    memory/2026-03-04.md: {'**Tags**: orders': added, '>': added, '> They start at 1000.': added}
add superseding:
  status: 0
  answer:
    status: added
    entry:
      id: <new id>
      title: Use bun for installs
      text: Use bun for installs.
      path: memory/2026-12-28.md
      line: <number>
      end_line: <number>
      date: '2026-12-28'
      time: '12:00'
      category: convention
      services: [general]
      tags: [given]
      links: []
      importance: 3
      promoted: false
      superseded: false
      log_path: null
      confidence: null
      source: null
      kind: null
      scope: null
      supersedes: [nj6xtbgx]
      stale: null
      section: null
      origin: project
  changes entries: true
  files:
    memory/2026-03-03.md: {'## [16:31] Use pnpm for installs': removed, '## [16:31] Use pnpm for installs [SUPERSEDED]': added}
    memory/2026-12-28.md: {'**Category**: convention': added, '**Service**: general': added, '**Tags**: given': added,
      '---': added, '## [12:00] Use bun for installs': added, '**Supersedes**: nj6xtbgx': added, '**Id**: <new id>': added,
      '> Use bun for installs.': added}
add without a text: {status: 2, changes entries: false}
add a secret:
  status: 0
  answer:
    status: added
    entry: {id: <new id>, text: 'The staging password is [REDACTED:password]', path: memory/2026-12-28.md}
    matches: []
  changes entries: true
  files:
    memory/2026-12-28.md: {'**Category**: convention': added, '**Service**: general': added, '**Tags**: given': added,
      '---': added, '## [12:00] Staging': added, '**Id**: <new id>': added, '> The staging password is [REDACTED:password]': added}
add a secret when blocked: {status: 1, changes entries: false}
log:
  status: 0
  has: {password: true, redact: true, hunter2: false}
  changes entries: false
add to a team log:
  status: 0
  answer:
    status: added
    entry: {id: <new id>, text: Deploys need two approvals, path: memory/2026-12-28-test-author-main.md}
    matches: []
  changes entries: true
  files:
    memory/2026-12-28-test-author-main.md: {'# 2026-12-28 Learnings': added, '## [12:00] Deploys need two approvals': added,
      '**Category**: convention': added, '**Service**: general': added, '**Tags**: given': added, '**Id**: <new id>': added,
      '> Deploys need two approvals': added, '---': added}
add to the personal store: {status: 0, changes entries: false}
search sees the personal store:
  status: 0
  answer:
    hits:
    - {text: Tabs are eight wide, origin: personal}
  changes entries: false
