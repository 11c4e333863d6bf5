"""Publish MEMORY.md to rule files, and tell when those are behind or were edited by hand."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from budmem.bridges import file_edits
from budmem.bridges.file_edits import UNCHANGED, Edit
from budmem.entry import CONTROLS, SECTION_SEPARATOR, Entry, code_span, derived_id, printable
from budmem.errors import InvalidInputError, StoreError
from budmem.markdown import published, sections
from budmem.markdown.document import Heading
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.recall.links import on_disk, split_link
from budmem.store import Store, relatives
from budmem.store.git import git
from budmem.text import globs
from budmem.text.lines import (
    lf_or_crlf,
    split_bom,
    split_lines,
    with_block,
    without_bom,
)

_HEADING = "Rules from this project's memory"
_WARN_AT = 0.9  # of a format's size limit

Rules = dict[Entry, tuple[str, ...]]  # each with its globs


class Format(NamedTuple):
    """A kind of rule file.

    `head` makes the front matter for some globs. With `head`, budmem writes whole files, whose
    names fill the gap in `path`. Without it, budmem writes a block in a shared file.
    """

    path: str
    head: Callable[[Sequence[str]], list[str]] | None = None
    limit: int = 0  # in bytes
    past_limit: str = ""


def _claude(paths: Sequence[str]) -> list[str]:
    items = [f"  - {json.dumps(path, ensure_ascii=False)}" for path in paths]
    return ["paths:", *items] if paths else []


def _cursor(paths: Sequence[str]) -> list[str]:
    """Cursor's front matter is not YAML: Cursor splits the bare line at its commas."""
    return [f"globs: {','.join(paths)}", "alwaysApply: false"] if paths else ["alwaysApply: true"]


def _copilot(paths: Sequence[str]) -> list[str]:
    return [f'applyTo: "{",".join(paths) or "**"}"']


FORMATS = {
    "agents": Format(
        "AGENTS.md", None, 32 * 1024, "Codex drops the rest, unless project_doc_max_bytes is raised"
    ),
    "claude": Format(
        ".claude/rules/{}.md", _claude, 40_000, "Claude Code warns that the file slows it down"
    ),
    "cursor": Format(".cursor/rules/{}.mdc", _cursor),
    "copilot": Format(".github/instructions/{}.instructions.md", _copilot),
}


class Update(NamedTuple):
    """A rule file that is behind the memory."""

    name: str  # from the git root
    edit: Edit
    by_hand: list[str] | None  # if somebody has edited budmem's part, the lines that would be lost

    @property
    def only_reorders(self) -> bool:
        """Whether the file only has another order within a section, as a merge may leave it."""
        _, old, new, _ = self.edit
        return bool(
            old and new and self.by_hand is None and published.differ_only_in_order(old, new)
        )


class Publication(NamedTuple):
    """What `publish` would write."""

    updates: list[Update]
    entries: int
    warnings: list[str]

    @property
    def behind(self) -> list[Update]:
        return [update for update in self.updates if not update.only_reorders]


def targets(store: Store) -> list[str]:
    """Return the formats that a store has been published to."""
    if store.personal:
        return []
    found = []
    for name, form in FORMATS.items():
        with suppress(StoreError, OSError):
            has_block = not form.head and _markers(store)[0] in (_read(store, form.path)[1] or "")
            if has_block or (form.head and _own_files(store, form)):
                found.append(name)
    return found


def advice(corpus: Corpus) -> str | None:
    """Return what `status` says if the published rules need attention."""
    try:
        names = targets(corpus.store)
        updates = plan(corpus, names).behind if names else []
    except (StoreError, OSError) as error:
        problem = error.problem if isinstance(error, StoreError) else error
        return f"The published rules cannot be checked. {problem}"
    if not updates:
        return None
    if edited := [each.name for each in updates if each.by_hand is not None]:
        return (
            f"The published rules in {', '.join(edited)} were edited by hand."
            " `budmem publish --check` shows how."
        )
    behind = ", ".join(each.name for each in updates)
    return f"The published rules in {behind} are behind. Run `budmem publish`."


