"""Which notes a prompt gets."""

from budmem.recall.prompts.choice import choose
from tests.support import log_entry

LOGGING = "Always use structlog for logging in Python services"
BACKUPS = "Take a database backup before every migration"


def given(corpus, prompt, **options):
    corpus.refresh()
    return [entry.text for entry in choose(corpus, corpus.store, prompt, **options).entries]


def test_rules_compete_only_if_their_file_is_admitted_and_count_once(project, corpus):
    for name in ("AGENTS.md", "CLAUDE.md"):
        (project.root / name).write_text(f"# Rules\n\n- {LOGGING}\n")
    assert given(corpus, "add logging to the worker") == []
    assert given(corpus, "add logging to the worker", rule_files=["CLAUDE.md"]) == [LOGGING]
    assert given(corpus, "add logging to the worker", rule_files=["AGENTS.md", "CLAUDE.md"]) == [LOGGING]


def test_no_weaker_note_takes_the_place_of_one_that_the_agent_has(project, corpus):
    project.write_log(log_entry(LOGGING), log_entry(BACKUPS))
    corpus.refresh()
    choice = choose(
        corpus,
        corpus.store,
        "add logging to the worker",
        unknown=lambda entries: [entry for entry in entries if entry.text != LOGGING],
    )
    assert choice.entries == []
    assert [pick.hit.entry.text for pick in choice.known] == [LOGGING]
