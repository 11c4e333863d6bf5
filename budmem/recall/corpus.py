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
from budmem.store import relatives
from budmem.store.local.state import FAILURES
from budmem.store.store import Store

if TYPE_CHECKING:
    from budmem.recall.meaning import Meaning

_Options = ParamSpec("_Options")
_Result = TypeVar("_Result")


class _Shared:
    """What a corpus has opened. Its variants, and the corpora read with it, share this."""

    def __init__(self) -> None:
        self.files: dict[tuple[Path, str], IndexFile] = {}
        self.meanings: dict[IndexFile, Meaning | None] = {}
        # By `Corpus.paths`: the stores to read, and why others were left out.
        self.related: dict[tuple[str, ...], tuple[list[Store], list[str]]] = {}

    def file_of(self, store: Store) -> IndexFile:
        file = self.files.setdefault((store.root, store.label), IndexFile(store))
        file.store.config = store.config
        return file


@dataclass(frozen=True, eq=False)
class Corpus:
    """One way to read a store, which never changes.

    `dataclasses.replace` makes a variant with other arguments. A variant is cheap, and shares the
    open indexes and their snapshots, so only the first corpus needs closing.
    """

    store: Store
    _: KW_ONLY
    screens: bool = False  # hide the secrets that were typed into entries, as agents must see them
    reads_rules: bool = True  # search the tree for rule files, which is too slow for a hook
    paths: tuple[str, ...] = ()  # from the git root. The packages that hold them are read first.
    meant: Mapping[str, Store] = field(default_factory=dict)  # for an id that several stores have
    _opener: "Corpus | None" = None
    _shared: _Shared = field(default_factory=_Shared)

    @cached_property
    def unscreened(self) -> "Corpus":
        """This corpus with entries as they were typed, for a change that is written back."""
        return replace(self, screens=False) if self.screens else self

    def for_paths(self, *paths: str) -> "Corpus":
        return replace(self, paths=paths)

    @cached_property
    def index(self) -> Index:
        file = self._shared.file_of(self.store)
        return Index(file, self.screens, self.reads_rules, self._overridden_ids)

    def _overridden_ids(self) -> set[str]:
        """The ids that the packages within this store supersede."""
        opener, ids = self._opener or self, set()
        for store in opener._related()[0]:
            if store is not self.store and store.lies_within(self.store):
                ids |= database.superseded_ids(opener.open(store).index.db)
        return ids

    @property
    def meaning(self) -> "Meaning | None":
        """Search by meaning, or None without a model. Loading it takes most of a command's time."""
        file, meanings = self.index.file, self._shared.meanings
        if file not in meanings:
            meanings[file] = self._load_meaning()
        return meanings[file]

    def _load_meaning(self) -> "Meaning | None":
        from budmem.recall import model_files

        name = (self._opener or self).store.config.model
        if model_files.locate(name):
            from budmem.recall.meaning import Meaning
            from budmem.recall.model import load

            if model := load(name):
                return Meaning(Index(self.index.file, reads_rules=False), model)
        model_files.tell_how_to_get(name)
        return None

    @property
    def stores(self) -> "list[Corpus]":
        """This corpus and the corpora read with it, in order. Each has its own index."""
        return [self.open(store) for store in self._related()[0]]

    @property
    def problems(self) -> list[str]:
        """Why some of the stores to read with this store were left out."""
        return self._related()[1]

    def _related(self) -> tuple[list[Store], list[str]]:
        if self.store.seen_from:
            return [self.store], []
        if self.paths not in self._shared.related:
            problems: list[str] = []
            stores = relatives.read_with(self.store, self.paths, problems)
            self._shared.related[self.paths] = stores, problems
        return self._shared.related[self.paths]

    @property
    def others(self) -> "list[Corpus]":
        return [each for each in self.stores if each is not self]

    @property
    def touched(self) -> "list[Corpus]":
        """This corpus and every corpus that it or a variant has opened."""
        if self._opener:
            return [self]
        opened = [self.open(file.store) for file in self._shared.files.values()]
        return list(dict.fromkeys([self, *opened]))

    @cached_property
    def _opened(self) -> "dict[IndexFile, Corpus]":
        return {self._shared.file_of(self.store): self}

    def open(self, store: Store) -> "Corpus":
        """Open another store as seen from this store. Closing this corpus closes both."""
        file = self._shared.file_of(store)
        if file not in self._opened:
            self._opened[file] = replace(
                self, store=file.store, reads_rules=False, meant={}, _opener=self._opener or self
            )
        return self._opened[file]

    def holder_of(self, entry: Entry) -> "Corpus":
        """The corpus whose files hold an entry."""
        return next((each for each in self.touched if each.own([entry])), self)

    def own(self, entries: Iterable[Entry]) -> list[Entry]:
        """The entries that belong to this store.

        Each store keeps its own records, so that no personal id is written into a repository.
        """
        name = self.store.label, self.store.place
        return [entry for entry in entries if (entry.origin, entry.store) == name]

    def derived(self, derive: Callable[["Corpus"], _Result]) -> _Result:
        """`derive(self)`, worked out once for each state of the index and the settings."""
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
        """Reads inside this block agree with each other, and with the files as they are now."""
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
    """Reuse a server's corpus and its loaded model, unless the store or its settings changed."""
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
    """Run an operation again on a new index if the index turns out to be damaged.

    Unlike `reconciled`, this does not look at the files. That suits a single read which follows a
    `reconciled` operation.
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
    """Run an operation on a steady index that agrees with the files, rebuilding a damaged one."""

    @wraps(operation)
    def attempt(
        corpus: Corpus, /, *arguments: _Options.args, **options: _Options.kwargs
    ) -> _Result:
        with corpus.steady():
            return operation(corpus, *arguments, **options)

    return rebuilding(attempt)
