check a text:
  status: 1
  answer:
    findings:
    - {kind: secret}
  changes entries: false
check damage:
  status: 1
  answer:
    findings:
    - {kind: secret, path: memory/notes.md, line: 8}
    - {kind: unclosed, path: memory/notes.md, line: 12}
  changes entries: false
check what is staged:
  status: 0
  answer:
    findings: []
  changes entries: false
check allowing:
  status: 0
  changes entries: false
  files: {memory/.allowlist: written}
check fixing:
  status: 0
  changes entries: true
  files:
    memory/notes.md: {'```': added}
check disallowing:
  status: 0
  changes entries: false
  files: {memory/.allowlist: written}
check an unknown base: {status: 1, changes entries: false}
merge:
  status: 0
  changes entries: false
  files: {ours.md: written}
resolve nothing:
  status: 0
  answer:
    resolved: []
    unresolved: []
  changes entries: false
resolve:
  status: 0
  answer:
    resolved: [memory/2026-12-27.md]
    unresolved: []
  changes entries: true
  files:
    memory/2026-12-27.md: {<<<<<<< HEAD: removed, =======: removed, '>>>>>>> main': removed, '---': added}
