"""Make the "may be outdated" warnings that accompany entries when they are sent to an agent."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from budmem.entry import Entry, shorten
from budmem.errors import BudmemError
from budmem.findings import summary_of
from budmem.recall import rule_copies
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.store import Store
from budmem.store.local import verify_cache
from budmem.store.local.verify_cache import CodeState, Verdict

SECONDS = 2.0
_SECONDS_IN_STATUS = 0.5
# `budmem status` compares entries with the code to find outdated ones. If more entries than this
# have never been compared, it skips all of those, since comparing them would take too long.
_MOST_NEW_IN_STATUS = 50
_WIDTH = 300


def warnings_for(corpus: Corpus, entries: Sequence[Entry]) -> dict[Entry, str]:
    """Return a "may be outdated" warning for each entry that needs one.

    An entry needs one if a commit has changed the code that it describes. It also needs one if it
    was copied from a rule file such as AGENTS.md, and the original rule was then changed or
    removed.

    The result of comparing an entry with the code is cached for each commit. If the comparison
    times out, the entry's previous result is used.
    """
    by_store = defaultdict(list)
    for entry in entries:
        if not entry.is_from_outside:
            by_store[corpus.holder_of(entry).store].append(entry)
    warnings = {
        entry: text
        for store, own in by_store.items()
        for entry, text in _in_store(store, own, SECONDS).items()
    }
    for source, copies in rule_copies.drifted(corpus, entries).items():
        warning = (
            f"May be outdated: this is a copy of a rule that {source} no longer has in these words."
        )
        warnings |= dict.fromkeys(copies, warning)
    return warnings


def count_quickly(corpus: Corpus) -> tuple[int, int]:
    """Return how many entries are outdated, and how many were skipped to save time.

    An entry is outdated if the code that it describes has changed. There are two shortcuts. If too
    many entries have never been compared with the code, they are all skipped and left for
    `budmem verify`. And an entry that was outdated at its last check is assumed to be outdated
    still, because checking it again means reading its whole history. `budmem verify` or a hook
    checks it again later.
    """
    from budmem.operations.verify import open_findings

    store = corpus.store
    if store.personal or not store.repo:
        return 0, 0
    entries = list(queries.distinct_in_force(corpus.index).values())
    known = {entry: verdict for entry, (_, verdict) in verify_cache.read(store, entries).items()}
    new = [entry for entry in entries if entry not in known]
    left = len(new) if len(new) > _MOST_NEW_IN_STATUS else 0
    held = [entry for entry, verdict in known.items() if not verdict.evidence]
    fresh = _in_store(store, held if left else held + new, _SECONDS_IN_STATUS)
    return len(open_findings(store, known.items())) + len(fresh), left


def _in_store(store: Store, entries: Sequence[Entry], seconds: float) -> dict[Entry, str]:
    # Imported late: it is slow to import, and most hook calls have no entry to check.
    from budmem.store.git import git

    try:
        head = CodeState(*git.head(store.repo), by_hook=True)
    except (BudmemError, OSError):
        return {}
    known = verify_cache.read(store, entries)
    found = {entry: verdict for entry, (_, verdict) in known.items()}
    judged = {entry for entry, (code, _) in known.items() if code._replace(by_hook=True) == head}
    unknown = [entry for entry in entries if entry not in judged]
    if unknown and len(unknown) < verify_cache.too_many(store, repr(head)):
        held_at = defaultdict(list)
        for entry, (code, verdict) in known.items():
            if entry not in judged and not verdict.evidence and code.is_shallow == head.is_shallow:
                held_at[code.commit].append(entry)
        if fresh := _compare_with_timeout(store, head.commit, unknown, held_at, seconds):
            verify_cache.write(store, head, fresh)
        # The comparison failed or timed out. Record that, so that later hooks do not waste time on
        # it. But record it only if this attempt had a hook's full time limit: after a shorter
        # attempt, a hook might still succeed.
        elif seconds == SECONDS:
            verify_cache.give_up(store, repr(head), len(unknown))
        found |= fresh
    if not any(verdict.evidence for verdict in found.values()):
        return {}
    from budmem.operations.verify import open_findings

    return {
        each.entry: f"May be outdated: {shorten(summary_of(each.evidence), _WIDTH)}"
        for each in open_findings(store, found.items())
    }


def warnings_by_id(root: Path, ids: Sequence[str]) -> dict[str, str]:
    """Return the "may be outdated" warnings for these entry ids, by id.

    The index is not refreshed here, so the caller must have just done that.
    """
    with closing(Corpus(Store(root), reads_rules=False, screens=True)) as corpus:
        entries = [entry for id_ in ids for entry in queries.with_id(corpus.index, id_)]
        return {entry.id: warning for entry, warning in warnings_for(corpus, entries).items()}


def _compare_with_timeout(
    store: Store,
    head: str,
    entries: Sequence[Entry],
    held_at: Mapping[str, list[Entry]],
    seconds: float,
) -> dict[Entry, Verdict]:
    """Compare entries with the code in a thread. Return their verdicts, or {} on error or timeout.

    `held_at` maps a commit to the entries that were last found up to date at that commit. Such an
    entry's whole history is read only if the changes since that commit affect it. A thread that
    times out is left running, and ends with the process.
    """
    from budmem.store.git.code_history import Versions
    from budmem.verifying.compare_and_explain import compare, untouched

    found: list[dict[Entry, Verdict]] = []

    def work() -> None:
        with suppress(BudmemError, OSError), closing(Versions(store.base, head)) as versions:
            fresh = {
                entry: Verdict()
                for commit, held in held_at.items()
                for entry in untouched(versions, held, commit)
            }
            others = [entry for entry in entries if entry not in fresh]
            found.append(fresh | (compare(store, versions, others, []) if others else {}))

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(seconds)
    return found[0] if found else {}
