"""The dismissed findings. The list is committed, so that a team answers each finding once."""

from collections import defaultdict
from collections.abc import Sequence

from budmem.findings import Finding
from budmem.store import Store, hashlist
from budmem.store.local import activity_log

_OVERLAPS = ("conflict", "duplicate", "related")


class Dismissals:
    def __init__(self, store: Store) -> None:
        lines = hashlist.read(store, hashlist.DISMISSED)
        self._clusters = defaultdict[str, list[set[str]]](list)
        for kind, *ids in map(str.split, lines):
            if kind in _OVERLAPS:
                members = set(ids)
                for entry_id in members:
                    self._clusters[entry_id].append(members)
        self.ids = hashlist.dismissed_ids(store)

    def cover(self, finding: Finding) -> bool:
        """Whether a finding has been dismissed.

        A finding on a group of overlapping entries stays dismissed if the group loses entries, and
        is reported again if the group gains an entry.
        """
        return finding.id in self.ids or (
            finding.kind in _OVERLAPS and self.keep_both(*finding.ids)
        )

    def keep_both(self, *ids: str) -> bool:
        """Whether the user has dismissed a finding that said all these entries overlap.

        It must be one finding that names them all. Its kind may be conflict, duplicate or related.
        """
        return any(cluster.issuperset(ids) for cluster in self._clusters.get(ids[0], []))


def dismiss(store: Store, findings: Sequence[Finding]) -> None:
    """Add findings to the dismissed list.

    Each line has the kind, the finding's id and the entries' ids, so that a person can find the
    line and take it out.
    """
    with activity_log.timed(
        store, "dismiss", findings=[finding.id for finding in findings[: activity_log.MOST_IDS]]
    ):
        lines = [" ".join((finding.kind, finding.id, *sorted(finding.ids))) for finding in findings]
        hashlist.add(store, hashlist.DISMISSED, lines)
