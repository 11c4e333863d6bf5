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
_RECORD_FIELD = re.compile(r"(?m)^budmem: '(.*)'\r?$")


def split(note: str) -> list[str]:
    """Split a note into blocks.

    A `---` in a body starts no block, and any text before the first block is a block of its own.
    """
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
    """Whether a merge by git-notes-memory has sorted the lines, putting `type` below `budmem`."""
    field = _RECORD_FIELD.search(text)
    return field is not None and not re.search(r"(?m)^type:", text[: field.start()])


def fenced_off(block: str) -> str:
    """Disarm each `---` in text that is not a block, or a reader would join it to the next."""
    return block if _parts(block)[0] and not _is_shredded(block) else _RULE.sub("- - -", block)


def readable_end(blocks: list[str]) -> int:
    """Return where to add a block: git-notes-memory misses all that follows `---` in a body."""
    return next(
        (number for number, block in enumerate(blocks) if len(_RULE.findall(block)) % 2),
        len(blocks),
    )


def is_ours(block: str) -> bool:
    """Whether budmem wrote a block, so that it holds a whole record."""
    return bool(_RECORD_FIELD.search(_parts(block)[0])) and not _is_shredded(block)


def _parts(block: str) -> tuple[str, str]:
    """Return a block's front matter and its body."""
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


def read(block: str, namespace: str) -> Record:
    """Return a block's record. It is empty if git-notes-memory has marked it as deleted."""
    source, body = _parts(block)
    if _is_shredded(source or block):
        raise InvalidInputError(
            "A merge has sorted its lines, so budmem cannot read or clear it,"
            " and forgotten text may be in it. Remove it with `git notes edit`."
        )
    if field := _RECORD_FIELD.search(source):
        return records.unpack(field[1], body)
    matter = _front_matter(source)
    summary, stamp, spec, status = (
        _text(matter.get(name)) for name in ("summary", "timestamp", "spec", "status")
    )
    if status == "tombstone":
        return {}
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
    if namespace in _CATEGORIES:
        fields["category"] = _CATEGORIES[namespace]
    return records.read_record(fields)


def _text(value: object) -> str:
    return value.strip() if isinstance(value, str) and value not in ("null", "~") else ""


def namespace_of(record: Record) -> str:
    """Return the namespace that an entry came from, or else the one for its category."""
    source = record["source"] or ""
    own = source.removeprefix(NOTES_SOURCE) if source.startswith(NOTES_SOURCE) else None
    return own if own in NAMESPACES else _HOMES.get(record["category"], "learnings")


def render(record: Record, replacing: str | None = None) -> str:
    """Return a block with the whole record in its `budmem` field.

    Fields that only the block `replacing` has are kept.
    """
    entry = records.entry_of(record)
    old = _kept(replacing) if replacing else {}
    feature = re.search(r"(?:^|, ?)feature=([^,]+)", entry.scope or "")
    status = "resolved" if old.get("status") == "resolved" else "active"
    matter = old | {
        "type": namespace_of(record),
        "timestamp": old.get("timestamp") or records.timestamp(record),
        "summary": shorten(entry.title if has_own_title(entry) else entry.text, _MAX_SUMMARY),
        "spec": feature[1] if feature else next(iter(entry.services), GENERAL),
        "tags": list(entry.tags),
        "status": "archived" if entry.superseded else status,
    }
    # git-notes-memory takes any `---` line for a block's edge, and git trims a note's whitespace.
    lines = ("- - -" if line.strip() == "---" else line.rstrip() for line in entry.text.split("\n"))
    body = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()
    packed = records.pack(record, with_text=body != entry.text).replace("'", r"\u0027")
    head = yaml.safe_dump(matter, allow_unicode=True, sort_keys=False, width=_MAX_FRONT_MATTER)
    return f"---\n{head}budmem: '{packed}'\n---\n\n{body}"


def _kept(block: str) -> dict[str, Any]:
    """Return the values of a block's front matter that are plain enough to be written again."""
    try:
        matter = _front_matter(_RECORD_FIELD.sub("", _parts(block)[0]))
    except InvalidInputError:
        return {}
    return {key: value for key, value in matter.items() if _is_plain(value)}


def _is_plain(value: object) -> bool:
    items = value if isinstance(value, list) else [value]
    return all(isinstance(item, str) and "\n" not in item for item in items)
