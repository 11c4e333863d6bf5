import itertools
import random
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from budmem.duplicate_check import close, nearest, relation
from budmem.entry import Entry
from budmem.errors import InvalidInputError
from budmem.recall import model_files, tfidf
from budmem.recall.corpus import Corpus
from budmem.recall.index.filters import Filters
from budmem.recall.model import Model
from budmem.store.store import Store
from tests.support import log_entry

STRUCTLOG = "Always use structlog for logging in Python services"
BACKUP = "The database is backed up every night and the copies are kept for a month."
BACKUP_REWORDED = "Nightly DB backups are retained for 30 days."

either_way = pytest.mark.parametrize("by_meaning", [True, False])


@pytest.fixture
def holding(project, corpus):
    def write(*texts):
        project.write_log(*map(log_entry, texts))
        corpus.refresh()
        return corpus

    return write


def found(corpus, text, **options):
    return [(match.relation, match.entry.text) for match in close(nearest(corpus, text, **options))]


def test_an_empty_store_matches_nothing(corpus):
    assert found(corpus, STRUCTLOG) == []


def test_the_same_text_in_another_case_and_spacing_is_the_only_match(holding):
    corpus = holding(STRUCTLOG, f"{STRUCTLOG} too")
    assert found(corpus, f"  {STRUCTLOG.upper().replace(' ', '  ')}\n") == [
        ("duplicate", STRUCTLOG)
    ]


@either_way
def test_a_shorter_wording_is_similar_in_a_store_of_one(holding, by_meaning):
    assert found(holding(STRUCTLOG), "Use structlog for logging", by_meaning=by_meaning) == [
        ("similar", STRUCTLOG)
    ]


def test_a_shorter_wording_is_found_among_thousands_that_share_its_words(project, holding):
    places = itertools.product(("structlog", "logging"), range(1000))
    bullets = (
        f"- The {word} setting of host{number} is read from disk at start\n"
        for word, number in places
    )
    project.write("MEMORY.md", "".join(bullets))
    assert found(holding(STRUCTLOG), "Use structlog for logging", by_meaning=False) == [
        ("similar", STRUCTLOG)
    ]


@either_way
@pytest.mark.parametrize(
    ("stored", "new"),
    [
        ("Always squash commits", "Never squash commits"),
        ("Use npm to install packages.", "Use pnpm to install packages."),
        ("Uploads time out after 30 seconds.", "Uploads time out after 2 minutes."),
    ],
)
def test_a_contradiction_is_a_conflict(holding, stored, new, by_meaning):
    assert found(holding(stored, BACKUP), new, by_meaning=by_meaning) == [("conflict", stored)]


@either_way
@pytest.mark.parametrize(
    "new", ["Use ruff for linting", "use pytest", "The database listens on port 6432.", "?!", "it"]
)
def test_a_new_fact_matches_nothing(holding, new, by_meaning):
    assert found(holding(STRUCTLOG, BACKUP, "use npm"), new, by_meaning=by_meaning) == []


def test_two_package_managers_conflict_though_they_share_no_term(holding):
    assert found(holding("use npm", BACKUP), "use pnpm") == [("conflict", "use npm")]


def test_only_the_model_sees_through_other_words(holding):
    corpus = holding(BACKUP, STRUCTLOG)
    assert found(corpus, BACKUP_REWORDED) == [("similar", BACKUP)]
    assert found(corpus, BACKUP_REWORDED, by_meaning=False) == []


def test_a_model_in_a_folder_serves_too(project, tmp_path, monkeypatch):
    shutil.copytree(model_files.locate(model_files.DEFAULT_MODEL)[0], tmp_path / "model")
    monkeypatch.setenv("BUDMEM_MODEL", str(tmp_path / "model"))
    project.write_log(log_entry(BACKUP))
    with closing(Corpus(Store(project.root))) as corpus:
        assert found(corpus, BACKUP_REWORDED) == [("similar", BACKUP)]
        assert found(corpus, STRUCTLOG) == []


def test_words_still_match_when_the_model_is_missing(no_model, holding):
    assert found(holding(STRUCTLOG), "Use structlog for logging") == [("similar", STRUCTLOG)]


def test_another_script_is_compared_by_its_words_alone(holding):
    corpus = holding("数据库每天晚上备份。")
    assert found(corpus, "新员工第一天领取电脑。") == []
    assert found(corpus, "数据库每天晚上备份一次。") == [("similar", "数据库每天晚上备份。")]


