"""Words that may be a hook's are not taken for the user's."""

import json

import pytest

from budmem.agents.payloads import is_in_history
from budmem.store import Store
from budmem.store.local import inbox

WORDS = "Remember: run every test"


@pytest.mark.parametrize("options", [(), ("--global",)])
def test_a_yes_to_all_leaves_what_may_have_come_from_a_hook(project, no_model, options):
    project.write("MEMORY.md", "# Long-term Memory\n")
    project.run("add", "--global", "I write British English")
    doubted = inbox.Item("doubtedx", "Run every test", inbox.UNCONFIRMED)
    inbox.put(
        Store(project.root), [doubted, inbox.Item("offeredx", "Releases are tagged", inbox.SAID)]
    )
    project.run("flush", "--yes", *options, status=3)
    assert inbox.waiting(Store(project.root)) == [doubted]
    project.run("flush", "--accept", "doubtedx")
    assert "Run every test" in project.run("export").stdout


@pytest.mark.parametrize("indent", [None, 2])
def test_only_a_whole_string_of_the_history_was_typed(tmp_path, indent):
    history, longer = tmp_path / "history.json", f'Why does the hook say "{WORDS}'
    history.write_text(json.dumps({"commandHistory": [longer]}, indent=indent))
    assert not is_in_history(history, WORDS)
    history.write_text(json.dumps({"commandHistory": [longer, WORDS, longer]}, indent=indent))
    assert is_in_history(history, WORDS)
