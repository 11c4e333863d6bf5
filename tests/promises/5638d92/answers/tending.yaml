verify:
  status: 0
  answer:
    findings:
    - id: <str>
      kind: outdated
      path: memory/2026-12-21.md
      line: <number>
      message: <str>
      ids: [6w2bpeod]
    checked: <number>
    unchecked: <list>
  changes entries: false
context warns:
  status: 0
  has: {6w2bpeod: true, to_cents: true}
  changes entries: false
verify confirming:
  status: 0
  answer:
    confirmed:
    - id: 6w2bpeod
      confirmed: ['2026-12-28', k7adwmyz]
  changes entries: true
  files:
    memory/2026-12-21.md: {'**Confirmed**: 2026-12-28, k7adwmyz': added}
verify after that:
  status: 0
  answer:
    findings: []
  changes entries: false
context leaves out the retired:
  status: 0
  has: {r6fpavmw: true, rjpwrrpt: false}
  changes entries: false
search finds the retired:
  status: 0
  answer:
    hits:
    - {id: rjpwrrpt, stale: '2026-12-23'}
  changes entries: false
show gives both wordings:
  status: 0
  has: {five times: true, three times: true}
  changes entries: false
retire a promoted entry:
  status: 0
  changes entries: true
  files:
    memory/2026-12-21.md: {'**Stale**: 2026-12-28': added}
a retired entry guards nothing:
  status: 0
  answer:
    denied: false
    breaches: []
  changes entries: false
supersede a promoted entry:
  status: 0
  answer:
    status: added
    entry:
      id: <new id>
      title: Money is stored as decimals
      text: Money is stored as decimals.
      path: memory/2026-12-28.md
      date: '2026-12-28'
      time: '12:00'
      category: convention
      services: [general]
      tags: [given]
      importance: 3
      confidence: null
      links: []
      when: [adding a price]
      forbid_commands: []
      forbid_edits: []
      forbid_texts: []
      forbid_in: []
      source: null
      kind: null
      scope: null
      supersedes: [xbpokmsk]
      confirmed: []
      stale: null
      promoted: false
      superseded: false
      log_path: null
      section: null
      origin: project
  changes entries: true
  files:
    MEMORY.md: {'- Money is stored in cents. _(2026-12-21)_ <!-- id:xbpokmsk -->': removed, '- ~~Money is stored in cents.~~ _(2026-12-21)_ <!-- id:xbpokmsk -->': added}
    memory/2026-12-21.md: {'## [12:00] Money is stored in cents [PROMOTED]': removed, '## [12:00] Money is stored in cents [PROMOTED] [SUPERSEDED]': added}
    memory/2026-12-28.md: {'# 2026-12-28 Learnings': added, '## [12:00] Money is stored as decimals': added, '**Category**: convention': added,
      '**Service**: general': added, '**Tags**: given': added, '**Applies when**: adding a price': added, '**Supersedes**: xbpokmsk': added,
      '**Id**: <new id>': added, '> Money is stored as decimals.': added, '---': added}
a secret typed by hand:
  status: 0
  has: {memory/notes.md: true, hunter2: false}
  changes entries: false
