"""Keep teammates' logs from colliding where no merge driver runs."""

import re
from contextlib import suppress

from budmem import config
from budmem.errors import GitError, StoreError, warn
from budmem.markdown.document import Document
from budmem.store import location
from budmem.store.git import git, runner
from budmem.store.location import LOGS
from budmem.store.store import Store

_SLUG_LENGTH = 40
_SETTING = re.compile(r"""(?m)^([ \t]*["']?team_logs["']?[ \t]*=[ \t]*)[^\s#]+""")


def enable(store: Store) -> list[str]:
    """Set `team_logs` in budmem.toml, and say which files that changed."""
    if (store.root / config.FILE_NAME).is_symlink():
        raise StoreError(
            f"{config.FILE_NAME} is a symbolic link, so it is not written to. Make it a file."
        )
    return [config.FILE_NAME] if store.rewrite(config.FILE_NAME, _with_team_logs) else []


def _with_team_logs(text: str) -> str:
    """Return the settings with `team_logs = true`, and no other change.

    Each attempt is parsed, since a line that looks like the key may be in a table or a string.
    """
    import tomllib

    document = Document.of(text, config.FILE_NAME)
    body = "".join(document.lines)
    changed = [
        f"{body[: found.end(1)]}true{body[found.end() :]}" for found in _SETTING.finditer(body)
    ]
    for spelling in (*changed, f"team_logs = true{document.newline}{body}"):
        with suppress(tomllib.TOMLDecodeError):
            if tomllib.loads(spelling) == tomllib.loads(body) | {"team_logs": True}:
                return document.bom + spelling
    raise StoreError(
        f"Set `team_logs = true` in {config.FILE_NAME} by hand: budmem cannot do it safely."
    )


def is_advisable(store: Store) -> bool:
    """Whether the store is shared through a remote, with one log a day for everybody."""
    with suppress(GitError):
        return bool(store.repo and not store.config.team_logs and git.remotes(store.repo))
    return False


def untracked_logs(store: Store) -> list[str]:
    """Return the untracked daily logs, newest first. Git will not pull a log over one of them."""
    if store.repo is None:
        return []
    with suppress(GitError):
        paths = git.untracked(store.root, LOGS)
        daily = [path for path in paths if path.count("/") == 1 and location.log_date(path)]
        # Nobody else writes this clone's own team log, but a sync or an import may have brought a
        # teammate's.
        own = name_suffix(store) if daily else ""
        others = [path for path in daily if not (own and path.endswith(f"{own}.md"))]
        return sorted(others, reverse=True)
    return []


def name_suffix(store: Store) -> str:
    """What follows the date in the name of a log written here and now."""
    if not store.config.team_logs or store.repo is None:
        return ""
    try:
        author = store.config.author or runner.answer(store.repo, "var", "GIT_AUTHOR_IDENT")
        branch = git.branch(store.repo) or runner.answer(store.repo, "rev-parse", "--short", "@")
    except GitError as error:
        warn(__name__, "The day's common log is used, since the branch is unknown. %s", error)
        return ""
    return f"-{_slug(author.partition('<')[0]) or 'unknown'}-{_slug(branch) or 'detached'}"


def _slug(text: str) -> str:
    slug = re.sub(r"[\W_]+", "-", text.lower()).strip("-")
    # Long branch names often differ only at the end.
    return (
        slug
        if len(slug) <= _SLUG_LENGTH
        else f"{slug[: _SLUG_LENGTH // 2]}-{slug[-_SLUG_LENGTH // 2 :]}"
    )
