"""A `Forbid command` fires where a shell would run the command, and nowhere else."""

import subprocess

import pytest

from tests.guards.calls import ID, RULE
from tests.support import Project, posix_only

RUNS_IT = [
    "pip install x",
    "pip  install",
    "true && pip install x",
    "false || pip install x",
    "true; pip install x",
    "true\npip install x",
    "true\r\npip install\r\n",
    "echo y | pip install x | cat",
    "for name in a b; do pip install $name; done",
    "echo a | while read name; do pip install $name; done",
    "if ! pip install x; then true; fi",
    "case a in a) pip install x;; esac",
    "(pip install x)",
    "{ pip install x; } 2>&1",
    "pip install x & wait",
    "echo $(pip install x)",
    'echo "done: `pip install x`"',
    "OUT=$(pip install x)",
    'export OUT="$(pip install x)"',
    "cat <(pip install x)",
    "cat <<EOF\n$(pip install x)\nEOF",
    "cat <<EOF && pip install x\ntext\nEOF",
    "cat <<EOF; pip install x\ntext\nEOF",
    "for a in 1; do cat <<'EOF' >/dev/null; done; pip install x\nit's\nEOF\ntrue",
    "cat <<EOF | pip install -r -\ntext\nEOF",
    "sh -c 'pip install x'",
    "bash -euo pipefail -c \"true && sh -c 'pip install x'\"",
    "bash <<'EOF'\npip install x\nEOF",
    "bash <<< 'pip install x'",
    "echo 'pip install x' | bash",
    "eval 'pip install x'",
    "env pip install x",
    "env -u A B=1 pip install x",
    "A=1 B='two words' pip install x",
    "command pip install x",
    "time nice -n 5 timeout -k 1 60 pip install x",
    "echo x | xargs -n 1 pip install",
    "bin/pip install x",
    '"$PWD/bin/pip" install x',
    "'pip' \"install\" x",
    "true\n\\pip install x",
    "pip \\\n  install x",
    "pip >/dev/null install x",
    "true | true | true\npip install x > log",
    "setup() { pip install x; }; setup",
]
DOES_NOT = [
    "uv pip install x",
    "echo pip install x",
    "echo 'a; pip install x'",
    'echo "a && pip install x"',
    "echo '$(pip install x)'",
    'echo "\\$(pip install x)"',
    "echo a \\\n pip install x",
    "echo a\\; pip install x",
    "rg 'pip install' .",
    "# pip install x",
    "true # ; pip install x",
    "pip list",
    "pip installed",
    "pipx install x",
    "bin/pip-tools/run install",
    "command -v pip install",
    "TOOL=bin/pip install --version",
    "NAMES=(pip install)",
    "for word in pip install; do true; done",
    "[[ pip == install ]]",
    "sh -c 'echo pip install x'",
    "sh -c 'true' pip install",
    "bash -n -c 'pip install x'",
    "cat <<EOF\npip install x\nEOF",
    "cat <<EOF; true\npip install x\nEOF",
    "cat <<'EOF'\n$(pip install x) `pip install x`\nEOF",
    "cat <<-EOF\n\tpip install x\n\tEOF",
    "cat <<EOF\n  EOF\npip install x\nEOF",
    "cat <<EOF\nEOF is the end\npip install x\nEOF",
    "cat <<A <<B\na\nA\npip install x\nB",
    "git commit -m \"$(cat <<'EOF'\nDon't (ever) run\npip install x\nEOF\n)\"",
    "cat - <<< 'pip install x'",
    "pip install 'x",
]


@pytest.mark.parametrize("command", RUNS_IT + DOES_NOT)
def test_a_guard_fires_where_the_command_would_run(agent, command):
    assert bool(agent.save(command="pip install").runs(command)) == (command in RUNS_IT)


@posix_only
def test_bash_agrees_with_those_cases(tmp_path):
    (tmp_path / "bin").mkdir()
    for name in ("pip", "uv", "pipx", "rg", "git"):
        (tmp_path / "bin" / name).write_text(
            f'#!/bin/sh\n[ "{name} $1" != "pip install" ] || touch "{tmp_path}/ran"\n'
        )
        (tmp_path / "bin" / name).chmod(0o755)
    for command in RUNS_IT + DOES_NOT:
        (tmp_path / "ran").unlink(missing_ok=True)
        script, env = command.replace("\r", ""), {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}
        subprocess.run(
            ["bash", "-c", script], cwd=tmp_path, env=env, input=b"", capture_output=True
        )
        assert (tmp_path / "ran").exists() == (command in RUNS_IT), command


