"""One entry, whole."""

from typing import NamedTuple

from budmem.entry import Entry
from budmem.recall.corpus import Corpus, reconciled
from budmem.writing import lookup
from budmem.writing.editing import logged_wording
from budmem.writing.linked_lines import Excerpt, linked_lines

get = reconciled(lookup.get)


class Shown(NamedTuple):
    entry: Entry
    logged: Entry | None  # a promoted entry as its log has it, if the text differs there
    files: list[Excerpt]


@reconciled
def show(corpus: Corpus, entry_id: str, *, files: bool = False) -> Shown:
    entry = lookup.get(corpus, entry_id)
    return Shown(
        entry, logged_wording(corpus, entry), linked_lines(corpus.store, entry) if files else []
    )
