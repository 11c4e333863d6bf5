"""What a release offered keeps working, and what it stored opens whole. Each release has a folder here."""

import json
import subprocess
import sys

import pytest

from tests.promises import interface
from tests.promises.releases import RELEASES, frozen, restore

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def holds(found, expected, ignoring=()):
    """Whether each entry has the values that it had. It may have gained keys."""
    found = {entry["id"]: entry for entry in found}
    assert found.keys() == {entry["id"] for entry in expected}
    for entry in expected:
        keys = entry.keys() - set(ignoring)
        assert {key: found[entry["id"]][key] for key in keys} == {key: entry[key] for key in keys}
    return bool(expected)


def test_every_command_flag_json_key_and_export_of_every_release_is_still_there(tmp_path, no_model):
    promised = {fact for release in RELEASES for fact in (release / "interface.txt").read_text("utf-8").splitlines()}
    assert promised and sorted(promised - interface.facts(tmp_path / "project")) == []


def test_the_defaults_that_no_quick_case_can_show_stay():
    promised = {"lock_timeout": 30, "mem0_timeout": 30, "notes_fetch": False, "model": "Xenova/all-MiniLM-L6-v2"}
    assert {name: interface.setting_defaults()[name] for name in promised} == promised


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


@each_release
def test_a_program_written_for_a_release_still_runs(release, tmp_path, no_model):
    project = restore(release, tmp_path / "project")
    done = subprocess.run([sys.executable, release / "program.py"], cwd=project.root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
