"""Read, write, merge and push git notes in the format of the git-notes-memory tool.

A note is a series of blocks, and a block is one memory: YAML front matter and a body. `git notes
merge` works by line and would mix up the blocks, so the merge is done here.
"""

import logging
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import yaml

from budmem.bridges import export_format
from budmem.bridges.export_format import Record, files_of
from budmem.entry import GENERAL, NOTES_SOURCE, derived_id, has_own_title, shorten
from budmem.errors import GitError, InvalidInputError
from budmem.markdown.merge_basics import united
from budmem.store import Store, hashlist
from budmem.store.git import git
from budmem.store.git.privacy import private_paths
from budmem.text.plurals import count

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
    """Split a git note into blocks, each of which is YAML front matter and a body.

    A `---` line inside a body does not start a new block. Any text before the first front matter is
    returned as a block of its own.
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
    """Return whether a block was scrambled by git-notes-memory's merge, which sorts a note's lines.

    budmem writes `type:` above `budmem:`, so a `budmem:` line with no `type:` above it shows that
    the lines were sorted.
    """
    field = _RECORD_FIELD.search(text)
    return field is not None and not re.search(r"(?m)^type:", text[: field.start()])


def fenced_off(block: str) -> str:
    """Return a valid block unchanged. In any other text, replace each `---` line with `- - -`.

    Otherwise a parser would take the `---` as the start of front matter, and join this text to the
    block after it.
    """
    return block if _parts(block)[0] and not _is_shredded(block) else _RULE.sub("- - -", block)


def readable_end(blocks: list[str]) -> int:
    """Return the index at which to insert a new block so that git-notes-memory can read it.

    That tool misses everything after an unpaired `---` line in a body. So this is the index of the
    first block with such a line, or else the end of the list.
    """
    return next(
        (number for number, block in enumerate(blocks) if len(_RULE.findall(block)) % 2),
        len(blocks),
    )


def is_ours(block: str) -> bool:
    """Return whether a note block was written by budmem and still holds a full entry record."""
    return bool(_RECORD_FIELD.search(_parts(block)[0])) and not _is_shredded(block)


def _parts(block: str) -> tuple[str, str]:
    """Return a block's front matter and its body. The front matter is "" if the block has none."""
    before, *rest = _RULE.split(block, 2)
    return (rest[0], rest[1].strip()) if len(rest) == 2 and not before else ("", block)


def _front_matter(source: str) -> dict[str, Any]:
    try:
        # BaseLoader keeps every value as a string, so a summary of "no" does not become False.
        matter = yaml.load(source, yaml.BaseLoader) if len(source) <= _MAX_FRONT_MATTER else None
    except (yaml.YAMLError, RecursionError):
        matter = None
    if not isinstance(matter, dict):
        raise InvalidInputError("It has no valid YAML front matter.")
    return matter


def read(block: str, namespace: str) -> Record:
    """Parse a note block into an entry record.

    Return an empty record if git-notes-memory has marked the block as deleted.
    """
    source, body = _parts(block)
    if _is_shredded(source or block):
        raise InvalidInputError(
            "A merge has sorted its lines, so budmem cannot read or clear it,"
            " and forgotten text may be in it. Remove it with `git notes edit`."
        )
    if field := _RECORD_FIELD.search(source):
        return export_format.unpack(field[1], body)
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
        **export_format.local_fields(stamp),
    }
    if namespace in _CATEGORIES:
        fields["category"] = _CATEGORIES[namespace]
    return export_format.read_record(fields)


def _text(value: object) -> str:
    return value.strip() if isinstance(value, str) and value not in ("null", "~") else ""


def namespace_of(record: Record) -> str:
    """Return the namespace (the git notes ref, such as "learnings") in which an entry belongs.

    An entry that was imported from git notes keeps its namespace. For any other entry, the category
    decides.
    """
    source = record["source"] or ""
    own = source.removeprefix(NOTES_SOURCE) if source.startswith(NOTES_SOURCE) else None
    return own if own in NAMESPACES else _HOMES.get(record["category"], "learnings")