@reconciled
def plan(corpus: Corpus, names: Sequence[str] = ()) -> Publication:
    """Work out the updates for the formats in `names`.

    The default is the formats that were published before, or else AGENTS.md.
    """
    store = corpus.store
    rules, headings, warnings = _rules(corpus)
    updates = []
    for name in dict.fromkeys(names or targets(store) or ["agents"]):
        form = FORMATS[name]
        for update in (_files if form.head else _block)(store, form, rules, headings):
            if update.edit.new != update.edit.old:
                updates.append(update)
            size = len((update.edit.new or "").encode())
            if form.limit and size > _WARN_AT * form.limit:
                warnings.append(
                    f"{update.name} comes to {size:,} bytes. Past {form.limit:,},"
                    f" {form.past_limit}."
                )
    _refuse_unsafe(store, updates)
    new = [each.name for each in updates if each.edit.old is None]
    if store.repo and (ignored := git.ignored(store.repo, new)):
        warnings.append(
            f"Git ignores {min(ignored)}, so it will not reach your team. Mend .gitignore."
        )
    return Publication(updates, len(rules), warnings)


def _refuse_unsafe(store: Store, updates: Sequence[Update]) -> None:
    """Refuse a rule file that links into a store, or would commit a private MEMORY.md."""
    from budmem.store.git.privacy import private_paths
    from budmem.store.outputs import refuse_if_reserved

    for update in updates:
        refuse_if_reserved(store, store.base / update.name)
    names = {str(update.edit.path): update.name for update in updates}
    private = private_paths(store, [store.curated, *names] if names else [])
    committed = [name for path, name in names.items() if path not in private]
    if committed and store.curated in private:
        raise StoreError(
            f"Git ignores {store.curated}, and would commit its text in {committed[0]}."
            " Have git ignore both, or neither.",
            UNCHANGED,
        )


def _rules(corpus: Corpus) -> tuple[Rules, list[Heading], list[str]]:
    """Return the entries to publish, the headings of MEMORY.md, and warnings."""
    from budmem.markdown import tables
    from budmem.markdown.parse import parse
    from budmem.operations.public import private_files, without_private
    from budmem.secrets.filter import SecretFilter

    store = corpus.store
    if store.personal:
        raise InvalidInputError("Your personal store is never published.")
    document = parse(store.read(store.curated), store.curated)
    if document.conflicted:
        raise StoreError(f"{store.curated} has git conflict markers. Run `budmem resolve` first.")
    secrets, rules, warnings = SecretFilter(store), {}, []
    entries = [
        entry for entry in queries.in_file(corpus.index, store.curated) if entry.state == "current"
    ]
    # A bullet goes without the title and the links of a private log entry.
    entries = without_private(corpus, entries, private_files(corpus) - {store.curated})
    entries = [entry for entry in entries if entry.path == store.curated]
    package = scope(store, [relatives.package_of(store)])
    for entry in tables.spelt_out(document, entries):
        if any(map(secrets.find, (entry.wording, entry.section or "", *entry.links))):
            warnings.append(
                f"{entry.path}:{entry.line} is left out, because it holds a secret."
                " Run `budmem check`."
            )
        else:
            rules[entry] = scope(store, entry.links) or package
    if not entries:
        warnings.append(
            f"{store.curated} has no entries."
            " `budmem promote` copies one there from the daily logs."
        )
    return rules, document.headings, warnings


