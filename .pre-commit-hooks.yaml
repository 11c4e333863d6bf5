- id: budmem-check
  name: budmem check
  description: Find secrets, conflict markers and other damage in memory files.
  entry: budmem check
  language: python
  files: (^|/)(MEMORY\.(?i:md)$|memory/)
  types: []
  pass_filenames: false