def render(record: Record, replacing: str | None = None) -> str:
    """Render a record as a note block, with the full record as JSON in its `budmem` field.

    `replacing` is the entry's previous block, if any. Its front matter fields that budmem does not
    set are carried over.
    """
    entry = export_format.entry_of(record)
    old = _kept(replacing) if replacing else {}
    feature = re.search(r"(?:^|, ?)feature=([^,]+)", entry.scope or "")
    status = "resolved" if old.get("status") == "resolved" else "active"
    matter = old | {
        "type": namespace_of(record),
        "timestamp": old.get("timestamp") or export_format.timestamp(record),
        "summary": shorten(entry.title if has_own_title(entry) else entry.text, _MAX_SUMMARY),
        "spec": feature[1] if feature else next(iter(entry.services), GENERAL),
        "tags": list(entry.tags),
        "status": "archived" if entry.superseded else status,
    }
    # The git-notes-memory tool reads any `---` line as the edge of a block, so write `- - -`
    # instead. Git trims whitespace in a note, so trim it here first. If either step alters the
    # text, the exact text is also saved in the JSON of the `budmem` field.
    lines = ("- - -" if line.strip() == "---" else line.rstrip() for line in entry.text.split("\n"))
    body = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()
    packed = export_format.pack(record, with_text=body != entry.text).replace("'", r"\u0027")
    head = yaml.safe_dump(matter, allow_unicode=True, sort_keys=False, width=_MAX_FRONT_MATTER)
    return f"---\n{head}budmem: '{packed}'\n---\n\n{body}"


def _kept(block: str) -> dict[str, Any]:
    """Return the front matter fields to carry over when a block is rewritten.

    Only single-line strings and lists of them are kept, and never the `budmem` field.
    """
    try:
        matter = _front_matter(_RECORD_FIELD.sub("", _parts(block)[0]))
    except InvalidInputError:
        return {}
    return {key: value for key, value in matter.items() if _is_plain(value)}


def _is_plain(value: object) -> bool:
    items = value if isinstance(value, list) else [value]
    return all(isinstance(item, str) and "\n" not in item for item in items)


log = logging.getLogger(__name__)

_LOCAL = "refs/notes/mem/"
_PUSH_ATTEMPTS = 3
_MAX_NOTE_BYTES = 1 << 30  # 1 GiB, since a first sync puts the whole store in one note
# Matches a note's path in a notes tree: the hash of the commit that it annotates, which git may
# split into folders such as `ab/`.
_NOTE = re.compile(r"(?:[0-9a-f]{2}/?){20}|(?:[0-9a-f]{2}/?){32}")
_NOTE_OR_FOLDER = re.compile(r"[0-9a-f]{2}|[0-9a-f]{40,64}")

Notes = dict[str, list[str]]  # maps a commit's hash to the blocks of its note


class Namespace(NamedTuple):
    """The notes under one notes ref. Change `notes` in place, then call `NoteRefs.save`."""

    head: str  # the local ref's commit when it was read, or "" if the ref does not exist
    parents: list[str]  # the parents for the next commit on this ref
    notes: Notes
    # A snapshot of the notes in the first parent, to detect whether `notes` has changed.
    stored: set[tuple[str, ...]]


