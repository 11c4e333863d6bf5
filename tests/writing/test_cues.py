"""Cues are stored whole, and last through all that can happen to an entry."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from budmem import BudmemError, Memory
from budmem.entry import MAX_CUE, MAX_CUES, Entry
from budmem.markdown import placement, render
from budmem.markdown.parse import parse
from budmem.store.git.merge_driver import merge_texts
from tests.secrets.samples import GITHUB
from tests.support import Project, log_entry, through_export_and_notes

pytestmark = pytest.mark.usefixtures("no_model")

RULE = "Scale with KEDA on queue depth"
CUES = ("make the workers grow on their own", "jobs pile up; pods sit idle --> why?")
PIECES = [
    *"a;`\\*_#|%[]:<>~ ,",
    "-->",
    "<!-- id:x -->",
    " **Tags**: b",
    "`c;d`",
    "Id: e",
    "%3B",
    "；",
    "é",
]
cue_lists = st.lists(
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=8)
    .map(lambda parts: " ".join("".join(parts).split()))
    .filter(bool),
    min_size=1,
    max_size=4,
    unique=True,
).map(tuple)


@given(cue_lists)
def test_any_cues_read_back_whole_and_set_no_other_field(cues):
    entry = Entry(id="k3f6a2xq", title="T", text="The text", time="10:00", when=cues)
    for lines in (render.log_entry(entry), placement.bullet(entry, ["when"])):
        (read,) = parse("\n".join(lines), "memory/notes.md").entries
        assert (read.id, read.text, read.when, read.tags) == (entry.id, entry.text, cues, ())


@pytest.mark.parametrize(
    "typed",
    [
        "## [10:00] T\n\n**Applies when**: one, two ;three;\n\n> The text\n",
        "## [10:00] T\r\n\r\n- applies when: one, two; three\r\n\r\nThe text\r\n",
        "## [10:00] T\n\n**Applies when:**\n\n- one, two\n- three\n\n> The text\n",
        "## [10:00] T\n\n**Applies when**:\n- one, two\n- three\n\n> The text\n",
        "## [10:00] T\n\n> The text\n\n**Tags**: a\n**Applies when**: one, two; three\n",
        "## [10:00] T\n\n**Applies when**: one,\ntwo; three\n**Id**: abc\n\n> The text\n",
        "## [10:00] T\n\n**Tags**: a\n**Applies when**: one, two;\n  three\nThe text\n",
        "## [10:00] T\n\n**Applies when**: one, two\n**Applies when**: three\n> The text\n",
        "- The text <!-- id:abc; Applies when: one, two; three; Importance: 3 -->\n",
    ],
)
def test_cues_are_read_as_people_type_them(typed):
    (entry,) = parse(typed, "memory/notes.md").entries
    assert (entry.text, entry.when) == ("The text", ("one, two", "three"))


def test_an_edit_replaces_all_the_lines_of_wrapped_cues_and_check_finds_a_stray_one(
    project, memory
):
    path = project.write_log(
        "## [10:00] T\n\n**Applies when**: one;\n  two\n**Id**: abcd\n\n> The text\n"
    )
    assert memory.edit("abcd", when="three").text == "The text" and "two" not in project.read(path)
    project.write(path, project.read(path).replace("abcd\n", "abcd\n**Applies when**: four\n"))
    assert "given twice" in project.run("check", status=1).stdout


def test_the_command_line_sets_shows_replaces_and_clears_them(project):
    entry = project.json("add", RULE, "--when", CUES[0], "--when", CUES[1])["entry"]
    assert (
        entry["when"] == list(CUES)
        and f"Applies when: {CUES[0]}; " in project.run("show", entry["id"]).stdout
    )
    assert project.json("edit", entry["id"], "--importance", "4")["entry"]["when"] == list(CUES)
    assert project.json("edit", entry["id"], "--when", "other")["entry"]["when"] == ["other"]
    project.run("edit", entry["id"], "--when", "other", "--clear", "when", status=2)
    assert project.json("edit", entry["id"], "--clear", "when")["entry"]["when"] == []
    assert "Applies when" not in project.read(entry["path"])


@pytest.mark.parametrize(
    ("cues", "reason"),
    [
        (["fine", " "], "empty"),
        (["x" * (MAX_CUE + 1)], f"limit of {MAX_CUE}"),
        ([f"cue {n}" for n in range(MAX_CUES + 1)], f"limit is {MAX_CUES}"),
        (["one\n**Id**: other"], "line break"),
        (["one\u2028two"], "line break"),
        ([5], "must be text"),
    ],
)
def test_a_bad_cue_is_refused_with_its_reason_and_nothing_is_written(project, memory, cues, reason):
    entry, before = memory.add(RULE, when=CUES).entry, project.files()
    for write in (
        lambda: memory.add("Another subject", when=cues),
        lambda: memory.edit(entry.id, when=cues),
    ):
        with pytest.raises(BudmemError, match=reason):
            write()
    assert project.files() == before


def test_a_secret_in_a_cue_is_redacted(memory):
    assert memory.add(RULE, when=f"the token {GITHUB} fails").entry.when == (
        "the token [REDACTED:github-token] fails",
    )


def test_they_last_through_promoting_merging_and_superseding(memory):
    entry = memory.promote(memory.add(RULE, when=CUES).entry.id)
    assert entry.when == CUES
    assert memory.add("Never on CPU", merge=entry.id, when=[CUES[0], "third"]).entry.when == (
        *CUES,
        "third",
    )
    other = memory.add("The broker has one node", when="fourth").entry
    assert memory.edit(entry.id, merge=other.id).when == (*CUES, "third", "fourth")
    assert memory.add("Scale by hand", supersedes=entry.id).entry.when == (*CUES, "third", "fourth")


def test_they_last_through_an_export_and_git_notes(project, memory, tmp_path):
    project.write("MEMORY.md", "# Long-term Memory\n\n## Rules\n\n- Bullets have cues too\n")
    memory.edit(memory.entries()[0].id, when=CUES)
    memory.promote(memory.add(RULE, when=CUES).entry.id)
    for each in through_export_and_notes(project, tmp_path):
        assert [entry["when"] for entry in each.json("list")["entries"]] == [list(CUES)] * 2


@pytest.mark.parametrize(
    "typed", [["long " * MAX_CUE + "cue", "short"], [f"cue {n}" for n in range(MAX_CUES + 1)]]
)
def test_an_entry_whose_typed_cues_pass_a_limit_is_imported_with_a_warning(
    project, tmp_path, typed
):
    project.write_log(
        log_entry(RULE, id="k3f6a2xq").replace(
            "**Id**", f"**Applies when**: {'; '.join(typed)}\n**Id**"
        )
    )
    other = Project.create(tmp_path / "other")
    assert (
        "are cut"
        in other.run("--store", ".", "import", "-", stdin=project.run("export").stdout).stderr
    )
    (entry,) = other.json("list")["entries"]
    assert entry["text"] == RULE and [cue[:9] for cue in entry["when"]] == [
        cue[:9] for cue in typed[:MAX_CUES]
    ]


def test_cues_that_two_teammates_change_merge_without_a_conflict():
    base, ours, theirs = (
        log_entry(RULE, id="k3f6a2xq").replace("**Id**", f"**Applies when**: {cues}\n**Id**")
        for cues in ("kept; dropped", "kept; mine", "kept; dropped; theirs")
    )
    for sides in ((ours, theirs), (theirs, ours)):
        text, conflicts = merge_texts(base, *sides, path="2026-01-01.md")
        assert not conflicts and parse(text, "x.md").entries[0].when == ("kept", "theirs", "mine")


@pytest.mark.parametrize(
    "body",
    [
        "",
        "\nA text that is\nnot quoted.\n",
        "\nApplies when: the cache is cold after a deploy\n",
        "\nA text above its id.\n\n**Id**: abcd\n",
        "\n**Id**: abcd\n\nApplies when: short\n\nA text.\n",
    ],
)
def test_cues_that_a_typed_entry_gains_read_back_as_cues_and_leave_its_text(project, memory, body):
    project.write_log(f"## [10:00] Typed by hand\n{body}")
    (entry,) = memory.entries()
    memory.edit(entry.id, when=CUES)
    assert [(each.id, each.text, each.when) for each in memory.entries()] == [
        (entry.id, entry.text, CUES)
    ]


@pytest.mark.parametrize("with_model", [True, False])
def test_they_play_no_part_in_the_check_before_an_append(project, monkeypatch, with_model):
    if with_model:
        monkeypatch.delenv("BUDMEM_MODEL")
    with Memory(project.root) as memory:
        entry = memory.add(RULE).entry
        memory.add("The broker has one node")
        texts = [CUES[0], "Never scale with KEDA on queue depth", "Scale by queue depth, with KEDA"]
        before = [memory.add(text, dry_run=True) for text in texts]
        memory.edit(entry.id, when=[*CUES, *texts])
        after = [memory.add(text, dry_run=True, when=CUES) for text in texts]
    assert [each.status for each in before] == ["added", "conflict", "similar"]
    verdicts = [
        [(each.status, [match.score for match in each.matches]) for each in run]
        for run in (before, after)
    ]
    assert verdicts[0] == verdicts[1]


def test_enrich_lists_the_most_important_first_and_saves_a_batch(project):
    project.write("MEMORY.md", "# Long-term Memory\n\n- Curated <!-- id:curated2 -->\n")
    project.write("CLAUDE.md", "- An instruction\n")
    project.write_log(
        log_entry("Recalled zebra", id="recalled"),
        log_entry("Plain", id="plain222", time="11:00"),
        log_entry("Vital", id="vital222", importance=5),
        log_entry("Retired", stale="2020-01-01"),
    )
    project.run("search", "zebra")
    assert [entry["id"] for entry in project.json("enrich")["entries"]] == [
        "curated2",
        "vital222",
        "recalled",
        "plain222",
    ]
    assert "Entries without cues: 4" in project.run("status").stdout
    batch = "\ufeffcurated2: one; two\r\n\r\n- **vital222**: three\r\n[vital222] four; three\r\n"
    saved = project.json("enrich", "-", stdin=batch)
    assert [entry["when"] for entry in saved["enriched"]] == [["one", "two"], ["three", "four"]]
    assert saved["without_cues"] == project.json("status")["without_cues"] == 2
    assert project.json("enrich", "-", stdin="curated2: five")["enriched"][0]["when"] == [
        "one",
        "two",
        "five",
    ]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("nothing2: a cue", "No entry has.*Nothing was saved"),
        ("some words", "Line 2"),
        ("second22:", "No cue"),
        ("second22: " + "x" * 999, "limit"),
    ],
)
def test_a_batch_with_a_bad_line_saves_nothing(project, line, reason):
    project.write_log(log_entry("First", id="first222"), log_entry("Second", id="second22"))
    before = project.files()
    assert re.search(
        reason, project.run("enrich", "-", stdin=f"first222: fine\n{line}", status=1).stderr
    )
    assert project.files() == before


def test_an_accepted_candidate_and_a_captured_event_take_cues(project, tmp_path):
    project.run("init")
    record = {
        "type": "user",
        "origin": {"kind": "human"},
        "message": {"content": "Never push tags by hand"},
    }
    (tmp_path / "t.jsonl").write_text(json.dumps(record))
    (candidate,) = project.json("flush", "--transcript", tmp_path / "t.jsonl", status=3)[
        "candidates"
    ]
    project.run("flush", "--accept", candidate["id"], "--when", "cutting a release")
    event = {
        "event_type": "decision",
        "title": "Queues",
        "summary": "We chose SQS.",
        "when": ["adding a job"],
    }
    project.run("capture", stdin=json.dumps(event))
    assert sorted(entry["when"] for entry in project.json("list")["entries"]) == [
        ["adding a job"],
        ["cutting a release"],
    ]
