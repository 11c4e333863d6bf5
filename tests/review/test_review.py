import random

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from budmem.errors import InvalidInputError, UnknownEntryError
from budmem.operations import repeats, review_actions
from budmem.operations.review import review
from budmem.review import overlaps
from budmem.store.local import recall_counts
from tests.support import day, log_entry

SQUASH = "Squash the commits of a pull request before merging it into the release branch."
SQUASH_AGAIN = "Before merging a pull request into the release branch, squash its commits."
SQUASH_ONCE_MORE = (
    "Squash the commits of each pull request before merging into the release branch, please."
)
HOURS = "Thumbnails are cached for 2 hours on the edge proxy."
MINUTES = "Thumbnails are cached for 10 minutes on the edge proxy."


def found(corpus, kind):
    return review(corpus, [kind])


def answer(corpus, name, given, **options):
    return [
        review_actions.apply(corpus, *step, **options)
        for step in review_actions.named(corpus, {name: [given]})
    ]


def filler(count):
    """Notes of everyday words that share a style and little else."""
    words = """
    anchor badge barrel basket beacon blanket bottle bridge bucket cabin camera candle canvas carpet
    castle chimney clock compass copper cotton crystal curtain desert diamond dragon drum eagle
    engine falcon feather fence forest fountain garden glacier guitar hammer harbour helmet honey
    island jacket jungle kettle ladder lantern lemon magnet marble meadow mirror mountain needle
    ocean orchard oven paddle palace parrot pencil pepper piano pillow planet pocket puzzle rabbit
    ribbon river rocket saddle salmon shadow shovel silver spider statue temple thunder tiger timber
    tomato tower tractor trumpet tunnel turtle valley velvet village violin wagon walnut whistle
    willow window winter wizard zebra acorn apron attic bamboo banjo beetle biscuit boulder bracelet
    cactus canyon cellar cinnamon cobweb comet coral cricket dolphin elbow ferry flute fossil galaxy
    ginger gravel hammock hedge igloo ivory kayak kitten lagoon leather lizard lobster mango mitten
    moss napkin nutmeg oyster panda pebble penguin pirate plum quilt radish raven reef sandal scarf
    sleigh sponge squirrel stove sugar swamp tulip umbrella volcano waffle
    """.split()  # noqa: SIM905
    pick = random.Random(0)
    return [
        "The {} {} takes its {} from the {} {} with {} and {} {}.".format(*pick.sample(words, 8))
        for _ in range(count)
    ]


def test_what_is_planted_among_a_thousand_entries_is_found_and_little_else(project, corpus):
    duplicates = [
        (SQUASH, SQUASH_AGAIN),
        ("Feature flags are removed within two sprints of a full rollout.",) * 2,
        (
            "Invoices are rendered to PDF by a background job.",
            "A background job renders the invoices as PDF files.",
        ),
    ]
    conflicts = [
        (HOURS, MINUTES),
        (
            "Always rebase a feature branch on main before review.",
            "Never rebase a feature branch on main before review.",
        ),
        ("Sessions are stored in Redis.", "Sessions are stored in Memcached."),
        ("Use npm.", "Use pnpm."),
    ]
    for name in ("app/retry.py", "app/legacy.py", "app/kept.py"):
        project.write(name, f"# {name}\n")
    project.commit()
    project.git("mv", "app/retry.py", "app/backoff.py")
    project.git("rm", "-q", "app/legacy.py")
    project.commit()
    naming = [
        log_entry("Outbound calls back off exponentially.", links="app/retry.py:12", id="renamed"),
        log_entry("Tax rounding lives in app/legacy.py.", id="deleted"),
        log_entry("Node.js and/or Deno run the scripts of app/kept.py, e.g. for CI/CD."),
    ]
    pairs = list(enumerate(duplicates + conflicts))
    project.write_log(*(log_entry(old, id=f"old{n}") for n, (old, _) in pairs), *naming, days_ago=9)
    project.write_log(*map(log_entry, filler(983)), days_ago=5)
    project.write_log(*(log_entry(new, id=f"new{n}") for n, (_, new) in pairs), days_ago=1)
    before = project.files()

    findings = review(corpus)

    seen = {
        (each.kind, each.ids if each.kind == "conflict" else tuple(sorted(each.ids)))
        for each in findings
    }
    planted = {
        ("duplicate" if n < len(duplicates) else "conflict", (f"new{n}", f"old{n}"))
        for n, _ in pairs
    }
    planted |= {("stale-link", ("renamed",)), ("stale-link", ("deleted",))}
    assert planted <= seen
    assert len(seen - planted) <= 10
    assert project.files() == before


def test_a_paraphrase_between_two_rival_rules_neither_hides_nor_joins_them(project, corpus):
    texts = {
        "rule": "Always use structlog for logging in Python services.",
        "paraphrase": "Python services should log with structlog.",
        "rival": "Use loguru for logging in Python services.",
    }
    project.write_log(*(log_entry(text, id=name) for name, text in texts.items()))
    assert ("rival", "rule") in [finding.ids for finding in found(corpus, "conflict")]
    assert [finding.ids for finding in found(corpus, "duplicate")] == [("rule", "paraphrase")]


