"""A pattern means its words, however a command spells and orders its options."""

import pytest

from budmem.guards import command_patterns, judge_call, shell_walker

# A pattern, or a field of several; the lines that it matches; and those that it does not.
CASES = [
    (
        "git reset --hard",
        [
            "git reset HEAD~1 --hard",
            "git reset -q --hard",
            "git -C . --no-pager -c a=b reset --hard",
            "git --git-dir=.git --work-tree . reset --hard",
            'git reset "--hard"',
            "rtk proxy git reset --hard",
        ],
        [
            "git reset --soft HEAD~1",
            "git reset -- --hard",
            "git -C reset log --hard",
            "git --no-pager grep reset --hard",
            "git commit -m 'git reset --hard'",
        ],
    ),
    (
        "git push --force",
        [
            "git -C x -c a=b push origin main --force",
            "git push -f",
            "git push -uf origin main",
            "git push origin +main",
            "git push --force-with-lease --force",
        ],
        [
            "git push --force-with-lease",
            "git push --force-with-lease=main --force-if-includes",
            "git push --follow-tags",
            "git push -ofix",
            "git push -o +1",
            "git --no-pager stash push -f",
            "git push && rm -f x",
        ],
    ),
    ("git push --force-with-lease", ["git push --force-with-lease=main:abc"], ["git push -f"]),
    (
        'gh pr create --body "*Test plan*"',
        ["gh pr create --title x --body 'A Test plan'", "gh pr create --body='Test plan: none'"],
        ["gh pr create --title 'Test plan' --body x", "gh pr create --body x --title 'Test plan'"],
    ),
    ("git push --force*", ["git push origin --force-with-lease"], ["git push --follow-tags"]),
    (
        "git commit --no-verify",
        ["git commit -m x --no-verify", "git commit -anm x", "git commit --amend -n"],
        ["git commit -m '--no-verify'", "git commit -m -n", "git commit -mnote", "git commit -uno"],
    ),
    ("git --no-verify", ["git push --no-verify", "git commit -n"], ["git push -n"]),
    ("git switch -c", ["git switch --create a"], ["git -c a=b switch main"]),
    ("git -c core.hooksPath=*", ["git -c core.hooksPath=/dev/null commit"], ["git -c a=b commit"]),
    ("git checkout -- .", ["git checkout -q -- ."], ["git checkout main", "git checkout -- a"]),
    (
        "rm -rf",
        ["rm -fr a", "rm -r -f a", "rm a -Rvf", "rm --force --recursive a"],
        ["rm -r a", "rm -r -- -f"],
    ),
    ("rm -rf /", ["rm -fr -- /", "rm / -r -f"], ["rm -rf /tmp/a"]),
    ("find -delete", ["find . -name a -delete"], ["find . -depth -ls", "find . -name '-delete'"]),
    ("find -d", ["find . -d"], ["find . -depth"]),
    (
        "sed -i",
        ["sed -Ei.bak s/a/b/ f", "sed -e p --in-place=.b f"],
        ["sed -e's/i/j/' f", "sed -n /-i/p f"],
    ),
    (
        "tool -f",
        ["tool run -xf", "tool -f=1"],
        ["tool -force", "tool --note '-f'", "tool '-f is bad'"],
    ),
    (
        "deploy --env=prod",
        ["deploy web --env prod"],
        ["deploy --env=production", "deploy --env dev prod"],
    ),
    ("deploy --env prod", ["deploy web --env=prod"], ["deploy --env dev"]),
    (
        "helm upgrade --force",
        ["helm -n a upgrade b --force=true"],
        ["helm upgrade b --force=false"],
    ),
    (
        "kubectl delete -n prod",
        ["kubectl --namespace=prod delete pod a"],
        ["kubectl delete -n dev prod"],
    ),
    ("kubectl edit", ["kubectl -n prod edit a"], ["kubectl -n edit get pods"]),
    (
        "npm install",
        ["npm --prefix web -s install"],
        ["npm -s run install", "npm --prefix install ls"],
    ),
    ("pnpm add moment", ["pnpm --filter web add -D moment"], ["pnpm --filter moment add a"]),
    (
        "docker compose down -v",
        ["docker compose -f a.yml down -v"],
        ["docker compose -f a.yml down"],
    ),
    (
        "python -m black",
        ["python -u -m black .", "python -mblack"],
        ["python -m pytest black", "python a.py -m black"],
    ),
    ("sudo -i", ["sudo -u root -i"], ["sudo sed -i p f"]),
    ("sudo rm -rf", ["sudo -H rm -fr a"], ["sudo rm -r a"]),
    ("npm test -- -u", ["npm test -- -u"], ["npm test -u"]),
    (
        ["npm publish", "!npm publish --dry-run"],
        ["npm publish --dry-run=false", "npm publish --tag '--dry-run'"],
        ["npm publish --tag next --dry-run", "npm --dry-run publish"],
    ),
    (["npm run deploy", "!* --dry-run"], ["npm run deploy"], ["npm run deploy -- --dry-run"]),
]


def matched(patterns, line, dialect="posix"):
    """Whether a line matches. The quick test of its text must never rule out one that does."""
    patterns = [patterns] if isinstance(patterns, str) else patterns
    run = shell_walker.read(line, "/", dialect).commands
    found = {command_patterns.first_match(patterns, command) for command in run} - {None}
    assert all(map(judge_call.ShellLine(line).may_match, found))
    return bool(found)


@pytest.mark.parametrize(
    ("patterns", "matching", "others"), CASES, ids=[str(case[0]) for case in CASES]
)
def test_options_match_in_any_position_and_spelling(patterns, matching, others):
    assert [line for line in matching + others if matched(patterns, line)] == matching


@pytest.mark.parametrize(
    ("pattern", "line"),
    [
        ("git push --force", "git push -u origin main"),
        ("rm -rf", "terraform fmt -rf"),
        ("rm -rf", "rm -r a"),
    ],
)
def test_a_near_miss_is_ruled_out_without_the_parser(pattern, line):
    assert not judge_call.ShellLine(line).may_match(pattern)


@pytest.mark.parametrize(
    ("command", "denied"),
    [
        ("uv run pip install x", True),
        ("uv run --frozen pip install x", True),
        ("uv --directory api run pip install x", True),
        ("doppler run -p shop -- sudo pip install x", True),
        ("mise exec node@22 -- pip install x", True),
        ("uv pip install x", False),
        ("uv run echo pip install x", False),
        ("mise exec pip install", False),
    ],
)
def test_a_setting_names_further_wrappers(agent, command, denied):
    assert not agent.save(command="pip install").runs(command)
    agent.project.write("budmem.toml", 'wrappers = ["uv run", "doppler run", "mise exec --"]')
    assert bool(agent.runs(command)) == denied


def test_a_wrapper_cannot_block_the_lifting_of_a_guard(agent):
    agent.save(command="allow").project.write("budmem.toml", 'wrappers = ["budmem"]')
    assert agent.runs("allow x") and not agent.runs("budmem allow x")
