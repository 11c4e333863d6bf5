version: {status: 0, changes entries: false}
unknown command: {status: 2, changes entries: false}
no store: {status: 1, changes entries: false}
status:
  status: 0
  has: {Project Conventions: true, lwvbmkhh: true}
  changes entries: false
stats:
  status: 0
  has: {architecture: true, 2026-03: true}
  changes entries: false
list:
  status: 0
  answer:
    entries:
    - {id: lwvbmkhh}
    - {id: 4ciwrrbi}
    - {id: linked22}
    - {id: v75z4sdc}
    - {id: 5nxpftvp}
    - {id: nj6xtbgx}
    - {id: sm5gtjup}
    - {id: gs2s5sud}
    - {id: 6lttfow6}
  changes entries: false
list with all and limit:
  status: 0
  answer:
    entries:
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
    - id: tgszedop
      title: Use npm for installs
      text: Use npm for installs.
      path: MEMORY.md
      line: <number>
      end_line: <number>
      date: '2026-03-02'
      time: '16:31'
      category: preference
      services: [general]
      tags: [npm]
      links: []
      importance: 3
      promoted: true
      superseded: true
      log_path: memory/2026-03-02.md
      confidence: null
      source: null
      kind: null
      scope: null
      supersedes: []
      stale: null
      section: Coding Preferences
      origin: project
  changes entries: false
list by category and service:
  status: 0
  answer:
    entries:
    - {id: sm5gtjup}
  changes entries: false
list by tag and distance:
  status: 0
  answer:
    entries:
    - {id: lwvbmkhh}
  changes entries: false
show by the start of an id:
  status: 0
  answer:
    id: linked22
    title: Order ids
    text: Order ids are integers.
    path: memory/2026-03-04.md
    line: <number>
    end_line: <number>
    date: '2026-03-04'
    time: 09:05
    category: architecture
    services: [api]
    tags: []
    links: ['app/schema.sql:1']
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
  changes entries: false
show with files:
  status: 0
  has: {Order ids are integers.: true, CREATE TABLE: true}
  changes entries: false
show an unknown id: {status: 1, changes entries: false}
search:
  status: 0
  answer:
    hits:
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
      score: <number>
  changes entries: false
search leaves out the superseded:
  status: 0
  answer:
    hits: []
  changes entries: false
search with all, from stdin:
  status: 0
  answer:
    hits:
    - {id: tgszedop}
  changes entries: false
search in the archive:
  status: 0
  has: {Thumbnails are cached: true}
  changes entries: false
context:
  status: 0
  has: {Always use structlog: true, adding jitter: true, tgszedop: false, 4ciwrrbi: false}
  changes entries: false
context in titles:
  status: 0
  has: {Retry storm: true, adding jitter: false}
  changes entries: false
context for a file:
  status: 0
  has: {CREATE TABLE: true}
  changes entries: false
export to a file:
  status: 0
  changes entries: false
  files: {memory.jsonl: written}
review:
  status: 0
  answer:
    findings:
    - id: <str>
      kind: promote
      path: memory/2026-12-25.md
      line: 3
      message: <str>
      ids: [lwvbmkhh]
  changes entries: false
review dismissing:
  status: 0
  changes entries: false
  files: {memory/.dismissed: written}
review after that:
  status: 0
  answer:
    findings: []
  changes entries: false
