"""A store together with what finds things in it: its index, its vectors, and the stores read after it."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

from budmem.entry import Entry
from budmem.errors import StoreError
from budmem.recall.index import database
from budmem.recall.index.index import Index
from budmem.store import location
from budmem.store.local.state import FAILURES
from budmem.store.store import Store

if TYPE_CHECKING:
    from budmem.recall.embedding.meaning import Meaning

_Options = ParamSpec("_Options")
_Result = TypeVar("_Result")


class Corpus:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.index = Index(store)
        self._others: dict[Path, Corpus] = {}
        self._derived: tuple[object, dict[object, Any]] = None, {}

    @cached_property
    def meaning(self) -> "Meaning | None":
        """Search by meaning, or None without a model. Loading it takes most of a command's time."""
        from budmem.recall.embedding import model_files

        name = self.store.config.model
        if model_files.locate(name):
            from budmem.recall.embedding.meaning import Meaning
            from budmem.recall.embedding.model import load

            if model := load(name):
                return Meaning(self.index, model)
        model_files.tell_how_to_get(name)
        return None

    @property
    def others(self) -> "list[Corpus]":
        """The stores that are read after this one, in order. Each has its own index: none of it enters ours."""
        for root, writable in location.read_after(self.store.root).items():
            if root not in self._others and location.is_store(root):
                self._others[root] = Corpus(Store(root, writable=writable))
        return list(self._others.values())

    @property
    def stores(self) -> "list[Corpus]":
        return [self, *self.others]

    def own(self, entries: Iterable[Entry]) -> list[Entry]:
        """Those of this store. Each keeps its own records, so that no personal id is written into a repository."""
        return [entry for entry in entries if entry.origin == self.store.label]

    def derived(self, derive: Callable[["Corpus"], _Result]) -> _Result:
        """`derive(self)`, worked out once for each state of the index and the settings."""
        state = self.index.db, self.index.generation, self.store.config
        if self._derived[0] != state:
            self._derived = state, {}
        values = self._derived[1]
        if derive not in values:
            values[derive] = derive(self)
        return cast(_Result, values[derive])

    def refresh(self) -> None:
        for each in self.stores:
            each.store.reload_config()
            each.index.refresh()

    def discard_index(self) -> bool:
        self.close()
        return self.index.discard()

    def close(self) -> None:
        if meaning := vars(self).pop("meaning", None):
            meaning.close()
        for other in self._others.values():
            other.close()
        self.index.close()


def opened(root: Path) -> "closing[Corpus]":
    return closing(Corpus(Store(root)))


def rebuilding(
    operation: Callable[Concatenate[Corpus, _Options], _Result],
) -> Callable[Concatenate[Corpus, _Options], _Result]:
    """Run an operation again, on a new index, if it meets damage.

    It is enough for a single read after a `reconciled` operation, and spares that read a second look at every file.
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
    """Run an operation on a steady index that agrees with the files; on a new one, if it meets damage on the way."""

    @wraps(operation)
    def attempt(corpus: Corpus, /, *arguments: _Options.args, **options: _Options.kwargs) -> _Result:
        with ExitStack() as views:
            for each in corpus.stores:
                views.enter_context(each.index.steady())
            corpus.refresh()
            return operation(corpus, *arguments, **options)

    return rebuilding(attempt)
