import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from budmem.operations.context import preview
from budmem.recall.corpus import Corpus
from budmem.recall.index.filters import Filters
from budmem.recall.prompts.choice import choose
from budmem.recall.search.search import search
from budmem.store.store import Store
from tests.agents.test_mcp import talk
from tests.support import day, log_entry

NOTES = {
    "backups": "Backups are copied to another region every night and kept for a month.",
    "images": "Thumbnails are generated lazily and cached on the CDN.",
    "flaky": "A flaky test is quarantined at once, and fixed within the sprint.",
    "passwords": "Passwords are hashed with argon2id, never with bcrypt.",
    "cpp": "The solver is written in C++ for speed.",
    "c": "The driver is written in C for portability.",
    "bot": "The ask-bud service answers chat questions.",
    "call": "Calling foo.bar() twice leaks a socket.",
    "apart": "The foo widget sits in the top bar, and foo is a bar chart.",
    "dont": "Don't rebase shared branches.",
    "flag": "Committing with --no-verify skips the linters.",
    "snake": "Set max_pool_size before opening connections.",
    "prose": "The pool has a max size; size the pool for the max load.",
    "camel": "OrderExportJob streams rows to disk.",
    "code": "E4031 means that the licence has lapsed.",
    "other code": "E4013 means that the licence is missing.",
    "path": "Routes are declared in web/routes/admin.ts only.",
    "accent": "Le résumé est généré à la fin.",
    "chinese": "数据库迁移必须先在测试环境运行。",
    "japanese": "金曜日にはデプロイしない。",
    "korean": "로그에 비밀번호를 남기지 마세요.",
    "russian": "Резервные копии хранятся тридцать дней.",
    "german": "Rechnungen dürfen nach dem Versand nur storniert werden.",
    "symbols": "Prefer ?? for defaults.",
}
MODES = ["keyword", "hybrid", "rrf"]


@pytest.fixture
def notes(project, corpus):
    project.write_log(*map(log_entry, NOTES.values()))
    corpus.meaning.complete()
    return corpus


def hits(corpus, query, mode="hybrid", limit=10, **filters):
    corpus.refresh()
    return search(corpus, query, mode=mode, filters=Filters(**filters), limit=limit)


def texts(*arguments, **options):
    return [hit.entry.text for hit in hits(*arguments, **options)]


def leaders(corpus, queries, mode="hybrid"):
    """The name of the first note that each query finds."""
    names = {text: name for name, text in NOTES.items()}
    return {
        query: names[found[0]] if (found := texts(corpus, query, mode)) else None
        for query in queries
    }


@pytest.mark.parametrize("mode", ["keyword", "hybrid"])
def test_a_query_is_text_and_an_exact_name_wins(notes, mode):
    expected = {
        "C++": "cpp",
        "ask-bud": "bot",
        "foo.bar()": "call",
        "don't": "dont",
        "don’t": "dont",
        "--no-verify": "flag",
        '"quarantined': "flaky",
        "thumbnail NOT": "images",
        "body:thumbnail*": "images",
        "max_pool_size": "snake",
        "what is `max_pool_size` for?": "snake",
        "export job": "camel",
        "orderexportjob": "camel",
        "E4031": "code",
        "the licence is missing, it says E4031": "code",
        "routes/admin.ts": "path",
        "??": "symbols",
        '"': None,
    }
    assert leaders(notes, expected, mode) == expected


@pytest.mark.parametrize("mode", MODES)
def test_other_languages_are_found(notes, mode):
    expected = {
        "resume": "accent",
        "GÉNÉRÉ": "accent",
        "迁移": "chinese",
        "库": "chinese",
        "金曜": "japanese",
        "로그": "korean",
        "копии": "russian",
        "wann werden Rechnungen storniert": "german",
        "天气": None,
    }
    assert leaders(notes, expected, mode) == expected


def test_any_text_is_a_valid_query(notes):
    @settings(max_examples=60)
    @given(
        st.text(
            st.characters(codec="utf-8") | st.sampled_from("\"'*^:()-+ AND NEAR 2025-03"),
            min_size=1,
            max_size=30,
        )
    )
    def check(query):
        for mode in ("keyword", "hybrid"):
            scores = [
                hit.score for hit in search(notes, query, mode=mode, filters=Filters(), limit=3)
            ]
            assert scores == sorted(scores, reverse=True)[:3]

    check()


def test_meaning_finds_what_keywords_cannot(notes):
    expected = {
        "small picture previews": "images",
        "how do we store login credentials": "passwords",
    }
    assert leaders(notes, expected) == expected
    assert leaders(notes, expected, "keyword") == dict.fromkeys(expected)


def test_typos_are_forgiven(notes):
    expected = {
        "thumbnials": "images",
        "quarantned": "flaky",
        "pasword hashng": "passwords",
        "quarentinned": "flaky",
    }
    assert leaders(notes, expected) == expected


@pytest.mark.parametrize("mode", ["hybrid", "rrf"])
def test_an_off_topic_query_finds_nothing(notes, mode):
    queries = [
        "how long should I roast a chicken",
        "football results",
        "xqzvw",
        "who painted the top of the chapel",
    ]
    assert leaders(notes, queries, mode) == dict.fromkeys(queries)


