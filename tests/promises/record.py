"""Record what a release answers and writes. From the repository's root, in the development environment:

    python -m tests.promises.record /path/to/the/release/bin/python

That Python needs the release installed with its `mcp` and `mem0` extras. The files go to `answers/` and `written/` in
the folder of its version, such as `tests/promises/1.0/`. What is there already is a promise, and is left as it is.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.promises.cases import GROUPS, GROWING, LOOSE, WITH_MODEL
from tests.promises.recordings import as_text, loosened
from tests.promises.releases import FOLDER
from tests.promises.stage import staged
from tests.promises.written import leave_behind

# Where a case leaves these to budmem, they are its guess.
_GUESSED = re.compile(r"\*\*(?:Category|Service|Tags)\*\*: ")


def recording(stage, name, case):
    seen = stage.play(name, case)
    for change in seen.get("files", {}).values() if case.guesses else ():
        if "+" in change:
            change["+"] = [line for line in change["+"] if not _GUESSED.match(line)]
    return loosened(seen, {*LOOSE, *case.loose}, {*GROWING, *case.growing})


def record(python, target, scratch):
    for group, cases in GROUPS.items():
        if not (path := target / "answers" / f"{group}.json").exists():
            with staged(python, scratch / group, model=group in WITH_MODEL) as stage:
                _save(path, {name: recording(stage, name, case) for name, case in cases.items()}, scratch)
    if not (target / "written").exists():
        with staged(python, scratch / "written") as stage:
            for name, content in leave_behind(stage).items():
                _save(target / "written" / name, content, scratch)


def _save(path, content, scratch):
    text = content if isinstance(content, str) else f"{as_text(content)}\n"
    assert scratch.name not in text, f"{path.name} would hold a path of this machine:\n{text}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    sys.stdout.write(f"{path}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", type=os.path.abspath, help="the Python that has the release installed")
    parser.add_argument("--into", type=Path, help="another folder, to compare with an earlier recording")
    arguments = parser.parse_args()
    os.environ.pop("PYTHONPATH", None)  # or a checkout could answer in the release's place
    asking = [arguments.python, "-P", "-c", "import budmem; print(budmem.__version__)"]
    version = ".".join(subprocess.check_output(asking, text=True).split(".")[:2])
    with tempfile.TemporaryDirectory() as scratch:
        record(arguments.python, arguments.into or FOLDER / version, Path(scratch))


if __name__ == "__main__":
    main()
