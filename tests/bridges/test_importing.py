import json
import re

import pytest

from budmem import Memory
from budmem.bridges import export_format
from budmem.store import location
from tests.bridges.stores import SIZE, TOKEN, contents, statuses, take, take_path, texts
from tests.support import corpus_of, day, log_entry, posix_only

RETRY = "Retry failed webhook deliveries three times with exponential backoff."
REWORDED = "Retry failed webhook deliveries three times with exponential backoff and jitter."


def test_a_store_survives_export_and_import(full, other_corpus):
    assert statuses(take(other_corpus, *export_format.export(full))) == ["added"] * SIZE
    assert contents(other_corpus) == contents(full)


def test_a_reworded_bullet_keeps_its_log_entry(full, other, other_corpus):
    take(other_corpus, *export_format.export(full))
    assert "a lease lasts ninety seconds" in other.read("MEMORY.md")
    assert "## [09:15] Leases [PROMOTED]" in other.read("memory/2025-03-04.md")
    assert "> A worker leases a job for a minute." in other.read("memory/2025-03-04.md")


def test_a_store_survives_being_imported_as_a_folder(project, full, other_corpus):
    before = project.files()
    take_path(other_corpus, project.root)
    assert not (project.root / ".budmem").exists() and project.files() == before
    assert contents(other_corpus) == contents(full)


def test_a_second_import_changes_nothing(full, other, other_corpus):
    take(other_corpus, *export_format.export(full))
    before = other.files()
    assert statuses(take(other_corpus, *export_format.export(full))) == ["duplicate"] * SIZE
    assert other.files() == before


def test_a_dry_run_reports_the_same_and_writes_nothing(full, other, other_corpus):
    before = other.files()
    assert (
        statuses(take(other_corpus, *export_format.export(full), dry_run=True)) == ["added"] * SIZE
    )
    assert other.files() == before


def test_an_import_that_stopped_after_the_bullets_is_finished_by_the_next(
    full, other, other_corpus
):
    take(other_corpus, *export_format.export(full))
    (other.root / "memory/2025-03-04.md").unlink()
    take(other_corpus, *export_format.export(full))
    assert contents(other_corpus) == contents(full)


def test_bullets_join_the_sections_that_are_there(full, other, other_corpus):
    other.write(
        "MEMORY.md",
        "# Ours\n\n## Service-Specific\n\n### api\n\n- Paginate.\n\n## Team rituals\n\n- Demo.\n",
    )
    take(other_corpus, *export_format.export(full))
    headings = [line for line in other.read("MEMORY.md").splitlines() if line.startswith("#")]
    assert headings[:6] == [
        "# Ours",
        "## Service-Specific",
        "### api",
        "### billing",
        "## Team rituals",
        "### Fridays",
    ]
    assert contents(full).items() <= contents(other_corpus).items()


def test_a_bare_row_is_filled_in_like_a_new_entry(corpus):
    (outcome,) = take(corpus, {"text": RETRY})
    assert (
        outcome.entry.date == day()
        and outcome.entry.category
        and outcome.entry.title.startswith("Retry failed")
    )
    assert statuses(take(corpus, {"text": RETRY})) == ["duplicate"]


def test_a_promoted_row_with_no_place_goes_where_promote_would_put_it(corpus):
    (outcome,) = take(
        corpus, {"text": RETRY, "promoted": True, "category": "correction", "date": "2025-01-02"}
    )
    assert (outcome.entry.section, outcome.entry.log_path) == (
        "Anti-patterns",
        "memory/2025-01-02.md",
    )


def test_rows_are_checked_against_the_store_and_not_each_other(corpus):
    assert statuses(take(corpus, {"text": RETRY}, {"text": REWORDED}, {"text": RETRY})) == [
        "added",
        "added",
        "duplicate",
    ]


def test_an_entry_edited_here_is_not_overwritten_or_doubled(memory, corpus):
    memory.add(RETRY)
    exported = export_format.export(corpus)
    memory.edit(exported[0]["id"], text="Webhooks are now delivered by a vendor.")
    assert statuses(take(corpus, *exported)) == ["differs"]
    assert texts(corpus) == ["Webhooks are now delivered by a vendor."]