def _block(store: Store, form: Format, rules: Rules, headings: list[Heading]) -> Iterator[Update]:
    """Yield the update for the store's block in a file that has other text too."""
    path, old = _read(store, form.path)
    (start, end), text = _markers(store), without_bom(old or "")
    lines, wanted = split_lines(text), _text(store, "", rules, headings, in_block=True)
    stripped = set(map(str.rstrip, lines))
    match _own_blocks(store, lines):
        case [(first, int(last))]:
            inside, by_hand = _renewed("".join(lines[first + 1 : last]), f"\n{wanted}\n", text)
            new = "".join([*lines[: first + 1], inside, *lines[last:]])
        case [] if end not in stripped or start in stripped:
            new, by_hand = with_block(text, f"{start}\n\n{wanted}\n{end}"), None
            if not _own_blocks(store, split_lines(new)):
                raise StoreError(
                    f"{form.path} ends in a fence or a comment that is not closed.", UNCHANGED
                )
        case _:
            raise StoreError(
                f"{form.path} must have one {start}, and then one {end}. Mend it.", UNCHANGED
            )
    bom, _ = split_bom(old or "")
    yield Update(form.path, Edit(path, old, bom + new, "the rules"), by_hand)


def _files(store: Store, form: Format, rules: Rules, headings: list[Heading]) -> Iterator[Update]:
    """Yield an update for the file of each set of paths, and for each file to remove.

    The file for all paths is always written, and shows that the format is in use.
    """
    assert form.head
    groups: dict[tuple[str, ...], Rules] = {(): {}}
    for entry, paths in rules.items():
        groups.setdefault(paths, {})[entry] = paths
    wanted = {}
    for paths, own in groups.items():
        suffix = "-" + _slug(f"{paths[0][:40]} {derived_id(*paths)[:4]}") if paths else ""
        lines = form.head(list(map(portable, paths)))
        head = "\n".join(["---", *lines, "---\n\n"]) if lines else ""
        wanted[form.path.format(_stem(store) + suffix)] = _text(
            store, head, own, headings, in_block=False
        )
    for name in dict.fromkeys([*wanted, *_own_files(store, form)]):
        path, old = _read(store, name)
        new, by_hand = _renewed(old or "", wanted.get(name, ""), old or "")
        yield Update(name, Edit(path, old, new or None, "the rules"), by_hand)


def _renewed(held: str, wanted: str, file_text: str) -> tuple[str, list[str] | None]:
    """Return the text to put in place of `held`, and if that was edited by hand, the lines lost."""
    old, new = published.plain_lines(held), published.plain_lines(wanted)
    is_intact = published.is_intact(held)
    if is_intact and old == new:
        return held, None
    kept = set(new)
    lost = (
        None
        if is_intact or old in ([], new)
        else [printable(line) for line in old if line not in kept]
    )
    return wanted.replace("\n", lf_or_crlf(file_text)), lost


def _own_blocks(store: Store, lines: list[str]) -> list[tuple[int, int | None]]:
    """Return the lines of the start and end markers of each block that the store has in a file."""
    start = _markers(store)[0]
    return [(first, last) for marker, first, last in published.blocks(lines) if marker == start]


def _own_files(store: Store, form: Format) -> list[str]:
    found = sorted(
        path.relative_to(store.base).as_posix()
        for path in store.base.glob(form.path.format("budmem*"))
    )
    return [name for name in found if is_own_file(store, _read(store, name)[1] or "")]


def _read(store: Store, name: str) -> tuple[Path, str | None]:
    path = file_edits.confined(store.base / name, store.base)
    if path == (store.root / store.curated).resolve():
        raise StoreError(
            f"{name} is a link to {store.curated}, so there is nothing to publish.", UNCHANGED
        )
    return path, file_edits.read(path)


def _markers(store: Store) -> tuple[str, str]:
    return published.markers(_stem(store).replace("budmem", "publish", 1))


def _notice(store: Store, *, in_block: bool) -> str:
    """Return the start of the comment that says where a block or a whole file comes from."""
    path = Path(os.path.relpath(store.root / store.curated, store.base)).as_posix()
    source = re.sub(r"[^\w./-]", "_", path)
    opening = "<!-- budmem publish wrote this block" if in_block else published.OWN_FILE
    return f"{opening} from {source}. Make your changes there."


