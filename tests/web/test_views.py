import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from budmem.operations.search import search_all
from tests.agents.events import Session
from tests.support import day, log_entry
from tests.web.served import words


@pytest.fixture
def stocked(project):
    project.write(
        "MEMORY.md", "# Memory\n\n## Conventions\n\n- Sign every release tag <!-- id:curated1 -->\n"
    )
    project.write("budmem.toml", '[services]\nmobile = ["mobile/"]\n')
    project.write_log(
        log_entry("Use structlog for logging", id="logging1", service="api", tags="logs"),
        log_entry(
            "Never run pip install",
            id="guarded1",
            category="correction",
            **{"forbid command": "`pip install`"},
        ),
    )
    project.write_log(
        log_entry(
            "Run database migrations before a deploy",
            id="migrate1",
            service="worker",
            **{"applies when": "shipping"},
        ),
        log_entry("Deploy on Fridays only", id="retired1", stale=day(1)),
        days_ago=40,
    )
    return project


def test_results_come_as_you_type_and_back_returns_to_each_view(stocked, visit):
    page = visit()
    rows = page.locator(".row")
    expect(rows).to_have_count(4)
    page.keyboard.press("/")
    page.keyboard.type("structl")
    expect(page).to_have_url(re.compile(r"/\?q=structl&token="))
    expect(rows.first.locator("mark")).to_have_text("structl")
    page.get_by_label("Service").select_option("worker")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    page.go_back()
    expect(rows.first).to_contain_text("Use structlog")
    expect(page.get_by_label("Service")).to_have_value("")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"/entries/logging1\?"))
    page.go_back()
    expect(page.get_by_label("Search the entries")).to_have_value("structl")
    page.go_back()
    expect(rows).to_have_count(4)


def test_each_filter_narrows_the_list_and_a_search(stocked, no_model, serve):
    stocked.run("add", "Deploy with the blue button", "--global")
    new = stocked.json("add", "Deploy on any day", "--supersedes", "retired1", "--date", day(50))[
        "entry"
    ]["id"]
    stocked.write("CLAUDE.md", "- Deploy only from the main branch\n")
    server = serve()
    assert server.ids(service="API") == server.ids(tag="logs") == ["logging1"]
    assert server.ids(category="correction") == server.ids(state="guarded") == ["guarded1"]
    assert (
        server.ids(since=day(45), until="30d")
        == server.ids(q="deploy", service="worker")
        == ["migrate1"]
    )
    assert server.ids(state="superseded") == ["retired1"]
    assert server.ids(state="promoted") == ["curated1"]
    assert "migrate1" not in server.ids(state="without cues") and new in server.ids(
        state="without cues"
    )
    assert set(server.ids(state="all")) == {*server.ids(), "retired1"}
    (personal,), (rule,) = server.ids(store="personal"), server.ids(store="rule files")
    assert personal in server.ids() and rule not in server.ids()
    assert set(server.ids(q="deploy")) == {personal, rule, new, "migrate1"}
    assert (
        server.ids(q="migra") == server.ids(q="migrati") == server.ids(q="migrate1") == ["migrate1"]
    )
    assert "is not a date" in server.get(since="soon", status=400)
    assert "The range is empty" in server.get(since="today", until="7d", status=400)


def test_a_search_goes_by_meaning_and_counts_as_no_use(stocked, serve):
    server = serve()
    assert server.ids(q="which logger do we use?")[0] == "logging1"
    assert stocked.json("stats")["most_recalled"] == []


def test_pages_cover_every_entry_of_every_store_once(project, no_model, serve):
    for age in range(6):
        project.write_log(
            *(log_entry(f"Fact {age} {n}", id=f"f{age}-{n}", time=f"10:{n:02}") for n in range(19)),
            days_ago=2 * age,
        )
    project.write(f"web/memory/{day(3)}.md", log_entry("Use pnpm here", id="package1"))
    server = serve()
    listed = [each for number in (1, 2, 3) for each in server.ids(page=number)]
    assert len(set(listed)) == len(listed) == 115 and listed.index("package1") == 38
    assert server.ids(page=99) == listed[100:] and server.ids(store="web") == ["package1"]
    assert "Use pnpm here" in server.get("/entries/package1")


def test_a_hand_edit_shows_and_an_unreadable_file_stays_flagged(stocked, no_model, serve):
    server = serve()
    server.get()
    stocked.write("MEMORY.md", stocked.read("MEMORY.md").replace("release tag", "commit"))
    stocked.write("memory/2020-01-01.md", b"caf\xe9")
    for _ in range(2):
        page = words(server.get())
        assert "Sign every commit" in page and page.count("memory/2020-01-01.md is not UTF-8") == 1