def test_a_store_of_one_entry_answers_and_keeps_silent(project, corpus):
    project.write_log(log_entry("We use PostgreSQL as the primary data store"))
    assert [
        len(hits(corpus, query)) for query in ("which database", "primary", "banana bread")
    ] == [1, 1, 0]
    assert hits(corpus, "primary", "keyword")[0].score > 0.5


def test_a_small_store_answers_a_loose_paraphrase(project, corpus):
    project.write_log(
        log_entry(NOTES["backups"]), log_entry(NOTES["images"]), log_entry(NOTES["flaky"])
    )
    expected = {
        "disaster recovery": "backups",
        "resizing photos": "images",
        "football results": None,
    }
    assert leaders(corpus, expected) == expected


def test_a_loose_match_in_a_larger_store_is_shown_and_marked_as_weak(project, corpus):
    def rows(name):
        file = Path(__file__).parents[2] / f"benchmarks/data/robots/{name}.jsonl"
        return list(map(json.loads, file.read_text("utf-8").splitlines()))

    project.write_log(*(log_entry(row["text"], id=row["key"]) for row in rows("learnings")))
    corpus.meaning.complete()
    answers = {row["query"]: row["answers"] for row in rows("questions")}
    found = {query: hits(corpus, query) for query in answers}
    weak = [query for query in found if any(hit.weak for hit in found[query])]
    assert all(len(found[query]) <= 5 for query in weak)
    loose = next(query for query in weak if found[query][0].entry.id in answers[query])
    assert not any(hit.weak for hit in hits(corpus, "fire alarm"))
    assert hits(corpus, "banana bread") == []
    assert project.json("search", loose)["hits"][0]["weak"] is True
    assert "Nothing matches well" in project.run("search", loose).stderr

    async def conversation(call, client):
        assert (await call("search", query=loose)).startswith("Nothing matches well")
        assert "Nothing matches well" not in await call("search", query="fire alarm")

    talk(conversation, project.root)


def test_half_a_surrogate_pair_in_a_query_or_a_prompt_is_no_error(project, notes, memory):
    assert memory.search("thumbnails \ud800")[0].entry.text == NOTES["images"]
    assert memory.search("thumbnails", tag="\ud800") == []
    notes_given, _ = preview(notes, project.root, "hash the passwords with bcrypt \udc80")
    assert NOTES["passwords"] in notes_given.text


@pytest.mark.parametrize("mode", MODES)
def test_without_a_limit_every_entry_with_the_words_is_found(project, corpus, mode):
    project.write_log(*(log_entry(f"Worker {number} warms the cache") for number in range(130)))
    corpus.meaning.complete()
    assert len(hits(corpus, "cache", mode, limit=None)) == 130


def test_an_ordinary_task_brings_up_its_rule_in_a_small_store(project, corpus):
    rule = "Always use structlog for logging in Python services"
    project.write_log(*map(log_entry, (rule, NOTES["backups"], NOTES["images"], NOTES["dont"])))
    corpus.refresh()
    expected = {"add logging to the worker": [rule], "rename the worker class": []}
    found = {prompt: choose(corpus, corpus.store, prompt).given for prompt in expected}
    assert {prompt: [pick.hit.entry.text for pick in found[prompt]] for prompt in found} == expected


def test_a_long_query_is_searched_by_its_parts(notes):
    query = (
        "I spent the morning going through the quarterly planning document with the whole team. "
        "Small picture previews load slowly. "
        "Marketing would like a new landing page before the conference in the autumn. "
        "Also one test fails at random."
    )
    assert set(texts(notes, query, limit=2)) == {NOTES["images"], NOTES["flaky"]}


@pytest.mark.parametrize("mode", MODES)
def test_the_limit_applies_after_the_filters(project, corpus, mode):
    common = [log_entry(f"Cache rule {number}: cache the cache") for number in range(130)]
    rare = "Among many other things that the billing worker does at night, it warms a cache"
    project.write_log(*common, log_entry(rare, service="billing"))
    corpus.meaning.complete()
    assert texts(corpus, "cache", mode, limit=1, services=("billing",)) == [rare]
    assert len(hits(corpus, "cache", mode, limit=10**6)) == 131


@pytest.mark.parametrize("mode", ["keyword", "hybrid"])
def test_a_date_in_the_query_favours_that_date(project, corpus, mode):
    for days_ago, thing in ((1, "queue"), (40, "disk"), (80, "proxy")):
        project.write_log(log_entry(f"The outage came from the {thing}"), days_ago=days_ago)
    assert texts(corpus, "outage yesterday", mode)[0].endswith("queue")
    assert texts(corpus, f"outage on {day(40)}", mode)[0].endswith("disk")
    assert texts(corpus, day(80), mode) == ["The outage came from the proxy"]


