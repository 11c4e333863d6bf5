"""Record a release. From the repository's root, in the development environment:

    python -m tests.promises.record COMMIT /path/to/the/release/bin/python

That Python needs the release installed with its `mcp` and `mem0` extras. The files go to the
folder tests/promises/COMMIT/, in which you first write two modules:

    usage.py   `use(stage)` has the release write a store and fill an inbox.
    cases.py   `GROUPS` has the cases for what the release's docs added or changed.

The cases name ids of the store, so run this once before you write them, and once after.
What is recorded already is a promise, and is left as it is.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from importlib import import_module
from pathlib import Path

import yaml

from tests.promises.bridges import hosted_mem0, items_of, notes_of, sync_mem0
from tests.promises.releases import FOLDER, RELEASES, case_groups, restore_state, restore_store
from tests.promises.stage import staged


def stored_files(release, stage):
    """Use the release, and return the text of each file to freeze, by its path."""
    project = stage.project
    import_module(f"tests.promises.{release.name}.usage").use(stage)
    files = {f"store/{path}": data.decode() for path, data in project.files().items()}
    # `verify` needs history, so the files that the last commit changed are kept as they were too.
    for path in project.git("diff", "--name-only", "--diff-filter=M", "HEAD~", "HEAD").splitlines():
        files[f"earlier/{path}"] = project.git("show", f"HEAD~:{path}")
    files["entries.json"] = _as_json(stage.json("list --all")["entries"])
    files["candidates.json"] = _as_json(stage.json("flush --dry-run")["candidates"])
    files["export.jsonl"] = stage.run("export").stdout
    stage.json("sync notes")
    for namespace, note in notes_of(project).items():
        files[f"notes/{namespace}.txt"] = note
    for name in ("inbox", "sync"):
        with closing(sqlite3.connect(project.root / f".git/budmem/{name}.sqlite")) as db:
            files[f"state/{name}.sql"] = "".join(f"{line}\n" for line in db.iterdump())
    # Mem0 comes after the state, which would otherwise hold the mock's port.
    with hosted_mem0() as server:
        sync_mem0(stage, server)
    files["mem0.json"] = _as_json(items_of(server))
    return files


def new_interface_facts(stage):
    """The facts of the release that no other release has recorded."""
    facts = subprocess.check_output(
        [stage.python, "-P", FOLDER / "interface.py"], text=True
    ).splitlines()
    known = set()
    for path in FOLDER.glob("*/interface.txt"):
        known.update(path.read_text("utf-8").splitlines())
    return "".join(f"{fact}\n" for fact in facts if fact not in known)


def record(release, python, scratch):
    files = {}
    if release not in RELEASES:
        with staged(python, scratch / "usage") as stage:
            files |= stored_files(release, stage)
    if not (release / "interface.txt").exists():
        with staged(python, scratch / "interface") as stage:
            files["interface.txt"] = new_interface_facts(stage)
    _save(release, files, scratch)
    if not (release / "cases.py").exists():
        return
    for group, cases in case_groups(release).items():
        name = f"answers/{group}.yaml"
        if not (release / name).exists():
            with staged(python, scratch / group) as stage:
                restore_store(release, stage.project)
                restore_state(release, stage.project)
                _save(release, {name: _as_yaml(stage.play(cases))}, scratch)


def _as_json(value):
    """A list, with an item on each line."""
    return "[\n" + ",\n".join(json.dumps(item, ensure_ascii=False) for item in value) + "\n]\n"


def _as_yaml(value):
    return yaml.safe_dump(
        value, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110
    )


def _save(release, files, scratch):
    for name, text in files.items():
        assert scratch.name not in text, f"{name} would hold a path of this machine:\n{text}"
        (release / name).parent.mkdir(parents=True, exist_ok=True)
        (release / name).write_bytes(text.encode())
        sys.stdout.write(f"{release / name}\n")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("commit", help="the release's commit, which names its folder")
    parser.add_argument(
        "python", type=os.path.abspath, help="the Python that has the release installed"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        record(FOLDER / arguments.commit, arguments.python, Path(scratch))


if __name__ == "__main__":
    main()
