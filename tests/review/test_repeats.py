"""Repeats: recording them, keeping them through every move and merge, and counting them."""

import pytest

from budmem import Memory
from budmem.errors import InvalidInputError, UnknownEntryError
from budmem.operations import enrich, repeats, review_actions
from budmem.operations.review import review
from tests.clones import clones, pull
from tests.support import corpus_of, day, log_entry, through_export_and_notes

pytestmark = pytest.mark.usefixtures("no_model")

UV = "Install packages with uv, never with pip."
CENTS = "Amounts are integer cents."
LINK = "https://github.com/shop/api/pull/7#discussion_r2400000001"
PLACES = {
    "log entry": ("memory/2026-01-05.md", f"# 2026-01-05 Learnings\n\n{log_entry(UV)}"),
    "bullet": ("MEMORY.md", f"# Project Memory\n\n## Conventions\n\n- {UV}\n- {CENTS}\n"),
    "rule": ("CLAUDE.md", f"# Rules\n\n- {UV}\n- {CENTS}\n"),
}


def stored(corpus, text=UV):
    corpus.refresh()
    (entry,) = [each for each in corpus.index.select("1") if each.text == text]
    return entry


def days_of(entry):
    return sorted(mark[:10] for mark in entry.repeats)


def repeated(corpus):
    return review(corpus, ["repeated"])


def commit_on(project, monkeypatch, days_ago):
    monkeypatch.setenv("GIT_AUTHOR_DATE", f"{day(days_ago)}T12:00:00")
    project.commit()


@pytest.mark.parametrize("place", [*PLACES, "promoted"])
def test_teammates_who_each_record_repeats_on_one_day_lose_none(tmp_path, place):
    ours, theirs = clones(tmp_path)
    path, text = PLACES.get(place, PLACES["log entry"])
    ours.write(path, text)
    with Memory(ours.root) as mine, Memory(theirs.root) as other:
        entry_id = stored(corpus_of(mine)).id
        if place == "promoted":
            mine.promote(entry_id)
        ours.commit()
        pull(theirs, ours)
        for total in (4, 7):  # first with no field to start from, and then with one
            repeats.record(corpus_of(mine), [entry_id, entry_id, f"{entry_id}@{day(3)}@{LINK}"])
            repeats.record(corpus_of(other), [entry_id, f"{entry_id}@{day(3)}@{LINK}"])
            ours.commit()
            theirs.commit()
            pull(ours, theirs)
            pull(theirs, ours)
            assert days_of(stored(corpus_of(other))) == [day(3)] + [day()] * (total - 1)
    assert place != "rule" or ours.read(path) == text


def test_a_repeat_of_a_rule_merges_with_a_teammates_guard_for_it(tmp_path):
    ours, theirs = clones(tmp_path)
    ours.write(*PLACES["rule"])
    ours.commit()
    pull(theirs, ours)
    with Memory(ours.root) as mine, Memory(theirs.root) as other:
        rule_id = stored(corpus_of(mine)).id
        repeats.record(corpus_of(mine), [rule_id])
        other.edit(rule_id, forbid_commands=["pip install"])
        ours.commit()
        theirs.commit()
        pull(ours, theirs)
        rule = stored(corpus_of(mine))
    assert (days_of(rule), rule.forbid_commands) == ([day()], ("pip install",))


def test_accepting_a_held_repeat_records_each_time_and_adds_no_entry(project, memory, corpus):
    entry = memory.add("Deploy only from main.").entry
    notes = [f'repeats {entry.id}@{day(40)}: "not on {day(9)}"', f"repeats {entry.id}: {day(3)}"]
    project.run("flush", "--hold", stdin="\n  ".join(["Ship from the main branch.", *notes]))
    (candidate,) = project.json("flush", "--dry-run")["candidates"]
    project.run("flush", "--accept", candidate["id"], "--when", "deploy", status=2)
    assert "Would record 2" in project.run("flush", "--accept", candidate["id"], "--dry-run").stdout
    done = project.json("flush", "--accept", candidate["id"])
    assert done["results"] == [] and done["repeated"][0]["days"] == [day(40), day(3)]
    assert project.json("flush", "--dry-run")["candidates"] == []
    project.run("undo")
    assert project.json("flush", "--dry-run")["candidates"] == [candidate]
    assert project.json("status")["repeats"]["total"] == 0