def test_tiles_find_the_same_neighbours_as_one_table(monkeypatch):
    texts = filler(150)
    vectors = np.random.default_rng(0).normal(size=(150, 8)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors[::7] = 0
    weights = [dict(enumerate(row)) for row in TfidfVectorizer().fit_transform(texts).toarray()]
    whole = {pair[:2]: pair.score for pair in overlaps._close_pairs(weights, vectors)}
    monkeypatch.setattr(overlaps, "_TILE", 16)
    assert len(whole) > 50
    assert {
        pair[:2]: pair.score for pair in overlaps._close_pairs(weights, vectors)
    } == pytest.approx(whole, abs=2e-4)


def test_texts_in_a_script_that_the_model_cannot_read_are_compared_by_their_words(project, corpus):
    texts = [
        "Логи пишутся только через общий модуль",
        "Сборка образа идёт каждую ночь",
        "Ключи меняются раз в квартал",
    ]
    project.write_log(*map(log_entry, [*texts, "Логи всегда пишутся только через общий модуль"]))
    assert [len(finding.ids) for finding in found(corpus, "duplicate")] == [2]


@pytest.mark.usefixtures("no_model")
class TestWithoutAModel:
    @pytest.mark.parametrize("texts", [[], ["the"], ["the", "of", "!"]])
    def test_a_store_with_nothing_to_compare_has_no_findings(self, project, corpus, texts):
        project.write_log(*map(log_entry, texts))
        assert review(corpus) == []

    def test_many_copies_are_one_cluster(self, project, corpus):
        for age in range(12):
            project.write_log(
                log_entry([SQUASH, SQUASH_AGAIN, SQUASH_ONCE_MORE][age % 3]), days_ago=age
            )
        assert [len(finding.ids) for finding in found(corpus, "duplicate")] == [12]

    def test_a_short_rule_with_one_name_changed_is_a_conflict(self, project, corpus):
        project.write_log(log_entry("Use npm for installs"), log_entry("Use pnpm for installs"))
        assert len(found(corpus, "conflict")) == 1

    def test_a_series_of_records_is_no_contradiction(self, project, corpus):
        project.write_log(
            *(log_entry(f"The nightly build took {minutes} minutes.") for minutes in range(20, 26))
        )
        assert review(corpus) == []

    def test_each_service_may_have_its_own_rule(self, project, corpus):
        project.write_log(log_entry(HOURS, service="web"), log_entry(MINUTES, service="admin"))
        assert review(corpus) == []

    def test_superseded_and_retired_entries_are_left_out(self, project, corpus):
        replaced = log_entry(HOURS, title="Thumbnails [SUPERSEDED]")
        project.write_log(
            replaced, log_entry(MINUTES), log_entry(SQUASH, stale=day()), log_entry(SQUASH_AGAIN)
        )
        assert review(corpus) == []

    def test_the_lines_of_a_table_of_contents_and_bare_bullets_repeat_nothing(
        self, project, corpus
    ):
        project.write("MEMORY.md", f"# Index\n\n- [Squashing](memory/squash.md): {SQUASH}\n")
        project.write(
            "memory/squash.md", f"# Notes\n\n{SQUASH}\n\n## One\n\n- Done\n\n## Two\n\n- Done\n"
        )
        assert review(corpus) == []

    def test_instruction_files_are_compared_and_never_written(self, project, memory, corpus):
        rules = f"# Rules\n\n- {HOURS}\n- {SQUASH}\n"
        project.write("CLAUDE.md", rules)
        project.write("AGENTS.md", rules)
        project.write_log(log_entry(MINUTES, id="minutes"), log_entry(SQUASH_AGAIN, id="again"))
        conflict, duplicate = review(corpus)
        assert conflict.ids[0] == "minutes" and ".md:3" in conflict.message
        with pytest.raises(InvalidInputError, match=f"never writes.* --keep {conflict.ids[1]}"):
            answer(corpus, "supersede", conflict.id)
        with pytest.raises(InvalidInputError, match="--supersede, --retire, --dismiss"):
            answer(corpus, "merge", duplicate.id)
        answer(corpus, "supersede", duplicate.id)
        assert memory.get("again").superseded and not memory.get("minutes").supersedes
        assert project.read("CLAUDE.md") == project.read("AGENTS.md") == rules

    def test_promotion_is_suggested_with_its_reason(self, project, memory, corpus):
        recalled, important, plain, restated = filler(4)
        project.write_log(
            log_entry(recalled, id="recalled"),
            log_entry(important, id="important", importance=4),
            log_entry(plain, id="plain"),
            log_entry(restated, id="restated"),
        )
        for _ in range(3):
            recall_counts.record(corpus.store, ["recalled"])
        repeats.record(corpus, ["restated", "restated", "plain"])
        reasons = {
            finding.ids[0]: finding.message.rpartition(": ")[2]
            for finding in found(corpus, "promote")
        }
        assert reasons == {
            "recalled": "recalled 3 times",
            "important": "importance 4",
            "restated": "repeated 2 times",
        }
        answer(corpus, "promote", "important")
        assert "important" not in [finding.ids[0] for finding in found(corpus, "promote")]

    def test_a_memory_md_past_the_budget_is_a_finding(self, project, corpus):
        project.write("MEMORY.md", "# Memory\n\n" + "".join(f"- {text}\n" for text in filler(150)))
        (finding,) = found(corpus, "promote")
        assert (finding.path, finding.ids) == ("MEMORY.md", ()) and "budget" in finding.message
        answer(corpus, "dismiss", finding.id)
        assert found(corpus, "promote") == []

    def test_unused_means_old_unpromoted_ordinary_and_not_recalled_lately(
        self, project, memory, corpus
    ):
        texts = iter(filler(6))
        old = [
            log_entry(next(texts), id=name) for name in ("idle", "recalled", "longago", "promoted")
        ]
        project.write_log(*old, log_entry(next(texts), importance=4), days_ago=181)
        project.write_log(log_entry(next(texts)), days_ago=180)
        memory.promote("promoted")
        recall_counts.record(corpus.store, ["recalled", "longago"])
        with recall_counts.state.Database("uses").open(corpus.store.state_dir) as db:
            db.execute("UPDATE uses SET last = ? WHERE id = 'longago'", (day(181),))
        assert [finding.ids for finding in found(corpus, "unused")] == [("idle",), ("longago",)]

    def test_a_dismissal_outlasts_line_shifts_archiving_and_the_index(
        self, project, memory, corpus
    ):
        texts = [HOURS, MINUTES, SQUASH, SQUASH_AGAIN]
        path = project.write_log(
            *map(log_entry, texts), log_entry("See it.", links="gone.py"), days_ago=200
        )
        project.write(path.replace("memory", "memory/archive"), "# The name is taken\n")
        written = project.read(path)
        findings = review(corpus)
        assert {finding.kind for finding in findings} == {
            "conflict",
            "duplicate",
            "stale-link",
            "unused",
        }
        for finding in findings:
            answer(corpus, "dismiss", finding.id)
        assert project.read(path) == written
        assert answer(corpus, "dismiss", findings[0].id) == []
        project.write(path, written.replace("Learnings\n", "Learnings\n\n<!-- a comment -->\n"))
        assert "~2" in memory.clean()[path]
        corpus.discard_index()
        assert review(corpus) == []

    def test_a_dismissed_cluster_returns_only_when_it_grows(self, project, memory, corpus):
        project.write_log(
            *(log_entry(text, id=f"s{n}") for n, text in enumerate([SQUASH, SQUASH_AGAIN, SQUASH]))
        )
        answer(corpus, "dismiss", found(corpus, "duplicate")[0].id)
        memory.forget("s2")
        assert found(corpus, "duplicate") == []
        memory.add(SQUASH_ONCE_MORE, force=True)
        assert [len(finding.ids) for finding in found(corpus, "duplicate")] == [3]

    def test_merging_keeps_the_named_entry_with_every_wording_and_tag(
        self, project, memory, corpus
    ):
        project.write_log(
            log_entry(SQUASH, id="first", tags="git"),
            log_entry(SQUASH_AGAIN, id="second", tags="review"),
        )
        answer(corpus, "merge", "second")
        (entry,) = memory.entries()
        assert (entry.id, entry.text, entry.tags) == (
            "second",
            f"{SQUASH_AGAIN}\n\n{SQUASH}",
            ("review", "git"),
        )

    @pytest.mark.parametrize(
        ("named", "winner"), [(None, "newer"), ("older", "newer"), ("newer", "older")]
    )
    def test_the_newer_entry_supersedes_unless_it_is_named_to_be_superseded(
        self, project, memory, corpus, named, winner
    ):
        project.write_log(log_entry(HOURS, id="older"), days_ago=3)
        project.write_log(log_entry(MINUTES, id="newer"))
        answer(corpus, "supersede", named or found(corpus, "conflict")[0].id)
        assert [(entry.id, len(entry.supersedes)) for entry in memory.entries()] == [(winner, 1)]
        assert review(corpus) == []

    @pytest.mark.parametrize(
        ("name", "given", "error"),
        [
            ("dismiss", "nothing", UnknownEntryError),
            ("retire", " ", InvalidInputError),
            ("fix", "only", InvalidInputError),
        ],
    )
    def test_an_id_that_does_not_fit_changes_nothing(self, project, corpus, name, given, error):
        project.write_log(log_entry(SQUASH, id="only"))
        before = project.files()
        with pytest.raises(error):
            answer(corpus, name, given)
        assert project.files() == before
