"""Random changes to a file on two sides, made with budmem's edits, and what their merge holds."""

from dataclasses import replace

from budmem.entry import Entry
from budmem.markdown import placement, render, splice
from budmem.markdown.merge_entries import merge
from budmem.markdown.parse import parse

LOG, MEMORY = "2026-03-04.md", "MEMORY.md"

_SECTIONS = [
    ("Anti-patterns",),
    ("Service-Specific", "api"),
    ("Service-Specific", "web"),
    ("New",),
    ("New", "Deep"),
]
_TAILS = ["", "", "", "\n\nmore\n\n- point", "\n```\n## [10:00] x\n```", " *star*", "\n---"]
_FIELDS = ("text", "superseded", "tags", "importance")


def _name(entry):
    """Every entry opens with a word of its own, which no edit changes."""
    return entry.text.split()[0]


def _add(rng, text, path, types):
    name = f"n{rng.getrandbits(40):x}"
    wording = f"{name} a{name} b{name}{rng.choice(_TAILS)}"
    entry = Entry(
        id=name,
        title=name,
        text=wording,
        category="pattern",
        time=f"10:0{rng.randrange(10)}",
        path=path,
    )
    by_hand = types and rng.random() < 0.5
    if path == LOG:
        document = parse(text or "# 2026-03-04 Learnings\n", path)
        lines = [
            line for line in render.log_entry(entry) if not (by_hand and line.startswith("**Id**"))
        ]
        return splice.apply(document, [splice.append(document, [lines])])
    document = parse(text or placement.skeleton([]), path)
    lines = [f"- {name} a{name} b{name}"] if by_hand else placement.bullet(entry)
    return splice.apply(document, [placement.insert(document, rng.choice(_SECTIONS), lines)])


def _change(rng, text, path, types):
    document = parse(text, path)
    if not document.spans or rng.random() < 0.5:
        return _add(rng, text, path, types)
    span = rng.choice(document.spans)
    entry, word = span.entry, f"w{rng.randrange(3)}"
    if (roll := rng.random()) < 0.3 and (span.entry.id == _name(entry) or not types):
        return splice.apply(document, [splice.remove(document, span)])
    if roll < 0.5:
        return text.replace(f"b{_name(entry)}", f"b{_name(entry)} {word}")
    changes = [
        {"text": f"{entry.text} {word}"},
        {"superseded": True},
        {"tags": (word,)},
        {"importance": 5},
    ]
    return splice.apply(
        document, splice.revise(document, span, replace(entry, **rng.choice(changes)))
    )


def _history(rng, text, path, types):
    """A side types entries with no id or removes such, never both: one in the place of another
    reads as an edit.
    """
    for _ in range(rng.randrange(6)):
        text = _change(rng, text, path, types)
    return text


def _facts(text, path):
    entries = parse(text, path).entries
    names = ("section", *_FIELDS) if path == MEMORY else _FIELDS
    facts = {_name(entry): tuple(getattr(entry, name) for name in names) for entry in entries}
    assert len(facts) == len(entries), text
    return facts


def _is_reworded_and_superseded(old, kept, ended):
    old, kept, ended = (
        dict(zip(_FIELDS, each[-len(_FIELDS) :], strict=True)) for each in (old, kept, ended)
    )
    return (
        ended["superseded"]
        and not kept["superseded"]
        and kept["text"] not in (old["text"], ended["text"])
    )


def _expected(base, ours, theirs):
    """Each entry's fields after the merge, and the entries that are in dispute."""
    merged, disputed = {}, set()
    for name in ours.keys() | theirs.keys():
        old, mine, other = (facts.get(name) for facts in (base, ours, theirs))
        if old is None or (mine is None) != (other is None):
            merged |= {} if old else {name: mine or other}
            disputed |= {name} if old and (mine or other) != old else set()
        elif (
            any(len(set(values)) == 3 for values in zip(old, mine, other, strict=True))
            or _is_reworded_and_superseded(old, mine, other)
            or _is_reworded_and_superseded(old, other, mine)
        ):
            disputed.add(name)
        else:
            merged[name] = tuple(
                b if a == o else a for o, a, b in zip(old, mine, other, strict=True)
            )
    return merged, disputed


def check_random_merge(rng, by_line):
    path = rng.choice([LOG, MEMORY])
    base = _history(rng, "", path, True)
    texts = [base, *(_history(rng, base, path, rng.random() < 0.5) for _ in range(2))]
    expected, disputed = _expected(*(_facts(text, path) for text in texts))
    texts = [text.replace("\n", "\r\n") if rng.random() < 0.1 else text for text in texts]
    one, other = (
        merge(texts[0], *sides, path=path, merge_lines=by_line)
        for sides in (texts[1:], texts[:0:-1])
    )
    shown = "\n@@@@\n".join([*texts, one.text])
    assert one.conflicts == other.conflicts == len(disputed), shown
    if disputed:
        assert all(f"a{name} " in one.text for name in (*expected, *disputed)), shown
    else:
        assert _facts(one.text, path) == expected, shown
        assert one.text.splitlines() == other.text.splitlines(), shown
