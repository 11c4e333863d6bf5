"""A store with its index, its vectors, and the other stores that are read with it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar, cast

from budmem.entry import Entry
from budmem.errors import StoreError
from budmem.recall.index import database
from budmem.recall.index.index import Index, IndexFile
from budmem.store import other_stores
from budmem.store.local.state import FAILURES
from budmem.store.store import Store

if TYPE_CHECKING:
    from budmem.recall.meaning import Meaning

_Options = ParamSpec("_Options")
_Result = TypeVar("_Result")


class _Shared:
    """The open indexes and models, shared by a `Corpus`, its copies and the corpora it opens."""

    def __init__(self) -> None:
        self.files: dict[tuple[Path, str], IndexFile] = {}
        self.meanings: dict[IndexFile, Meaning | None] = {}
        # Caches which stores to read for the files being worked on (`Corpus.paths`). Each value is
        # a pair: the stores, and a message for each store that had to be left out.
        self.related: dict[tuple[str, ...], tuple[list[Store], list[str]]] = {}

    def file_of(self, store: Store) -> IndexFile:
        file = self.files.setdefault((store.root, store.label), IndexFile(store))
        file.store.config = store.config
        return file


@dataclass(frozen=True, eq=False)
class Corpus:
    """A store together with immutable options for reading it.

    To change an option, make a copy with `dataclasses.replace`. A copy is cheap, because it shares
    the original's open search indexes and reads the same snapshot of each. Only the original needs
    closing.
    """

    store: Store
    _: KW_ONLY
    screens: bool = False  # redact any secrets in the entries that are read, as agents require
    reads_rules: bool = True  # walk the repository to find rule files; too slow for a hook
    # The files being worked on, as paths from the git root. In a monorepo, a package such as
    # `packages/web` may have its own store. If a path is inside it, that store is read first.
    paths: tuple[str, ...] = ()
    # Maps an entry id that exists in several stores to the store that the user means.
    meant: Mapping[str, Store] = field(default_factory=dict)
    _opener: "Corpus | None" = None
    _shared: _Shared = field(default_factory=_Shared)

    @cached_property
    def unscreened(self) -> "Corpus":
        """This corpus without secret redaction, for reading entries that will be written back."""
        return replace(self, screens=False) if self.screens else self

    def for_paths(self, *paths: str) -> "Corpus":
        return replace(self, paths=paths)

    @cached_property
    def index(self) -> Index:
        file = self._shared.file_of(self.store)
        return Index(file, self.screens, self.reads_rules, self._overridden_ids)

    def _overridden_ids(self) -> set[str]:
        """Return the ids of the entries that a nested store has superseded.

        In a monorepo, a package such as `packages/web` may have its own store. That store inherits
        this store's entries, and can supersede one of them for that package alone.
        """
        opener, ids = self._opener or self, set()
        for store in opener._related()[0]:
            if store is not self.store and store.lies_within(self.store):
                ids |= database.superseded_ids(opener.open(store).index.db)
        return ids

    @property
    def meaning(self) -> "Meaning | None":
        """The semantic search for this store, or None if no embedding model is available.

        It is loaded on first use, since loading the model takes most of a command's time.
        """
        file, meanings = self.index.file, self._shared.meanings
        if file not in meanings:
            meanings[file] = self._load_meaning()
        return meanings[file]

    def _load_meaning(self) -> "Meaning | None":
        from budmem.recall import model_files

        name = (self._opener or self).store.config.model
        if found := model_files.locate(name):
            if not self._shared.meanings:
                model_files.prepare_tokenizer(found[0])
            from budmem.recall.meaning import Meaning
            from budmem.recall.model import load

            if model := load(name):
                return Meaning(Index(self.index.file, reads_rules=False), model)
        model_files.tell_how_to_get(name)
        return None

    @property
    def stores(self) -> "list[Corpus]":
        """A corpus for each store to read, in order. Each has its own index.

        In a monorepo, a subfolder such as `packages/web` may have its own store. Such a store comes
        first if one of `self.paths` is in its folder. Then come this store, the stores in parent
        folders, and the user's personal store. A store can name further stores in its `include`
        setting, and those come right after it.
        """
        return [self.open(store) for store in self._related()[0]]

    @property
    def problems(self) -> list[str]:
        """Messages that explain why any related store had to be left out of `stores`."""
        return self._related()[1]

    def _related(self) -> tuple[list[Store], list[str]]:
        if self.store.seen_from:
            return [self.store], []
        if self.paths not in self._shared.related:
            problems: list[str] = []
            stores = other_stores.read_with(self.store, self.paths, problems)
            self._shared.related[self.paths] = stores, problems
        return self._shared.related[self.paths]

    @property
    def others(self) -> "list[Corpus]":
        return [each for each in self.stores if each is not self]

    @property
    def touched(self) -> "list[Corpus]":
        """This corpus, followed by a corpus for each other store whose index has been opened.

        Copies of a corpus share their open indexes. So a store is listed even if only a copy, such
        as `self.unscreened`, has opened its index.
        """
        if self._opener:
            return [self]
        opened = [self.open(file.store) for file in self._shared.files.values()]
        return list(dict.fromkeys([self, *opened]))

    @cached_property
    def _opened(self) -> "dict[IndexFile, Corpus]":
        return {self._shared.file_of(self.store): self}

    def open(self, store: Store) -> "Corpus":
        """Return a corpus for another store. It is closed when this corpus is closed."""
        file = self._shared.file_of(store)
        if file not in self._opened:
            self._opened[file] = replace(
                self, store=file.store, reads_rules=False, meant={}, _opener=self._opener or self
            )
        return self._opened[file]

    def holder_of(self, entry: Entry) -> "Corpus":
        """Return the corpus of the store that an entry came from, or else this corpus."""
        return next((each for each in self.touched if each.own([entry])), self)

    def own(self, entries: Iterable[Entry]) -> list[Entry]:
        """Return those of `entries` that belong to this store.

        Callers use this to save each entry's records, such as its usage count, in the store that
        the entry came from. Otherwise the id of an entry in the user's personal store could be
        written into a repository.
        """
        name = self.store.label, self.store.place
        return [entry for entry in entries if (entry.origin, entry.store) == name]

    def derived(self, derive: Callable[["Corpus"], _Result]) -> _Result:
        """Return `derive(self)`, cached until the index or the store's settings change."""
        file, key = self.index.file, (derive, self.screens)
        state = self.index.db, self.index.generation, self.store.config
        if file.derived[0] != state:
            file.derived = state, {}
        values = file.derived[1]
        if key not in values:
            values[key] = derive(self)
        return cast(_Result, values[key])

    def refresh(self) -> None:
        """Bring every store's index up to date with its files."""
        with self.steady():
            pass

    @contextmanager
    def steady(self) -> Iterator[None]:
        """Update each store's index from its files, and freeze the view of it for a `with` block.

        Reads inside the block do not see changes that other processes make meanwhile. Those changes
        appear only once this process refreshes the index or writes to it.
        """
        if not self.index.file.is_steady:
            self.store.reload_config()
            self._shared.related.clear()
        with ExitStack() as views:
            for each in self.stores:
                views.enter_context(each.index.file.steady())
                each.index.refresh()
            self.index.file.warn(self.problems)
            yield

    def discard_index(self) -> bool:
        self.close()
        return self.index.file.discard()

    def close(self) -> None:
        for each in self.touched:
            if meaning := self._shared.meanings.pop(each.index.file, None):
                meaning.close()
            each.index.file.close()


