"""Stores within stores, and shared ones."""

import json
import shutil
import subprocess
import time

import pytest

from budmem import Memory
from budmem.agents.hooks import respond
from tests.agents.events import Session
from tests.support import Project, log_entry, posix_only

WEB, API = "packages/web", "packages/api"
KEY = "ghp_" + "u874W2aMpTAIHJZ8vX3yhEVGlRu2kKx9i2zx"
PNPM = "- Use pnpm for installs <!-- id:rootpnpm; Forbid command: `yarn` -->\n"
ORG = (
    "- Never commit to main <!-- id:orgrules; Forbid command: `git push * main`; Forbid edit: "
    "`LICENSE` -->\n"
)


@pytest.fixture(autouse=True)
def monorepo(project, no_model):
    project.run("init")
    project.write("MEMORY.md", PNPM)
    project.write(
        f"{WEB}/MEMORY.md",
        "- Style with tokens <!-- id:webstyle; Forbid text: `#[0-9a-f]{6}` -->\n",
    )
    project.write(
        f"{API}/MEMORY.md",
        "- Add packages with uv <!-- id:apiaddsuv; Forbid command: `pip install` -->\n",
    )
    project.commit()


def denial(project, cwd=".", command=None, file=None, text=""):
    tool = (
        {"command": command}
        if command
        else {"file_path": str(project.root / file), "content": text}
    )
    more = {
        "tool_name": "Bash" if command else "Write",
        "tool_input": tool,
        "cwd": str(project.root / cwd),
    }
    reply = respond(Session(project).payload("PreToolUse", **more).encode(), ["hook"], time.time())
    return json.loads(reply)["hookSpecificOutput"]["permissionDecisionReason"] if reply else ""


def hits(project, words, cwd="."):
    return [
        (hit["id"], hit["origin"], hit["store"])
        for hit in project.json("search", words, cwd=cwd)["hits"]
    ]


def everything_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


