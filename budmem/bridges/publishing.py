"""Publish MEMORY.md to rule files, and detect those that are out of date or edited by hand."""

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
from budmem.markdown import published_block, sections
from budmem.markdown.document import Heading
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.recall.links import on_disk, split_link
from budmem.store import Store, other_stores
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
_WARN_AT = 0.9  # warn when a file passes this fraction of its format's size limit

Rules = dict[Entry, tuple[str, ...]]  # maps each entry to the globs of the paths it applies to


class Format(NamedTuple):
    """A kind of rule file that budmem can write entries to, such as AGENTS.md or Cursor's rules.

    If `head` is None, budmem maintains one block in the file at `path`, and leaves the rest of that
    file alone. Otherwise budmem generates whole files, and each file's name replaces the `{}` in
    `path`. `head` then takes globs, and returns the front matter lines that make a generated file
    apply only to those globs.

    `past_limit` is text for a warning. It says what the agent does with a file larger than `limit`.
    """

    path: str
    head: Callable[[Sequence[str]], list[str]] | None = None
    limit: int = 0  # in bytes, or 0 for no limit
    past_limit: str = ""


def _claude(paths: Sequence[str]) -> list[str]:
    items = [f"  - {json.dumps(path, ensure_ascii=False)}" for path in paths]
    return ["paths:", *items] if paths else []


