"""Keeping what was derived from an index for as long as its entries stay the same."""

from collections.abc import Callable
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from budmem.recall.corpus import Corpus

_Value = TypeVar("_Value")
_kept: WeakKeyDictionary[Corpus, tuple[object, dict[object, Any]]] = WeakKeyDictionary()


def derived(corpus: Corpus, derive: Callable[[Corpus], _Value]) -> _Value:
    """`derive(corpus)`, computed once for each state of the index. The result must not refer to the corpus."""
    state = corpus.index.db, corpus.index.generation
    if corpus not in _kept or _kept[corpus][0] != state:
        _kept[corpus] = state, {}
    values = _kept[corpus][1]
    if derive not in values:
        values[derive] = derive(corpus)
    return cast(_Value, values[derive])
