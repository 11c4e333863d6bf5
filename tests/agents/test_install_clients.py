"""`install --client`, for the clients other than Claude Code."""

import json
import tomllib

import pytest

from budmem.agents.clients import NAMES
from budmem.text import jsonc
from tests.support import posix_only

pytestmark = pytest.mark.usefixtures("no_model")

EVERY = [word for name in NAMES for word in ("--client", name)]
SKILL = ".agents/skills/budmem/SKILL.md"
THEIRS = {
    ".codex/config.toml": '# Ours\nmcp_servers.a.command = "a"  # first\n\n# About b\n[b]\nx = 1',
    ".codex/hooks.json": (
        '{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}'
    ),
    ".gemini/settings.json": '{\r\n\t// Ours\r\n\t"ui": {"theme": "x"} /* last */\r\n}\r\n',
    ".cursor/hooks.json": (
        '{\n  "version": 1,\n  "hooks": {\n    "stop": [{ "command": "true" }]\n  }\n}\n'
    ),
    ".vscode/mcp.json": '{\n  "servers": {\n    // "old": {},\n    "a": {},\n  },\n}\n',
    "opencode.jsonc": '// Ours\n{\n    "theme": "https://example.com/a",\n}\n',
}
EMPTY = {
    ".codex/config.toml": "",
    ".codex/hooks.json": '{"hooks": {"Stop": []}}',
    ".gemini/settings.json": "{ }\n",
    ".cursor/hooks.json": '{"version": 1, "hooks": {}}',
    ".claude/settings.json": '{"permissions": {"allow": [], "deny": []}}',
    ".mcp.json": '{\n  "mcpServers": {\n  }\n}\n',
    "opencode.json": '{"$schema": "https://opencode.ai/config.json"}',
}


def checks(project):
    return {check["name"]: check for check in project.json("doctor", status=None)["checks"]}


@pytest.mark.parametrize(("files", "is_committed"), [({}, False), (THEIRS, False), (EMPTY, True)])
def test_install_is_safe_to_repeat_and_uninstall_gives_every_byte_back(
    project, files, is_committed
):
    for name, text in files.items():
        project.write(name, text)
    if is_committed:
        project.commit()
    before, folders = project.files(), sorted(project.root.iterdir())
    project.run("install", "--mcp", *EVERY)
    assert project.json("install", "--mcp", *EVERY)["changed"] == []
    for name, text in files.items():
        assert "budmem" in project.read(name) and jsonc.comments(
            project.read(name)
        ) == jsonc.comments(text)
    assert tomllib.loads(project.read(".codex/config.toml"))["mcp_servers"]["budmem"]["args"] == [
        "mcp"
    ]
    project.run("uninstall")
    assert project.files() == before and sorted(project.root.iterdir()) == folders


def test_a_user_install_follows_each_clients_home_and_leaves_nothing_behind(
    project, home, monkeypatch
):
    for name in ("CODEX_HOME", "COPILOT_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.setenv(name, str(home / name))
    before = {path for path in home.rglob("*") if path.is_file()}
    changed = project.json("install", "--user", "--mcp", *EVERY)["changed"]
    expected = (
        "CODEX_HOME/hooks.json",
        "COPILOT_HOME/mcp-config.json",
        "GEMINI_CLI_HOME/.gemini/settings.json",
        SKILL,
    )
    assert {(home / name).as_posix() for name in expected} <= set(changed) and not project.files()
    project.run("uninstall", "--user")
    assert {path for path in home.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".codex/config.toml", "[broken"),
        (".codex/config.toml", "mcp_servers = {a = {}}"),
        (".codex/hooks.json", "{ // Codex cannot read this\n}"),
        (".gemini/settings.json", '{"hooks": {"BeforeTool": {}}}'),
        (".cursor/mcp.json", "{"),
        (".opencode/plugins/budmem.js", "// somebody else's"),
    ],
)
def test_a_file_that_cannot_be_changed_is_named_and_stops_only_an_install(project, name, text):
    project.write(name, text)
    assert name in project.run("install", "--mcp", *EVERY, status=1).stderr
    project.run("install")
    project.run("uninstall")
    assert project.files() == {name: text.encode()}


@posix_only
@pytest.mark.parametrize(
    "link", [".codex", ".gemini", ".github", ".cursor", ".opencode", ".vscode"]
)
def test_nothing_is_written_through_a_link_that_leaves_the_repository(project, tmp_path, link):
    (tmp_path / "outside").mkdir()
    (project.root / link).symlink_to(tmp_path / "outside")
    assert "link" in project.run("install", "--mcp", *EVERY, status=1).stderr
    assert not project.files() and not list((tmp_path / "outside").iterdir())


def test_uninstalling_one_client_keeps_what_another_needs(project):
    project.run(
        "install", "--mcp", "--client", "claude", "--client", "copilot", "--client", "codex"
    )
    project.run("uninstall", "--client", "copilot")
    assert {SKILL, ".mcp.json"} <= set(project.files()) and not (project.root / ".github").exists()
    project.run("uninstall", "--client", "claude", "--client", "codex")
    assert not project.files()


def test_plain_install_mentions_the_clients_that_it_sees(project):
    project.write("GEMINI.md", "")
    project.write(".cursor/rules/a.mdc", "")
    assert "`budmem install --client gemini --client cursor`" in project.run("install").stderr
    assert not (project.root / ".gemini").exists() and checks(project)["cursor"]["fix"].endswith(
        "--client cursor"
    )
    project.run("install", "--client", "cursor", "--user")
    assert "`budmem install --client gemini`" in project.run("install").stderr


def test_install_and_doctor_say_what_is_left_to_do(project, home):
    said = project.run("install", *EVERY).stderr
    assert "/hooks" in said and "Gemini CLI runs hooks only in" in said and "Copilot runs" in said
    assert [checks(project)[name]["status"] for name in NAMES[1:]] == [
        "note",
        "note",
        "note",
        "ok",
        "ok",
    ]
    (home / ".gemini").mkdir()
    (home / ".gemini/trustedFolders.json").write_text(
        json.dumps({str(project.root / "a"): "TRUST_PARENT"})
    )
    project.write(
        ".cursor/hooks.json", project.read(".cursor/hooks.json").replace("preToolUse", "other")
    )
    project.write(".codex/hooks.json", project.read(".codex/hooks.json") + "}")
    found = checks(project)
    assert [found[name]["status"] for name in NAMES[1:]] == ["failed", "ok", "note", "note", "ok"]
    assert (
        "hooks.json" in found["codex"]["message"]
        and found["cursor"]["fix"] == "budmem install --client cursor"
    )