def _cursor(paths: Sequence[str]) -> list[str]:
    """Return the front matter lines that limit a Cursor rule to `paths`.

    The globs are not quoted, because Cursor does not parse the line as YAML: it splits the raw text
    at commas.
    """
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
    """The edit that brings one published rule file up to date with the memory."""

    name: str  # the file's path from the git root
    edit: Edit
    # None unless the generated text was edited by hand. Then it lists the lines that this update
    # would overwrite, and may be empty.
    by_hand: list[str] | None

    @property
    def only_reorders(self) -> bool:
        """Whether the update only reorders rules within sections, as can happen after a merge."""
        _, old, new, _ = self.edit
        return bool(
            old and new and self.by_hand is None and published_block.differ_only_in_order(old, new)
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
    """Return a warning for `budmem status` about the rule files that `budmem publish` wrote.

    The warning says that the files are out of date, were edited by hand, or cannot be checked.
    Return None if all is well.
    """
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
    """Return the edits that would publish the memory to the formats in `names`. Nothing is written.

    If `names` is empty, use the formats that were published before, or else AGENTS.md.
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
    """Raise if writing one of the updates would be unsafe.

    There are two such cases. In the first, the rule file is one of a store's or git's own files, or
    is a symlink to one. In the second, git ignores MEMORY.md but not the rule file. Private text
    from MEMORY.md would then be committed in the rule file.
    """
    from budmem.store.git.privacy import private_paths
    from budmem.store.reserved_paths import refuse_if_reserved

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
    from budmem.operations.public_view import private_files, without_private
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
    # A MEMORY.md bullet can inherit a title and links from its daily log entry. If git ignores that
    # log, leave them out, so that private text is not published.
    entries = without_private(corpus, entries, private_files(corpus) - {store.curated})
    entries = [entry for entry in entries if entry.path == store.curated]
    package = scope(store, [other_stores.package_of(store)])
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
    """Yield the update for a shared rule file such as AGENTS.md, changing only budmem's block.

    The store's block is replaced if the file has one, and added otherwise.
    """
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
    """Yield the updates for a format in which budmem generates whole files.

    Rules that apply to the same globs share one file, and files that are no longer needed are
    removed. The file for rules that apply everywhere is written even if there are none, because its
    presence shows that the format is in use.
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
    """Return the new text for a generated block or file, and the hand edits that it would erase.

    `held` is the text that is there now, and `wanted` is the freshly generated text. The first
    value is `held` if that is up to date. Otherwise it is `wanted`, with the line endings of
    `file_text`.

    The second value is None if nobody edited `held` by hand. Otherwise it lists the lines of `held`
    that `wanted` lacks.
    """
    old, new = published_block.plain_lines(held), published_block.plain_lines(wanted)
    is_intact = published_block.is_intact(held)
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
    """Find the blocks that this store has published in a file's `lines`.

    Return the line indexes of each block's opening and closing HTML comments. The second index is
    None if the block is not closed.
    """
    start = _markers(store)[0]
    return [
        (first, last) for marker, first, last in published_block.blocks(lines) if marker == start
    ]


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
    return published_block.markers(_stem(store).replace("budmem", "publish", 1))


def _notice(store: Store, *, in_block: bool) -> str:
    """Return the start of the HTML comment that heads a generated block or file.

    The comment says which MEMORY.md the text was generated from. The caller appends a checksum and
    closes the comment.
    """
    path = Path(os.path.relpath(store.root / store.curated, store.base)).as_posix()
    source = re.sub(r"[^\w./-]", "_", path)
    opening = "<!-- budmem publish wrote this block" if in_block else published_block.OWN_FILE
    return f"{opening} from {source}. Make your changes there."


def _text(store: Store, head: str, rules: Rules, headings: list[Heading], *, in_block: bool) -> str:
    """Render the rules as the markdown of a generated block or file.

    The order and spacing follow MEMORY.md, so that changes which git merges cleanly there also
    merge cleanly in the rule file.
    """
    hashes = "##" if in_block else "#"
    heading = title = f"{hashes} {_HEADING}"

    def heading_of(section: str) -> str:
        return f"{hashes}# {published_block.bullet(section)[2:]}"

    # Pairs of a line number in MEMORY.md and the item to render. The numbers set the output order.
    placed = [(0, published_block.anchor(title))]
    for each in headings:
        if each.names:
            placed.append(
                (
                    each.line + 1,
                    published_block.anchor(heading_of(SECTION_SEPARATOR.join(each.names))),
                )
            )
    anchors, previous_end = {item for _, item in placed}, 0
    for entry, paths in rules.items():
        if entry.section and (entry.section != sections.TITLE or heading != title):
            heading = heading_of(entry.section)
        if (anchor := published_block.anchor(heading)) not in anchors:
            anchors.add(anchor)
            placed.append((entry.line, anchor))
        text = published_block.bullet(entry.wording)
        if paths and in_block:
            # A block has no front matter to hold the globs, so list them under the rule.
            listed = published_block.bullet(", ".join(map(code_span, paths)))[2:]
            text += f"\n  {published_block.APPLIES_TO} {listed}."
        is_spaced = entry.line > previous_end + 1
        placed.append((entry.line, published_block.rule(heading, text, is_spaced=is_spaced)))
        previous_end = entry.end_line
    items = (item for _, item in sorted(placed, key=lambda pair: pair[0]))
    return published_block.sealed(head, _notice(store, in_block=in_block), title, items)


def is_own_file(store: Store, text: str) -> bool:
    return _notice(store, in_block=False) in text


def is_edited_by_hand(store: Store, text: str) -> bool:
    """Return whether the part of a rule file that this store generated was edited by hand."""
    lines = split_lines(text)
    parts = ["".join(lines[first + 1 : last]) for first, last in _own_blocks(store, lines)]
    return not all(map(published_block.is_intact, [text] if is_own_file(store, text) else parts))


def with_blank_seal(store: Store, text: str) -> str:
    """Return a rule file's `text` with the checksum (the "seal") of its generated part zeroed.

    The checksum is in the HTML comment above the part that this store generated. With zeros, that
    comment is the same on every branch, so it cannot conflict in a merge. The zeros do not match
    the generated part, so the next `budmem publish` writes that part again.
    """
    notices = "|".join(
        map(re.escape, (_notice(store, in_block=True), _notice(store, in_block=False)))
    )
    return re.sub(rf"({notices}) Seal: \w{{8}}", r"\1 Seal: 00000000", text)


def _stem(store: Store) -> str:
    """Return the base name for a store's generated files and block.

    It is derived from the store's path, so that several stores in one repository do not collide.
    """
    return _slug(f"budmem {os.path.relpath(store.root, store.base)}")


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", text.lower()))


def scope(store: Store, links: Iterable[str]) -> tuple[str, ...]:
    """Convert an entry's links to sorted globs from the git root, with `{a,b}` braces expanded."""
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
    # `path` is a pattern by which an entry links to files. Yield globs that match the same files.
    # In a link, a pattern with no slash matches at any depth, so `*.py` becomes `**/*.py`. A link
    # to a folder covers the files under it, so `src/*/api` also gives `src/*/api/**`.
    for each in globs.spellings(path if "/" in path.rstrip("/") else f"**/{path}"):
        yield each.rstrip("/")
        if each.endswith("/") or not ("." in PurePosixPath(each).name or each.endswith("**")):
            yield f"{each.rstrip('/')}/**"


def portable(glob: str) -> str:
    """Return a glob that is safe to write in every rule file format.

    Each character that some format treats as a delimiter or as special syntax is replaced with a
    wildcard.
    """
    # Brackets may be a character class or a literal folder name such as `[id]`. `*` matches both.
    glob = re.sub(r"\[[^/\]]+\]", "*", glob)
    return CONTROLS.sub("?", re.sub(r"""[,"'`#:<{}()\[\]\t\n]|^[!@\s]""", "?", glob))