def test_flush_takes_repeats_with_other_answers_and_undo_takes_them_back(project, memory, corpus):
    project.write(*PLACES["rule"])
    rule, entry = stored(corpus), memory.add("Deploy only from main.").entry
    project.run("flush", "--hold", stdin="Use uv.\n")
    (candidate,) = project.json("flush", "--dry-run")["candidates"]
    before = project.files()
    answers = (
        "--repeat",
        rule.id,
        "--repeat",
        f"{entry.id}@{day(40)}",
        "--decline",
        candidate["id"],
    )
    assert "Would record 1 repeat" in project.run("flush", *answers, "--dry-run").stdout
    assert project.files() == before
    done = project.json("flush", *answers)
    assert [(each["entry"]["id"], each["days"]) for each in done["repeated"]] == [
        (rule.id, [day()]),
        (entry.id, [day(40)]),
    ]
    assert done["declined"] == [candidate["id"]]
    tally = project.json("status")["repeats"]
    assert tally == project.json("stats")["repeats"] and tally["months"] == {
        day(40)[:7]: 1,
        day()[:7]: 1,
    }
    shown = project.run("status").stdout
    assert shown.startswith("Needs attention\n  ! 2 rules had to be repeated")
    assert "\nCorrections that had to be repeated: 2\n" in shown
    assert (
        f"{rule.id} ({UV}) had to be said again"
        in project.run("review", "--kind", "repeated").stdout
    )
    assert f"recorded a repeat of {rule.id}" in project.run("undo").stdout
    assert project.json("status")["repeats"]["total"] == 0


def test_one_refusal_records_nothing(project, memory, corpus):
    good, retired = memory.add(UV).entry, memory.add(CENTS).entry
    list(review_actions.answer_all(corpus, {"retire": [retired.id]}))
    before = project.files()
    for bad in ("zzzzzzzz", "", retired.id, f"{good.id}@someday", f"{good.id}@{day(-3)}"):
        with pytest.raises((InvalidInputError, UnknownEntryError)):
            repeats.record(corpus, [good.id, bad])
    assert project.files() == before


def test_repeats_survive_promotion_merging_export_and_import(project, memory, corpus, tmp_path):
    project.write("CLAUDE.md", "- Never push to main.\n")
    rule = stored(corpus, "Never push to main.")
    kept, other = memory.add(UV).entry, memory.add(CENTS).entry
    repeats.record(corpus, [kept.id] * 40 + [other.id] * 30 + [rule.id])
    memory.promote(kept.id)
    marks = memory.edit(kept.id, merge=other.id).repeats
    assert len(marks) == 70
    imported, synced = through_export_and_notes(project, tmp_path)
    for copy, total in ((imported, 71), (synced, 70)):  # sync leaves out the annotations of rules
        assert tuple(copy.json("show", kept.id)["repeats"]) == marks
        assert copy.json("stats")["repeats"]["total"] == total


def test_an_import_gives_a_known_entry_the_repeats_that_it_lacks(project, memory, corpus):
    entry = memory.add(UV).entry
    before = project.read(entry.path)
    repeats.record(corpus, [entry.id])
    backup = project.run("export").stdout
    project.write(entry.path, before)
    project.run("import", "-", stdin=backup)
    assert days_of(stored(corpus)) == [day()]


@pytest.mark.parametrize("is_same_rule", [True, False])
def test_a_successor_takes_over_repeats_with_the_guards_and_the_total_stays(
    memory, corpus, is_same_rule
):
    old = memory.add(UV).entry
    repeats.record(corpus, [old.id, old.id])
    new = memory.add("Use another installer.", supersedes=old.id, keep_guards=is_same_rule).entry
    tally = repeats.tally_repeats(corpus)
    assert tally.total == 2
    assert [(each.entry.id, each.repeats) for each in tally.most_repeated] == (
        [(new.id, 2)] if is_same_rule else []
    )


