a prompt:
  status: 0
  answer:
    hookSpecificOutput: {hookEventName: UserPromptSubmit}
  has: {gs2s5sud: true}
  changes entries: false
start:
  status: 0
  answer:
    hookSpecificOutput: {hookEventName: SessionStart}
  has: {lwvbmkhh: true, p6rif76p: true, tgszedop: false, 4ciwrrbi: false}
  changes entries: false
a linked file:
  status: 0
  answer:
    hookSpecificOutput: {hookEventName: PostToolUse}
  has: {linked22: true}
  changes entries: false
the same file again:
  status: 0
  has: {linked22: false}
  changes entries: false
the same file for a subagent:
  status: 0
  answer:
    hookSpecificOutput: {hookEventName: PostToolUse}
  has: {linked22: true}
  changes entries: false
a marked prompt:
  status: 0
  answer:
    hookSpecificOutput: {hookEventName: UserPromptSubmit}
  changes entries: true
  files:
    memory/2026-12-28.md: {'# 2026-12-28 Learnings': added, '## [12:00] deploys stop on Fridays': added, '**Id**: <new id>': added,
      '> deploys stop on Fridays': added, '---': added}
a correction:
  status: 0
  answer:
    hookSpecificOutput: {hookEventName: UserPromptSubmit}
  has: {ruff instead of flake8: true}
  changes entries: false
stop: {status: 0, changes entries: false}
the inbox after that:
  status: 0
  has: {'No, always use ruff instead of flake8.': true, 'No, always use podman instead of docker.': true}
  changes entries: false
all switched off:
  status: 0
  has: {gs2s5sud: false}
  changes entries: false
one switched off: {status: 0, changes entries: false}
no JSON: {status: 0, changes entries: false}