def test_an_entry_shows_its_history_warning_and_use(project, no_model, visit):
    project.write("app.py", "def charge_card():\n    pass\n")
    old = project.json("add", "Charge cards by hand")["entry"]["id"]
    text = "Call `charge_card` **once**, never `pip install`"
    entry = project.json(
        "add",
        text,
        "--supersedes",
        old,
        "--when",
        "taking money",
        "--forbid-command",
        "pip install",
    )["entry"]
    project.commit("Save the rule")
    project.run("edit", entry["id"], "--importance", "5")
    project.git("commit", "-qam", "Raise it", "--author", "Second Author <second@example.com>")
    project.write("app.py", "def take_payment():\n    pass\n")
    project.run("search", "charge_card")
    for command in ("pip install a", "pip install b"):
        Session(project).denial(command)
    page = visit(f"/entries/{entry['id']}")
    expect(page.locator(".prose strong")).to_have_text("once")
    expect(page.locator("#history li")).to_contain_text(
        ["Changed by Second Author", "Added by Test Author"]
    )
    expect(page.locator("#history ins")).to_have_text("5")
    expect(page.locator("#use dl > *")).to_have_text(
        ["Given for a task or a search", "1", "Calls denied", "2"]
    )
    for shown in (
        f"{entry['path']}:{entry['line']}",
        "taking money",
        "Charge cards by hand",
        "charge_card is gone",
    ):
        expect(page.locator("main")).to_contain_text(shown)
    expect(visit("/?state=outdated").locator(".row")).to_have_count(1)
    page.locator(".row").click()
    page.get_by_role("button", name="It still holds").click()
    expect(page.locator("#history li").first).to_contain_text("not committed yet")
    assert project.json("verify")["findings"] == []
    expect(visit(f"/entries/{old}").locator("article .notice")).to_contain_text(
        "superseded by: Call charge_card"
    )


def test_the_overview_answers_its_questions_and_leads_to_the_entries(stocked, no_model, visit):
    Session(stocked).start()
    stocked.write_log(log_entry("Cache the price list", id="never1"), days_ago=41)
    Session(stocked).denial("pip install x")
    page = visit("/overview")
    expect(page.locator("#services .chips li")).to_have_text(["mobile: nothing yet"])
    expect(page.locator("#denials .bars li")).to_have_text(
        [re.compile(r"Never run pip install\s*1")]
    )
    expect(page.locator("#growth li a").last).to_have_accessible_name(re.compile("2 new, 4 in all"))
    page.get_by_role("link", name="never given in any way").click()
    expect(page.locator(".row")).to_have_text([re.compile("Cache the price list")])


def test_current_leaves_out_retired_entries(stocked, no_model, serve):
    server = serve()
    assert "retired1" not in [*server.ids(), *server.ids(state="current"), *server.ids(q="deploy")]
    assert server.ids(state="retired") == server.ids(state="retired", q="deploy") == ["retired1"]


def test_a_search_lists_every_entry_that_has_the_word(project, no_model, serve):
    project.write_log(*(log_entry(f"Refunds of kind k{n} need a receipt") for n in range(70)))
    server = serve()
    for query in ("refunds", "refunded"):
        assert "70 results" in words(server.get(q=query))
        assert len({*server.ids(q=query), *server.ids(q=query, page=2)}) == 70


def test_choosing_a_filter_changes_the_counts_of_the_others(stocked, no_model, visit):
    page = visit()
    categories = page.get_by_label("Category").locator("option")
    expect(categories).to_have_text(["All", "convention (2)", "correction (1)", "none (1)"])
    page.get_by_label("Service").select_option("api")
    expect(categories).to_have_text(["All", "convention (1)"])
    expect(page.get_by_label("Service")).to_have_value("api")
    expect(page.get_by_label("Service")).to_contain_text("worker (1)")


def test_a_table_and_a_form_stay_readable_in_a_narrow_window(project, no_model, visit, page):
    table = f"|{'Environment|' * 6}\n|{'-|' * 6}\n|{'production|' * 6}"
    project.write_log(log_entry(f"Timeouts:\n\n{table}", id="table1"))
    page.set_viewport_size({"width": 375, "height": 700})
    assert visit("/entries/table1").locator("td").first.bounding_box()["height"] < 40
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert "saves" not in visit("/add").locator("main").inner_text()


def test_an_entry_that_takes_a_forgotten_one_s_place_has_its_own_history(project, no_model, serve):
    project.write_log(log_entry("Keep the retry limit of the gateway at three", id="old1"))
    project.commit("Save the first")
    project.run("forget", "old1", "--yes")
    project.write_log(log_entry("Keep the retry limit of the gateway at five", id="new1"))
    project.git("add", "-A")
    project.git("commit", "-qm", "Start anew", "--author", "Second Author <second@example.com>")
    page = words(serve().get("/entries/new1"))
    assert "Added by Second Author" in page and "Test Author" not in page


def test_a_search_says_when_it_has_only_the_nearest(project, corpus, serve):
    def rows(name):
        file = Path(__file__).parents[2] / f"benchmarks/data/robots/{name}.jsonl"
        return map(json.loads, file.read_text("utf-8").splitlines())

    project.write_log(*(log_entry(row["text"]) for row in rows("learnings")))
    corpus.meaning.complete()
    queries = (row["query"] for row in rows("questions"))
    loose = next(query for query in queries if any(hit.weak for hit in search_all(corpus, query)))
    server = serve()
    assert "Nothing matches well" in server.get(q=loose) and server.ids(q=loose)
    assert "Nothing matches well" not in server.get(q="fire alarm")