@pytest.mark.parametrize("place", PLACES)
def test_an_earlier_day_counts_against_the_guard_of_that_day(
    project, memory, corpus, monkeypatch, place
):
    project.write("MEMORY.md", "")
    project.write(*PLACES[place])
    commit_on(project, monkeypatch, 30)
    entry = memory.edit(stored(corpus).id, forbid_commands=["pip install"])
    commit_on(project, monkeypatch, 20)
    repeats.record(corpus, [f"{entry.id}@{day(ago)}" for ago in (25, 20)])
    assert not repeated(corpus)
    memory.edit(entry.id, forbid_commands=["pip install", "pip3 install"])
    commit_on(project, monkeypatch, 10)
    repeats.record(corpus, [f"{entry.id}@{day(15)}"])
    assert not repeated(corpus), "the guard has been bettered since"
    repeats.record(corpus, [f"{entry.id}@{day(5)}"])
    assert "despite its guard" in repeated(corpus)[0].message
    tally = repeats.tally_repeats(corpus)
    assert (tally.guarded, tally.before_guard, tally.after_guard) == (1, 2, 2)


def test_outside_a_repository_a_guard_is_as_old_as_its_entry(tmp_path):
    with Memory(tmp_path) as memory:
        entry = memory.add(UV, forbid_commands=["pip install"], date=day(10)).entry
        repeats.record(corpus_of(memory), [f"{entry.id}@{day(ago)}" for ago in (20, 5, 4)])
        tally = repeats.tally_repeats(corpus_of(memory))
    assert (tally.before_guard, tally.after_guard) == (1, 2)


def test_a_finding_comes_back_only_with_a_new_repeat(memory, corpus):
    entry = memory.add(UV).entry
    for answer in (
        lambda: list(review_actions.answer_all(corpus, {"dismiss": [entry.id]})),
        lambda: memory.edit(entry.id, forbid_commands=["pip install"]),
        lambda: memory.edit(entry.id, watch_texts=["pip install"]),
    ):
        repeats.record(corpus, [entry.id])
        assert [finding.ids for finding in repeated(corpus)] == [(entry.id,)]
        answer()
        memory.edit(entry.id, tags=["python"])
        assert not repeated(corpus)


def test_a_repeated_rule_still_wants_cues_and_can_be_deleted_without_an_alarm(project, corpus):
    project.write("MEMORY.md", "")
    project.write(*PLACES["rule"])
    repeats.record(corpus, [stored(corpus).id])
    assert UV in [entry.text for entry in enrich.lacking(corpus)[0]]
    project.commit()
    project.write("CLAUDE.md", f"- {CENTS}\n")
    assert not review(corpus, ["detached", "repeated"])
    project.run("check", "--base", "HEAD")
    assert repeats.tally_repeats(corpus).total == 1


def test_a_day_typed_by_hand_counts_and_a_sentence_stays_text(project, corpus):
    prose = "Repeated: 2026-03-04 was the third outage."
    project.write_log(
        log_entry(UV, repeated="2026-03-04, 2026-04-01"), f"## [11:00] Outages\n\n{prose}\n"
    )
    assert repeats.tally_repeats(corpus).months == {"2026-03": 1, "2026-04": 1}
    assert not stored(corpus, prose).repeats


@pytest.mark.parametrize("typed", ["2026-03-04; 2026-04-01", "2026-03-04,\n2026-04-01,"])
def test_days_count_however_their_list_is_typed(project, corpus, typed):
    project.write_log(log_entry(UV, repeated=typed))
    repeats.record(corpus, [stored(corpus).id])
    assert len(stored(corpus).repeats) == 3


def test_a_day_that_cannot_be_read_is_reported(project):
    project.write_log(log_entry(UV, repeated="03/04/2026"))
    assert "Repeated is ignored" in project.run("check", status=1).stdout
