"""A program that follows a release's user docs keeps working."""

import subprocess
import sys

import pytest
import yaml

from tests.promises import interface
from tests.promises.breaks import assert_kept
from tests.promises.releases import RELEASES, case_groups, restore_state, restore_store
from tests.promises.stage import staged

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
GROUPS = [
    pytest.param(release, group, id=f"{release.name}-{group}")
    for release in RELEASES
    for group in case_groups(release)
]


@each_release
def test_every_command_flag_and_setting_is_still_there(release):
    promised = (release / "interface.txt").read_text("utf-8").splitlines()
    assert promised
    assert_kept(
        f"{release.name}/interface",
        dict.fromkeys(promised, True),
        dict.fromkeys(interface.facts(), True),
    )


@pytest.mark.parametrize(("release", "group"), GROUPS)
def test_commands_hooks_and_tools_answer_as_they_did(release, group, tmp_path):
    cases = case_groups(release)[group]
    recorded = yaml.safe_load((release / f"answers/{group}.yaml").read_text("utf-8"))
    assert list(recorded) == list(cases)
    with staged(sys.executable, tmp_path) as stage:
        restore_store(release, stage.project)
        restore_state(release, stage.project)
        assert_kept(f"{release.name}/{group}", recorded, stage.play(cases))


@each_release
def test_a_program_that_uses_the_python_api_still_runs(release, project, no_model):
    restore_store(release, project)
    done = subprocess.run(
        [sys.executable, release / "program.py"], cwd=project.root, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
