"""The overview's figures: they agree with `stats`, and each leads to its full list."""

import html
import re
from datetime import date

import pytest

from budmem.operations import repeats
from tests.agents.events import Session
from tests.support import Project, day, log_entry
from tests.web.served import words

pytestmark = pytest.mark.usefixtures("no_model")


def figures(server, **query):
    """The figures of the overview, by the state that each links to."""
    page = server.get("/overview", **query)
    tiles = re.findall(r'class="card" href="([^"]*)"><strong>([\d,]+)<', page)
    bars = re.findall(r'<li><a href="(/\?[^"]*state=[^"]*)">.*?<span>([\d,]+)<', page, re.DOTALL)
    found = {}
    for address, number in (*tiles, *bars):
        state = re.search(r"state=([\w+]+)", address)
        found[state[1].replace("+", " ") if state else "current"] = int(number.replace(",", ""))
    return found


def counts(server, state):
    """The number that each row of a state's list shows."""
    page = server.get(state=state, store="project")
    return [int(each) for each in re.findall(r'class="badge times">\D*(\d+) time', page)]


def test_the_overview_agrees_with_stats_and_keeps_tasks_apart_from_starts(project, serve):
    facts = (log_entry(f"Queue q{n} holds {'many ' * 9}jobs", id=f"f{n}") for n in range(160))
    project.write_log(*facts, log_entry("Deploy on Fridays", stale=day(1)))
    project.run("add", "--global", "I like short answers")
    project.run("search", "q7")
    Session(project).start()
    stats, server = project.json("stats"), serve()
    shown = figures(server)
    assert shown["current"] == stats["entries"] == 160
    assert shown["recalled"] == stats["use"]["recalled"]["entries"] == 1
    assert 1 < shown["at start"] == stats["use"]["at_start"]["entries"] < 160
    assert shown["never given"] == stats["never_given"] > 0
    assert shown["without cues"] == stats["without_cues"] == project.json("status")["without_cues"]
    assert shown["never recalled"] == stats["never_recalled"] == 159
    for state in ("current", "at start", "never given", "without cues"):
        assert f"{shown[state]} entries" in words(server.get(state=state, store="project"))


def test_what_a_rule_file_brings_counts_as_loaded(project, serve):
    project.write("MEMORY.md", "# Memory\n\n- Sign every release tag <!-- id:curated1 -->\n")
    project.run("publish", "--to", "claude")
    for name in "abc":
        assert "Sign every" not in Session(project, name).start()
    server = serve()
    shown = figures(server)
    assert (shown["loaded"], shown["at start"], shown["never given"]) == (1, 0, 0)
    assert counts(server, "loaded") == [3]
    assert "Loaded through a rule file3" in words(server.get("/entries/curated1"))


def test_every_given_entry_and_every_guard_that_fired_is_listed_with_its_count(project, serve):
    project.write_log(
        *(
            log_entry(f"Avoid tool{n}", id=f"g{n}", links=f"f{n}", **{"forbid command": f"`t{n}`"})
            for n in range(8)
        )
    )
    for command in ("t5", *(f"t{n}" for n in range(8))):
        assert Session(project).denial(command)
    for number in range(7):
        assert Session(project).touch(f"f{number}")
    server = serve()
    assert figures(server)["denials"] == project.json("stats")["use"]["denials"]["times"] == 9
    assert counts(server, "denials") == [2, *[1] * 7] and server.ids(state="denials")[0] == "g5"
    assert counts(server, "recalled") == [1] * 7
    overview = html.unescape(server.get("/overview"))
    assert re.search(r'state=denials[^"]*">All 8<', overview)
    assert re.search(r'state=recalled[^"]*">All 7<', overview)


def test_the_overview_leads_with_the_repeats_of_a_rule(project, corpus, serve):
    project.write("MEMORY.md", "")
    project.write("CLAUDE.md", "- Never push to main.\n")
    corpus.refresh()
    (rule,) = corpus.index.rules()
    repeats.record(corpus, [f"{rule.id}@2026-03-04"] * 2)
    server = serve()
    shown = words(server.get("/overview"))
    assert "2 times so far" in shown and "2026-03" in shown and "Never push to main." in shown
    assert counts(server, "repeated") == [2]


def test_the_list_of_repeats_adds_up_to_its_figure_after_entries_have_ended(project, serve):
    project.write("MEMORY.md", "")
    project.write("CLAUDE.md", "- Never push to main.\n")
    project.write_log(log_entry("Use npm", id="old1"), log_entry("Pin Chromium", id="retired1"))
    server = serve()
    (rule,) = server.ids(store="rule files")
    for entry_id in ("old1", "old1", "old1", "retired1", "retired1", rule):
        project.run("flush", "--repeat", entry_id)
    project.run("review", "--retire", "retired1")
    project.run("add", "Use pnpm", "--supersedes", "old1", "--keep-guards")
    project.write("CLAUDE.md", "")
    assert figures(server)["repeated"] == project.json("stats")["repeats"]["total"] == 6
    assert counts(server, "repeated") == [3, 2, 1]
    assert "old1" not in server.ids(state="repeated")


def test_a_personal_guard_counts_only_in_the_clone_where_it_fired(project, serve, tmp_path):
    added = project.json("add", "--global", "Never use yarn", "--forbid-command", "yarn")
    other = Project.create(tmp_path / "other")
    other.write("MEMORY.md", "")
    assert Session(other).denial("yarn add x")
    server = serve()
    assert "Calls denied" not in server.get(f"/entries/{added['entry']['id']}")
    assert server.ids(state="denials") == [] and figures(server, store="personal")["denials"] == 0
    denials = [
        where.json("guards", *flags)["guards"][0]["denials"]
        for where, flags in ((project, ()), (other, ()), (project, ("--global",)))
    ]
    assert denials == [0, 1, 1]


def test_growth_runs_to_today_and_the_smallest_services_come_first(project, serve):
    project.write_log(
        *(log_entry(f"Fact {n} {k}", service=f"s{n:02}") for n in range(17) for k in range(n + 1)),
        days_ago=305,
    )
    page = serve().get("/overview")
    assert re.findall(r'aria-label="(\w+ \d{4}): ', page)[-1] == f"{date.today():%B %Y}"
    assert re.findall(r">(s\d\d)</a>", page) == [f"s{n:02}" for n in range(17)]
