"""Export the memory as a read-only static site, which a browser can open without a server."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from budmem.entry import Entry
from budmem.errors import BudmemError
from budmem.operations.browse import View
from budmem.operations.public_view import Public, public
from budmem.operations.tally import LABELS, STATES, Tally, Usage
from budmem.recall.corpus import Corpus
from budmem.store.reserved_paths import refuse_if_reserved
from budmem.text.terms import STOP_WORDS
from budmem.web.rendering import ASSETS, Links, asset, project_name, render

_MARK = ".budmem-site"
_MARK_TEXT = (
    "`budmem ui --export` made this folder. It replaces or removes these files, and no others:"
)
_FOLDERS = ("entries", "static")
# The filters that an exported site offers for its list of entries. The site has no usage counts, so
# filters that need them, such as "recalled", are left out.
_STATES = ("current", "promoted", "guarded", "without cues", "retired", "superseded", "all")


def write_site(corpus: Corpus, folder: Path) -> int:
    """Write the static site into `folder`, and return the number of entries in it.

    Files that the user has added to an earlier export, such as a CNAME file, are left alone.
    """
    refuse_if_reserved(corpus.store, folder)
    is_empty = not folder.exists() or not any(folder.iterdir())
    has_symlink = any((folder / name).is_symlink() for name in _FOLDERS)
    if has_symlink or not (is_empty or (folder / _MARK).is_file()):
        raise BudmemError(
            f"{folder} has files that no export made, so it is as it was. "
            "Name a new or empty folder."
        )
    shown = public(corpus)
    pages = {file.relative_to(folder).as_posix() for file in folder.glob("entries/*.html")}
    listed = (folder / _MARK).read_text("utf-8", "replace").splitlines() if pages else []
    earlier = pages.intersection(listed)
    files = dict(_files(shown, project_name(corpus.store)))
    _write(folder / _MARK, "\n".join([_MARK_TEXT, *sorted({*files, *earlier})]))
    for name, content in files.items():
        _write(folder / name, content)
    for name in earlier - files.keys():
        (folder / name).unlink()
    _write(folder / _MARK, "\n".join([_MARK_TEXT, *sorted(files)]))
    return len(shown.entries)


def _write(file: Path, content: str | bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.is_symlink():
        file.unlink()
    file.write_bytes(content if isinstance(content, bytes) else content.encode())


def _files(shown: Public, project: str) -> Iterator[tuple[str, str | bytes]]:
    yield from ((f"static/{name}", asset(name)) for name in (*ASSETS, "site.js"))
    entries, names = shown.entries, dict(_names_for_repeats(shown.entries))
    counted = Tally(entries, shown.services)
    facets = {label: counted.by_label(label) for label in LABELS}
    top = {"project": project, "links": Links("", True, names)}
    yield (
        "index.html",
        render(
            "site.html",
            **top,
            entries=entries,
            states=_STATES,
            states_of=lambda entry: [name for name in _STATES if STATES[name](entry, Usage())],
            facets=facets,
            view=View()._asdict(),
            errors={},
            stop_words=STOP_WORDS,
        ),
    )
    yield (
        "overview.html",
        render("overview.html", **top, tally=counted, store=""),
    )
    by_id, successors = {entry.id: entry for entry in entries}, defaultdict(list)
    for entry in entries:
        for old in entry.supersedes:
            successors[old].append(entry)
    below = {"project": project, "links": Links("../", True, names)}
    for entry in entries:
        kin = {
            "replaced": {old: by_id.get(old) for old in entry.supersedes},
            "replaced_by": successors[entry.id],
        }
        yield (
            f"entries/{names.get(entry, entry.id)}.html",
            render("entry.html", **below, entry=entry, **kin),
        )


def _names_for_repeats(entries: Iterable[Entry]) -> Iterator[tuple[Entry, str]]:
    seen = Counter[str]()
    for entry in entries:
        seen[entry.id] += 1
        if seen[entry.id] > 1:
            yield entry, f"{entry.id}_{seen[entry.id]}"
