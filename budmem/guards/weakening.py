"""Whether a change leaves an entry's guards doing less than they did."""

from collections.abc import Sequence

from budmem.entry import BLANK, FIELDS, Entry, code_span, is_guarding
from budmem.guards import command_patterns, path_patterns
from budmem.guards.guard import WATCHING, watches

_FORBIDDING = ("forbid_commands", "forbid_edits", "forbid_texts")


def lost_patterns(old: Entry, heirs: Sequence[Entry]) -> list[str]:
    """List the guard patterns of `old` that would be lost or narrowed if `heirs` replaced it.

    Each item is a label and a pattern, such as "Forbid edit `uv.lock`". Patterns are compared as
    strings, so an equivalent pattern that is written differently counts as lost.
    """
    if not is_guarding(old):
        return []
    guarding = [heir for heir in heirs if is_guarding(heir)]
    lost = []
    for field in _FORBIDDING:
        for pattern in _forbidden(old, field):
            if not any(
                pattern in getattr(heir, field) and _is_as_wide(heir, old, field)
                for heir in guarding
            ):
                lost.append(f"{FIELDS[field].label} {code_span(pattern)}")
    # Watch and require fields work together, as in "if `src/**` changes, run `make test`". So a
    # single one of the replacing entries (`heirs`) must keep all of those fields. Pick the heir
    # that weakens the fewest of them, and report the fields that it weakens.
    changes = [weakened_watch(old, heir) for heir in guarding or [BLANK]]
    for field in min(changes, key=len):
        patterns = ", ".join(map(code_span, getattr(old, field))) or "(none)"
        lost.append(f"{FIELDS[field].label} {patterns}")
    return lost


def weakened_watch(old: Entry, new: Entry) -> list[str]:
    """Return the names of the watch and require fields that are weaker in `new` than in `old`.

    These fields say which changes to watch and what they require, as in "if `src/**` changes, run
    `make test`". A field is weaker if it catches fewer changes or is easier to satisfy.
    """
    given = [field for field in WATCHING if getattr(old, field)]
    if not given or not watches(new):
        return given
    is_weaker = {
        "watch_in": _is_narrower(new.watch_in, old.watch_in),
        "watch_texts": bool(new.watch_texts)
        and not (old.watch_texts and {*old.watch_texts} <= {*new.watch_texts}),
        "require_changes": _is_easier(new, old, "require_changes"),
        "require_commands": _is_easier(new, old, "require_commands"),
        # `check_before` names a command, such as `git commit`, that is denied until the rule is
        # met. Without the field, the rule is checked at the end of every turn. Adding or narrowing
        # the field is weaker, since the agent may never run that command. Removing it is weaker
        # too, since the command is then no longer denied.
        "check_before": _is_narrower(new.check_before, old.check_before)
        or bool(old.check_before and not new.check_before),
    }
    return [field for field in WATCHING if is_weaker[field]]


def _is_easier(new: Entry, old: Entry, field: str) -> bool:
    """Whether `new` drops the requirement in `field`, or allows more ways to meet it than `old`.

    Also return True if `old` has no requirement and `new` adds one, such as "run `make test`". With
    no requirement, the agent is questioned about every change to the files that the entry watches.
    With one, the agent can avoid the question by meeting the requirement.
    """
    new_own, new_exceptions = path_patterns.split(getattr(new, field))
    old_own, old_exceptions = path_patterns.split(getattr(old, field))
    if not old_own:
        return bool(new_own) and not (old.require_changes or old.require_commands)
    return not (new_own and {*new_own} <= {*old_own} and {*old_exceptions} <= {*new_exceptions})


def _is_narrower(new: Sequence[str], old: Sequence[str]) -> bool:
    """Whether the pattern list `new` may fail to cover something that `old` covers.

    A list that is empty or has only `!` exceptions covers everything that is not excepted.
    """
    new_own, old_own = set(path_patterns.split(new)[0]), set(path_patterns.split(old)[0])
    is_as_wide = not new_own or (bool(old_own) and old_own <= new_own)
    return _adds_exceptions(new, old) or not is_as_wide


def _forbidden(entry: Entry, field: str) -> Sequence[str]:
    """Return a field's patterns without its `!` exceptions. In `forbid_texts`, `!` is literal."""
    patterns: Sequence[str] = getattr(entry, field)
    return patterns if field == "forbid_texts" else path_patterns.split(patterns)[0]


def _is_as_wide(heir: Entry, old: Entry, field: str) -> bool:
    """Whether the patterns in `field` apply as widely in `heir` as in `old`, which it replaces.

    They do not if `heir` adds an exception, or limits them to fewer paths or branches. For
    `forbid_edits`, the entry's text can make an exception too: "Change it only with `uv lock`"
    allows `uv lock` to write the file. So `heir` must not name any new command in backticks.
    """
    if field != "forbid_texts" and _adds_exceptions(getattr(heir, field), getattr(old, field)):
        return False
    heir_paths, heir_branches = path_patterns.split_branches(heir.forbid_in)
    old_paths, old_branches = path_patterns.split_branches(old.forbid_in)
    if _is_narrower(heir_branches, old_branches):
        return False
    if field == "forbid_edits":
        return command_patterns.named_in(heir.text) <= command_patterns.named_in(old.text)
    return not _is_narrower(heir_paths, old_paths)


def _adds_exceptions(new: Sequence[str], old: Sequence[str]) -> bool:
    return not set(path_patterns.split(new)[1]) <= set(path_patterns.split(old)[1])
