"""Which notes a prompt gets."""

import pytest

from budmem.recall.prompts.choice import choose
from tests.agents.events import Session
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
    assert given(corpus, "add logging to the worker", rule_files=["AGENTS.md", "CLAUDE.md"]) == [
        LOGGING
    ]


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


COMMITS = "Every change gets a line in the news file"
PULL_REQUESTS = "The description names the ticket and the risk"
PUSHES = "Always run the linter before pushing"


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("commit this", {COMMITS}),
        ("looks good, commit and push please", {COMMITS, PUSHES}),
        ("open a PR", {PULL_REQUESTS}),
        ("push it", {PUSHES}),
        ("don't push it yet", set()),
        ("rename it", set()),
    ],
)
def test_a_request_of_two_words_brings_the_entries_for_that_action(
    project, corpus, prompt, expected
):
    project.write_log(
        log_entry(
            COMMITS,
            **{"Applies when": "committing finished work to the repository; preparing a release"},
        ),
        log_entry(PULL_REQUESTS, **{"Applies when": "creating a pull request"}),
        *map(log_entry, (PUSHES, LOGGING, BACKUPS)),
    )
    corpus.refresh()
    picks = choose(corpus, corpus.store, prompt).given
    assert {pick.hit.entry.text for pick in picks if pick.is_for_action} == expected


@pytest.mark.parametrize("field", ["service", "links"])
def test_a_prompt_that_names_a_service_gets_its_entry_first(project, corpus, field):
    rules = {
        "billing": "Endpoints log through structlog",
        "search-api": "Endpoints log through loguru",
    }
    for days_ago, (name, text) in enumerate(rules.items()):
        value = name if field == "service" else f"services/{name}/"
        project.write_log(log_entry(text, **{field: value}), days_ago=days_ago)
    for name, text in rules.items():
        assert given(corpus, f"add logging to an endpoint of {name}")[0] == text


ABROAD = {
    "French": (
        ["Les montants sont stockés en centimes.", "Les branches portent le numéro du ticket."],
        "Calcule le montant total de la commande",
        ["Explique-moi ce que fait cette fonction", "Corrige la faute dans le titre de la page"],
    ),
    "German": (
        ["Beträge werden in Cent gespeichert.", "Die Zweige tragen die Nummer des Tickets."],
        "Berechne den Betrag der Bestellung",
        ["Mach den Knopf ein bisschen breiter", "Ja danke, mach mit dem nächsten Schritt weiter"],
    ),
    "Polish": (
        ["Zawsze rób kopię przed migracją bazy.", "W piątek nie wdrażamy na produkcję."],
        "Potrzebna jest migracja dla nowej kolumny",
        ["Wyjaśnij mi, co robi ta funkcja", "Zrób przycisk trochę szerszy"],
    ),
}


@pytest.mark.parametrize(("rules", "needing", "unrelated"), ABROAD.values(), ids=ABROAD)
def test_a_prompt_in_another_language_gets_its_rule_and_no_chance_notes(
    project, corpus, rules, needing, unrelated
):
    project.write_log(*map(log_entry, (*rules, LOGGING, BACKUPS.replace("migration", "upgrade"))))
    assert given(corpus, needing) == rules[:1]
    assert [given(corpus, prompt) for prompt in unrelated] == [[], []]


def test_a_follow_up_gets_only_the_notes_that_fit_well(project, corpus):
    weaker = "Each worker has its own queue"
    project.write_log(*map(log_entry, (LOGGING, weaker, BACKUPS)))
    corpus.refresh()
    choice = choose(
        corpus, corpus.store, "Use structlog for logging in Python. Then rename the worker."
    )
    assert [entry.text for entry in choice.entries] == [LOGGING, weaker]
    assert [entry.text for entry in choice.entries_for_follow_up] == [LOGGING]


def test_earlier_turns_are_not_tried_again_once_they_have_had_their_chance(project, no_model):
    project.write_log(log_entry(BACKUPS))
    session = Session(project)
    session.record("Which logging library do Python services use?", "ok")
    session.prompt("ok")
    project.write_log(log_entry(LOGGING), days_ago=30)
    assert session.prompt("ok") == ""
    session.start("compact")
    assert LOGGING in session.prompt("ok")


@pytest.mark.parametrize(
    "prompt", ['NEAR("push', "push* OR cues:", "提交 it", "🚀, &&;", 'déploie "ça" AND ^tout']
)
def test_a_prompt_is_never_taken_for_search_syntax(project, corpus, prompt):
    project.write_log(log_entry(BACKUPS, service="---"))
    assert given(corpus, prompt) == []
