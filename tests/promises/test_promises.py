"""What a release offered keeps working, and what it stored opens whole. Each release has a folder here."""

import json

import pytest

from tests.promises import interface
from tests.promises.interface import RELEASES, restore

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def frozen(release, name):
    return json.loads((release / name).read_text("utf-8"))


def holds(found, expected, ignoring=()):
    """Whether each entry has the values that it had. It may have gained keys."""
    found = {entry["id"]: entry for entry in found}
    assert found.keys() == {entry["id"] for entry in expected}
    for entry in expected:
        keys = entry.keys() - set(ignoring)
        assert {key: found[entry["id"]][key] for key in keys} == {key: entry[key] for key in keys}
    return bool(expected)


def test_every_command_flag_json_key_and_export_of_every_release_is_still_there(tmp_path):
    promised = {fact for release in RELEASES for fact in (release / "interface.txt").read_text("utf-8").splitlines()}
    assert promised and sorted(promised - interface.facts(tmp_path / "project")) == []


@each_release
def test_a_store_opens_whole_and_unchanged(release, tmp_path, no_model):
    project = restore(release, tmp_path / "project")
    assert holds(project.json("list", "--all")["entries"], frozen(release, "entries.json"))
    assert project.json("check") == {"findings": []}
    assert project.git("status", "--porcelain") == ""


@each_release
def test_the_inbox_and_the_use_counts_open(release, tmp_path, no_model):
    project = restore(release, tmp_path / "project")
    assert holds(project.json("flush", "--dry-run")["candidates"], frozen(release, "candidates.json"))
    assert "linked22" in json.dumps(project.json("stats")["most_recalled"])


@each_release
def test_an_export_imports(release, project, no_model):
    project.run("--store", ".", "import", release / "export.jsonl")
    entries = project.json("list", "--all")["entries"]
    assert holds(entries, frozen(release, "entries.json"), ignoring=("line", "end_line"))
