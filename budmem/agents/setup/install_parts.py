"""Put one part of an install into a file's text, or take it out, and leave every other byte.

A text of None stands for a file that does not exist.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from budmem.agents import settings_files
from budmem.agents.settings_files import MCP_SERVER, SKILL, InstallPart, Settings, nested, present
from budmem.bridges.file_edits import UNCHANGED
from budmem.errors import StoreError
from budmem.text import jsonc
from budmem.text.lines import lf_or_crlf, with_block, without_bom

# Every file that an install copies whole contains this phrase, which identifies it as budmem's.
OURS = "budmem install writes this file"
_TOML_SERVER = '[mcp_servers.budmem]\ncommand = "budmem"\nargs = ["mcp"]'


def put(part: InstallPart, text: str | None) -> str | None:
    if not isinstance(part.content, dict):
        if text is not None and OURS not in text and part.what != SKILL:
            raise _mend_first(part, "is not budmem's")
        # Keep the existing file's line endings, since git may have converted them to CRLF.
        return part.content.read_text("utf-8").replace("\n", lf_or_crlf(text or ""))
    if part.path.suffix != ".toml":
        return _rewritten(part, text, _add)
    if _toml_server(part, text) is not None:
        return text
    # Append the table as plain text. A TOML editing library would insert it between another table
    # and that table's comment.
    appended = with_block(text or "", _TOML_SERVER)
    with suppress(StoreError):
        if _toml_server(part, appended) == MCP_SERVER:
            return appended
    raise _mend_first(part, "must have a table for each server in mcp_servers")


def take(part: InstallPart, text: str | None) -> str | None:
    if not text:
        return text
    if not isinstance(part.content, dict):
        # Return None, which deletes the file, if budmem wrote the file. But keep it if it resolves
        # to `part.content`, the original that an install copies. That can happen through a symlink
        # in a clone of budmem's own source.
        return None if OURS in text and part.path.resolve() != part.content else text
    if part.path.suffix != ".toml":
        return _rewritten(part, text, _remove)
    if _toml_server(part, text) != MCP_SERVER:
        return text
    table = re.escape(_TOML_SERVER.replace("\n", lf_or_crlf(text)))
    rest = re.sub(rf"(?:\r?\n){{0,2}}{table}", "", text, count=1)
    return rest if rest.strip() else None


def say_the_same(first: str, second: str) -> bool:
    """Whether two JSON texts differ only in layout, empty values, `version` and `$schema`."""
    with suppress(ValueError, RecursionError):
        is_same = _substance(jsonc.parse(first)) == _substance(jsonc.parse(second))
        return is_same and jsonc.comments(first) == jsonc.comments(second)
    return False


def _substance(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kept = {key: _substance(value[key]) for key in value.keys() - {"version", "$schema"}}
    return {key: each for key, each in kept.items() if each not in ({}, [])}


def _parsed(part: InstallPart, text: str | None) -> Settings:
    plain = without_bom(text or "")
    try:
        if part.path.suffix == ".json" and not part.comments and plain.strip():
            # Require strict JSON, since this agent would fail on a comment or a trailing comma.
            json.loads(plain)
        return settings_files.parse(plain, part.path)
    except (ValueError, RecursionError) as error:
        raise _mend_first(part, f"cannot be read: {error}") from None


def _mend_first(part: InstallPart, problem: str) -> StoreError:
    return StoreError(f"{part.path} {problem}. Mend or move it first.", UNCHANGED)


def _toml_server(part: InstallPart, text: str | None) -> object:
    return nested(_parsed(part, text), "mcp_servers", "budmem")


def _rewritten(
    part: InstallPart, text: str | None, change: Callable[[Settings, Any], None]
) -> str | None:
    """Apply `change` to the settings in a JSON text, and return the new text.

    Return None, meaning that the file should be deleted, if it is left with no comments and only
    the keys that a new file starts with (`part.head`).
    """
    held = _parsed(part, text)
    wanted = _parsed(part, text) or dict(part.head)
    try:
        change(wanted, part.content)
    except TypeError as error:
        raise _mend_first(part, str(error)) from None
    if wanted == held:
        return text
    is_needed = wanted.keys() - part.head.keys() or jsonc.comments(text or "")
    return jsonc.updated(text or "", wanted) if is_needed else None


def _add(settings: Settings, content: Settings) -> None:
    """Merge `content` into `settings` in place.

    The key "budmem" holds the settings of budmem's MCP server. If `settings` has that key already,
    its value is kept, since the user may have edited it.
    """
    for key, wanted in content.items():
        if key == "budmem":
            settings.setdefault(key, wanted)
            continue
        held: Any = settings.setdefault(key, type(wanted)())
        if type(held) is not type(wanted):
            raise TypeError(f'has the wrong kind of value under "{key}"')
        if isinstance(wanted, dict):
            _add(held, wanted)
        elif key == "allow":
            held += [rule for rule in wanted if rule not in held]
        else:
            _add_hook(held, *wanted)


def _remove(settings: Settings, content: Settings) -> None:
    """Undo `_add`, and drop each list or object that this leaves empty."""
    for key, added in content.items():
        held = present(settings, key, type(added))
        if not held or (key == "budmem" and held != added):
            continue
        if key == "budmem":
            held.clear()
        elif isinstance(added, dict):
            _remove(held, added)
        elif key == "allow":
            _remove_rules(held, added)
        else:
            _remove_hooks(held, lambda item, hook: _is_ours(hook))
        if not held:
            del settings[key]


def _remove_rules(rules: list[Any], added: list[str]) -> None:
    """Remove from an agent's permission `rules` the rules that an install appended (`added`).

    The user may have had one of those rules before the install, and that rule should stay. The
    install appended its rules at the end, in order. So remove only from the position of `added[0]`
    onwards.

    Normally other rules of `added` follow `added[0]`. If none does, somebody must have sorted the
    list. Positions then tell nothing, so remove every rule that is in `added`.
    """
    start = rules.index(added[0]) if added[0] in rules else 0
    if not any(rule in added for rule in rules[start + 1 :]):
        start = 0
    rules[start:] = [rule for rule in rules[start:] if rule not in added]


def _add_hook(items: list[Any], wanted: Settings) -> None:
    """Add budmem's hook to an event's list, unless a hook there already runs `budmem hook`.

    A hook from an earlier install is replaced if its matcher or command is out of date. A changed
    timeout is kept, and so is a command that the user wrote.
    """

    def is_outdated(item: Settings, hook: object) -> bool:
        return _is_ours(hook) and _essence(item, hook) != _essence(wanted, *_hooks(wanted))

    # Replace an outdated hook in place. Codex records the user's approval of a hook by its position
    # in the list, so the other hooks must not move.
    for place, item in enumerate(items):
        if all(is_outdated(item, hook) for hook in _hooks(item)):
            items[place] = wanted
    _remove_hooks(items, is_outdated)
    commands = (present(hook, "command", str) for item in items for hook in _hooks(item))
    if not any(map(settings_files.runs_hook, commands)):
        items.append(wanted)


def _essence(item: Settings, hook: object) -> list[object]:
    return [item.get("matcher"), nested(hook, "command"), nested(hook, "commandWindows")]


def _remove_hooks(items: list[Any], must_go: Callable[[Settings, object], bool]) -> None:
    """Remove from an event's list the hooks for which `must_go(item, hook)` is true.

    An item may be a group of several hooks. It is removed only when none of its hooks is left.
    """
    for item in list(items):
        hooks = _hooks(item)
        hooks[:] = [hook for hook in hooks if not must_go(item, hook)]
        if not hooks:
            items.remove(item)


def _is_ours(hook: object) -> bool:
    """Whether a hook's command is exactly one that an install writes."""
    line = present(hook, "command", str)
    agent = re.search(r"--client (\w+)", line)
    lines = settings_files.hook_lines(agent[1] if agent else "")
    # The regular expression matches the command that earlier versions of budmem installed for
    # Gemini CLI and Cursor on Windows.
    return line in lines or bool(re.fullmatch(r"budmem hook --client \w+; exit 0", line))


def _hooks(item: object) -> list[Any]:
    """Return the hooks in one item of the list that an agent's settings have for an event.

    The item is either a group, such as `{"hooks": [...]}`, or a single hook.
    """
    return present(item, "hooks", list) or [item]
