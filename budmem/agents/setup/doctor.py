"""Try each part that budmem depends on.

Nothing here uses the network, or needs a store that opens.
"""

import shlex
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

from budmem import config
from budmem.agents import clients
from budmem.agents.setup import install
from budmem.errors import (
    EXTRAS,
    UI_MODULES,
    BudmemError,
    InvalidInputError,
    NoStoreError,
    install_command,
)
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.store import location, other_stores, snapshot
from budmem.store.git import driver_setup, git, pre_commit_hook
from budmem.store.local import inbox, state
from budmem.store.store import Store
from budmem.text.terms import TOKENIZER

# For each optional extra of the package: the command that needs it, and the modules it installs.
_NEEDED_BY = {
    "mcp": ("budmem mcp", ["mcp"]),
    "mem0": ("budmem sync mem0", ["mem0"]),
    "ui": ("budmem ui", UI_MODULES),
}
# Sentences to test the embedding model with: a question, its answer, and an unrelated sentence.
_SAMPLES = [
    "Which library do we use for logging?",
    "Write log messages with structlog.",
    "Water the tomatoes early in the morning.",
]
# Up to this many entries without vectors are not reported, since the next search embeds them.
_EMBEDDED_IN_PASSING = 50


class Diagnosis(NamedTuple):
    """The result of one check. `fix` is the command that mends the problem.

    The status `note` means that something optional is missing, or that work is left.
    """

    name: str
    status: Literal["ok", "note", "failed"]
    message: str
    fix: str | None = None


def examine(locate: Callable[[], Path]) -> Iterator[Diagnosis]:
    """Check the store that `locate` returns, all that it needs, and each agent's install."""
    store, opened = _open(locate)
    fts5, embedding = _fts5(), _embedding(store.config.model if store else _users_model())
    yield from (opened, fts5, embedding)
    if store and fts5.status == "ok":
        yield _index(store, with_vectors=embedding.status == "ok")
    if store:
        yield _local_state(store)
        yield from _git(store)
    base = location.find_repo(Path.cwd()) or Path.cwd()
    is_on = not store or store.config.hooks
    # Check the default agent even if nothing shows that it is used, and report its skill and its
    # hooks separately.
    yield _install("skill", base, clients.DEFAULT, is_on=is_on)
    yield _install("hooks", base, clients.DEFAULT, is_on=is_on)
    for name in clients.NAMES[1:]:
        if install.has_signs(base, name) or install.is_installed(base, name):
            yield _install(name, base, name, is_on=is_on)
    yield from extras()


def extras() -> Iterator[Diagnosis]:
    for name, (user, modules) in _NEEDED_BY.items():
        if all(map(find_spec, modules)):
            yield Diagnosis(f"extra {name}", "ok", "Installed.")
        else:
            yield Diagnosis(
                f"extra {name}",
                "note",
                f"Not installed. Only `{user}` needs it.",
                install_command(*EXTRAS[name]),
            )


def _open(locate: Callable[[], Path]) -> tuple[Store | None, Diagnosis]:
    try:
        store = Store(locate())
    except NoStoreError as error:
        return None, Diagnosis("store", "failed", error.problem, "budmem init")
    except (BudmemError, OSError) as error:
        return None, Diagnosis("store", "failed", f"{error} Correct that by hand.")
    if not store.exists:
        return None, Diagnosis(
            "store", "failed", f"{store.root} holds no store yet.", "budmem init"
        )
    files = snapshot.on_disk(store)
    if files.unreadable:
        message = f"{len(files.unreadable):,} of the files in {store.root} cannot be read."
        return store, Diagnosis("store", "failed", message, "budmem check")
    problems = store.hidden
    other_stores.read_with_packages(store, problems)
    if problems:
        return store, Diagnosis("store", "note", problems[0])
    return store, Diagnosis("store", "ok", str(store.root))


def _fts5() -> Diagnosis:
    try:
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute(f'CREATE VIRTUAL TABLE words USING fts5 (body, tokenize = "{TOKENIZER}")')
            db.execute("SELECT * FROM json_each('[]')")
    except sqlite3.Error as error:
        message = (
            f"SQLite {sqlite3.sqlite_version} cannot make the keyword index: {error}. Install"
            " budmem on another Python."
        )
        return Diagnosis("fts5", "failed", message, "uv python install")
    return Diagnosis("fts5", "ok", f"SQLite {sqlite3.sqlite_version}")


def _users_model() -> str:
    try:
        return config.load(config.data_dir()).model
    except InvalidInputError:
        return config.Config().model


