init a package:
  status: 0
  changes entries: true
  files:
    packages/web/.gitattributes: written
    packages/web/MEMORY.md: {'# Long-term Memory': added, '## Architecture Decisions': added, '## Coding Preferences': added,
      '## Project Conventions': added, '## Service-Specific': added, '### general': added, '## Anti-patterns': added}
    packages/web/memory/README.md: written
search inherits:
  status: 0
  answer:
    hits:
    - {id: qize5fgo, origin: inherited, store: ../..}
  changes entries: false
list does not:
  status: 0
  answer:
    entries: []
  changes entries: false
add meets the parent's entries:
  status: 3
  answer:
    status: conflict
    matches:
    - {id: qize5fgo, origin: inherited}
  changes entries: false
add without inheriting:
  status: 0
  answer: {status: added}
  changes entries: false
add overriding:
  status: 0
  changes entries: true
  files:
    packages/web/memory/2026-12-28.md: {'# 2026-12-28 Learnings': added, '## [12:00] Never paginate with cursors': added,
      '**Category**: convention': added, '**Service**: general': added, '**Tags**: given': added, '**Supersedes**: qize5fgo': added,
      '**Id**: <new id>': added, '> Never paginate with cursors.': added, '---': added}
the parent keeps its entry:
  status: 0
  answer: {superseded: false}
  changes entries: false
a shared store:
  status: 0
  answer:
    hits:
    - {text: Each file names its licence., origin: shared, store: vendor/org}
  changes entries: false