class TestNested:
    def test_a_store_sees_those_above_it_labelled_and_the_nearest_first(self, project):
        project.write("packages/MEMORY.md", "- Cache installs <!-- id:midcache -->\n")
        project.write(f"{WEB}/MEMORY.md", "- Installs are frozen <!-- id:webfrozen -->\n")
        expected = [
            ("webfrozen", "project", ""),
            ("midcache", "inherited", ".."),
            ("rootpnpm", "inherited", "../.."),
        ]
        assert hits(project, "installs", WEB) == expected
        assert (
            "../../MEMORY.md:1  rootpnpm  [inherited]"
            in project.run("search", "pnpm", cwd=WEB).stdout
        )
        told = Session(project).send("SessionStart", source="startup", cwd=str(project.root / WEB))
        assert (
            told.index("webfrozen")
            < told.index("midcache")
            < told.index("## ../../MEMORY.md (inherited)")
        )
        assert "rootpnpm" in project.run("add", "Use yarn for installs", cwd=WEB, status=3).stdout
        assert "Inherited rule rootpnpm" in denial(project, WEB, "yarn add x")
        assert hits(project, "installs") == [("rootpnpm", "project", "")]

    def test_inheriting_can_be_switched_off(self, project):
        project.write(f"{WEB}/budmem.toml", "inherit = false\n")
        assert (hits(project, "pnpm", WEB), denial(project, WEB, "yarn add x")) == ([], "")
        assert not denial(project, ".", f"cd {WEB} && yarn") and denial(
            project, WEB, "cd ../.. && yarn"
        )
        assert [each["id"] for each in project.json("guards", cwd=WEB)["guards"]] == ["webstyle"]

    def test_rule_files_count_once_and_not_those_of_another_package(self, project):
        for folder, tool in ((".", "eslint"), (WEB, "stylelint"), (API, "ruff")):
            project.write(f"{folder}/AGENTS.md", f"- Lint with {tool}\n")
        project.run("status")
        paths = sorted(hit["path"] for hit in project.json("search", "lint", cwd=WEB)["hits"])
        assert paths == ["../../AGENTS.md", "AGENTS.md"]

    def test_a_package_overrides_a_rule_for_itself_alone(self, project):
        override = ("add", "Use yarn for installs", "--supersedes", "rootpnpm")
        assert "budmem allow rootpnpm" in project.run(*override, cwd=WEB, status=3).stderr
        project.run("allow", "rootpnpm", cwd=WEB)
        new = project.json(*override, cwd=WEB)["entry"]["id"]
        project.run("allow", "rootpnpm", "--end")
        assert project.read("MEMORY.md") == PNPM
        assert [each[0] for each in hits(project, "installs", WEB)] == [new]
        assert "pnpm" not in project.run("context", cwd=WEB).stdout
        assert not denial(project, WEB, "yarn add x") and not denial(
            project, ".", f"cd {WEB} && yarn add x"
        )
        assert (
            denial(project, ".", "yarn add x")
            and denial(project, API, "yarn")
            and denial(project, WEB, "cd ..; yarn")
        )
        assert [each["id"] for each in project.json("guards", cwd=WEB)["guards"]] == ["webstyle"]
        project.run("check")
        project.run("forget", new, "--yes", cwd=WEB)
        assert denial(project, WEB, "yarn add x")

    def test_an_agent_at_the_root_gets_a_packages_notes_once_for_its_files(self, project):
        session = Session(project)
        assert "webstyle" not in session.start() + session.touch("README.md") + session.touch(
            f"{API}/app.py"
        )
        assert (
            f"## {WEB}/MEMORY.md" in (told := session.touch(f"{WEB}/src/app.ts"))
            and "webstyle" in told
        )
        assert session.touch(f"{WEB}/src/other.ts") == ""
        session.start("compact")
        assert "webstyle" in session.touch(f"{WEB}/src/other.ts")
        assert "webstyle" in project.run("context", "--file", f"{WEB}/src/app.ts").stdout

    def test_a_packages_guards_hold_in_it_wherever_the_agent_started(self, project):
        for cwd in (".", API):
            assert "Package rule webstyle" in denial(
                project, cwd, file=f"{WEB}/a.css", text="#ff0000"
            )
            assert not denial(project, cwd, file="docs/a.css", text="#ff0000")
        assert denial(project, ".", "cd packages && cd api && pip install x")
        assert denial(project, ".", f"echo '#ff0000' > {WEB}/new/deep/a.css")
        assert not denial(project, ".", f"ls {API} && pip install x")
        project.run("allow", "apiaddsuv", cwd=WEB)
        assert not denial(project, ".", f"cd {API} && pip install x")

    def test_a_packages_id_works_at_the_root(self, project):
        assert f"{WEB}/MEMORY.md:1" in project.run("show", "webstyle").stdout
        project.run("enrich", "-", stdin="webstyle: change a colour\n")
        assert "change a colour" in project.read(f"{WEB}/MEMORY.md")

    @posix_only
    def test_the_roots_checks_cover_every_store(self, project):
        project.run("install", "--git-hook")
        project.commit()
        project.write(f"{WEB}/memory/notes.md", f"- The bot uses {KEY}\n")
        project.write(f"{WEB}/a.css", "a { color: #ff0000 }\n")
        project.git("add", "-A")
        for flags in ((), ("--staged",), ("--base", "HEAD")):
            report = project.json("check", *flags, status=1)
            assert [(each["kind"], each["path"]) for each in report["findings"]] == [
                ("secret", f"{WEB}/memory/notes.md")
            ]
            assert [each["path"] for each in report.get("breaches", ())] == [f"{WEB}/a.css"] * bool(
                flags
            )
        assert subprocess.run(
            ["git", "commit", "-qm", "Leak"], cwd=project.root, capture_output=True
        ).returncode
        project.run("check", "--allow", KEY)
        project.commit()

    def test_a_branch_may_not_contradict_what_its_package_inherits(self, project):
        project.write(f"{WEB}/memory/notes.md", "- Use yarn for installs\n")
        (finding,) = project.json("check", "--base", "HEAD", status=1)["findings"]
        assert (
            finding["path"] == f"{WEB}/memory/notes.md"
            and "rootpnpm at MEMORY.md:1" in finding["message"]
        )

    @pytest.mark.parametrize(
        "folder", ["packages/new", "packages/old/.claude/skills/budmem", "vendor/org"]
    )
    def test_a_staged_secret_is_found_in_any_store_even_one_that_has_left_the_disk(
        self, project, folder
    ):
        project.write("budmem.toml", 'include = ["vendor/org"]\n')
        file = project.write(f"{folder}/MEMORY.md", f"- The bot uses {KEY}\n")
        project.git("add", "-A")
        project.run("check", "--base", "HEAD", status=1)
        assert folder != "vendor/org" or [path.name for path in file.parent.iterdir()] == [
            "MEMORY.md"
        ]
        shutil.rmtree(file.parent)
        assert f"{folder}/MEMORY.md:1" in project.run("check", "--staged", status=1).stdout

    def test_a_branch_shows_the_guards_that_it_ends_by_an_override_or_with_a_package(self, project):
        project.write(
            f"{WEB}/memory/notes.md", log_entry("Use yarn for installs", supersedes="rootpnpm")
        )
        project.git("rm", "-rq", API)
        lost = [
            (each["change"], each["before"])
            for each in project.json("check", "--base", "HEAD")["guards"]
        ]
        assert lost == [
            ("removed", {"forbid_commands": [command]}) for command in ("pip install", "yarn")
        ]

    def test_an_import_is_asked_about_what_it_contradicts_above(self, project):
        project.write(f"{WEB}/notes.md", "- Use yarn for installs\n")
        assert "rootpnpm" in project.run("import", "notes.md", cwd=WEB, status=3).stdout
        project.run("import", "notes.md", "--supersede", cwd=WEB)
        assert project.read("MEMORY.md") == PNPM and not denial(project, WEB, "yarn")

    def test_an_excluded_or_hidden_folder_is_no_package(self, project):
        project.write("budmem.toml", 'exclude = ["fixtures"]\n')
        for folder in ("fixtures/a", ".claude/agent-memory/a"):
            project.write(f"{folder}/MEMORY.md", f"- {KEY}\n")
            assert Session(project).touch(f"{folder}/x.py") == ""
        project.run("check")

    @pytest.mark.parametrize(
        "command", [("init",), ("--store", "packages/new", "add", "Something else")]
    )
    def test_the_merge_driver_covers_every_store(self, project, command):
        project.write("packages/old/MEMORY.md", "")
        assert "lacks budmem's rules" in "".join(
            (done := project.run("status"), done.stdout, done.stderr)[1:]
        )
        project.run(*command)
        folder = "packages/old" if command == ("init",) else "packages/new"
        project.commit()
        for branch in ("one", "two"):
            project.git("checkout", "-qb", branch, "main")
            project.write(f"{folder}/memory/2026-01-05.md", log_entry(f"From branch {branch}"))
            project.commit()
        project.git("merge", "-q", "--no-edit", "one")
        with Memory(project.root / folder) as memory:
            assert {"From branch one", "From branch two"} <= {
                entry.text for entry in memory.entries()
            }

    def test_broken_settings_in_one_store_stop_no_other(self, project):
        project.write(f"{WEB}/budmem.toml", "inherit = \n")
        assert denial(project, ".", f"cd {WEB} && yarn") and denial(project, WEB, "yarn")
        assert WEB in project.run("guards").stderr.replace("\\", "/")
        assert "cannot be read as TOML" in project.run("check", status=1).stdout


