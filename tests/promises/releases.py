"""The folder of each release, which is named by its commit, and how to put its store in a clone."""

import json
import shutil
import sqlite3
from contextlib import closing
from importlib import import_module
from pathlib import Path

FOLDER = Path(__file__).parent
RELEASES = sorted(path.parent for path in FOLDER.glob("*/entries.json"))


def frozen(release, name):
    return json.loads((release / name).read_text("utf-8"))


def frozen_export(release):
    return json_lines((release / "export.jsonl").read_text("utf-8"))


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def case_groups(release):
    return import_module(f"tests.promises.{release.name}.cases").GROUPS


def restore_store(release, project):
    """Commit the store. If there is an `earlier/` folder, its files come one commit before."""
    if (release / "earlier").exists():
        shutil.copytree(release / "store", project.root, dirs_exist_ok=True)
        shutil.copytree(release / "earlier", project.root, dirs_exist_ok=True)
        project.commit()
    # A plain copy gets a new time, so git sees a change that keeps a file's size.
    shutil.copytree(release / "store", project.root, dirs_exist_ok=True, copy_function=shutil.copy)
    project.commit()


def restore_state(release, project):
    """Put back the clone's inbox, and its record of what it has synced."""
    state = project.root / ".git/budmem"
    state.mkdir(exist_ok=True)
    for dump in (release / "state").glob("*.sql"):
        with closing(sqlite3.connect(state / f"{dump.stem}.sqlite")) as db:
            db.executescript(dump.read_text("utf-8"))
