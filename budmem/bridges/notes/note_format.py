"""The blocks of a note as git-notes-memory keeps them: YAML front matter and a body each."""

import re
from itertools import pairwise
from typing import Any

import yaml

from budmem.bridges import records
from budmem.bridges.records import Record
from budmem.entry import GENERAL, NOTES_SOURCE, derived_id, has_own_title, shorten
from budmem.errors import InvalidInputError

NAMESPACES = (
    "inception",
    "elicitation",
    "research",
    "decisions",
    "progress",
    "blockers",
    "reviews",
    "learnings",
    "retrospective",
    "patterns",
)

_HOMES = {"architecture": "decisions", "pattern": "patterns"}
_CATEGORIES = {namespace: category for category, namespace in _HOMES.items()}
_MAX_SUMMARY = 100
_MAX_FRONT_MATTER = 20_000
_RULE = re.compile(r"(?m)^---[ \t\r]*$")
_OPENS_WITH_KEY = re.compile(r"\s*[\w-]+:")
_REQUIRED_KEY = re.compile(r"(?m)^(type|timestamp|summary):")
_RIDER = re.compile(r"(?m)^budmem: '(.*)'\r?$")


def split(note: str) -> list[str]:
    """A note's blocks. A rule in a body starts none, and text before the first is a block of its own."""
    starts, closed = [0], -1
    for first, second in pairwise(_RULE.finditer(note)):
        between = note[first.end() : second.start()]
        is_matter = _OPENS_WITH_KEY.match(between) and len(set(_REQUIRED_KEY.findall(between))) > 1
        if first.start() > closed and is_matter and not _is_shredded(between):
            starts.append(first.start())
            closed = second.start()
    return [
        block for start, end in pairwise([*starts, len(note)]) if (block := note[start:end].strip())
    ]


def _is_shredded(text: str) -> bool:
    """git-notes-memory merges notes by sorting their lines, which puts `type` below our field and not above."""
    return bool(
        (rider := _RIDER.search(text)) and not re.search(r"(?m)^type:", text[: rider.start()])
    )


def fenced_off(block: str) -> str:
    """Text that is no block, without the rule that would make a reader take it and the next block for one."""
    return block if _parts(block)[0] and not _is_shredded(block) else _RULE.sub("- - -", block)


def join(blocks: list[str]) -> str:
    return "\n\n".join(blocks) + "\n"


def readable_end(blocks: list[str]) -> int:
    """Where to add a block: git-notes-memory loses its place at a rule in a body, and misses what follows."""
    return next(
        (number for number, block in enumerate(blocks) if len(_RULE.findall(block)) % 2),
        len(blocks),
    )


def is_ours(block: str) -> bool:
    return bool(_RIDER.search(_parts(block)[0])) and not _is_shredded(block)


def _parts(block: str) -> tuple[str, str]:
    before, *rest = _RULE.split(block, 2)
    return (rest[0], rest[1].strip()) if len(rest) == 2 and not before else ("", block)


def _front_matter(source: str) -> dict[str, Any]:
    try:
        # Every value stays text: a summary of "no" is not False.
        matter = yaml.load(source, yaml.BaseLoader) if len(source) <= _MAX_FRONT_MATTER else None
    except (yaml.YAMLError, RecursionError):
        matter = None
    if not isinstance(matter, dict):
        raise InvalidInputError("It has no valid YAML front matter.")
    return matter


def read(block: str, namespace: str) -> Record | None:
    """A block's record, or None if git-notes-memory has marked it as deleted."""
    source, body = _parts(block)
    if _is_shredded(source or block):
        raise InvalidInputError(
            "A merge has sorted its lines, so budmem cannot read or clear it, and forgotten text may be in it."
            " Remove it with `git notes edit`."
        )
    if rider := _RIDER.search(source):
        return records.unpack(rider[1], body)
    matter = _front_matter(source)
    summary, stamp, spec, status = (
        _text(matter.get(name)) for name in ("summary", "timestamp", "spec", "status")
    )
    if status == "tombstone":
        return None
    tags = matter.get("tags")
    fields = {
        "id": derived_id(*map(ascii, (namespace, stamp, summary, " ".join(body.split())))),
        "title": summary,
        "text": body or summary,
        "tags": [_text(tag) for tag in (tags if isinstance(tags, list) else [tags])],
        "source": NOTES_SOURCE + namespace,
        "scope": spec and f"feature={spec}",
        **records.local_fields(stamp),
    }
    return records.read_record(
        fields | ({"category": _CATEGORIES[namespace]} if namespace in _CATEGORIES else {})
    )


def _text(value: object) -> str:
    return value.strip() if isinstance(value, str) and value not in ("null", "~") else ""


def namespace_of(record: Record) -> str:
    source = record["source"] or ""
    own = source.removeprefix(NOTES_SOURCE) if source.startswith(NOTES_SOURCE) else None
    return own if own in NAMESPACES else _HOMES.get(record["category"], "learnings")


def render(record: Record, replacing: str | None = None) -> str:
    """A block with the whole record in its `budmem` field. Fields that only the old block has are kept."""
    entry = records.entry_of(record)
    old = _kept(replacing) if replacing else {}
    feature = re.search(r"(?:^|, ?)feature=([^,]+)", entry.scope or "")
    matter = old | {
        "type": namespace_of(record),
        "timestamp": old.get("timestamp") or records.timestamp(record),
        "summary": shorten(entry.title if has_own_title(entry) else entry.text, _MAX_SUMMARY),
        "spec": feature[1] if feature else next(iter(entry.services), GENERAL),
        "tags": list(entry.tags),
        "status": "archived"
        if entry.superseded
        else "resolved"
        if old.get("status") == "resolved"
        else "active",
    }
    # git-notes-memory takes any line of three hyphens for the edge of a block, and git trims the space in a note.
    lines = ("- - -" if line.strip() == "---" else line.rstrip() for line in entry.text.split("\n"))
    body = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()
    rider = records.pack(record, with_text=body != entry.text).replace("'", r"\u0027")
    head = yaml.safe_dump(matter, allow_unicode=True, sort_keys=False, width=_MAX_FRONT_MATTER)
    return f"---\n{head}budmem: '{rider}'\n---\n\n{body}"


def _kept(block: str) -> dict[str, Any]:
    """The plain values of a block's front matter."""
    try:
        matter = _front_matter(_RIDER.sub("", _parts(block)[0]))
    except InvalidInputError:
        return {}
    items = {key: value if isinstance(value, list) else [value] for key, value in matter.items()}
    plain = [
        key
        for key in matter
        if all(isinstance(item, str) and "\n" not in item for item in items[key])
    ]
    return {key: matter[key] for key in plain}


def merge(base: list[str], ours: list[str], theirs: list[str]) -> list[str]:
    """Three versions of a note as one. What either side added stays, and what either removed or replaced goes."""
    dropped = set(base) - (set(ours) & set(theirs))
    return [block for block in dict.fromkeys([*theirs, *ours]) if block not in dropped]
