"""Something that `check` or `review` found."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from posixpath import normpath

from budmem.entry import derived_id


@dataclass(frozen=True)
class Finding:
    """`path` is from the store, `line` counts from 1, and `ids` are the entries concerned."""

    id: str
    kind: str
    path: str
    line: int
    message: str
    ids: tuple[str, ...] = ()

    def within(self, place: str) -> "Finding":
        """One of a package's store, as it is seen from another."""
        return replace(self, id=derived_id(place, self.id), path=normpath(f"{place}/{self.path}"))

    @classmethod
    def of(
        cls,
        kind: str,
        path: str,
        line: int,
        message: str,
        ids: Iterable[str] = (),
        *,
        about: Iterable[str] = (),
    ) -> "Finding":
        """A finding whose id is the same in every clone, wherever its entries move and in whatever
        order they come.

        `about` tells apart findings of one kind on the same entries. It must never hold a secret.
        """
        concerned = tuple(ids)
        return cls(
            derived_id(kind, *sorted(concerned), "", *about), kind, path, line, message, concerned
        )
