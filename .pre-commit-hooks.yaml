- id: budmem-check-staged
  name: budmem check --staged
  description: Check the commit as budmem's own git hook does, for damage, secrets and broken guards.
  entry: budmem check --staged
  language: python
  # pre-commit lists no deleted file, and a guard may be about any file.
  always_run: true
  pass_filenames: false
  stages: [pre-commit]

# Under `pre-commit run --all-files`, as in CI, nothing is staged. This hook reads the whole store.
- id: budmem-check
  name: budmem check
  description: Find secrets, conflict markers and other damage in all the memory files.
  entry: budmem check
  language: python
  files: (^|/)(MEMORY\.(?i:md)|memory/(.+\.(?i:md)|\.[a-z-]+))$
  types: []
  pass_filenames: false
  stages: [pre-commit, manual]