def _embedding(name: str) -> Diagnosis:
    try:
        from budmem.recall.model import open_model
    except ImportError as error:
        return Diagnosis(
            "embedding",
            "failed",
            f"{error}.",
            f"{install_command('numpy')} tokenizers --force-reinstall",
        )
    if find_spec("onnxruntime") is None:
        return Diagnosis(
            "embedding",
            "failed",
            "onnxruntime is not installed.",
            install_command("onnxruntime>=1.20,<2"),
        )
    try:
        model = open_model(name)
    except BudmemError as error:
        return Diagnosis("embedding", "failed", f"{error} Only keywords are used.", "budmem index")
    question, answer, unrelated = (each.pooled for each in model.embed(_SAMPLES))
    if not question @ answer > question @ unrelated:
        message = (
            f"The model {name} does not tell an answer from an unrelated sentence. Set `model` to"
            " another."
        )
        return Diagnosis("embedding", "failed", message, "budmem index")
    return Diagnosis("embedding", "ok", f"{name}, {model.dimensions} dimensions")


def _index(store: Store, *, with_vectors: bool) -> Diagnosis:
    try:
        with closing(Corpus(store)) as corpus:
            if not queries.is_sound(corpus.index):
                return Diagnosis(
                    "index", "failed", "The index is damaged.", "budmem index --rebuild"
                )
            size = corpus.index.count()
            if corpus.index.file.path is None:
                return Diagnosis(
                    "index", "note", "It cannot be saved, so every command builds it anew."
                )
            waiting = len(corpus.meaning.unembedded()) if with_vectors and corpus.meaning else 0
    except (BudmemError, *state.FAILURES) as error:
        return Diagnosis("index", "failed", str(error), "budmem index --rebuild")
    if waiting > _EMBEDDED_IN_PASSING:
        return Diagnosis(
            "index",
            "note",
            f"Vectors are missing for {waiting:,} of {size:,} entries.",
            "budmem index",
        )
    return Diagnosis("index", "ok", "Sound, and up to date.")


def _local_state(store: Store) -> Diagnosis:
    try:
        state.verify_all(store)
        inbox.waiting(store)
    except state.DamagedError as error:
        return Diagnosis(
            "local state",
            "failed",
            str(error),
            shlex.join(["mv", str(error.path), f"{error.path}.damaged"]),
        )
    except (BudmemError, OSError) as error:
        return Diagnosis("local state", "note", str(error))
    return Diagnosis("local state", "ok", str(store.state_dir))


def _git(store: Store) -> Iterator[Diagnosis]:
    repo = driver_setup.repo_of(store)
    if repo is None:
        yield Diagnosis("merge driver", "ok", "Not needed outside git.")
        return
    if refusal := git.refusal(repo):
        yield Diagnosis("git", "failed", refusal)
        return
    yield Diagnosis("git", "ok", "Git works in this repository.")
    if problem := driver_setup.missing(store):
        yield Diagnosis("merge driver", "failed", problem, "budmem init")
    elif shutil.which("budmem"):
        yield Diagnosis("merge driver", "ok", "Git merges memory files by entry.")
    else:
        yield Diagnosis("merge driver", "note", "budmem is not on PATH, so git will merge by line.")
    try:
        if found := pre_commit_hook.status(store):
            fix = "budmem install --git-hook" if found[0] == "failed" else None
            yield Diagnosis("git hook", *found, fix)
    except (BudmemError, OSError) as error:
        yield Diagnosis("git hook", "note", str(error))


def _install(label: str, base: Path, name: str, *, is_on: bool) -> Diagnosis:
    """Check that budmem is installed and enabled for the agent `name`.

    If `label` is "skill" or "hooks", check only that part, and otherwise both. `is_on` is the value
    of budmem's own setting `hooks`.
    """
    client, scope = clients.named(name), install.installed_scope(base, name)
    command = f"budmem install --client {name}"
    if not install.is_installed(base, name):
        fix = "budmem install" if name == clients.DEFAULT else command
        return Diagnosis(label, "note", f"Not installed for {client.TITLE}.", fix)
    off = install.switched_off(base, name) if is_on else install.SWITCHED_OFF
    obstacles = [off] if label != "skill" else []
    reminder = None
    if scope:  # without a scope, budmem is installed as a plugin, and has no files to check here
        parts = install.parts_of(scope, [name])
        parts = {"skill": parts[:1], "hooks": parts[1:]}.get(label, parts)
        if scope.is_user:
            command += " --user"
        try:
            lacks = ", ".join(dict.fromkeys(edit.what for edit in install.plan(scope, parts)))
        except (BudmemError, OSError) as error:
            problem = error.problem if isinstance(error, BudmemError) else str(error)
            return Diagnosis(label, "failed", problem, command)
        if lacks:
            message = f"Missing or out of date for {client.TITLE}: {lacks}."
            return Diagnosis(label, "note", message, command)
        obstacles.append(install.ignored_by_git(scope, parts))
        match client.SETUP.is_approved(scope):
            case False:
                obstacles.append(client.SETUP.approval)
            case None:  # unknown whether the user approved the hooks: remind them, but report "ok"
                reminder = client.SETUP.approval
    message = " ".join(filter(None, [f"Installed for {client.TITLE}.", *obstacles, reminder]))
    return Diagnosis(label, "note" if any(obstacles) else "ok", message)
