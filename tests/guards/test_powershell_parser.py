"""PowerShell and cmd are read by their own rules, with Windows' spellings."""

import os
from types import SimpleNamespace

import pytest

from budmem.guards import path_patterns, shell_walker
from tests.guards.test_options import matched

RUNS_IT = [
    "Git push --force",
    "& git push --force",
    r'& "C:\Program Files\Git\cmd\git.exe" push -f',
    "$x = git push --force",
    "$x=git push --force 2>&1",
    "git add .; if ($?) { git push --force }",
    "if ($a -eq 1) { ls } elseif ($b) { ls } else { git push --force }",
    r"cd C:\proj\; git push --force",
    "git fetch && git push --force || exit 1",
    "git push `\r\n  --force # now\r\n",
    "git -c a=b push --repo=origin --force -- main",
    "npm i @types/node; git log --format=%H; git push --force",
    "try { git push --force } catch {}",
    "foreach ($remote in $all) { git push $remote --force }",
    "$all | ForEach-Object { git push $_ --force }",
    "$h = @{ a = 'b'; c = 1 }; git push --force",
    'Write-Host "done: $(git push --force)"',
    "Write-Host (git push --force)",
    "git push --force &",
    "iex 'git push --force'",
    'cmd /c "cd /d web && git push --force"',
    "bash -c 'git push --force'",
    "@'\nit's prose\n'@ | Out-Null; git push --force",
    "git stash show stash@{0}; git rev-parse HEAD^{tree}; git push --force",
    "echo (ls).Count $a.Split(',')[0]; git push --force",
    "ls | select Name,@{n='a';e={$_.b}}; git push --force",
    "$x = $a ?? 'b'; $y ??= $x ? 1 : 2; git push --force",
    "switch ($a) { 'x' { git push --force } default { 1 } }",
    "a || $(git push --force)-x",
    "$all.ForEach({ git push --force })",
    "git status\n  | Out-String; git push --force",
    """echo "$("it's" + (1))"; git push --force""",
    "make; if ($LASTEXITCODE -ne 0) { echo no; git push --force }",
]
DOES_NOT = [
    "echo a,\n  git push --force",
    "gh pr create --body @'\nWe don't run `git push --force`;\ngit push --force\n"
    "$(git push --force)\n'@",
    'gh pr create --body @"\nNever "that":\ngit push --force\n"@',
    "git commit -m 'it''s; git push --force'",
    'git commit --message="a; git push --force"',
    'echo "a `"; git push --force `$(git push --force)"',
    "echo a`; git push --force",
    "'git push --force'",
    "# git push --force",
    "<#\ngit push --force\n#>",
    "git push --force-with-lease=main",
    'cmd /c echo "a & git push --force"',
    'cmd /c "echo a ^& git push --force"',
    'cmd /c "rem a & git push --force"',
]


@pytest.mark.parametrize("line", RUNS_IT + DOES_NOT)
def test_a_guard_fires_where_powershell_would_run_the_command(line):
    assert matched("git push --force", line, "powershell") == (line in RUNS_IT)


@pytest.mark.parametrize(
    ("pattern", "matching", "other"),
    [
        ("npm publish", "NPM.cmd publish", "npm.cmd Publisher"),
        ("scripts/deploy.ps1", r".\Scripts\deploy.ps1 -Now", r"cat .\scripts\deploy.ps1"),
        (
            r".\scripts\deploy.ps1",
            "pwsh -NoProfile -ep Bypass -File scripts/deploy.ps1 -c",
            "other/deploy.ps1",
        ),
        ("Remove-Item -Recurse -Force", "rm gen -r -fo", "Remove-Item -Force -Recurse:$false gen"),
        ("Remove-Item gen/*", r"del -Force .\Gen\a.py", r"del src\a.py"),
        ("rm -r", "Remove-Item -Recurse gen", "rm -Force gen"),
    ],
)
def test_programs_and_parameters_are_spelt_as_on_windows(pattern, matching, other):
    assert matched(pattern, matching, "powershell") and not matched(pattern, other, "powershell")


@pytest.mark.parametrize(
    "line",
    [
        "pwsh -NoProfile -Command 'if ($?) { Git push --force }'",
        "powershell.exe -ExecutionPolicy Bypass -c git push --force",
        "pwsh -Command - <<'EOF'\n& git push -f\nEOF",
        "cmd //c 'git.exe push --force'",
    ],
)
def test_another_shell_within_a_bash_line_counts(line):
    assert matched("git push --force", line)


@pytest.mark.parametrize(
    ("line", "denied"),
    [
        (r"echo x > gen\a.py", True),
        (r'"x" >>gen\a.py', True),
        ("'breakpoint()' > a.py 2>&1", True),
        ("Set-Content gen/a.py x", True),
        (r"ls | Out-File -Encoding utf8 -FilePath .\gen\a.py", True),
        ("Push-Location gen | Out-Null; Add-Content -Value x -Path a.py", True),
        (r'cmd /c "echo x> gen\a.py"', True),
        ("@'\nbreakpoint()\n'@ | Set-Content a.py", True),
        ('Set-Content -Force a.py "x`nbreakpoint()"', True),
        ("Set-Content a.py gen/a.py", False),
        (r"Get-Content gen\a.py 2>$null > b.py", False),
        ("Set-Content gen/a.py x -WhatIf", False),
        ("echo 'x > gen/a.py'", False),
    ],
)
def test_the_hook_sees_what_powershell_writes(agent, line, denied):
    agent.save(edit="gen/**", texts="^breakpoint")
    assert bool(agent.calls("PowerShell", command=line)) == denied


@pytest.mark.parametrize(
    "line",
    ["git push (", "a &&\n {b", "(" * 5000 + "a" + ")" * 5000],
    ids=["open", "open block", "deep"],
)
def test_what_cannot_be_parsed_is_said_to_be_unreadable(line):
    with pytest.raises(shell_walker.UnreadableError):
        shell_walker.read(line, "/", "powershell")


def test_the_hook_denies_ordinary_powershell(agent):
    agent.save(command=["git push * --force", "npm publish", "scripts/deploy.ps1"])
    for line in (*RUNS_IT[:8], "git.exe push --force", "npm.cmd publish", r".\scripts\deploy.ps1"):
        assert agent.calls("PowerShell", command=line), line


@pytest.mark.parametrize(
    ("system", "spelt"), [("nt", "c:/proj/gen/a.py"), ("posix", "/c/proj/gen/a.py")]
)
def test_git_bash_names_a_drive_only_on_windows(monkeypatch, system, spelt):
    monkeypatch.setattr(path_patterns, "os", SimpleNamespace(name=system, path=os.path))
    assert path_patterns.native("/c/proj/gen/a.py") == spelt
    assert path_patterns.native("/code/gen/a.py") == "/code/gen/a.py"
