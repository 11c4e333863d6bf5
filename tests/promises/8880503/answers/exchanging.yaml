import as a dry run:
  status: 0
  answer:
    results:
    - {path: stdin, line: 1, status: added, id: cursors2}
    - {path: stdin, line: 2, status: differs, id: linked22}
  changes entries: false
import a bad row:
  status: 1
  answer:
    results:
    - {path: stdin, line: 1, status: added, id: cursors2}
    - {path: stdin, line: 2, status: invalid, error: <str>}
  changes entries: true
  files:
    memory/2026-11-02.md: {'# 2026-11-02 Learnings': added, '## [08:00] Paging': added, '**Category**: pattern': added,
      '**Service**: api': added, '**Tags**: given': added, '**Id**: cursors2': added, '> Paginate with cursors.': added,
      '---': added}
import a conflict:
  status: 3
  answer:
    results:
    - {path: stdin, line: 1, status: duplicate, id: cursors2}
    - {path: stdin, line: 2, status: conflict, id: clashing}
  changes entries: false
import skipping:
  status: 0
  answer:
    results:
    - {path: stdin, line: 1, status: skipped, id: clashing}
  changes entries: false
  files: {memory/.forgotten: written}
import a newer format: {status: 1, changes entries: false}
import markdown:
  status: 0
  changes entries: true
  files:
    memory/imported-notes.md: {'# Notes': added, '## [10:00] Backups run hourly': added, '**Category**: convention': added,
      '**Service**: api': added, '**Tags**: given': added, '**Id**: <new id>': added, '> Backups run hourly': added,
      '---': added}
sync notes: {status: 0, changes entries: false}
sync mem0 without a key:
  status: 0
  answer: {warnings: <list>}
  changes entries: false
