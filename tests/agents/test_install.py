import json
from pathlib import Path

import pytest

import budmem
from budmem.agents.clients import claude
from budmem.agents.settings_files import InstallScope, hook_lines
from budmem.agents.setup import install
from budmem.bridges import file_edits
from budmem.errors import StoreError
from tests.support import posix_only

REPOSITORY = Path(__file__).parents[2]
SKILL = ".claude/skills/budmem/SKILL.md"
SHARED, LOCAL = ".claude/settings.json", ".claude/settings.local.json"
THEIRS = {
    "model": "größer",
    "permissions": {"allow": ["Bash(budmem search *)", "Bash(make *)"], "deny": ["Read(.env)"]},
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "budmem status > status.txt"}]}]},
}


def put(base, **options):
    return file_edits.apply(
        install.plan(
            InstallScope(base), install.parts_of(InstallScope(base), ["claude"], **options)
        )
    )


def is_installed(project):
    return install.is_installed(project.root, "claude")


def test_install_sets_up_a_project_and_is_safe_to_repeat(project):
    project.write("MEMORY.md", "- A rule\n")
    project.write("app/main.py", "")
    assert not is_installed(project)
    options = "--mcp", "--agents", "--git-hook", "--pointer", "AGENTS.md"
    assert SKILL in project.run("install", *options, cwd="app").stdout
    assert is_installed(project)
    files = project.files()
    assert (
        files[SKILL]
        == files[".agents/skills/budmem/SKILL.md"]
        == (REPOSITORY / "SKILL.md").read_bytes()
    )
    assert json.loads(files[".mcp.json"]) == {
        "mcpServers": {"budmem": {"command": "budmem", "args": ["mcp"]}}
    }
    assert project.root.as_posix().encode() not in b"".join(files.values())
    assert "settings.local" not in project.git("status", "--porcelain", "-uall")
    assert project.json("install", *options)["changed"] == [] and project.files() == files
    assert "pre-commit" in project.run("uninstall").stdout
    assert sorted(path.name for path in project.root.iterdir()) == [".git", "MEMORY.md", "app"]
    assert "budmem" not in project.read(".git/info/exclude")


def test_only_the_skill_and_the_harmless_verbs_are_allowed(project):
    put(project.root)
    verbs = (
        "status",
        "add",
        "search",
        "list",
        "show",
        "context",
        "promote",
        "flush",
        "enrich",
        "guards",
        "audit",
    )
    for path in (SHARED, LOCAL):
        allowed = json.loads(project.read(path))["permissions"]["allow"]
        assert set(allowed) == {"Skill(budmem)", *(f"Bash(budmem {verb} *)" for verb in verbs)}


@pytest.mark.parametrize(
    ("indent", "end", "mark"), [(2, "\n", ""), (4, "\r\n", "\ufeff"), ("\t", "\n", "")]
)
def test_other_settings_come_through_install_and_uninstall_byte_for_byte(
    project, indent, end, mark
):
    text = mark + (json.dumps(THEIRS, indent=indent, ensure_ascii=False) + "\n").replace("\n", end)
    project.write(SHARED, text)
    project.write(".mcp.json", '{\n  "mcpServers": {\n    "other": {}\n  }\n}\n')
    before = project.files()
    put(project.root, mcp=True)
    changed = json.loads(project.read(SHARED).removeprefix(mark))
    assert (
        changed["hooks"]["Stop"][:1] == THEIRS["hooks"]["Stop"]
        and len(changed["hooks"]["Stop"]) == 2
    )
    install.uninstall(InstallScope(project.root))
    assert project.files() == before


@pytest.mark.parametrize(
    "content",
    [
        "{ // a comment\n}",
        "[]",
        '{"hooks": []}',
        '{"permissions": {"allow": "all"}}',
        "{}".encode("utf-16"),
    ],
)
@pytest.mark.parametrize("path", [SHARED, LOCAL])
def test_settings_that_cannot_be_parsed_stop_everything(project, path, content):
    project.write(path, content)
    before = project.files()
    with pytest.raises(StoreError, match=Path(path).name):
        put(project.root)
    assert project.files() == before


def test_permissions_that_were_sorted_since_are_all_taken_out(project):
    project.write(SHARED, json.dumps({"permissions": {"allow": sorted([*claude.ALLOWED, "Read"])}}))
    install.uninstall(InstallScope(project.root))
    assert json.loads(project.read(SHARED)) == {"permissions": {"allow": ["Read"]}}


def test_a_hook_that_its_owner_wrote_by_hand_is_neither_doubled_nor_removed(project):
    own = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "uv run budmem hook"}]}]}}
    project.write(SHARED, json.dumps(own))
    put(project.root)
    assert json.loads(project.read(SHARED))["hooks"]["Stop"] == own["hooks"]["Stop"]
    install.uninstall(InstallScope(project.root))
    assert json.loads(project.read(SHARED)) == own