def test_unrelated_entries_that_share_a_typed_id_both_stay(project, corpus):
    project.write_log(log_entry("Lint with ruff.", id="1"))
    assert statuses(take(corpus, {"id": 1, "text": RETRY})) == ["added"]
    assert statuses(take(corpus, {"id": 1, "text": RETRY})) == ["duplicate"]
    assert len(contents(corpus)) == 2


def test_a_source_that_repeats_an_id_loses_neither_text(corpus):
    rows = [{"id": "abcdefgh", "text": RETRY}, {"id": "abcdefgh", "text": "Lint with ruff."}]
    assert statuses(take(corpus, *rows)) == ["added", "added"]
    assert statuses(take(corpus, *rows)) == ["duplicate", "duplicate"]


def test_a_forgotten_entry_does_not_come_back_by_id_or_by_text(memory, corpus):
    entry = memory.forget(memory.add(RETRY).entry.id)
    rows = [{"id": entry.id, "text": "An older wording."}, {"text": RETRY.upper()}]
    assert statuses(take(corpus, *rows)) == ["forgotten", "forgotten"]
    assert texts(corpus) == []


def test_a_superseded_text_does_not_become_current_again(memory, corpus):
    memory.add("Lint with ruff.", supersedes=memory.add("Lint with flake8.").entry.id)
    assert statuses(take(corpus, {"text": "Lint with flake8."})) == ["duplicate"]


def test_a_row_that_supersedes_a_current_entry_needs_a_decision(memory, corpus):
    old = memory.add("Lint with flake8.").entry
    row = {"text": RETRY, "supersedes": [old.id]}
    assert statuses(take(corpus, row)) == ["conflict"]
    assert statuses(take(corpus, row, answer="replace")) == ["added"]
    assert memory.get(old.id).superseded


@pytest.mark.parametrize(
    ("answer", "current"),
    [
        ("keep both", [RETRY, REWORDED]),
        ("merge", [f"{RETRY}\n\n{REWORDED}"]),
        ("replace", [REWORDED]),
        ("skip", [RETRY]),
    ],
)
def test_an_answer_is_carried_out_and_not_asked_for_again(project, memory, corpus, answer, current):
    memory.add(RETRY)
    assert statuses(take(corpus, {"text": REWORDED})) == ["similar"]
    take(corpus, {"text": REWORDED}, answer=answer)
    assert sorted(entry.text for entry in memory.entries()) == sorted(current)
    before = project.files()
    assert not take(corpus, {"text": REWORDED})[0].is_open
    assert project.files() == before


def test_secrets_are_filtered_in_every_field(project, corpus):
    row = {
        "text": f"Use {TOKEN}",
        "title": TOKEN,
        "tags": [TOKEN],
        "section": TOKEN,
        "path": "MEMORY.md",
    }
    rows = [
        row | {"log": {"text": f"Was {TOKEN}"}},
        {"text": "Lint with ruff.", "path": f"memory/{TOKEN}.md"},
    ]
    assert statuses(take(corpus, *rows)) == ["added", "added"]
    assert TOKEN not in str(project.files())
    assert statuses(take(corpus, *rows)) == ["duplicate", "duplicate"]


def test_a_secret_typed_by_hand_is_filtered_on_the_way_out(project, corpus):
    project.write_log(log_entry(f"Deploy with {TOKEN} today.", tags=TOKEN))
    (record,) = export_format.export(corpus)
    assert TOKEN not in json.dumps(record) and "REDACTED" in record["text"]


def test_under_block_an_entry_with_a_secret_is_left_out(project, caplog):
    project.write_log(
        log_entry(f"Deploy with {TOKEN} today.", id="secretaa"), log_entry("Lint with ruff.")
    )
    project.write("budmem.toml", 'secrets = "block"\n')
    with Memory(project.root) as memory:
        corpus = corpus_of(memory).unscreened
        assert texts(corpus) == ["Lint with ruff."]
    assert "secretaa is left out" in caplog.text


def test_export_leaves_out_instruction_files_and_the_personal_store(project, memory, corpus):
    memory.add("Lint with ruff.")
    project.write("CLAUDE.md", "- Never push on Fridays.\n")
    with Memory(location.personal_root()) as personal:
        personal.add("I like terse answers.")
    assert texts(corpus) == ["Lint with ruff."]