@pytest.mark.parametrize(
    ("pattern", "denied", "passed"),
    [
        ("pip install", "sudo -E -u root /usr/bin/pip.exe install x", "sudo -l pip install"),
        ("git push --force", "git push --force origin", "git push --force-with-lease"),
        ("git push * --force", "git push --force", "git push origin --force-with-lease"),
        ("bun run src/cli.ts", "bun run ./src/cli.ts tasks", "bun run ../src/cli.ts"),
        ("bun run ./src/cli.ts", "bun run src/cli.ts tasks", "bun run web/src/cli.ts"),
        ("python scripts/*.py", "python ./scripts/seed.py", "python ./seed.py"),
        ("npm install lodash", "npm install lodash", "npm install ./lodash"),
        ("rm -rf ./*", "rm -rf ./*", "rm -rf build"),
        ("git push * --force", "git push origin main --force", "git push origin; echo --force"),
        ("git * commit * -n", "git -C web commit -m x -n", "git commit -m 'use -n'"),
        ("python* -m pip", "python3.12 -m pip list", "/opt/python/bin/run -m pip"),
        ("helm * --set=a?[1]*", "helm up --set=a?[1]=2", "helm up --set=ab1"),
        ("./scripts/deploy.sh", "bash scripts/deploy.sh", "cat scripts/deploy.sh"),
        ("export RMW=*", "export RMW='fast' && make", "echo export RMW=fast"),
        (["npm i", "!npm * --dry-run"], "npm i --dry-run; npm i", "npm i x --dry-run"),
        ("sudo", "A=1 sudo ls", "man sudo"),
        ("HUSKY=0 git commit", "A=1 HUSKY=0 git commit", "HUSKY=1 git commit"),
        ("psql * 'DROP TABLE *'", 'psql -c "DROP TABLE users"', "psql DROP TABLE users"),
    ],
)
def test_a_pattern_is_the_first_words_of_a_command(agent, pattern, denied, passed):
    agent.save(command=pattern)
    assert agent.runs(denied) and not agent.runs(passed)


@pytest.mark.parametrize(
    ("cwd", "command", "denied"),
    [
        ("web", "npm ci", True),
        ("web/src", "npm ci", True),
        (".", "npm ci", False),
        ("web/legacy", "npm ci", False),
        (".", "cd web && npm ci", True),
        (".", "cd 'web' || exit 1\ncd src; npm ci", True),
        (".", "pushd web >/dev/null && npm ci", True),
        (".", "sh -c 'cd web; npm ci'", True),
        (".", "env -C web npm ci", True),
        (".", "npm --prefix web ci", True),
        ("web", "npm --prefix ../docs ci", False),
        (".", "cd web && ls 2>&1 | cat; npm ci", True),
        (".", "true | true | true\ncd web\nnpm ci > log", True),
        (".", "cd link && npm ci", True),
        ("web", "(cd ..); npm ci", True),
        ("web", "cd .. && cd - && npm ci", True),
        ("web", "cd ../docs && npm ci", False),
        ("web", "cd /tmp && npm ci", False),
        ("web", 'cd "$OTHER" && npm ci', False),
        (".", "(cd web && ls); npm ci", False),
        (".", "cd web | cat; npm ci", False),
        (".", "cd web & npm ci", False),
        (".", "sh -c 'cd web'; npm ci", False),
        (".", "pushd web; popd; npm ci", False),
        (".", "npm ci && cd web", False),
        (".", "if true; then cd web; else npm ci; fi", False),
        (".", "go() { cd web; }; npm ci", False),
    ],
)
@pytest.mark.parametrize("glob", ["web/**", "web"])
@posix_only
def test_forbid_in_limits_a_command_to_the_folder_that_it_would_run_in(
    agent, glob, cwd, command, denied
):
    for folder in ("web/src", "web/legacy", "docs"):
        (agent.project.root / folder).mkdir(parents=True)
    (agent.project.root / "link").symlink_to("web")
    assert (
        bool(agent.save(command="npm ci", within=[glob, "!web/legacy/"]).runs(command, cwd))
        == denied
    )


def test_a_projects_guard_does_not_follow_the_agent_into_another_repository(agent, tmp_path):
    Project.create(tmp_path / "other")
    agent.save(command="yarn")
    assert agent.runs("cd .. && yarn") and not agent.runs("cd ../other && yarn")


def test_the_reason_gives_the_rule_its_id_what_matched_and_who_can_lift_it(agent):
    reason = agent.save(command="pip install").runs("ls && pip install httpx")
    assert f"Rule {ID}: {RULE}" in reason
    assert "`pip install httpx` matches Forbid command `pip install`" in reason
    assert "Only the user can lift" in reason and f"`budmem allow {ID}`" in reason
