"""Try an edit or a command on the guards that watch and require. Nothing is run or recorded."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from budmem.guards import places, raising, shell
from budmem.guards.guard import Call, Guard
from budmem.guards.patterns import is_among
from budmem.operations import guards, raised_rules
from budmem.store import Store
from budmem.store.git import diffs


class Watched(NamedTuple):
    raised: list[raised_rules.Rule]  # if the edit were the whole change
    checked_before: list[Guard]  # those whose `Check before` has the command


def try_call(stores: Iterable[Store], call: Call) -> Watched:
    held = guards.in_force(stores, call.folder)
    return Watched(_raised(held, call), _checked_before(held, call))


def _raised(held: Mapping[Store, Sequence[Guard]], call: Call) -> list[raised_rules.Rule]:
    raised = []
    for store, own in held.items():
        change = []
        for write in call.writes:
            path = next(places.names_of(store, call.folder, write.file), None)
            if path:
                text = "\n".join(each.new for each in write.changes).replace("\r\n", "\n")
                change.append(diffs.of_new_file(path, text))
        raised += raised_rules.by_rule(raising.judge(own, change), held, with_bans=False)
    return raised


def _checked_before(held: Mapping[Store, Sequence[Guard]], call: Call) -> list[Guard]:
    found = []
    for store, own in held.items():
        waiting = [guard for guard in own if guard.check_before]
        if not (waiting and call.command):
            continue
        try:
            run = shell.read(
                call.command, call.folder, call.dialect, store.config.wrappers
            ).commands
        except shell.UnreadableError:
            continue
        found += [
            guards.shown(store, guard)
            for guard in waiting
            if any(is_among(guard.check_before, each) for each in run)
        ]
    return found
