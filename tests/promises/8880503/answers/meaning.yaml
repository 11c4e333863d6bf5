init:
  status: 0
  changes entries: false
  files: {.gitattributes: written}
search:
  status: 0
  answer:
    hits:
    - {id: 6lttfow6}
  changes entries: false
search by rank fusion:
  status: 0
  answer:
    hits:
    - {id: 6lttfow6}
  changes entries: false
doctor: {status: 0, changes entries: false}