def _text(store: Store, head: str, rules: Rules, headings: list[Heading], *, in_block: bool) -> str:
    """Lay the rules out as in MEMORY.md, so that git merges by line here what it merges there."""
    hashes = "##" if in_block else "#"
    heading = title = f"{hashes} {_HEADING}"

    def heading_of(section: str) -> str:
        return f"{hashes}# {published.bullet(section)[2:]}"

    placed = [(0, published.anchor(title))]  # each item with its line in MEMORY.md
    for each in headings:
        if each.names:
            placed.append(
                (each.line + 1, published.anchor(heading_of(SECTION_SEPARATOR.join(each.names))))
            )
    anchors, previous_end = {item for _, item in placed}, 0
    for entry, paths in rules.items():
        if entry.section and (entry.section != sections.TITLE or heading != title):
            heading = heading_of(entry.section)
        if (anchor := published.anchor(heading)) not in anchors:
            anchors.add(anchor)
            placed.append((entry.line, anchor))
        text = published.bullet(entry.wording)
        if paths and in_block:  # a whole file has its paths in its front matter
            listed = published.bullet(", ".join(map(code_span, paths)))[2:]
            text += f"\n  {published.APPLIES_TO} {listed}."
        is_spaced = entry.line > previous_end + 1
        placed.append((entry.line, published.rule(heading, text, is_spaced=is_spaced)))
        previous_end = entry.end_line
    items = (item for _, item in sorted(placed, key=lambda pair: pair[0]))
    return published.sealed(head, _notice(store, in_block=in_block), title, items)


def is_own_file(store: Store, text: str) -> bool:
    return _notice(store, in_block=False) in text


def is_edited_by_hand(store: Store, text: str) -> bool:
    """Whether what a store published in a rule file has been changed there since."""
    lines = split_lines(text)
    parts = ["".join(lines[first + 1 : last]) for first, last in _own_blocks(store, lines)]
    return not all(map(published.is_intact, [text] if is_own_file(store, text) else parts))


def with_blank_seal(store: Store, text: str) -> str:
    """Zero a store's seal, so that it is the same on every branch and is published anew."""
    notices = "|".join(
        map(re.escape, (_notice(store, in_block=True), _notice(store, in_block=False)))
    )
    return re.sub(rf"({notices}) Seal: \w{{8}}", r"\1 Seal: 00000000", text)


def _stem(store: Store) -> str:
    """Return the name for a store's files and block, which no other store in the clone has."""
    return _slug(f"budmem {os.path.relpath(store.root, store.base)}")


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", text.lower()))


def scope(store: Store, links: Iterable[str]) -> tuple[str, ...]:
    """Links as globs from the git root, with no braces."""
    return tuple(sorted({glob for link in links for glob in _globs(store, split_link(link)[0])}))


def _globs(store: Store, path: str) -> Iterator[str]:
    if "://" in path or path.startswith("/") or ".." in path.split("/") or not path.strip("./"):
        return
    found = on_disk(store, path)
    if found or not globs.is_glob(path):
        is_folder = (
            (store.base / found).is_dir()
            if found
            else path.endswith("/") or "." not in PurePosixPath(path).name
        )
        yield path.rstrip("/") + ("/**" if is_folder else "")
        return
    # As in a link, a glob with no slash matches at any depth, and a folder includes its files.
    for each in globs.spellings(path if "/" in path.rstrip("/") else f"**/{path}"):
        yield each.rstrip("/")
        if each.endswith("/") or not ("." in PurePosixPath(each).name or each.endswith("**")):
            yield f"{each.rstrip('/')}/**"


def portable(glob: str) -> str:
    """Put a wildcard for each character that ends a glob, or is special, in some format."""
    glob = re.sub(r"\[[^/\]]+\]", "*", glob)  # a set of characters, or the name of a route's folder
    return CONTROLS.sub("?", re.sub(r"""[,"'`#:<{}()\[\]\t\n]|^[!@\s]""", "?", glob))
