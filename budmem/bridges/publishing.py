"""Publish MEMORY.md to rule files, and tell when those are behind or were edited by hand.

The formats of published rule files: where each lives, and how it names its paths.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from budmem.bridges import file_edits
from budmem.bridges.file_edits import Edit
from budmem.entry import CONTROLS, SECTION_SEPARATOR, Entry, code_span, derived_id, printable
from budmem.errors import InvalidInputError, StoreError
from budmem.markdown import published, sections
from budmem.markdown.document import Document, Heading
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.recall.links import on_disk, split_link
from budmem.store import Store, relatives
from budmem.store.git import git
from budmem.text import globs
from budmem.text.lines import BOM, lf_or_crlf, split_lines, with_block

_HEADING = "Rules from this project's memory"
_PATHS = "Applies to"
# A digest of what was written around the rules, such as front matter. It shows a hand edit.
_SEAL = rf"(?m)^{BOM}?<!--.* Seal: (\w{{8}}) -->\r?$"
_WARN_AT = 0.9  # of a format's size limit

Rules = dict[Entry, tuple[str, ...]]  # each with its globs
Outline = list[tuple[int, str]]  # the line and the name of each section of MEMORY.md


class Format(NamedTuple):
    """A kind of rule file.

    `head` makes the front matter for some globs. With `head`, budmem writes whole files, whose
    names fill the gap in `path`. Without it, budmem writes a block in a shared file.
    """

    path: str
    head: Callable[[Sequence[str]], list[str]] | None = None
    limit: int = 0  # in bytes
    past_limit: str = ""


class Update(NamedTuple):
    """A rule file that is behind the memory."""

    name: str  # from the git root
    edit: Edit
    by_hand: list[str] | None  # if somebody has edited budmem's part, the lines that would be lost


class Plan(NamedTuple):
    updates: list[Update]
    entries: int
    warnings: list[str]

    @property
    def behind(self) -> list[Update]:
        """The updates that do more than reorder rules within a section, as a merge may do."""
        return [update for update in self.updates if not _only_reorders(update)]


def _only_reorders(update: Update) -> bool:
    old, new = update.edit.old, update.edit.new
    if old is None or new is None or update.by_hand is not None:
        return False
    same_frame = _lines(published.around_rules(old)) == _lines(published.around_rules(new))
    return same_frame and published.rules_in(old) == published.rules_in(new)


def targets(store: Store) -> list[str]:
    """The formats that a store has been published to."""
    if store.personal:
        return []
    return [name for name, form in FORMATS.items() if _is_published(store, form)]


def _is_published(store: Store, form: Format) -> bool:
    try:
        if form.head:
            return bool(_own_files(store, form))
        return _markers(store)[0] in (_read(store, form.path)[1] or "")
    except (StoreError, OSError):
        return False


def advice(corpus: Corpus) -> str | None:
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
def plan(corpus: Corpus, names: Sequence[str] = ()) -> Plan:
    """Work out the updates for the formats in `names`.

    The default is the formats that were published before, or else AGENTS.md.
    """
    store = corpus.store
    rules, outline, warnings = _rules(corpus)
    updates = []
    for form in (FORMATS[name] for name in dict.fromkeys(names or targets(store) or [AGENTS])):
        for update in (
            _files(store, form, rules, outline)
            if form.head
            else [_block(store, form, rules, outline)]
        ):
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
    if store.repo and new:
        ignored = git.ignored(store.repo, new)
        if ignored:
            name = min(ignored)
            warnings.append(f"Git ignores {name}, so it will not reach your team. Mend .gitignore.")
    return Plan(updates, len(rules), warnings)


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
            " Have git ignore both, or neither. Nothing was changed."
        )


def _rules(corpus: Corpus) -> tuple[Rules, Outline, list[str]]:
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
    return rules, _outline(document), warnings


def _block(store: Store, form: Format, rules: Rules, outline: Outline) -> Update:
    path, old = _read(store, form.path)
    (start, end), text = _markers(store), (old or "").removeprefix(BOM)
    body = _sealed("", f"<!-- {_notice(store)}", _body(rules, outline, level=2, with_paths=True))
    lines = split_lines(text)
    match [(first, last) for marker, first, last in published.blocks(lines) if marker == start]:
        case [(first, int(last))]:
            held = "".join(lines[first + 1 : last])
            inside = (
                held if _is_current(held, body) else f"\n{body}\n".replace("\n", lf_or_crlf(text))
            )
            new = "".join([*lines[: first + 1], inside, *lines[last:]])
            by_hand = _by_hand(held, body)
        case [] if end not in map(str.rstrip, lines) or start in map(str.rstrip, lines):
            new, by_hand = with_block(text, f"{start}\n\n{body}\n{end}"), None
            if not any(marker == start for marker, _, _ in published.blocks(split_lines(new))):
                raise StoreError(
                    f"{form.path} ends in a fence or a comment that is not closed."
                    " Nothing was changed."
                )
        case _:
            raise StoreError(
                f"{form.path} must have one {start}, and then one {end}. Mend it."
                " Nothing was changed."
            )
    bom = BOM if old and old.startswith(BOM) else ""
    return Update(form.path, Edit(path, old, bom + new, "the rules"), by_hand)


def _files(store: Store, form: Format, rules: Rules, outline: Outline) -> Iterator[Update]:
    """Yield an update for the file of each set of paths.

    The file for all paths is always written, and shows that the format is in use.
    """
    groups: dict[tuple[str, ...], Rules] = {(): {}}
    for entry, paths in rules.items():
        groups.setdefault(paths, {})[entry] = paths
    wanted = {}
    for paths, own in groups.items():
        name = (
            f"{stem(store)}-{slug(f'{paths[0][:40]} {derived_id(*paths)[:4]}')}"
            if paths
            else stem(store)
        )
        lines = form.head(list(map(portable, paths))) if form.head else []
        head = "\n".join(["---", *lines, "---\n\n"]) if lines else ""
        wanted[form.path.format(name)] = _sealed(
            head, _own_notice(store), _body(own, outline, level=1)
        )
    for name in dict.fromkeys([*wanted, *_own_files(store, form)]):
        path, old = _read(store, name)
        new = wanted[name].replace("\n", lf_or_crlf(old or "")) if name in wanted else None
        edit = Edit(path, old, old if old and new and _is_current(old, new) else new, "the rules")
        yield Update(name, edit, _by_hand(old, new or "") if old else None)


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
            f"{name} is a link to {store.curated}, so there is nothing to publish."
            " Nothing was changed."
        )
    return path, file_edits.read(path)


def _markers(store: Store) -> tuple[str, str]:
    return published.markers(stem(store).replace("budmem", "publish", 1))


def _source(store: Store) -> str:
    return re.sub(
        r"[^\w./-]", "_", Path(os.path.relpath(store.root / store.curated, store.base)).as_posix()
    )


def _notice(store: Store) -> str:
    return f"budmem publish wrote this block from {_source(store)}. Make your changes there."


def _own_notice(store: Store) -> str:
    return f"{published.OWN_FILE} from {_source(store)}. Make your changes there."


def _body(rules: Rules, outline: Outline, *, level: int, with_paths: bool = False) -> str:
    """Lay the rules out as in MEMORY.md, so that git merges by line here what it merges there."""
    title = f"{'#' * level} {_HEADING}"

    def heading_of(section: str) -> str:
        return f"{'#' * (level + 1)} {published.bullet(section)[2:]}"

    placed = [(line, published.anchor(heading_of(section))) for line, section in outline]
    anchors = {item for _, item in placed}
    heading, previous_end = title, 0
    for entry, paths in rules.items():
        if entry.section and (entry.section != sections.TITLE or heading != title):
            heading = heading_of(entry.section)
        if heading != title and published.anchor(heading) not in anchors:
            anchors.add(published.anchor(heading))
            placed.append((entry.line, published.anchor(heading)))
        text = published.bullet(entry.wording)
        if paths and with_paths:
            text += f"\n  {_PATHS} {published.bullet(', '.join(map(code_span, paths)))[2:]}."
        is_spaced = entry.line > previous_end + 1
        placed.append((entry.line, published.rule(heading, text, is_spaced=is_spaced)))
        previous_end = entry.end_line
    items = [
        published.anchor(title),
        *(item for _, item in sorted(placed, key=lambda pair: pair[0])),
    ]
    start, end = published.UNFORMATTED
    return f"{start}\n{published.lay_out(title, items)}{end}\n"


def _outline(document: Document) -> Outline:
    outline: Outline = []
    above: list[Heading] = []
    for heading in document.headings:
        if heading.level > 1:
            above = [*(each for each in above if each.level < heading.level), heading]
            outline.append((heading.line + 1, SECTION_SEPARATOR.join(each.name for each in above)))
    return outline


def _sealed(head: str, notice: str, body: str) -> str:
    seal = _digest(head + "\n".join(published.UNFORMATTED))
    return f"{head}{notice} Seal: {seal} -->\n\n{body}"


def _digest(text: str) -> str:
    return hashlib.sha256("\n".join(_lines(text)).encode()).hexdigest()[:8]


def _lines(text: str) -> list[str]:
    """Return the lines that matter in a comparison.

    Seals and blank lines are dropped, and so is what git, an editor or a formatter does to line
    ends and to quotes in front matter.
    """
    unsealed = published.SEAL_LINE.sub("", re.sub(_SEAL, "", text.removeprefix(BOM)))
    lines = filter(None, map(str.rstrip, unsealed.split("\n")))
    return [re.sub(r"^(applyTo:|  -) '(.*)'$", r'\1 "\2"', line) for line in lines]


def _is_intact(text: str) -> bool:
    seals = re.findall(_SEAL, text)
    if seals == [_digest(text)]:  # release 5638d92 had one seal for everything
        return True
    return seals == [_digest(published.around_rules(text))] and published.are_sealed(text)


def is_own_file(store: Store, text: str) -> bool:
    return _own_notice(store) in text


def is_edited_by_hand(store: Store, text: str) -> bool:
    """Whether what a store published in a rule file has been changed there since."""
    if is_own_file(store, text):
        return not _is_intact(text)
    lines = split_lines(text.removeprefix(BOM))
    held = (
        lines[first + 1 : last]
        for marker, first, last in published.blocks(lines)
        if marker == _markers(store)[0]
    )
    return not all(_is_intact("".join(each)) for each in held)


def with_blank_seal(store: Store, text: str) -> str:
    """Zero a store's seal, so that it is the same on every branch and is published anew."""
    notices = "|".join(map(re.escape, (_notice(store), _own_notice(store))))
    return re.sub(rf"({notices}) Seal: \w{{8}}", r"\1 Seal: 00000000", text)