def opened(root: Path, *, screens: bool = False) -> "closing[Corpus]":
    return closing(Corpus(Store(root), screens=screens))


def renewed(corpus: Corpus | None, root: Path, *, screens: bool = False) -> Corpus:
    """Return `corpus` if its store and settings are unchanged, or else close it and open another.

    This lets a long-running server keep its loaded model between requests.
    """
    store = Store(root)
    if corpus and all(
        getattr(corpus.store, name) == getattr(store, name) for name in ("root", "config", "repo")
    ):
        return corpus
    if corpus:
        corpus.close()
    return Corpus(store, screens=screens)


def rebuilding(
    operation: Callable[Concatenate[Corpus, _Options], _Result],
) -> Callable[Concatenate[Corpus, _Options], _Result]:
    """Decorate an operation so that, if the index is damaged, it is rebuilt and the call retried.

    The `reconciled` decorator does this too, but first updates the index from the files. Use this
    one for a single read right after a `reconciled` operation, when the index is already up to
    date.
    """

    @wraps(operation)
    def run(corpus: Corpus, /, *arguments: _Options.args, **options: _Options.kwargs) -> _Result:
        try:
            return operation(corpus, *arguments, **options)
        except FAILURES as error:
            if not database.is_damage(error):
                raise StoreError(f"The index cannot be used: {error}.") from None
        for each in corpus.stores:
            each.discard_index()
        return operation(corpus, *arguments, **options)

    return run


def reconciled(
    operation: Callable[Concatenate[Corpus, _Options], _Result],
) -> Callable[Concatenate[Corpus, _Options], _Result]:
    """Decorate an operation so that it runs on a snapshot of an index that matches the files.

    If the index is damaged, it is rebuilt and the call is retried.
    """

    @wraps(operation)
    def attempt(
        corpus: Corpus, /, *arguments: _Options.args, **options: _Options.kwargs
    ) -> _Result:
        with corpus.steady():
            return operation(corpus, *arguments, **options)

    return rebuilding(attempt)
