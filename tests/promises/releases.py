"""What each release left in its folder here, and how to put it back in a clone."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.support import Project

FOLDER = Path(__file__).parent
RELEASES = sorted(path.parent for path in FOLDER.glob("*/entries.json"))


def frozen(release, name):
    return json.loads((release / name).read_text("utf-8"))


# Every recording is made on the first release's store, whose ids the cases name.
ENTRIES = {entry["id"]: entry for entry in frozen(RELEASES[0], "entries.json")}


def restore(release, root, state=None):
    """A clone with the store and the local state that a release left."""
    project = Project.create(root)
    shutil.copytree(release / "store", root, dirs_exist_ok=True)
    project.commit()
    (root / ".git/budmem").mkdir()
    for dump in (state or release / "state").iterdir():
        if dump.suffix == ".sql":
            with closing(sqlite3.connect(root / ".git/budmem" / f"{dump.stem}.sqlite")) as db:
                db.executescript(dump.read_text("utf-8"))
        else:
            shutil.copy(dump, root / ".git/budmem")
    return project