class NoteRefs:
    """Loads, merges, saves and pushes a repository's notes refs, with at most one remote."""

    def __init__(self, store: Store, remote: str | None) -> None:
        self._store, self._repo, self._remote = store, store.base, remote or ""
        # Fetch into the same remote-tracking refs that the git-notes-memory tool uses.
        self._tracking = f"refs/notes/{remote}/mem/"
        # Maps the blocks of each note read so far to its blob id, so that saving an unchanged note
        # reuses the blob and keeps its exact bytes.
        self._blobs: dict[tuple[str, ...], str] = {}

    def _heads(self, prefix: str) -> dict[str, str]:
        return {name.removeprefix(prefix): at for name, at in git.refs(self._repo, prefix).items()}

    def fetch(self) -> bool:
        """Fetch the remote's notes, and return whether they have changed."""
        if self._remote not in git.remotes(self._repo):
            raise GitError(
                f"This repository has no remote named {self._remote!r}."
                " `git remote` lists those that it has."
            )
        before = self._heads(self._tracking)
        git.fetch(self._repo, self._remote, f"+{_LOCAL}*:{self._tracking}*")
        return self._heads(self._tracking) != before

    def load(self, *, with_local: bool = True) -> dict[str, Namespace]:
        """Return the local notes, merged in memory with the notes last fetched from the remote.

        The result is keyed by namespace, such as "learnings" for refs/notes/mem/learnings. With
        `with_local=False`, return only the remote's notes.
        """
        ours = self._heads(_LOCAL) if with_local else {}
        theirs = self._heads(self._tracking) if self._remote else {}
        return {name: self._merged(ours.get(name, ""), theirs.get(name, "")) for name in NAMESPACES}

    def _merged(self, ours: str, theirs: str) -> Namespace:
        base = (
            git.merge_base(self._repo, ours, theirs) if ours and theirs and ours != theirs else ""
        )
        parents = [commit for commit in dict.fromkeys((ours, theirs)) if commit not in ("", base)]
        notes = self._read(parents[0] if parents else "")
        stored = _contents(notes)
        if len(parents) == 2:
            versions = self._read(base), self._read(theirs), notes
            notes = {
                commit: united(*(version.get(commit, []) for version in versions))
                for commit in notes | versions[1]
            }
        return Namespace(ours, parents, notes, stored)

    def _read(self, head: str) -> Notes:
        files = git.in_commit(self._repo, head) if head else []
        blobs = {
            file.path.replace("/", ""): file.blob for file in files if _NOTE.fullmatch(file.path)
        }
        blocks = self._blocks_in(blobs.values())
        return {commit: list(blocks[blob]) for commit, blob in blobs.items()}

    def _blocks_in(self, blobs: Iterable[str]) -> dict[str, list[str]]:
        found = {}
        for blob, data in git.read_blobs(self._repo, blobs, _MAX_NOTE_BYTES).items():
            if data is None:
                raise GitError(f"The note {blob} is missing from this repository. Run `git fsck`.")
            found[blob] = split(data.decode(errors="surrogateescape"))
            self._blobs.setdefault(tuple(found[blob]), blob)
        return found

    def save(self, namespaces: Mapping[str, Namespace]) -> None:
        """Commit the changed notes of each notes ref in `namespaces`, and update the local ref.

        This fails if another process has moved the ref since `load` read it.
        """
        for name, (head, parents, notes, stored) in namespaces.items():
            if len(parents) > 1 or _contents(notes) != stored:
                parents = [self._commit(parents, notes)]
            if parents and parents[0] != head:
                git.move_ref(self._repo, _LOCAL + name, parents[0], head)

    def _commit(self, parents: list[str], notes: Notes) -> str:
        """Write `notes` as a new commit and return its hash, without updating any ref."""
        # Put every note at the top level of the tree, since git-notes-memory does not look in
        # folders. Files in the parent's tree that are not notes are kept.
        before = git.top_level(self._repo, parents[0]) if parents else {}
        top = {name: about for name, about in before.items() if not _NOTE_OR_FOLDER.fullmatch(name)}
        for commit, blocks in notes.items():
            if blocks:
                data = ("\n\n".join(blocks) + "\n").encode(errors="surrogateescape")
                blob = self._blobs.get(tuple(blocks)) or git.write_blob(self._repo, data)
                top[commit] = f"100644 blob {blob}"
        return git.write_commit(self._repo, top, parents, "Notes synced by budmem")

    def push(self, private_ids: Collection[str], attempt: int = 1) -> list[str]:
        """Push the notes to the remote, and return the names of the namespaces that were pushed.

        If the push fails because a teammate pushed first, fetch, merge and retry.
        """
        commits = self._commits_to_push(private_ids)
        if not commits:
            return []
        try:
            git.push(
                self._repo, self._remote, (f"{at}:{_LOCAL}{name}" for name, at in commits.items())
            )
        except GitError:
            if attempt == _PUSH_ATTEMPTS or not self.fetch():
                raise
            self.save(self.load())
            return self.push(private_ids, attempt + 1)
        for name, commit in commits.items():
            git.move_ref(self._repo, self._tracking + name, commit)
        # To leave out private text, `_commits_to_push` may have made a new commit that the local
        # ref lacks. Merge that commit into the local notes now, so that git uses it as the merge
        # base in the next sync.
        if self._unpushed_heads():
            self.save(self.load())
        return list(commits)

    def _unpushed_heads(self) -> dict[str, str]:
        """Return {name: commit} for each local notes ref that is not at the remote's commit."""
        differing = dict(self._heads(_LOCAL).items() - self._heads(self._tracking).items())
        return {name: differing[name] for name in NAMESPACES if name in differing}

    def _commits_to_push(self, private_ids: Collection[str]) -> dict[str, str]:
        """Return the commit to push for each notes ref that has changes that the remote lacks.

        Normally that is the local ref's commit. But pushing it also publishes its history, which
        may hold text that should stay here: a private entry, an entry deleted with `budmem forget`,
        or an entry's old wording. In that case, make a new commit without that text, on top of the
        remote's commit. Nothing is removed from the local notes or from the remote's notes.
        """
        heads = self._unpushed_heads()
        if not heads:
            return {}
        # Merge the local notes with the remote's again, in case another process has fetched since
        # they were saved. Otherwise the new commit would revert the fetched changes.
        theirs, ours = self.load(with_local=False), self.load()
        objects = git.new_objects(self._repo, heads.values(), self._heads(self._tracking).values())
        history = self._blocks_in(blob for blob, path in objects.items() if _NOTE.fullmatch(path))
        unpushed, current = set[str]().union(*history.values()) - _blocks(theirs), _blocks(ours)
        private = _private_blocks(self._store, unpushed, private_ids)
        if not private and unpushed <= current:
            return heads
        held = set(map(_id_of, current & private)) - set(map(_id_of, current - private))
        if held:
            log.warning(
                "The push leaves out the local notes of %s, forgotten or from files that git"
                " ignores.",
                count(len(held), "entry"),
            )
        commits = {}
        for name, pushed in theirs.items():
            notes = _without(private, held, ours[name].notes, pushed.notes)
            if _attached(notes) != _attached(pushed.notes):
                commits[name] = self._commit(pushed.parents, notes)
        return commits


