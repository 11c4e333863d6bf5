import shutil
import sqlite3
from contextlib import closing

import pytest

from budmem import Memory
from budmem.recall import meaning as meanings
from budmem.recall import model as models
from budmem.recall.corpus import Corpus
from budmem.recall.meaning import unpack_tokens
from budmem.recall.model_files import DEFAULT_MODEL, locate
from budmem.recall.search.word_matching import probes
from budmem.store.store import Store
from tests.support import interrupt, log_entry

BACKUPS = "Backups are copied to another region every night"
TEXTS = [BACKUPS, "Buttons use the brand's green", "Pin the compiler version"]
PARAPHRASE = "is there an off-site copy of our data"


@pytest.fixture
def corpus(project):
    project.write_log(*map(log_entry, TEXTS))
    with closing(Corpus(Store(project.root))) as opened:
        yield opened


@pytest.fixture
def embedded(monkeypatch):
    """Every text that has gone through the model."""
    texts, embed = [], models.Model._embed

    def recorded(model, text, *options):
        texts.append(text)
        return embed(model, text, *options)

    monkeypatch.setattr(models.Model, "_embed", recorded)
    models._open.cache_clear()
    return texts


def best(project, query=PARAPHRASE):
    with Memory(project.root) as memory:
        return [hit.entry.text for hit in memory.search(query, limit=1)]


def cache_file(corpus):
    corpus.meaning.complete()
    corpus.close()
    (file,) = corpus.store.state_dir.glob("vectors-*.sqlite")
    return file


def test_stored_vectors_are_close_to_fresh_ones(corpus):
    corpus.meaning.complete()
    fresh = corpus.meaning.embed(BACKUPS)
    (closeness,) = corpus.meaning.closeness([fresh.pooled], centred=False)
    _, cosine = next(closeness.ranked())
    ids, _, data = corpus.meaning.stored([BACKUPS])[BACKUPS]
    tokens = unpack_tokens(data, corpus.meaning.model.dimensions)
    assert cosine == pytest.approx(1, abs=0.001)
    assert ids == fresh.ids
    assert (tokens * fresh.tokens).sum(axis=1).min() > 0.85


def test_a_word_weighs_less_the_more_entries_have_it(corpus):
    (query,) = probes(corpus.meaning, ["the version zebra."]).values()
    assert query.words == ["the", "version", "zebra"]
    the, version, unknown = query.weights
    assert unknown > version > the > 0


def test_moving_a_file_or_deleting_the_index_embeds_nothing_again(project, embedded, corpus):
    corpus.meaning.complete()
    corpus.close()
    (log,) = (project.root / "memory").glob("*.md")
    project.write("memory/archive/old.md", log.read_bytes())
    log.unlink()
    shutil.rmtree(project.root / ".budmem")
    embedded.clear()
    assert best(project) == [BACKUPS]
    assert embedded == [PARAPHRASE]


def test_an_edit_shows_in_the_next_search(project, corpus):
    corpus.meaning.complete()
    project.write_log(*map(log_entry, [*TEXTS[1:], "Our data is mirrored to a remote site"]))
    assert best(project) == ["Our data is mirrored to a remote site"]
    (closeness,) = corpus.meaning.closeness([corpus.meaning.embed(BACKUPS).pooled], centred=False)
    assert len(closeness.rows) == 3


def test_a_backlog_is_begun_with_the_newest_and_the_rest_is_found_by_keywords(
    project, monkeypatch, caplog, embedded
):
    project.write_log(log_entry("Rotate the signing keys yearly"), days_ago=9)
    project.write_log(log_entry(BACKUPS))
    monkeypatch.setattr(meanings, "_MOMENT_ROWS", 1)
    assert best(project, "rotating keys") == ["Rotate the signing keys yearly"]
    assert BACKUPS in embedded
    assert "Rotate the signing keys yearly" not in embedded
    assert "1 entry is found by keywords only so far. Run `budmem index`" in caplog.text


def test_an_interrupted_run_resumes_where_it_stopped(corpus, monkeypatch, embedded):
    def interrupt(done, total):
        if done == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(meanings, "_SAVE_EVERY", 1)
    with pytest.raises(KeyboardInterrupt):
        corpus.meaning.complete(interrupt)
    corpus.close()
    steps = []
    corpus.meaning.complete(lambda *step: steps.append(step))
    assert steps == [(0, 1), (1, 1)]
    assert sorted(embedded) == sorted(TEXTS)


def test_a_writer_gets_through_while_vectors_are_made(project, corpus):
    def add(done, total):
        if not done:
            project.run(
                "add", "Invoices are numbered without gaps", env={"BUDMEM_LOCK_TIMEOUT": "5"}
            )

    corpus.meaning.complete(add)
    assert best(project, "billing sequence numbers") == ["Invoices are numbered without gaps"]


@pytest.mark.parametrize(
    "damage", ["deleted", "garbage", "cut short", "a folder", "short tokens", "short chunks"]
)
def test_a_damaged_cache_changes_no_result(project, corpus, damage):
    file = cache_file(corpus)
    if damage.startswith("short"):
        with closing(sqlite3.connect(file)) as db, db:
            db.execute(f"UPDATE vectors SET {damage.split()[1]} = x'0102'")
    elif damage in ("garbage", "cut short"):
        file.write_bytes(b"nonsense" * 999 if damage == "garbage" else file.read_bytes()[:20_000])
    else:
        file.unlink()
        if damage == "a folder":
            file.mkdir()
    assert [best(project), best(project)] == [[BACKUPS], [BACKUPS]]


def test_index_says_when_vectors_cannot_be_saved(corpus, caplog):
    file = cache_file(corpus)
    file.unlink()
    file.mkdir()
    corpus.meaning.complete()
    assert "Vectors cannot be saved" in caplog.text


def test_another_model_gets_vectors_of_its_own(project, corpus, tmp_path, monkeypatch, embedded):
    old = cache_file(corpus)
    folder = shutil.copytree(locate(DEFAULT_MODEL)[0], tmp_path / "model")
    with (folder / "tokenizer.json").open("a") as file:
        file.write("\n")
    monkeypatch.setenv("BUDMEM_MODEL", str(folder))
    embedded.clear()
    with closing(Corpus(Store(project.root))) as other:
        other.meaning.complete()
        assert other.index.column("SELECT model FROM vectors") == [other.meaning.model.digest] * 3
    assert sorted(embedded) == sorted(TEXTS)
    assert not old.exists()


def test_without_a_model_keywords_serve_and_the_notice_comes_once(
    no_model, project, corpus, caplog
):
    assert [best(project, "backup"), best(project, "compilr"), best(project, "off-site data")] == [
        [BACKUPS],
        [TEXTS[2]],
        [],
    ]
    assert caplog.text.count("Run `budmem index` to get it") == 1


def test_an_entry_that_another_process_removes_meanwhile_leaves_no_vector(
    project, corpus, monkeypatch
):
    def remove_it():
        project.write_log(*map(log_entry, TEXTS[1:]))
        assert best(project, "compiler") == [TEXTS[2]]

    interrupt(monkeypatch, meanings.Meaning, "_embed", remove_it)
    corpus.meaning.catch_up()
    assert corpus.index.number("SELECT count(*) FROM vectors") == 2
