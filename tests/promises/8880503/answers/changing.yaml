promote without an id:
  status: 3
  answer:
    promoted: []
    candidates:
    - {id: lwvbmkhh, promoted: false}
  changes entries: false
promote:
  status: 0
  answer:
    promoted:
    - id: linked22
      title: Order ids
      text: Order ids are integers.
      path: MEMORY.md
      line: <number>
      end_line: <number>
      date: '2026-03-04'
      time: 09:05
      category: architecture
      services: [api]
      tags: []
      links: ['app/schema.sql:1']
      importance: 3
      promoted: true
      superseded: false
      log_path: memory/2026-03-04.md
      confidence: null
      source: null
      kind: null
      scope: null
      supersedes: []
      stale: null
      section: Service-Specific > api
      origin: project
    candidates: []
  changes entries: true
  files:
    MEMORY.md: {'- Order ids are integers. _(2026-03-04)_ <!-- id:linked22 -->': added}
    memory/2026-03-04.md: {'## [9:05] Order ids': removed, '## [9:05] Order ids [PROMOTED]': added}
promote by words, to a section:
  status: 0
  changes entries: true
  files:
    MEMORY.md: {'## Hard lessons': added, '- **Retry storm**: Fixed the retry storm by adding jitter. _(2026-12-25)_ <!-- id:lwvbmkhh -->': added}
    memory/2026-12-25.md: {'## [16:31] Retry storm': removed, '## [16:31] Retry storm [PROMOTED]': added}
edit both copies:
  status: 0
  answer:
    entry:
      id: gs2s5sud
      title: Logging
      text: Log with structlog everywhere.
      path: MEMORY.md
      line: <number>
      end_line: <number>
      date: '2026-03-02'
      time: '16:31'
      category: pattern
      services: [api]
      tags: [logs]
      links: [app/]
      importance: 4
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
  changes entries: true
  files:
    MEMORY.md: {'- **Log with structlog**: Always use structlog for logging in Python services. _(2026-03-02)_ <!-- id:gs2s5sud -->': removed,
      '- **Logging**: Log with structlog everywhere. _(2026-03-02)_ <!-- id:gs2s5sud -->': added}
    memory/2026-03-02.md: {'## [16:31] Log with structlog [PROMOTED]': removed, '**Category**: convention': removed,
      '**Service**: general': removed, '**Tags**: structlog, python, logging': removed, '> Always use structlog for logging in Python services.': removed,
      '## [16:31] Logging [PROMOTED]': added, '**Category**: pattern': added, '**Service**: api': added, '**Tags**: logs': added,
      '**Importance**: 4': added, '**Links**: app/': added, '> Log with structlog everywhere.': added}
edit clearing a list:
  status: 0
  answer:
    entry:
      tags: []
  changes entries: true
  files:
    memory/2026-03-02.md: {'**Tags**: logs': removed}
edit by merging:
  status: 0
  answer:
    entry: {id: v75z4sdc, text: 'Another, with fields


        A bullet typed by hand'}
  changes entries: true
  files:
    memory/.forgotten: written
    memory/2026-03-04.md: {'- A bullet typed by hand': removed, '  A bullet typed by hand': added}
edit with a bad importance: {status: 1, changes entries: false}
forget without a yes:
  status: 3
  answer:
    forgotten: []
    matches:
    - {id: nj6xtbgx}
  changes entries: false
forget:
  status: 0
  answer:
    forgotten:
    - id: sm5gtjup
      title: Text that *looks* like markup
      text: "```sh\nmake *.o\n```\n\n---\n## [10:00] Not a heading -->  \nCafé 日本語"
      path: MEMORY.md
      line: <number>
      end_line: <number>
      date: '2026-03-03'
      time: '16:31'
      category: correction
      services: [api]
      tags: [__init__]
      links: []
      importance: 3
      promoted: true
      superseded: false
      log_path: memory/2026-03-03.md
      confidence: null
      source: null
      kind: null
      scope: null
      supersedes: []
      stale: null
      section: Service-Specific > api
      origin: project
    matches:
    - id: sm5gtjup
      title: Text that *looks* like markup
      text: "```sh\nmake *.o\n```\n\n---\n## [10:00] Not a heading -->  \nCafé 日本語"
      path: MEMORY.md
      line: <number>
      end_line: <number>
      date: '2026-03-03'
      time: '16:31'
      category: correction
      services: [api]
      tags: [__init__]
      links: []
      importance: 3
      promoted: true
      superseded: false
      log_path: memory/2026-03-03.md
      confidence: null
      source: null
      kind: null
      scope: null
      supersedes: []
      stale: null
      section: Service-Specific > api
      origin: project
  changes entries: true
  files:
    MEMORY.md: {'- **Text that \*looks\* like markup**: _(2026-03-03)_ <!-- id:sm5gtjup -->': removed, '  <!-- prettier-ignore -->': removed,
      '  > ```sh': removed, '  > make *.o': removed, '  > ```': removed, '  >': removed, '  > ---': removed, '  > ## [10:00] Not a heading -->  ': removed,
      '  > Café 日本語': removed}
    memory/.forgotten: written
    memory/2026-03-03.md: {'---': removed, '## [16:31] Text that \*looks\* like markup [PROMOTED]': removed, '**Category**: correction': removed,
      '**Service**: api': removed, '**Tags**: `__init__`': removed, '**Id**: sm5gtjup': removed, <!-- prettier-ignore -->: removed,
      '> ```sh': removed, '> make *.o': removed, '> ```': removed, '>': removed, '> ---': removed, '> ## [10:00] Not a heading -->  ': removed,
      '> Café 日本語': removed}
check the change:
  status: 0
  has: {Log with structlog everywhere.: true}
  changes entries: false
review retiring:
  status: 0
  changes entries: true
  files:
    memory/2026-03-03.md: {'**Stale**: 2026-12-28': added}
prune after six days: {status: 0, changes entries: false}
prune without a yes: {status: 3, changes entries: false}
prune:
  status: 0
  changes entries: true
  files:
    memory/.forgotten: written
    memory/2026-03-05.md: {'## [16:31] The staging cluster is rebuilt each night': removed, '**Category**: architecture': removed,
      '**Service**: general': removed, '**Tags**: staging, cluster, rebuilt': removed, '**Id**: 4ciwrrbi': removed,
      '**Stale**: 2026-12-25': removed, '> The staging cluster is rebuilt each night.': removed, '---': removed}
clean as a dry run:
  status: 0
  has: {'2026-03-02': true, '2026-03-04': false}
  changes entries: false
clean:
  status: 0
  changes entries: true
  files:
    memory/2026-03-02.md: removed
    memory/archive/2026-03-02.md: {'# 2026-03-02 Learnings': added, '## [16:31] Logging [PROMOTED]': added, '**Category**: pattern': added,
      '**Service**: api': added, '**Id**: gs2s5sud': added, '**Importance**: 4': added, '**Links**: app/': added,
      '> Log with structlog everywhere.': added, '---': added, '## [16:31] Use npm for installs [PROMOTED] [SUPERSEDED]': added,
      '**Category**: preference': added, '**Service**: general': added, '**Tags**: npm': added, '**Id**: tgszedop': added,
      '> Use npm for installs.': added}
