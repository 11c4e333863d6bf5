"""Load the settings, and recognise the path of a store's MEMORY.md.

Settings come from the user's config file, then the store's budmem.toml, then BUDMEM_<KEY> in the
environment.
"""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from budmem.errors import InvalidInputError, warn

FILE_NAME = "budmem.toml"
SECRET_MODES = ("redact", "block", "mask", "warn", "off")


class Config(NamedTuple):
    archive_days: int = 30
    context_budget: int = 2000
    team_logs: bool = False
    services: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    inherit: bool = True
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    secrets: str = "redact"
    detect_entropy: bool = True
    detect_personal_data: bool = True
    guards: bool = True
    guards_fail_check: bool = False
    wrappers: tuple[str, ...] = ()
    hooks: bool = True
    hook_session_start: bool = True
    hook_user_prompt_submit: bool = True
    hook_post_tool_use: bool = True
    hook_post_tool_use_failure: bool = True
    hook_pre_compact: bool = True
    hook_stop: bool = True
    hook_session_end: bool = True
    hook_check_turn: bool = True
    model: str = "Xenova/all-MiniLM-L6-v2"
    author: str = ""
    lock_timeout: int = 30
    notes_fetch: bool = False
    notes_push: bool = False
    mem0_user_id: str = "budmem"
    mem0_timeout: int = 30
    # Derived, and not a setting: the paths in `include` that come from the user's config file or
    # the environment. Only these may point outside the repository.
    users_include: tuple[str, ...] = ()


_DEFAULTS = {
    key: value for key, value in Config(services={})._asdict().items() if key != "users_include"
}
# For these settings, the values from the user's file, the store's file and the environment are
# concatenated instead of overriding each other.
_LISTS = ("include", "exclude", "wrappers")
_MOST_WRAPPERS = 50
_USER_ONLY = (
    "guards",
    "model",
    "author",
    "lock_timeout",
    "notes_fetch",
    "notes_push",
    "mem0_user_id",
    "mem0_timeout",
)
_SWITCHES = {
    "1": True,
    "true": True,
    "yes": True,
    "on": True,
    "0": False,
    "false": False,
    "no": False,
    "off": False,
}
_EXPECTED = {
    bool: "true or false",
    int: "a whole number, 0 or more",
    str: "text",
    dict: 'a table of name = ["path"]',
}


def user_file() -> Path:
    return _user_folder("XDG_CONFIG_HOME", ".config") / "config.toml"


def data_dir() -> Path:
    return _user_folder("XDG_DATA_HOME", ".local/share")


def _user_folder(variable: str, on_linux: str) -> Path:
    """Return budmem's folder within the operating system's folder for user settings or data.

    platformdirs is used only on Windows, because importing it makes a hook a sixth slower.
    """
    if sys.platform == "win32":
        from platformdirs import user_data_path

        return user_data_path("budmem", appauthor=False)
    named = os.environ.get(variable, "")
    usual = "Library/Application Support" if sys.platform == "darwin" else on_linux
    return Path(named if os.path.isabs(named) else Path.home() / usual, "budmem")


def load(root: Path) -> Config:
    users, committed, environment = _read(user_file()), {}, dict[str, Any]()
    if (root / FILE_NAME).is_symlink():
        warn(__name__, "%s is a symbolic link, so it is ignored.", FILE_NAME)
    else:
        committed = _without_privileges(_read(root / FILE_NAME), users)
    for key in _DEFAULTS.keys() - {"services"}:
        if value := os.environ.get(name := f"BUDMEM_{key.upper()}"):
            environment[key] = _checked(
                key, value.split(os.pathsep) if key in _LISTS else value, name
            )
    lists: dict[str, Any] = {
        key: (*committed.get(key, ()), *users.get(key, ()), *environment.get(key, ()))
        for key in _LISTS
    }
    lists["users_include"] = (*users.get("include", ()), *environment.get("include", ()))
    return Config(**users | committed | environment | lists)


def _without_privileges(committed: dict[str, Any], users: dict[str, Any]) -> dict[str, Any]:
    """Return the settings from a repository's budmem.toml, without those that it may not set.

    `committed` holds the repository's settings, and `users` holds the user's own. A cloned
    repository is untrusted. It may tighten the secret filter, and it may switch hooks off. It may
    not weaken the filter, or switch on a hook that the user has switched off. Nor may it set a key
    in `_USER_ONLY`, such as `model`.
    """
    kept = {}
    for key, value in committed.items():
        weakens = (key == "secrets" and value not in ("redact", "block")) or (
            key.startswith("detect_") and not value
        )
        if key in _USER_ONLY or weakens:
            warn(__name__, "%s: %r is ignored here. Set it in %s.", FILE_NAME, key, user_file())
        elif not (
            users.get(key) == "block" or (key.startswith("hook") and users.get(key) is False)
        ):
            kept[key] = value
    return kept


def _read(path: Path) -> dict[str, Any]:
    if not os.path.isfile(path):
        return {}
    import tomllib

    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError, OSError) as error:
        raise InvalidInputError(f"{path} cannot be read as TOML: {error}.") from None
    for key in sorted(table.keys() - _DEFAULTS.keys()):
        warn(__name__, "%s: unknown key %r is ignored.", path.name, key)
    return {
        key: _checked(key, value, f"{path}: {key}")
        for key, value in table.items()
        if key in _DEFAULTS
    }


def _checked(key: str, value: object, source: str) -> object:
    if key == "wrappers":
        return _commands(value, source)
    if key in _LISTS:
        return tuple(filter(None, _paths(value, source)))
    kind = type(_DEFAULTS[key])
    if isinstance(value, str):
        value = _from_text(value.strip(), kind)
    if type(value) is not kind or (isinstance(value, int) and not 0 <= value < 10**9):
        raise InvalidInputError(f"{source} must be {_EXPECTED[kind]}.")
    if key == "secrets" and value not in SECRET_MODES:
        raise InvalidInputError(f"{source} must be one of {', '.join(SECRET_MODES)}.")
    if isinstance(value, dict):
        return {name: _paths(paths, f"{source}.{name}") for name, paths in value.items()}
    return value


def _from_text(text: str, kind: type) -> object:
    if kind is bool:
        return _SWITCHES.get(text.lower())
    return int(text) if kind is int and text.isdecimal() and len(text) < 10 else text


def _commands(value: object, source: str) -> tuple[str, ...]:
    commands: list[Any] = value if isinstance(value, list) else [value]
    if len(commands) > _MOST_WRAPPERS or not all(isinstance(command, str) for command in commands):
        raise InvalidInputError(
            f'{source} must be a list of up to {_MOST_WRAPPERS} commands, such as ["uv run"].'
        )
    return tuple(commands)


def _paths(value: object, source: str) -> tuple[str, ...]:
    paths: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(path, str) and "\0" not in path for path in paths):
        raise InvalidInputError(f"{source} must be a path or a list of paths.")
    return tuple(path.replace("\\", "/").removeprefix("./") for path in paths)


CURATED = "MEMORY.md"


def is_curated(path: str) -> bool:
    return path.startswith("MEMORY") and path[6:].lower() == ".md"
