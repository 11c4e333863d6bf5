"""A store with its index, its vectors, and the other stores that are read with it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

from budmem.entry import Entry
from budmem.errors import StoreError
from budmem.recall.index import database
from budmem.recall.index.index import Index
from budmem.store import relatives
from budmem.store.local.state import FAILURES
from budmem.store.store import Store

if TYPE_CHECKING:
    from budmem.recall.embedding.meaning import Meaning
    from budmem.recall.embedding.model import Model

_Options = ParamSpec("_Options")
_Result = TypeVar("_Result")


class Corpus:
    def __init__(self, store: Store, *, reads_rules: bool = True, screens: bool = False) -> None:
        """Front ends whose answers an agent may read set `screens`. See `screening`."""
        self.store = store
        self.index = Index(store, reads_rules=reads_rules)
        self.index.screens = screens
        self.problems: list[str] = []  # why a related store could not be read
        # For an id that several stores may have: the corpus that the user means.
        self.meant: dict[str, Corpus] = {}
        self._opener: Corpus | None = None
        self._paths: Sequence[str] = ()
        self._stores: list[Corpus] | None = None
        self._others: dict[tuple[Path, str], Corpus] = {}
        self._derived: tuple[object, dict[object, Any]] = None, {}

    @cached_property
    def meaning(self) -> "Meaning | None":
        """Search by meaning, or None without a model."""
        if (model := (self._opener or self)._model) is None:
            return None
        from budmem.recall.embedding.meaning import Meaning

        return Meaning(self.index, model)

    @cached_property
    def _model(self) -> "Model | None":
        """The model, loaded on first use because loading takes most of a command's time."""
        from budmem.recall.embedding import model_files

        name = self.store.config.model
        if model_files.locate(name):
            from budmem.recall.embedding.model import load

            if model := load(name):
                return model
        model_files.tell_how_to_get(name)
        return None

    @property
    def stores(self) -> "list[Corpus]":
        """This corpus and the corpora read with it, in order. Each has its own index."""
        if self._stores is None:
            self._relate()
        return self._stores or [self]

    @property
    def others(self) -> "list[Corpus]":
        return [each for each in self.stores if each is not self]

    @property
    def touched(self) -> "list[Corpus]":
        """This corpus and every corpus that it has opened."""
        return [self, *self._others.values()]

    def _relate(self) -> None:
        self.store.reload_config()
        self.problems.clear()
        found = (
            [self.store]
            if self.store.seen_from
            else relatives.read_with(self.store, self._paths, self.problems)
        )
        self._stores = [self if store is self.store else self.open(store) for store in found]

    def open(self, store: Store) -> "Corpus":
        """Open another store as seen from this store. Closing this corpus closes both."""
        key = store.root, store.label
        if key not in self._others:
            self._others[key] = Corpus(store, reads_rules=False)
            self._others[key]._opener = self
        self._others[key].store.config = store.config
        self._others[key].index.screens = self.index.screens
        return self._others[key]

    @contextmanager
    def screening(self, on: bool = True) -> Iterator["Corpus"]:
        """Inside this block, entries hide secrets typed into their files, unless `on` is false."""
        outer = self.index.screens
        self._set_screens(on)
        try:
            yield self
        finally:
            self._set_screens(outer)

    def _set_screens(self, on: bool) -> None:
        for each in self.touched:
            each.index.screens = on

    def holder_of(self, entry: Entry) -> "Corpus":
        """The corpus whose files hold an entry."""
        return next((each for each in self._others.values() if each.own([entry])), self)

    @contextmanager
    def working_on(self, *paths: str) -> Iterator[None]:
        """Inside this block, packages that hold `paths` (from the git root) are read first."""
        outer, self._paths, self._stores = self._paths, paths, None
        try:
            yield
        finally:
            self._paths, self._stores = outer, None

    def own(self, entries: Iterable[Entry]) -> list[Entry]:
        """The entries that belong to this store.

        Each store keeps its own records, so that no personal id is written into a repository.
        """
        return [
            entry
            for entry in entries
            if (entry.origin, entry.store) == (self.store.label, self.store.place)
        ]

    def derived(self, derive: Callable[["Corpus"], _Result]) -> _Result:
        """`derive(self)`, worked out once for each state of the index and the settings."""
        state = self.index.db, self.index.generation, self.store.config, self.index.screens
        if self._derived[0] != state:
            self._derived = state, {}
        values = self._derived[1]
        if derive not in values:
            values[derive] = derive(self)
        return cast(_Result, values[derive])

    def refresh(self) -> None:
        if not self.index.is_steady:
            self._relate()
        for number, each in enumerate(self.stores):
            each.index.refresh()
            if not self._opener:  # only the first corpus knows which packages override a store
                within = (
                    other for other in self.stores[:number] if other.store.lies_within(each.store)
                )
                each.index.overridden = {
                    old for other in within for old in database.superseded_ids(other.index.db)
                }
        self.index.warn(self.problems)

    @contextmanager
    def steady(self) -> Iterator[None]:
        """Reads inside this block agree with each other, and with the files as they are now."""
        if not self.index.is_steady:
            self._relate()
        with ExitStack() as views:
            for each in self.stores:
                views.enter_context(each.index.steady())
            self.refresh()
            yield

    def discard_index(self) -> bool:
        self.close()
        return self.index.discard()

    def close(self) -> None:
        vars(self).pop("_model", None)
        if meaning := vars(self).pop("meaning", None):
            meaning.close()
        for other in self._others.values():
            other.close()
        self.index.close()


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