def test_install_adds_the_hooks_that_doctor_finds_missing_and_doubles_none(project, no_model):
    bare = {"hooks": [{"type": "command", "command": hook_lines().posix}]}
    for path in (SHARED, LOCAL):
        project.write(path, json.dumps({"hooks": {"SessionStart": [bare], "Stop": [bare]}}))
    assert "Missing or out of date for Claude Code" in project.run("doctor", status=None).stdout
    project.run("install")
    assert "Missing or out of date" not in project.run("doctor", status=None).stdout
    for path in (SHARED, LOCAL):
        table = json.loads(project.read(path))["hooks"]
        assert {event: len(groups) for event, groups in table.items()} == dict.fromkeys(
            claude.HOOK_TABLE["hooks"], 1
        )


def test_doctor_misses_nothing_when_the_plugin_has_the_hooks(project, no_model):
    project.write(SHARED, '{"enabledPlugins": {"budmem@budmem": true}}')
    checks = {
        each["name"]: each["status"] for each in project.json("doctor", status=None)["checks"]
    }
    assert checks["hooks"] == checks["skill"] == "ok"


def test_an_older_store_and_its_own_skill_outlive_install_and_uninstall(project):
    project.write(SKILL, "Our own skill\n")
    project.write(".claude/skills/budmem/MEMORY.md", "- A rule\n")
    before = project.files()
    install.uninstall(InstallScope(project.root))
    assert project.files() == before
    put(project.root)
    assert "$ARGUMENTS" in project.read(SKILL) and b"Our own skill\n" in project.files().values()
    install.uninstall(InstallScope(project.root))
    assert project.files() == before


@posix_only
@pytest.mark.parametrize(
    "link", [".claude", ".claude/skills", SKILL, SHARED, LOCAL, ".mcp.json", ".agents", "CLAUDE.md"]
)
def test_nothing_is_written_through_a_link_that_leaves_the_repository(project, tmp_path, link):
    outside = tmp_path / "outside"
    outside.mkdir()
    (project.root / link).parent.mkdir(parents=True, exist_ok=True)
    (project.root / link).symlink_to(outside / Path(link).name if Path(link).suffix else outside)
    done = project.run("install", "--mcp", "--agents", "--pointer", "CLAUDE.md", status=1)
    assert "link" in done.stderr and not list(outside.iterdir()) and not project.files()


@posix_only
def test_a_user_install_follows_the_users_own_links_and_leaves_the_project_alone(project, home):
    (home / "dotfiles").mkdir()
    (home / ".claude").symlink_to(home / "dotfiles")
    (home / ".claude.json").write_text('{"numStartups": 3}')
    project.run("install", "--user", "--mcp")
    assert not project.files() and is_installed(project)
    assert "budmem" in json.loads((home / ".claude.json").read_text())["mcpServers"]
    project.run("uninstall", "--user")
    assert not list((home / ".claude").iterdir())
    assert json.loads((home / ".claude.json").read_text()) == {"numStartups": 3}


def test_from_a_worktree_local_settings_go_to_the_main_checkout(project, tmp_path):
    project.git("commit", "-q", "--allow-empty", "-m", "Start")
    project.git("worktree", "add", "-q", tmp_path / "second")
    put((tmp_path / "second").resolve())
    assert list(project.files()) == [LOCAL] and (tmp_path / "second" / SHARED).exists()


def test_the_plugin_counts_as_installed_unless_the_project_switches_it_off(
    project, home, monkeypatch
):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home))
    (home / "settings.json").write_text('{"enabledPlugins": {"budmem@budmem": true}}')
    assert is_installed(project)
    project.write(LOCAL, '{"enabledPlugins": {"budmem@budmem": false}}')
    assert not is_installed(project)


@pytest.mark.parametrize(
    "text", ["# Rules\n", "# Rules", "# Rules\r\n\r\n- One\r\n", "\ufeff# Rules\n\n\n"]
)
def test_the_pointer_comes_and_goes_without_changing_another_byte(project, text):
    project.write("CLAUDE.md", text)
    for _ in range(2):
        file_edits.apply([install.pointer(project.root, "CLAUDE.md", project.root / "notes")])
    assert (
        project.read("CLAUDE.md").startswith(text)
        and project.read("CLAUDE.md").count("`notes/MEMORY.md`") == 1
    )
    install.uninstall(InstallScope(project.root))
    assert project.read("CLAUDE.md") == text


@posix_only
def test_the_pointer_is_offered_and_never_written_unasked(project):
    project.write("MEMORY.md", "- A rule\n")
    project.write("AGENTS.md", "# Rules\n")
    assert (
        "--pointer AGENTS.md" in project.run("install").stderr
        and project.read("AGENTS.md") == "# Rules\n"
    )
    project.at_terminal("install", answers=["y"])
    assert (
        "MEMORY.md" in project.read("AGENTS.md")
        and "--pointer" not in project.run("install").stderr
    )


def test_the_plugin_has_the_packages_version_and_hooks():
    folder = REPOSITORY / ".claude-plugin"
    assert json.loads((folder / "hooks.json").read_text()) == claude.HOOK_TABLE
    assert json.loads((folder / "plugin.json").read_text())["version"] == budmem.__version__