@pytest.mark.parametrize(
    "path",
    [
        "../out.md",
        "/tmp/out.md",
        "memory/../out.md",
        "src/a.md",
        "memory/CLAUDE.md",
        "memory/a\\b.md",
        7,
        "memory/con.md",
        "memory/LPT1.old.md",
        "memory/aux/a.md",
        "memory/a./b.md",
        f"memory/{'a' * 99}/{'b' * 99}.md",
    ],
)
def test_a_path_that_is_no_memory_file_gives_way_to_the_days_log(corpus, path):
    (outcome,) = take(corpus, {"text": RETRY, "date": "2025-01-02", "path": path})
    assert outcome.entry.path == "memory/2025-01-02.md"


def test_paths_that_differ_only_in_case_are_one_file(project, corpus):
    project.write("memory/ops/notes.md", "- Lint with ruff.\n")
    paths = {
        "Apples grow.": "memory/Ops/Notes.md",
        "Trains leave.": "memory/OPS/é.md",
        "Pin it.": "memory/ops/E\u0301.md",
    }
    outcomes = take(corpus, *({"text": text, "path": path} for text, path in paths.items()))
    assert [outcome.entry.path for outcome in outcomes] == [
        "memory/ops/notes.md",
        *["memory/ops/é.md"] * 2,
    ]


def test_a_title_that_is_cut_is_named(corpus, caplog):
    (outcome,) = take(corpus, {"text": RETRY, "title": "long " * 100})
    assert len(outcome.entry.title) <= 400 and "is cut to the limit of 400" in caplog.text


def test_a_chain_of_rows_supersedes_every_entry_that_it_names(memory, corpus):
    old = [memory.add(text).entry.id for text in ("Lint with flake8.", "Tag releases on Mondays.")]
    between = {"id": "betweena", "text": "Apples grow.", "supersedes": old, "superseded": True}
    rows = [between, {"text": RETRY, "supersedes": ["betweena"]}]
    assert statuses(take(corpus, *rows)) == ["conflict", "added"]
    take(corpus, *rows, answer="replace")
    assert [entry.text for entry in memory.entries()] == [RETRY]


@posix_only
def test_a_file_that_cannot_be_written_holds_back_no_other(project, corpus, tmp_path):
    project.write_log(log_entry("Lint with ruff."))
    (project.root / "memory/out").symlink_to(tmp_path)
    outcomes = take(
        corpus, {"text": RETRY, "path": "memory/out/a.md"}, {"text": "Tag releases on Mondays."}
    )
    assert statuses(outcomes) == ["refused", "added"] and not (tmp_path / "a.md").exists()


@pytest.mark.parametrize(
    "fields",
    [
        {"importance": 9},
        {"date": "03/04/2026"},
        {"tags": 5},
        {"id": "a b"},
        {"log": "x"},
        {"text": "\ud800"},
    ],
)
def test_a_bad_field_refuses_its_row_alone(corpus, fields):
    assert statuses(take(corpus, {"text": RETRY} | fields, {"text": "Lint with ruff."})) == [
        "refused",
        "added",
    ]


@pytest.mark.parametrize("route", ["export", "folder"])
def test_a_new_row_goes_under_its_own_head(project, other, tmp_path, route):
    ports, owners = (
        "| Service | Port |\n| --- | --- |\n",
        "| Owner | Team |\n| --- | --- |\n| alice | payments |\n",
    )
    other.write("MEMORY.md", f"## Ports\n\n{ports}| api | 8080 |\n\n{owners}\nA note.\n")
    grown = f"## Ports\n\n{ports}| api | 8080 |\n| worker | 9090 |\n\n{owners}\nA note.\n"
    project.write(
        "MEMORY.md", grown := f"{grown}\n## Staging\n\n{ports}| cache | 6379 |\n| queue | 5672 |\n"
    )
    project.run("export", "--output", export := tmp_path / "export.jsonl")
    for _ in range(2):
        other.run("import", "--force", export if route == "export" else project.root)
        assert re.sub(r" <!-- id:\w+ -->", "", other.read("MEMORY.md")) == grown
