"""Each command, hook and MCP tool still answers, and writes, what a release did. `record.py` makes the recordings."""

import re
import sys

import pytest

from tests.promises.cases import GROUPS, WITH_MODEL
from tests.promises.recordings import breaches
from tests.promises.releases import ENTRIES, FOLDER, frozen
from tests.promises.stage import staged

RECORDINGS = sorted(FOLDER.glob("*/answers/*.json"))

# A later release may write other files besides, but none of these.
_HOLDS_ENTRIES = re.compile(r"(^|/)MEMORY\.md$|(^|/)memory/.*\.md$|^\.git/refs/notes/")


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: f"{path.parents[1].name}-{path.stem}")
def test_the_recorded_answers_are_still_given(path, tmp_path):
    recordings, broken = frozen(path.parent, path.name), []
    with staged(sys.executable, tmp_path, model=path.stem in WITH_MODEL) as stage:
        for name, recorded in recordings.items():
            seen = stage.play(name, GROUPS[path.stem][name])
            broken += breaches(recorded, seen, f"[{name}]")
            unexpected = seen.get("files", {}).keys() - recorded.get("files", {}).keys()
            broken += [f"[{name}] wrote {file}" for file in unexpected if _HOLDS_ENTRIES.search(file)]
    assert recordings and not broken, "\n".join(broken)


def test_every_case_has_a_recording():
    recorded = {(path.stem, name) for path in RECORDINGS for name in frozen(path.parent, path.name)}
    assert recorded == {(group, name) for group, cases in GROUPS.items() for name in cases}


@pytest.mark.parametrize(
    ("recorded", "kept", "broken"),
    [
        ({"a": 1}, {"a": 1, "b": 2}, {"b": 1}),
        ({"a": None}, {"a": None}, {}),
        (1, 1, True),
        ("<number>", 0.5, "0.5"),
        ([1, 2], [1, 2], [2, 1]),
        ([1], [1], [1, 2]),
        ([1, 2, "..."], [3, 2, 1], [1, 3]),
        ({"=": "linked22", "line": 2}, ENTRIES["linked22"] | {"line": 2}, {"id": "linked22", "line": 2}),
    ],
)
def test_a_recording_allows_additions_and_nothing_else(recorded, kept, broken):
    assert not any(breaches(recorded, kept))
    assert any(breaches(recorded, broken))
