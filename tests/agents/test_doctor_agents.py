"""What `doctor` says of an install that cannot work, and of a repository that git refuses."""

import json

import pytest

from budmem.agents.setup import install
from budmem.store import Store

pytestmark = pytest.mark.usefixtures("no_model")


def checks(project, **options):
    found = project.json("doctor", status=None, **options)["checks"]
    return {check["name"]: check for check in found}


def trust(project, home):
    for path, settings in {
        ".gemini/trustedFolders.json": {str(project.root): "TRUST_FOLDER"},
        ".copilot/config.json": {"trustedFolders": [str(project.root)]},
    }.items():
        (home / path).parent.mkdir()
        (home / path).write_text(json.dumps(settings))


@pytest.mark.parametrize(
    ("agent", "path", "text", "named"),
    [
        ("claude", ".claude/settings.json", '{"disableAllHooks": true}', "disableAllHooks"),
        ("gemini", ".gemini/settings.json", '{"hooksConfig": {"enabled": false}}', "enabled"),
        (
            "gemini",
            ".gemini/settings.json",
            '{"hooksConfig": {"disabled": ["budmem"]}}',
            "disabled",
        ),
        ("codex", ".codex/config.toml", "[features]\nhooks = false", "features.hooks"),
        ("copilot", ".copilot/settings.json", '{"disableAllHooks": true}', "disableAllHooks"),
    ],
)
def test_hooks_that_the_agent_has_switched_off_are_not_ok(project, home, agent, path, text, named):
    project.write("MEMORY.md", "")
    trust(project, home)
    project.run("install", "--client", agent)
    assert install.why_hooks_are_off(Store(project.root)) == []
    (home / path).parent.mkdir(exist_ok=True)
    (home / path).write_text(text)
    check = checks(project)["hooks" if agent == "claude" else agent]
    (reason,) = install.why_hooks_are_off(Store(project.root))
    assert check["status"] == "note"
    assert named in reason and reason in check["message"]


def test_a_project_can_switch_on_the_hooks_that_the_user_has_switched_off(project, home):
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text('{"disableAllHooks": true}')
    assert "disableAllHooks" in project.run("install").stderr
    project.write(".claude/settings.local.json", '{"disableAllHooks": false}')
    project.run("install")
    assert checks(project)["hooks"]["status"] == "ok"


def test_a_skill_that_git_ignores_is_not_ok_until_it_is_tracked(project):
    skill = ".claude/skills/budmem/SKILL.md"
    project.write(".gitignore", "skills/\n")
    assert skill in project.run("install").stderr
    found = checks(project)
    assert (found["skill"]["status"], found["hooks"]["status"]) == ("note", "ok")
    assert skill in found["skill"]["message"]
    project.git("add", "-f", skill)
    assert checks(project)["skill"]["status"] == "ok"


def test_a_hook_that_only_sh_can_run_is_out_of_date_and_is_replaced_in_its_place(project):
    project.run("install")
    settings = json.loads(project.read(".claude/settings.json"))
    settings["hooks"]["Stop"].append({"hooks": [{"type": "command", "command": "make lint"}]})
    current = json.dumps(settings)
    older = "command -v budmem >/dev/null && budmem hook || true"
    settings["hooks"]["Stop"][0]["hooks"][0]["command"] = older
    project.write(".claude/settings.json", json.dumps(settings))
    assert checks(project)["hooks"]["fix"] == "budmem install --client claude"
    project.run("install")
    assert json.loads(project.read(".claude/settings.json")) == json.loads(current)


def test_a_repository_that_git_refuses_fails_with_gits_words(project):
    project.run("init")
    assert checks(project)["git"]["status"] == "ok"
    git = checks(project, env={"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"})["git"]
    assert git["status"] == "failed" and "safe.directory" in git["message"]
