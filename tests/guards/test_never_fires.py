"""A guard that can never fire is refused, and a glob that means less than a link is noted."""

import pytest

from budmem import BudmemError
from tests.guards.calls import ID, RULE, guarded

pytestmark = pytest.mark.usefixtures("no_model")

IDLE = [
    ({"forbid_commands": "pip install", "forbid_in": "api/**/*.py"}, "runs in a folder"),
    (
        {"forbid_commands": "pip install", "forbid_texts": "print", "forbid_in": "*.{ts,tsx}"},
        "runs in a folder",
    ),
    ({"forbid_commands": "pip install", "forbid_in": "api/a.py"}, "runs in a folder"),
    ({"forbid_commands": ["pip install", "!pip"]}, "an exception covers all"),
    ({"forbid_commands": "`terraform destroy`"}, "starts as no command does"),
    ({"forbid_commands": "^git push"}, "starts as no command does"),
    ({"forbid_commands": "npm install, yarn add"}, "several patterns"),
    ({"forbid_edits": ["gen/**", "!gen"]}, "an exception covers all"),
    ({"forbid_edits": "uv.lock:12"}, "names a line"),
    ({"forbid_edits": "a.lock, b.lock"}, "several patterns"),
    ({"forbid_edits": r".*\.lock$"}, "regular expression"),
    ({"forbid_texts": "print", "forbid_in": ["api", "!api/**"]}, "an exception covers all"),
    ({"forbid_texts": "print", "forbid_in": "AGENTS.md"}, "never applies to memory and rule files"),
    ({"forbid_commands": "git commit", "forbid_in": "branch:main,master"}, "names no branch"),
    ({"forbid_commands": "git commit", "forbid_in": "branch:refs/heads/main"}, "names no branch"),
    ({"watch_in": "a.py, b.py"}, "several patterns"),
    ({"watch_texts": "."}, "matches everything"),
    ({"watch_in": "src/**/*.py", "require_changes": "src"}, "always meets it"),
    ({"require_changes": "!docs"}, "only exceptions"),
    ({"require_commands": "make lint && make test"}, "not one simple command"),
    ({"require_commands": "make test", "check_before": "make"}, "could never run"),
]


@pytest.mark.parametrize(("fields", "reason"), IDLE)
def test_every_way_of_saving_refuses_it_with_the_reason(project, memory, fields, reason):
    project.write("api/a.py", "")
    plain = memory.add("Lint first").entry.id
    before = project.files()
    for save in (
        lambda: memory.add(RULE, **fields),
        lambda: memory.add(RULE, merge=plain, **fields),
        lambda: memory.add(RULE, supersedes=plain, **fields),
        lambda: memory.edit(plain, **fields),
    ):
        with pytest.raises(BudmemError, match=reason):
            save()
    assert project.files() == before


def test_an_absolute_path_is_refused(project, memory):
    with pytest.raises(BudmemError, match="absolute path"):
        memory.add(RULE, forbid_edits=str(project.root / "gen"))


@pytest.mark.parametrize(
    "fields",
    [
        {"forbid_commands": "pip install", "forbid_in": ["api", "web/**/*.ts"]},
        {"forbid_commands": "pip install", "forbid_in": "packages/*"},
        {"forbid_commands": ["cut -d, -f1", "psql * 'a, b'", "!pip"]},
        {"forbid_commands": ["pip *", "!pip list"]},
        {"forbid_edits": ["gen/**", "!gen/*", "{a, b}.lock"]},
        {"forbid_commands": "git commit", "forbid_in": "branch:{main,master}"},
        {"forbid_texts": "TODO", "forbid_in": "**/*.md"},
        {"watch_in": "src", "require_changes": "src/**/*_test.go"},
        {
            "watch_in": "!docs",
            "require_commands": "make test",
            "check_before": ["make", "!make test"],
        },
    ],
)
def test_a_guard_that_can_fire_is_saved(memory, fields):
    assert memory.add(RULE, **fields).status == "added"


def test_check_reports_one_that_was_typed_into_a_file(project):
    project.write_log(guarded(command="pip install", within="api/**/*.py"))
    (finding,) = project.json("check", status=1)["findings"]
    assert (finding["kind"], finding["ids"]) == ("bad-guard", [ID])


@pytest.mark.parametrize(
    ("glob", "advice"),
    [
        ("*.lock", "`**/*.lock`"),
        ("gen/*", "`gen/*/**`"),
        ("app/[id]/**", "brackets"),
        ("**/*.lock", ""),
        ("gen", ""),
    ],
)
def test_saving_says_how_a_glob_differs_from_the_same_link(project, glob, advice):
    said = project.run("add", RULE, "--link", glob, "--forbid-edit", glob).stderr
    assert advice in said and ("a link" in said) == bool(advice)
