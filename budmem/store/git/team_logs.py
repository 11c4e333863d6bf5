"""Give each author and branch its own daily log, to avoid conflicts without a merge driver."""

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
    """Set `team_logs = true` in budmem.toml. Return ["budmem.toml"], or [] if already set."""
    if (store.root / config.FILE_NAME).is_symlink():
        raise StoreError(
            f"{config.FILE_NAME} is a symbolic link, so it is not written to. Make it a file."
        )
    return [config.FILE_NAME] if store.rewrite(config.FILE_NAME, _with_team_logs) else []


def _with_team_logs(text: str) -> str:
    """Return the text of budmem.toml with `team_logs = true`, and no other change.

    Each candidate edit is checked by parsing it, because a line that looks like the setting may be
    inside a TOML table or a multi-line string.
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
    """Whether to suggest the `team_logs` setting, which gives each author and branch its own log.

    It is suggested if it is off and the repository has a remote.
    """
    with suppress(GitError):
        return bool(store.repo and not store.config.team_logs and git.remotes(store.repo))
    return False


def untracked_logs(store: Store) -> list[str]:
    """Return the untracked daily logs that could block a `git pull`, newest first.

    Git refuses to pull a teammate's log over an untracked file of the same name.
    """
    if store.repo is None:
        return []
    with suppress(GitError):
        paths = git.untracked(store.root, LOGS)
        daily = [path for path in paths if path.count("/") == 1 and location.log_date(path)]
        # Skip the logs named for this author and branch, since no teammate commits those names.
        # Keep logs named for a teammate, which a sync or an import may have created here.
        own = name_suffix(store) if daily else ""
        others = [path for path in daily if not (own and path.endswith(f"{own}.md"))]
        return sorted(others, reverse=True)
    return []


def name_suffix(store: Store) -> str:
    """Return the `-author-branch` suffix that follows the date in a new daily log's file name.

    Return "" if `team_logs` is off, there is no repository, or git fails.
    """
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
    # Shorten a long slug in the middle, because long branch names often differ only at the end.
    return (
        slug
        if len(slug) <= _SLUG_LENGTH
        else f"{slug[: _SLUG_LENGTH // 2]}-{slug[-_SLUG_LENGTH // 2 :]}"
    )
