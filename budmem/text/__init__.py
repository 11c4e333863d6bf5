"""Plain text: lines, sentences, terms, dates and globs."""