def test_each_service_may_have_a_rule_of_its_own(project, holding):
    stored = "Always retry failed uploads in shop."
    project.write("MEMORY.md", "## Service-Specific\n\n### shop\n\n### mailer\n")
    corpus = holding(stored)
    assert found(corpus, "In shop, never retry failed uploads.") == [("conflict", stored)]
    assert "conflict" not in dict(found(corpus, "In mailer, never retry failed uploads."))


@either_way
def test_superseded_entries_are_ignored_and_instruction_files_are_not(project, corpus, by_meaning):
    project.write("MEMORY.md", f"- ~~{STRUCTLOG}~~\n")
    project.write("CLAUDE.md", "- Always squash commits\n")
    corpus.refresh()
    assert found(corpus, STRUCTLOG, by_meaning=by_meaning) == []
    assert found(corpus, "Never squash commits", by_meaning=by_meaning) == [
        ("conflict", "Always squash commits")
    ]


def test_at_most_five_matches_come_best_first(holding):
    endings = (
        "today",
        "as well",
        "for now please",
        "from now on",
        "at all times",
        "as we agreed",
        "as a firm rule",
    )
    matches = nearest(
        holding(*(f"{STRUCTLOG} {ending}" for ending in endings)), STRUCTLOG, by_meaning=False
    )
    scores = [match.score for match in matches]
    assert len(matches) == 5
    assert scores == sorted(scores, reverse=True)


def test_pending_entries_are_compared_for_as_long_as_they_are_given(corpus):
    pending = [Entry(id="a", title="", text=STRUCTLOG)]
    assert found(corpus, STRUCTLOG.lower(), pending=pending) == [("duplicate", STRUCTLOG)]
    assert found(corpus, "Never use structlog for logging", pending=pending) == [
        ("conflict", STRUCTLOG)
    ]
    pending.append(Entry(id="b", title="", text=BACKUP))
    assert found(corpus, BACKUP_REWORDED, pending=pending) == [("similar", BACKUP)]
    assert found(corpus, STRUCTLOG, pending=pending[1:]) == []


def test_a_change_to_the_files_shows_in_the_next_check(holding):
    assert found(holding(BACKUP), "Use structlog for logging", by_meaning=False) == []
    corpus = holding(STRUCTLOG)
    assert found(corpus, "Use structlog for logging", by_meaning=False) == [("similar", STRUCTLOG)]
    corpus.discard_index()
    assert found(corpus, "Use structlog for logging", by_meaning=False) == [("similar", STRUCTLOG)]


@either_way
def test_the_longest_texts_are_compared_to_their_ends(holding, by_meaning):
    shared = " ".join(f"Host{number} serves shard{number}." for number in range(3600))
    corpus = holding(BACKUP)
    pending = [Entry(id="a", title="", text=f"{shared} Always sign tags.")]
    matches = close(
        nearest(corpus, f"{shared} Never sign tags.", pending=pending, by_meaning=by_meaning)
    )
    assert [match.relation for match in matches] == ["conflict"]


def test_the_cosine_is_scikit_learns(project, corpus):
    texts = [
        STRUCTLOG,
        BACKUP,
        "Log, log and log again: requestId in café logs",
        "the",
        "Python の型ヒント",
    ]
    project.write_log(
        *(log_entry(text, tags="python, backups") for text in texts),
        log_entry("Pin it", title="Logging"),
    )
    corpus.refresh()
    stored = [entry.wording for entry in corpus.index.entries(Filters())]
    new = "Python services log the request id to a database, and log twice"
    matrix = TfidfVectorizer(
        analyzer=lambda text: list(tfidf.bag(text).counts.elements())
    ).fit_transform([new, *stored])
    counts, bag = tfidf.counts(corpus), tfidf.bag(new)
    ours = [
        tfidf.cosine(counts.vector(bag, bag), counts.vector(tfidf.bag(text), bag))
        for text in stored
    ]
    assert ours == pytest.approx((matrix[1:] @ matrix[0].T).toarray().ravel())
    assert sum(cosine > 0 for cosine in ours) == 5


def test_two_stored_entries_are_judged_as_a_new_text_is(holding):
    texts = (
        STRUCTLOG,
        "Use structlog for logging",
        "Never use structlog for logging",
        BACKUP,
        BACKUP_REWORDED,
    )
    corpus = holding(*texts)
    entries = {entry.text: entry for entry in corpus.index.entries(Filters())}
    for first, second, expected in [
        (0, 0, "duplicate"),
        (0, 1, "similar"),
        (0, 2, "conflict"),
        (3, 4, "similar"),
    ]:
        one, other = entries[texts[first]], entries[texts[second]]
        assert relation(corpus, other, one) == expected
    assert relation(corpus, entries[STRUCTLOG], entries[BACKUP]) == "near"


