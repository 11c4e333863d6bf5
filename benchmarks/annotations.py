"""Annotate every rule of a repository at an old commit, and see where the annotations are at a
later one.

python benchmarks/annotations.py CLONE OLD_COMMIT NEW_COMMIT

It prints each annotation whose rule did not stay word for word, to be judged by reading, and then
the counts.
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from budmem.markdown import annotations
from budmem.markdown.rule_file import parse_rules
from budmem.store import Store
from budmem.store.git import trees


def rules_at(store, commit):
    files = trees.read(store, trees.committed(store, commit, rules=True))
    return [
        rule
        for path, text in files.rules.items()
        for rule in parse_rules(text, path, files.scopes[path]).entries
    ]


def main(clone, old_commit, new_commit):
    store = Store(Path(clone))
    old, new = rules_at(store, old_commit), rules_at(store, new_commit)
    known, counts = annotations.Rules(old), Counter()
    for rule in old:
        # One at a time, since most rules of a real store have no annotation.
        annotation = replace(rule, **annotations.reference_to(rule, known))
        ((_, fate, now),) = annotations.follow([annotation], new)
        if fate == "followed" and now.wording == rule.wording:
            counts["word for word"] += 1
            continue
        counts[fate] += 1
        print(f"{fate}\n  was {rule.path}: {rule.wording[:400]!r}")
        if now:
            print(f"  now {now.path}: {now.wording[:400]!r}")
    print(dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