@pytest.mark.parametrize("mode", MODES)
def test_importance_lifts_an_entry_among_near_equals(project, corpus, mode):
    for weighty, light in (("three", "four"), ("four", "three")):
        entries = (
            log_entry(f"Retry uploads {n} times", importance=i)
            for n, i in ((light, 3), (weighty, 5))
        )
        project.write_log(*entries)
        assert texts(corpus, "retry uploads", mode)[0] == f"Retry uploads {weighty} times"


def test_importance_does_not_beat_a_better_match(project, corpus):
    project.write_log(
        log_entry("Retry uploads twice", importance=1),
        log_entry("Uploads are scanned", importance=5),
    )
    assert texts(corpus, "how often are uploads retried")[0] == "Retry uploads twice"


@pytest.mark.parametrize("mode", MODES)
def test_a_curated_entry_wins_a_tie(project, corpus, mode):
    project.write("memory/notes.md", "- Squash commits on merge\n")
    project.write("MEMORY.md", "- Squash commits on merge\n")
    assert [hit.entry.path for hit in hits(corpus, "squash", mode)] == [
        "MEMORY.md",
        "memory/notes.md",
    ]


def test_rrf_is_reciprocal_rank_fusion_times_importance(project, corpus):
    project.write_log(
        log_entry("Squash commits on merge", importance=5), log_entry("Tabs are four wide")
    )
    scores = [hit.score for hit in hits(corpus, "squash commits", "rrf")]
    assert scores == pytest.approx([(1 / 61 + 1 / 61) * 1.3, 1 / 62 * 1.1], abs=1e-6)


def test_the_command_takes_rrf_but_its_help_does_not_offer_it(project):
    project.write_log(log_entry("Squash commits on merge"))
    (hit,) = project.json("search", "squash commits", "--mode", "rrf")["hits"]
    assert hit["score"] == pytest.approx((1 / 61 + 1 / 61) * 1.1, abs=1e-6)
    assert "rrf" not in project.run("search", "--help").stdout


@pytest.mark.parametrize("mode", MODES)
def test_the_parts_of_a_score_add_up_to_it(notes, mode):
    first = hits(notes, "max_pool_size connections", mode)[0]
    assert len(first.parts) > 1
    assert sum(first.parts.values()) == pytest.approx(first.score, abs=1e-5)


def test_a_heading_or_a_tag_finds_its_entry(project, notes):
    project.write("memory/ports.md", "## Redis\n\nListen on 6380.\n\n## Nginx\n\nListen on 8443.\n")
    project.write_log(log_entry("Drain a node first", tags="kubernetes"), days_ago=1)
    assert texts(notes, "where does redis listen")[0] == "Listen on 6380."
    assert texts(notes, "kubernetes")[0] == "Drain a node first"


def test_an_answer_is_found_by_the_question_before_it(project, notes):
    turns = [
        "Dev: Morning.",
        "Ops: Hello.",
        "Dev: Which port does the metrics exporter use?",
        "Ops: It is 9464.",
    ]
    project.write("memory/call.md", "".join(f"- {turn}\n" for turn in turns))
    assert set(texts(notes, "what did Ops say about the metrics exporter")[:2]) == set(turns[2:])


def test_a_very_long_entry_is_found_by_one_line_and_does_not_crowd_out_others(
    project, notes, caplog
):
    line = "The lighthouse keeper logs every passing ship."
    filler = [f"Step {number} checks the pool, the backups and the tests." for number in range(360)]
    project.write(
        "memory/long.md",
        "---\nname: Runbook\n---\n" + "\n".join([*filler[:300], line, *filler[300:]]),
    )
    assert [line in texts(notes, line, mode)[0] for mode in ("keyword", "hybrid")] == [True, True]
    assert "budmem index" in caplog.text
    notes.meaning.complete()
    assert [
        line in texts(notes, query)[0] for query in (line, "beacon attendant records boats")
    ] == [True, True]
    assert texts(notes, "how long are backups kept")[0] == NOTES["backups"]


def test_keyword_search_imports_no_numpy(project, notes):
    script = (
        "import sys, budmem; print(len(budmem.Memory('.').search('argon2id', "
        "mode='keyword')), 'numpy' in sys.modules)"
    )
    assert subprocess.check_output(
        [sys.executable, "-c", script], cwd=project.root, text=True
    ).split() == [
        "1",
        "False",
    ]


@pytest.mark.parametrize("with_model", [True, False])
def test_a_prompt_brings_up_only_what_bears_on_it(request, project, with_model):
    if not with_model:
        request.getfixturevalue("no_model")
    project.write_log(
        *map(log_entry, NOTES.values()), log_entry("Go on call only after a week of shadowing.")
    )
    expected = {
        "Thanks! Now hash the passwords with bcrypt.": [NOTES["passwords"]],
        "thanks, go on": [],
        "ok, looks good. Fix the bug.": [],
        "write a limerick about a top hat": [],
        "": [],
        "blah " * 5000: [],
    }
    with closing(Corpus(Store(project.root))) as corpus:
        found = {prompt: choose(corpus, corpus.store, prompt).given for prompt in expected}
    assert {prompt: [pick.hit.entry.text for pick in found[prompt]] for prompt in found} == expected