@pytest.mark.parametrize(
    "items",
    [
        "- The pool holds 10 jobs.\n- The pool holds 20 jobs.\n",
        "1. Sign the tags.\n2. Never sign the tags.\n",
        "| Rule |\n|---|\n| The pool holds 10 jobs |\n| The pool holds 20 jobs |\n",
    ],
)
@pytest.mark.parametrize("path", ["MEMORY.md", "CLAUDE.md"])
def test_items_of_one_list_or_table_are_no_conflict(project, corpus, items, path):
    project.write(path, f"## Limits\n\n{items}")
    corpus.refresh()
    first, second = corpus.index.select("path = ? ORDER BY line", path)[-2:]
    assert relation(corpus, first, second) == "similar"
    assert relation(corpus, first, replace(second, section="Elsewhere")) == "conflict"


def test_a_saved_text_comes_with_its_three_nearest_and_rules_are_among_them(project, memory):
    project.write("CLAUDE.md", "- Never call print in a request handler.\n")
    project.write_log(
        *map(
            log_entry, [STRUCTLOG, BACKUP, "Icons are drawn as SVG.", "Invoices are sent monthly."]
        )
    )
    text = "Diagnostics from handlers are written to stdout as JSON events."
    for dry_run in (True, False):
        result = memory.add(text, dry_run=dry_run)
        scores = [match.score for match in result.nearest]
        assert (result.status, result.matches, len(scores)) == ("added", (), 3)
        assert scores == sorted(scores, reverse=True)
        assert {STRUCTLOG, "Never call print in a request handler."} <= {
            each.entry.text for each in result.nearest
        }


def test_a_batch_has_the_nearest_of_each_text_with_its_own_earlier_ones(memory):
    first, second = memory.flush([BACKUP, "Icons are drawn as SVG."])
    assert first.nearest == ()
    assert [match.entry for match in second.nearest] == [first.entry]


def test_a_merge_reads_as_the_joined_wording_and_one_undo_takes_it_back(project, memory):
    project.write_log(log_entry(BACKUP, id="backup", tags="db"))
    before = project.files()
    with pytest.raises(InvalidInputError):
        memory.add(BACKUP_REWORDED, merge="backup", wording=" ")
    with pytest.raises(InvalidInputError, match="goes with a merge"):
        memory.add(BACKUP_REWORDED, wording="Joined.")
    assert (
        memory.add(BACKUP_REWORDED, merge="backup", wording="Joined.", dry_run=True).entry.text
        == "Joined."
    )
    assert project.files() == before
    merged = memory.add(BACKUP_REWORDED, merge="backup", wording="Joined.", tags=["ops"]).entry
    assert (merged.id, merged.text, merged.tags) == ("backup", "Joined.", ("db", "ops"))
    project.run("undo")
    assert project.files() == before


def test_without_meaning_or_for_the_same_text_no_numpy_is_imported(project, holding):
    holding(STRUCTLOG)
    project.write("budmem.toml", '[services]\nshop = "shop"\n')
    script = """
import pathlib, sys
from budmem import derived_labels, duplicate_check
from budmem.recall.corpus import Corpus
from budmem.store.store import Store
corpus = Corpus(Store(pathlib.Path.cwd()))
for function in (
    duplicate_check.nearest, derived_labels.detect_category, derived_labels.detect_services
):
    assert function(corpus, "Use structlog for logging", by_meaning=False)
assert derived_labels.derive_tags(corpus, "Use structlog for logging")
assert duplicate_check.nearest(corpus, sys.argv[1])[0].relation == "duplicate"
print("numpy" in sys.modules)
"""
    command = [sys.executable, "-c", script, STRUCTLOG]
    assert subprocess.check_output(command, cwd=project.root, text=True).strip() == "False"


def test_a_long_batch_has_each_text_embedded_only_a_few_times(memory, monkeypatch):
    run, texts = Model._run, []
    monkeypatch.setattr(Model, "_run", lambda model, ids: texts.append(ids) or run(model, ids))
    words = sorted(set(Path(__file__).read_text("utf-8").lower().split()))
    lines = [
        " ".join(random.Random(n).sample([word for word in words if word.isalpha()], 8))
        for n in range(350)
    ]
    results = memory.flush([*lines, f"{lines[0]} too"], dry_run=True)
    assert results[-1].status == "similar" and len(texts) < 10 * len(lines)
