import pytest
from playwright.sync_api import expect

from tests.agents.events import Session
from tests.support import log_entry
from tests.web.served import words


@pytest.fixture
def ruled(project):
    project.write_log(
        log_entry(
            "Use uv, never pip",
            id="uv1",
            **{
                "applies when": "a broken lock file; adding a Python package",
                "forbid command": "`pip install`",
                "forbid in": "`api/**`",
            },
        ),
        log_entry(
            "Do not touch generated code", id="gen1", links="gen/", **{"forbid edit": "`gen/**`"}
        ),
        log_entry("Log with structlog", id="log1", **{"forbid text": r"`\bprint\(`"}),
        days_ago=30,
    )
    project.write("api/app.py", "")
    return project


def test_a_prompt_shows_what_the_hook_gives_and_why(ruled, visit):
    page = visit("/try")
    page.keyboard.type(prompt := "install the httpx library for Python")
    expect(page.locator("#given li")).to_contain_text(["Nearest cue: “adding a Python package”"])
    expect(page.locator("#passed-over")).to_contain_text("Log with structlog")
    assert "/try?mode=prompt&prompt=" + prompt.replace(" ", "+") + "&token=" in page.url
    assert ruled.json("stats")["most_recalled"] == []
    told = Session(ruled).prompt(prompt)
    assert page.locator("pre").text_content() == told


def test_a_command_is_denied_in_the_hook_s_words_and_never_run(ruled, no_model, visit):
    page = visit("/try?mode=command")
    page.keyboard.type(command := "touch ran; pip install x")
    expect(page.locator("#outcome")).to_contain_text("No guard stops this command")
    page.get_by_label("Working folder").fill("api")
    expect(page.locator("#outcome")).to_contain_text(
        "pip install x matches Forbid command pip install"
    )
    assert not list(ruled.root.rglob("ran")) and {
        each["denials"] for each in ruled.json("guards")["guards"]
    } == {0}
    told = Session(ruled).denial(f"cd api; {command}")
    assert page.locator("pre").text_content() == told


def test_a_path_shows_its_notes_and_its_guards_from_any_folder(ruled, no_model, serve):
    server = serve(cwd="api")
    page = words(server.get("/try", path="gen/client.py"))
    assert (
        "would be denied" in page
        and "Do not touch generated code" in page
        and "It links to this file" in page
    )
    assert "No guard stops this edit" in server.get("/try", path="api/app.py", text="log.info(1)")
    assert "in api/app.py matches Forbid text" in words(
        server.get("/try", path="api/app.py", text="print(1)")
    )
    assert "not in this repository" in server.get("/try", path="../other", status=400)
    ruled.run("allow", "gen1")
    assert "Lifted until" in server.get("/try", path="gen/client.py")
    ruled.run("promote", "log1")
    page = words(server.get("/try", mode="start"))
    assert (
        "given 3 entries" in page
        and " ".join(Session(ruled).start().split("</budmem-notes>")[0].split()) in page
    )


def test_an_edit_shows_the_rules_that_it_raises_and_a_command_those_that_it_waits_for(
    project, no_model, serve
):
    watch = {"watch text": "`<b>`", "require change": "`tests/**`", "check before": "`git commit`"}
    project.write_log(log_entry("Test all markup", id="markup", **watch))
    server = serve()
    page = words(server.get("/try", path="a.py", text="x = '<b>'"))
    assert (
        "would raise 1 rule" in page
        and "Test all markup" in page
        and "No file of Require change" in page
    )
    assert "would raise" not in server.get("/try", path="a.py", text="x = 1")
    assert "checked before this command" in server.get("/try", command="ls && git commit -a")
    assert project.json("guards", "--edit", "a.py", "--text", "<b>")["raised"][0]["id"] == "markup"
    assert "It waits for markup" in project.run("guards", "--command", "git commit").stdout
