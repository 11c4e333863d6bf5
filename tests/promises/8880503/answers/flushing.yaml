flush with a waiting inbox:
  status: 3
  answer:
    candidates:
    - {id: <str>, text: 'No, always use uv instead of pip.', action: offer, reason: <str>}
    - {id: <str>, text: I prefer short commit subjects., action: offer, reason: <str>}
    - {id: <str>, text: Never use structlog for logging in Python services., action: save, reason: <str>}
    - {id: <str>, text: Never use pnpm for installs., action: offer, reason: <str>}
  changes entries: false
flush accepting:
  status: 0
  changes entries: true
  files:
    memory/2026-12-28.md: {'# 2026-12-28 Learnings': added, '## [12:00] No, always use uv instead of pip': added,
      '**Id**: <new id>': added, '> No, always use uv instead of pip.': added, '---': added}
flush declining: {status: 0, changes entries: false}
flush after that:
  status: 0
  answer:
    candidates: []
  changes entries: false
flush lines without a yes: {status: 3, changes entries: false}
flush lines:
  status: 3
  changes entries: true
  files:
    memory/2026-12-28.md: {'---': added, '## [12:00] Invoices are rendered as PDF': added, '**Id**: <new id>': added,
      '> Invoices are rendered as PDF': added}
flush a transcript:
  status: 3
  answer:
    candidates:
    - {id: <str>, text: 'No, always use ruff instead of flake8.', action: offer, reason: <str>}
  changes entries: false
capture:
  status: 0
  answer: {event_id: <str>, event_type: decision, signal_score: 4.5, promotion_threshold: 2.25, promoted_memory_id: <new
      id>, status: promoted}
  changes entries: true
  files:
    memory/2026-12-28.md: {'---': added, '## [12:00] Queues': added, '**Importance**: 5': added, '**Confidence**: 0.9': added,
      '**Kind**: knowledge': added, '**Id**: <new id>': added, '> We chose SQS for background jobs.': added}
capture with every field:
  status: 0
  answer: {event_id: <str>, event_type: bugfix, signal_score: 7.05, promotion_threshold: 2.5, promoted_memory_id: <new
      id>, status: promoted}
  changes entries: true
  files:
    memory/2026-12-28.md: {'---': added, '## [12:00] Leaking sockets': added, '**Confidence**: 0.6': added, '**Links**: app/schema.sql:1': added,
      '**Source**: PR 31': added, '**Kind**: incident': added, '**Scope**: branch=main, topic=uploads': added, '**Id**: <new id>': added,
      '> Fixed a socket leak in the uploader.': added, '>': added, '> Close the session.': added}
capture a duplicate:
  status: 0
  answer: {event_id: <str>, event_type: decision, signal_score: 4.5, promotion_threshold: 2.25, promoted_memory_id: <new
      id>, status: duplicate}
  changes entries: false
capture too little:
  status: 0
  answer: {event_id: <str>, event_type: task, signal_score: 0.0, promotion_threshold: 3.75, promoted_memory_id: null,
    status: ignored}
  changes entries: false
capture a conflict:
  status: 3
  answer: {event_id: <str>, event_type: decision, signal_score: 4.5, promotion_threshold: 2.25, promoted_memory_id: null,
    status: held}
  changes entries: false
capture a bad event: {status: 1, changes entries: false}
