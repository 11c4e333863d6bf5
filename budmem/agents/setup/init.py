"""Create a store or set a clone up for one, and find what else budmem could use or set up."""

import os
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from budmem.agents import clients
from budmem.agents.learning import history
from budmem.agents.settings_files import InstallScope
from budmem.agents.setup import install
from budmem.errors import BudmemError, GitError
from budmem.recall.corpus import Corpus
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, location, other_stores, writer
from budmem.store.git import driver_setup, git, pre_commit_hook, team_logs
from budmem.store.git.privacy import private_paths
from budmem.writing.drafts import accepted

_MANIFESTS = (
    "package.json pyproject.toml setup.py go.mod Cargo.toml pom.xml build.gradle* Gemfile"
    " composer.json mix.exs *.csproj Dockerfile"
)
_MOST_SERVICES = 12


class Discovery(NamedTuple):
    """What `init` found of one kind, such as rule files, and the command that makes use of it."""

    kind: str
    found: list[str]
    command: str


def create(store: Store, services: Sequence[str], *, team: bool) -> list[str]:
    """Create the store's missing files and set up its merge driver. Return the changed files."""
    names = accepted(store, SecretFilter(store), {"services": services})["services"]
    changed = writer.create_store(store, names) + driver_setup.set_up(store)
    return changed + team_logs.enable(store) if team else changed


def discover(corpus: Corpus) -> Iterator[Discovery]:
    """Yield the things in the project that budmem could use but does not use yet.

    There is one `Discovery` for each kind of thing, such as rule files or transcripts. It is
    yielded even if its `found` list is empty.
    """
    store = corpus.store
    unshared = {
        file.path for file in corpus.index.rule_files() if file.names and not file.is_shared
    }
    with suppress(GitError):  # ignore a git failure: `import --rules` will report it
        unshared -= private_paths(store, unshared)
    by_depth = sorted(unshared, key=lambda path: (path.count("/"), path))
    yield Discovery("rule files", by_depth, "budmem import --rules")

    project = history.project_of(store)
    held = Counter(each.client for each in history.conversations(project))
    found = [f"{count:,} with {client.TITLE}" for client, count in held.items()]
    if clients.memory_folders(project):
        found.append(f"{clients.named(clients.DEFAULT).TITLE}'s own memory")
    yield Discovery("transcripts", found, "budmem flush --history")

    used = (name for name in clients.NAMES if clients.named(name) in held or _is_seen(store, name))
    names = [name for name in used if _lacks_budmem(store, name)]
    command = "budmem install" + "".join(f" --client {name}" for name in names)
    yield Discovery("clients", [clients.named(name).TITLE for name in names], command)

    known = {name.lower() for name in corpus.index.services()}
    names = [name for name in _services(store) if name.lower() not in known][:_MOST_SERVICES]
    command = "budmem init" + "".join(f" --service {shlex.quote(name)}" for name in names)
    yield Discovery("likely services", names, command)

    packages = [each.place for each in other_stores.packages(store)]
    yield Discovery("package stores", packages, "budmem check")


def lacks_git_hook(store: Store) -> bool:
    """Whether budmem's pre-commit hook is missing from this repository.

    Return False if `core.hooksPath` points outside the repository, since installing the hook would
    then write outside it.
    """
    with suppress(BudmemError, OSError):
        if store.repo:
            named = os.path.expanduser(git.setting(store.repo, "core.hooksPath"))
            hooks = Path(os.path.realpath(store.repo / named))
            is_inside = any(
                map(hooks.is_relative_to, (store.repo, location.main_checkout(store.repo)))
            )
            status = pre_commit_hook.status(store)
            return is_inside and (status is None or status[0] == "failed")
    return False


def _is_seen(store: Store, name: str) -> bool:
    """Whether the project has an agent's files, or the user has run that agent on this machine."""
    return install.has_signs(store.base, name) or clients.named(name).SETUP.home().is_dir()


def _lacks_budmem(store: Store, name: str) -> bool:
    """Whether `budmem install` still has something to do for the named agent.

    Hooks in the project are not enough: a new clone has the committed hooks, but may lack the
    agent's uncommitted local settings.
    """
    scope = InstallScope(store.base)
    if install.installed_scope(store.base, name) != scope:
        return not install.is_installed(store.base, name)
    with suppress(BudmemError, OSError):  # on an error, suggest the install, which will report it
        return bool(install.plan(scope, install.parts_of(scope, [name])))
    return True


def _services(store: Store) -> list[str]:
    """Return the names of likely services: folders one or two levels down with a build manifest."""
    globs = [f":(glob){depth}/{name}" for depth in ("*", "*/*") for name in _MANIFESTS.split()]
    with suppress(GitError):
        paths = git.files(store.folder, *globs, untracked=True) if store.repo else []
        wanted = (path for path in paths if not (path.startswith(".") or store.excludes(path)))
        return sorted(filter(str.isprintable, {PurePosixPath(path).parent.name for path in wanted}))
    return []