class TestShared:
    @pytest.fixture(params=["folder", "submodule", "outside"])
    def org(self, request, project, tmp_path, home):
        if request.param == "folder":
            project.write("vendor/org/MEMORY.md", ORG)
        else:
            (source := Project.create(tmp_path / "org")).write("MEMORY.md", ORG)
            source.commit()
        if request.param == "outside":
            Project(home).write(
                "config/budmem/config.toml", f"include = [{json.dumps(source.root.as_posix())}]\n"
            )
            return source.root
        if request.param == "submodule":
            project.git(
                "-c",
                "protocol.file.allow=always",
                "submodule",
                "add",
                "-q",
                source.root,
                "vendor/org",
            )
        project.write("budmem.toml", 'include = ["vendor/org"]\n')
        return project.root / "vendor/org"

    def test_its_rules_and_guards_hold_labelled_in_every_package(self, project, org):
        for cwd in (".", WEB):
            assert [each[:2] for each in hits(project, "commit to main", cwd)] == [
                ("orgrules", "shared")
            ]
            assert "Shared rule orgrules" in denial(project, cwd, "git push origin main")
        assert denial(project, file="LICENSE")
        assert "(shared)\n- [orgrules]" in Session(project).start()
        assert "Already in" in project.run("add", "Never commit to main").stdout

    def test_nothing_is_written_there_and_a_command_says_where_to_go(self, project, org):
        before = everything_in(org)
        for command in (
            ("edit", "orgrules", "--tag", "git"),
            ("forget", "orgrules", "--yes"),
            ("promote", "orgrules"),
            ("add", "Not even hotfixes", "--merge", "orgrules"),
            ("add", "Commit to main", "--supersedes", "orgrules"),
            ("verify", "--confirm", "orgrules"),
        ):
            assert (
                "Make the change in the repository that it comes from"
                in project.run(*command, status=1).stderr
            )
        for command in (
            "init",
            "index --rebuild",
            "check --fix",
            "show orgrules",
            "allow orgrules",
            "search main",
        ):
            project.run(*command.split())
        Session(project).touch(org / "MEMORY.md")
        assert everything_in(org) == before

    @pytest.mark.parametrize("org", ["folder", "submodule"], indirect=True)
    def test_it_is_not_the_store_of_whoever_works_in_its_folder(self, project, org):
        before = everything_in(org)
        assert hits(project, "main", "vendor/org") == [("orgrules", "shared", "vendor/org")]
        assert everything_in(org) == before

    def test_the_root_leaves_alone_what_only_a_package_includes(self, project):
        file = project.write("rules/MEMORY.md", f"{ORG}\n```\n")
        project.write(f"{WEB}/budmem.toml", 'include = ["rules"]\n')
        before = everything_in(file.parent)
        project.run("init")
        project.run("check", "--fix", status=1)
        Session(project).touch(file)
        assert everything_in(file.parent) == before

    @pytest.mark.parametrize("spelling", ["../org", "{}", pytest.param("link", marks=posix_only)])
    def test_a_clone_cannot_include_what_is_outside_it(self, project, tmp_path, spelling):
        Project(tmp_path).write("org/MEMORY.md", ORG)
        if spelling == "link":
            (project.root / "link").symlink_to(tmp_path / "org")
        project.write(
            "budmem.toml",
            f"include = [{json.dumps(spelling.format((tmp_path / 'org').as_posix()))}]\n",
        )
        done = project.run("search", "commit to main")
        assert not done.stdout and "outside the repository" in done.stderr
        assert not denial(project, ".", "git push origin main")

    @pytest.mark.parametrize("is_there", [False, True])
    def test_a_missing_or_empty_folder_is_one_warning(self, project, is_there):
        project.write("budmem.toml", 'include = ["vendor/org"]\n')
        (project.root / "vendor" / ("org" * is_there)).mkdir(parents=True)
        advice = "git submodule update --init vendor/org"
        assert project.run("add", "Deploy on Mondays", cwd=WEB).stderr.count(advice) == 1
        (session := Session(project)).start()
        assert session.said.count(advice) == 1
