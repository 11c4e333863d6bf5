"""An argument means the same however it is spelt, and in whatever locale."""

import json

import pytest

from tests.support import posix_only

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.mark.parametrize(
    "tags", ['["redis", "cache"]', "['redis', 'cache']", "[redis,cache]", "redis, cache"]
)
def test_a_whole_list_may_be_given_for_one_flag(project, tags):
    entry = project.json("add", "Keys expire after an hour", "--tag", tags, "--service", '["api"]')[
        "entry"
    ]
    assert (entry["tags"], entry["services"]) == (["redis", "cache"], ["api"])
    assert len(project.json("list", "--tag", tags)["entries"]) == 1


def test_brackets_that_belong_to_a_glob_a_cue_or_a_pattern_stay(project):
    given = {
        "--link": "[id]",
        "--forbid-edit": "[ab]",
        "--forbid-text": '["x"]',
        "--when": "[WIP] or [DRAFT]",
    }
    lists = [
        "--when",
        '["a deploy, at night", "a rollback"]',
        "--forbid-command",
        "['pip install', 'conda']",
    ]
    entry = project.json(
        "add", "Keep it so", *(word for pair in given.items() for word in pair), *lists
    )["entry"]
    assert (entry["links"], entry["forbid_edits"], entry["forbid_texts"]) == (
        ["[id]"],
        ["[ab]"],
        ['["x"]'],
    )
    assert entry["when"] == ["[WIP] or [DRAFT]", "a deploy, at night", "a rollback"]
    assert entry["forbid_commands"] == ["pip install", "conda"]


@posix_only
def test_the_c_locale_changes_nothing(project):
    def run(*arguments, **options):
        return project.json(*arguments, env={"LC_ALL": "C"}, **options)

    project.write("memory/部署.md", "- 周五不要发布\n")
    project.write("文档/说明.md", "")
    project.commit()
    entry = run("add", "使用结构化日志", "--tag", "日志", "--link", "文档/说明.md")["entry"]
    assert (entry["text"], entry["tags"], entry["links"]) == (
        "使用结构化日志",
        ["日志"],
        ["文档/说明.md"],
    )
    assert [hit["id"] for hit in run("search", "结构化日志")["hits"]] == [entry["id"]]
    assert [hit["path"] for hit in run("search", "-", stdin="周五")["hits"]] == ["memory/部署.md"]
    assert run("context", "--file", "文档/说明.md")["entries"] == [entry]


def _event(summary, state):
    return json.dumps(
        {"event_type": "decision", "title": "Installs", "summary": summary, "memory_status": state}
    )


@pytest.mark.parametrize(
    ("state", "given", "found"),
    [
        (None, True, True),
        ("active", True, True),
        ("stale", False, True),
        ("archived", False, False),
    ],
)
def test_an_events_memory_status_is_the_state_of_its_entry(project, state, given, found):
    project.run("init")
    entry_id = project.json("capture", stdin=_event("We chose npm for installs", state))[
        "promoted_memory_id"
    ]
    assert (entry_id in project.run("context").stdout) == given
    assert (entry_id in project.run("search", "npm").stdout) == found
    assert entry_id in project.run("search", "npm", "--all").stdout


def test_a_stale_event_leaves_the_current_rule_alone(project):
    rule = project.json("add", "We chose pnpm for installs")["entry"]
    assert (
        project.json("capture", stdin=_event("We chose npm for installs", "stale"))["status"]
        == "promoted"
    )
    assert project.json("context")["entries"] == [rule]
    assert (
        "'active', 'stale' or 'archived'"
        in project.run("capture", stdin=_event("Yarn", "gone"), status=1).stderr
    )


@pytest.mark.parametrize("state", ["stale", "archived"])
def test_an_event_that_no_longer_holds_is_stored_once(project, state):
    project.run("init")
    first, second = (
        project.json("capture", stdin=_event("We chose npm for installs", state)) for _ in range(2)
    )
    assert (second["status"], second["promoted_memory_id"]) == (
        "duplicate",
        first["promoted_memory_id"],
    )