def _is_current(text: str, wanted: str) -> bool:
    return _is_intact(text) and _lines(text) == _lines(wanted)


def _by_hand(text: str, wanted: str) -> list[str] | None:
    if _is_intact(text) or _lines(text) in ([], _lines(wanted)):
        return None
    kept = set(_lines(wanted))
    return [printable(line) for line in _lines(text) if line not in kept]


def published_in(text: str, entries: Iterable[Entry]) -> set[Entry]:
    """The entries that were published into a rule file's text, as they are worded now."""
    unsealed = published.SEAL_LINE.sub("", text.replace("\r\n", "\n"))
    items = set(map(str.rstrip, re.split(rf"(?m)^(?=\S|  {_PATHS} `)", unsealed)))
    return {entry for entry in entries if published.bullet(entry.wording) in items}


AGENTS = "agents"


def _claude(paths: Sequence[str]) -> list[str]:
    items = [f"  - {json.dumps(path, ensure_ascii=False)}" for path in paths]
    return ["paths:", *items] if paths else []


def _cursor(paths: Sequence[str]) -> list[str]:
    """Cursor's front matter is not YAML: Cursor splits the bare line at its commas."""
    return [f"globs: {','.join(paths)}", "alwaysApply: false"] if paths else ["alwaysApply: true"]


def _copilot(paths: Sequence[str]) -> list[str]:
    return [f'applyTo: "{",".join(paths) or "**"}"']


FORMATS = {
    AGENTS: Format(
        "AGENTS.md", None, 32 * 1024, "Codex drops the rest, unless project_doc_max_bytes is raised"
    ),
    "claude": Format(
        ".claude/rules/{}.md", _claude, 40_000, "Claude Code warns that the file slows it down"
    ),
    "cursor": Format(".cursor/rules/{}.mdc", _cursor),
    "copilot": Format(".github/instructions/{}.instructions.md", _copilot),
}


def stem(store: Store) -> str:
    """Return the name for a store's files and block, which no other store in the clone has."""
    return slug(f"budmem {os.path.relpath(store.root, store.base)}")


def slug(text: str) -> str:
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
