"""What a project already has that a new store can start from, and the command for each."""

import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from budmem.agents import clients
from budmem.agents.learning import history
from budmem.agents.setup import install
from budmem.errors import GitError
from budmem.recall.corpus import Corpus
from budmem.store import Store, relatives
from budmem.store.git import git

_MANIFESTS = (
    "package.json",
    "pyproject.toml",
    "setup.py",
    "go.mod",
    "Cargo.toml",
    "pom.xml",
    "build.gradle*",
    "Gemfile",
    "composer.json",
    "mix.exs",
    "*.csproj",
    "Dockerfile",
)
_SERVICE_DEPTH = 2  # as in services/api
_MOST_SERVICES = 12


class Step(NamedTuple):
    kind: str
    found: list[str]
    command: str
    purpose: str


def find(corpus: Corpus) -> Iterator[Step]:
    store = corpus.store
    if store.personal:
        return
    unshared = (
        file.path for file in corpus.index.rule_files() if file.names and not file.is_shared
    )
    if files := sorted(unshared, key=lambda path: (path.count("/"), path)):
        yield Step(
            "rule files",
            files,
            "budmem import --rules",
            "shares them with the agents that do not load them",
        )
    project = history.project_of(store)
    held = Counter(each.client.TITLE for each in history.conversations(project))
    notes = [f"{title}'s own memory" for title, _ in clients.memory_folders(project)[:1]]
    if found := [*(f"{count:,} with {title}" for title, count in held.items()), *notes]:
        yield Step(
            "transcripts",
            found,
            "budmem flush --history",
            "hands them to your agent, which finds the lessons",
        )
    used = [name for name in clients.NAMES if clients.named(name).TITLE in held]
    if names := install.lacking(store.base, used):
        command = " ".join(["budmem install", *(f"--client {name}" for name in names)])
        yield Step(
            "clients",
            [clients.named(name).TITLE for name in names],
            command,
            "adds the hooks and the skill",
        )
    known = {name.lower() for name in corpus.index.services()}
    if names := [name for name in _services(store) if name.lower() not in known][:_MOST_SERVICES]:
        command = shlex.join(
            ["budmem", "init", *(word for name in names for word in ("--service", name))]
        )
        yield Step("likely services", names, command, "gives each a section of MEMORY.md")
    if packages := [each.place for each in relatives.packages(store)]:
        yield Step("package stores", packages, "budmem check", "covers them too")


def _services(store: Store) -> list[str]:
    """The folders that are built or shipped on their own."""
    specs = [
        f":(glob){'*/' * depth}{name}"
        for depth in range(1, _SERVICE_DEPTH + 1)
        for name in _MANIFESTS
    ]
    with suppress(GitError):
        paths = map(
            PurePosixPath, git.files(store.folder, *specs, untracked=True) if store.repo else ()
        )
        wanted = (
            path
            for path in paths
            if not str(path).startswith(".") and not store.excludes(str(path))
        )
        return sorted({path.parent.name for path in wanted if path.parent.name.isprintable()})
    return []
