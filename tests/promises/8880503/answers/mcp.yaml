search:
  status: ok
  has: {in Python services: true}
  changes entries: false
search in titles:
  status: ok
  has: {Retry storm: true, adding jitter: false}
  changes entries: false
search the superseded:
  status: ok
  has: {tgszedop: true}
  changes entries: false
search with filters:
  status: ok
  has: {linked22: true}
  changes entries: false
get:
  status: ok
  has: {adding jitter: true, PR 12: true}
  changes entries: false
get with files:
  status: ok
  has: {CREATE TABLE: true}
  changes entries: false
get an unknown id: {status: failed, changes entries: false}
context:
  status: ok
  has: {adding jitter: true}
  changes entries: false
context for a file:
  status: ok
  has: {linked22: true}
  changes entries: false
context for a query:
  status: ok
  has: {6lttfow6: true}
  changes entries: false
status:
  status: ok
  has: {lwvbmkhh: true}
  changes entries: false
add:
  status: ok
  changes entries: true
  files:
    memory/2026-12-28.md: {'# 2026-12-28 Learnings': added, '## [12:00] Ship releases on Mondays': added, '**Category**: convention': added,
      '**Service**: api': added, '**Tags**: given': added, '**Id**: <new id>': added, '> Ship releases on Mondays': added,
      '---': added}
add a conflict:
  status: ok
  has: {gs2s5sud: true}
  changes entries: false
add by force:
  status: ok
  changes entries: true
  files:
    memory/2026-12-28.md: {'**Category**: convention': added, '**Service**: api': added, '**Tags**: given': added,
      '---': added, '## [12:00] Logs': added, '**Importance**: 4': added, '**Links**: app/': added, '**Id**: <new id>': added,
      '> Always use structlog for logging in the Python services.': added}
add by merging:
  status: ok
  changes entries: true
  files:
    memory/2026-03-04.md: {'**Tags**: orders': added, '>': added, '> They start at 1000.': added}
add superseding:
  status: ok
  changes entries: true
  files:
    memory/2026-03-03.md: {'## [16:31] Use pnpm for installs': removed, '## [16:31] Use pnpm for installs [SUPERSEDED]': added}
    memory/2026-12-28.md: {'**Category**: convention': added, '**Service**: api': added, '**Tags**: given': added,
      '---': added, '## [12:00] Use bun for installs': added, '**Supersedes**: nj6xtbgx': added, '**Id**: <new id>': added,
      '> Use bun for installs.': added}
promote:
  status: ok
  changes entries: true
  files:
    MEMORY.md: {'## Data': added, '- Order ids are integers. _(2026-03-04)_ <!-- id:linked22 -->': added, '  They start at 1000.': added}
    memory/2026-03-04.md: {'## [9:05] Order ids': removed, '## [9:05] Order ids [PROMOTED]': added}
forget:
  status: ok
  changes entries: true
  files:
    memory/.forgotten: written
    memory/2026-03-05.md: {'## [16:31] The staging cluster is rebuilt each night': removed, '**Category**: architecture': removed,
      '**Service**: general': removed, '**Tags**: staging, cluster, rebuilt': removed, '**Id**: 4ciwrrbi': removed,
      '**Stale**: 2026-12-25': removed, '> The staging cluster is rebuilt each night.': removed, '---': removed}
capture:
  status: ok
  answer: {signal_score: 4.5, promoted_memory_id: <new id>, status: promoted}
  changes entries: true
  files:
    memory/2026-12-28.md: {'---': added, '## [12:00] Queues': added, '**Importance**: 5': added, '**Confidence**: 0.9': added,
      '**Kind**: knowledge': added, '**Id**: <new id>': added, '> We chose SQS for background jobs.': added}
