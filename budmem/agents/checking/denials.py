"""The answer before a tool call: a denial if it would break a guard, and otherwise none.

A wrong denial costs more than a missed one, so a call that cannot be checked goes through, and is
logged.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from budmem.agents.event_stores import project_of, stores_for
from budmem.agents.events import Event, Reply
from budmem.errors import BudmemError
from budmem.guards.guard import Breach
from budmem.operations import guards
from budmem.store import Store, location, relatives
from budmem.store.local import journal

_MOST_RULES = 3
_RULE_WIDTH = 600
_TOO_LARGE = "the call was too large to check"


def answer(
    root: Path, event: Event, data: bytes, started: float, send: Callable[[Reply], None]
) -> None:
    if not (event.command or event.writes or event.is_too_large):
        return
    project = project_of(root, event)
    if event.is_too_large:
        stores = _stores(root, event, every_package=True)
        if any(guards.in_force(stores, project).values()):
            journal.record(stores[0], "unguarded", reason=_TOO_LARGE)
            send(Reply(for_user=f"budmem tried no guard, because {_TOO_LARGE}."))
        return
    stores = _stores(root, event)
    try:
        guarded = guards.in_force(stores, project)
        verdict = guards.judge_call(guarded, event.call)
    except Exception as error:
        _log_failure(root, error)
        raise
    if verdict.late or verdict.unreadable:
        reason = (
            "the command could not be parsed" if verdict.unreadable else "patterns ran out of time"
        )
        journal.record(stores[0], "unguarded", reason=reason, ids=verdict.late[: journal.MOST_IDS])

    def is_first_hook() -> bool:
        """A hook that is registered twice denies twice, and that is one denial."""
        from budmem.store.local import sessions

        return sessions.is_first(stores[0], sessions.HookRun(data, event.caller, started))

    if verdict.breaches:
        send(Reply(denial=denial(root, verdict.breaches)))
        if is_first_hook():
            guards.record_denial(stores, verdict.breaches)
    elif any(event.writes or guard.check_before for own in guarded.values() for guard in own):
        from budmem.agents.checking import checks

        send(checks.before_tool(stores[0], guarded, event, is_first_hook))


def denial(root: Path, breaches: Sequence[Breach]) -> str:
    """What the agent is told."""
    return _reason(breaches, _warnings(root, breaches[:_MOST_RULES]))


def _stores(root: Path, event: Event, *, every_package: bool = False) -> list[Store]:
    """Return the stores whose own settings allow hooks.

    Each store decides for itself, so that a clone cannot switch off the user's personal guards.
    """
    try:
        store = Store(root)
        stores = relatives.read_with_packages(store) if every_package else stores_for(store, event)
    except BudmemError as error:
        _log_failure(root, error)
        following = location.store_above(root) or location.personal_root()
        if root == following or not location.is_store(following):
            return []
        return _stores(following, event, every_package=every_package)
    return sorted(
        (each for each in stores if each.config.hooks), key=lambda each: each is not store
    )


def _log_failure(root: Path, error: Exception) -> None:
    reason = str(error) if isinstance(error, BudmemError) else type(error).__name__
    journal.record_in(
        location.state_dir(root, location.find_repo(root)), "unguarded", reason=reason
    )


def _warnings(root: Path, breaches: Sequence[Breach]) -> dict[str, str]:
    """Return warnings of outdated rules, by id. No error here may prevent the denial."""
    with suppress(Exception):
        from budmem.operations.outdated_warnings import warnings_by_id

        guards = [
            breach.guard for breach in breaches if breach.guard.origin not in ("personal", "shared")
        ]
        ids = [guard.id for guard in guards]
        warnings: dict[str, str] = {}
        for place in {guard.store for guard in guards}:
            warnings |= warnings_by_id(root / place, ids)
        return warnings
    return {}


def _reason(breaches: Sequence[Breach], warnings: Mapping[str, str]) -> str:
    from budmem.entry import shorten
    from budmem.guards.wording import matched
    from budmem.text.notes import inert

    lines = ["budmem stopped this call, because it breaks a saved rule."]
    for breach in breaches[:_MOST_RULES]:
        lines += [
            f"{breach.guard.name}: {shorten(breach.guard.text, _RULE_WIDTH)}",
            f"  {matched(breach)}",
        ]
        if warning := warnings.get(breach.guard.id):
            lines.append(f"  ({warning})")
    if more := len(breaches[_MOST_RULES:]):
        lines.append(f"It breaks {more:,} more.")
    ids = " ".join(breach.guard.id for breach in breaches[:_MOST_RULES])
    lines.append(
        "Find a way that keeps to the rule, and do not work around it."
        " Only the user can lift a guard."
        f" If the rule does not fit this case, tell them why: they can run `budmem allow {ids}`."
    )
    return "\n".join(map(inert, lines))