def _private_blocks(store: Store, blocks: set[str], private_ids: Collection[str]) -> set[str]:
    """Return the note blocks that must not be pushed. Each block holds one entry.

    A block must not be pushed if its entry is in `private_ids`, was erased by `budmem forget`, or
    comes from a file that git ignores.
    """
    ids = hashlist.read(store, hashlist.FORGOTTEN).union(private_ids)
    records = {block: _own_record(block) for block in blocks}
    ignored = private_paths(store, (path for each in records.values() for path in files_of(each)))
    return {
        block
        for block, record in records.items()
        if record.get("id") in ids or ignored.intersection(files_of(record))
    }


def _without(private: set[str], held: Collection[object], ours: Notes, pushed: Notes) -> Notes:
    """Return the local notes `ours` without the `private` blocks. Each block holds one entry.

    Some entries then have no block left, and `held` has their ids. The remote's notes, `pushed`,
    may have an older block of such an entry. Add that block to the result. Otherwise pushing the
    result would remove it, and teammates would think that the entry was deleted.
    """
    notes = {
        commit: [each for each in blocks if each not in private] for commit, blocks in ours.items()
    }
    for commit, blocks in pushed.items():
        for block in blocks:
            if _id_of(block) in held:
                kept = notes.setdefault(commit, [])
                kept.insert(readable_end(kept), block)
    return notes


def _own_record(block: str) -> Record:
    """Return the record of a block that budmem wrote. For any other block it is empty."""
    with suppress(InvalidInputError):
        if is_ours(block):
            return read(block, "")
    return {}


def _id_of(block: str) -> object:
    return _own_record(block).get("id")


def _blocks(namespaces: Mapping[str, Namespace]) -> set[str]:
    return {block for namespace in namespaces.values() for _, block in _attached(namespace.notes)}


def _contents(notes: Notes) -> set[tuple[str, ...]]:
    """Return the non-empty notes as a set of `(commit, *blocks)` tuples, for comparison."""
    return {(commit, *blocks) for commit, blocks in notes.items() if blocks}


def _attached(notes: Notes) -> set[tuple[str, str]]:
    """Return a `(commit, block)` pair for every block in the notes."""
    return {(commit, block) for commit, blocks in notes.items() for block in blocks}
