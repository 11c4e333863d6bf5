import html
import json
import re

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


@pytest.mark.parametrize(
    ("setting", "tried"),
    [
        ("hooks", {"mode": "start"}),
        ("hook_session_start", {"mode": "start"}),
        ("hook_user_prompt_submit", {"prompt": "adding a Python package"}),
        ("hook_post_tool_use", {"path": "gen/a.py"}),
    ],
)
def test_a_hook_that_is_off_gives_nothing(ruled, no_model, serve, setting, tried):
    server = serve()
    assert "is off" not in server.get("/try", **tried)
    ruled.write("budmem.toml", f"{setting} = false\n")
    page = words(server.get("/try", **tried))
    assert "given nothing, because the hook is off" in page and setting in page


def test_an_agent_that_runs_no_hooks_is_named(ruled, no_model, serve):
    ruled.run("install", "--client", "claude")
    settings = json.loads(ruled.read(".claude/settings.json")) | {"disableAllHooks": True}
    ruled.write(".claude/settings.json", json.dumps(settings))
    assert "disableAllHooks" in serve().get("/try", mode="start")


@pytest.mark.parametrize(
    "fields",
    [
        {"forbid command": "`!pip install -e`, `pip install`", "forbid in": "`!web`, `api/**`"},
        {"forbid command": "`git push * --force`", "forbid in": "`**/deploy`, `branch:release/*`"},
        {"forbid edit": "`gen/**/*.py`"},
    ],
)
def test_the_example_on_an_entry_s_page_is_one_that_its_guard_stops(
    project, no_model, serve, fields
):
    project.write_log(log_entry("Keep to this rule", id="rule1", **fields))
    server = serve()
    address = re.search(r'href="([^"]*)">Try a call', server.get("/entries/rule1"))[1]
    with server.stranger() as browser:
        assert "would be denied" in browser.get(html.unescape(address)).text


def test_a_branch_or_a_diff_shows_the_rules_that_it_raises(ruled, no_model, serve):
    ruled.write("MEMORY.md", "")
    ruled.commit()
    ruled.git("switch", "-qc", "noisy")
    ruled.write("api/app.py", "x = 1\n\nprint(x)\n")
    ruled.commit()
    ruled.git("switch", "-q", "-")
    server = serve()
    plain = "--- api/app.py\t2026-01-01\r\n+++ api/app.py\r\n@@ -1,2 +1,3 @@\r\n x\r\n\r\n+print(x)"
    by_git = f"diff --git a/api/app.py b/api/app.py\n{plain}"
    mnemonic = f"diff --git i/api/app.py w/api/app.py\n{plain}"
    no_prefix = f"diff --git api/app.py api/app.py\n{plain}"
    of_folders = plain.replace("--- ", "--- before/").replace("+++ ", "+++ after/")
    diffs = ({"diff": each} for each in (plain, by_git, mnemonic, no_prefix, of_folders))
    for tried in ({"branch": "noisy"}, *diffs):
        page = words(server.get("/try", **tried))
        assert "raises 1 rule" in page and "Log with structlog" in page and " api/app.py:3" in page
    assert "Nothing has changed" in server.get("/try", mode="change")
    ruled.write("gen/a.py", "x = 1\n")
    assert "Do not touch generated code" in server.get("/try", mode="change")
    for bad in ("hello", by_git.replace("-1,2", "x")):
        assert "is not a diff" in server.get("/try", diff=bad, status=400)
    for bad in ("nowhere", "--output=leak", "a\0b"):
        assert "no commit" in server.get("/try", branch=bad, status=400)


def test_a_change_says_that_no_agent_hears_of_it_while_the_hook_is_off(ruled, no_model, serve):
    ruled.write("budmem.toml", "hook_check_turn = false\n")
    page = serve().get("/try", diff="--- a.py\n+++ a.py\n@@ -0,0 +1 @@\n+print(1)")
    assert "No agent is told so" in page and "an agent is asked" not in page


def test_a_diff_that_is_too_large_is_refused_as_such(ruled, no_model, visit):
    page = visit("/try?mode=change")
    page.get_by_label("Or paste a diff").fill("+" * 400_000)  # each takes 3 bytes in an address
    expect(page.locator("#notices")).to_contain_text("too large to try")


def test_a_path_without_text_does_not_pass_for_a_trial_of_the_guards_on_text(
    ruled, no_model, serve
):
    page = words(serve().get("/try", path="api/app.py"))
    assert "for its path alone" in page and "Type what the agent writes" in page


def test_a_guard_s_form_shows_its_replay_as_it_is_typed(ruled, no_model, visit):
    ruled.commit()
    ruled.write("api/app.py", "print('<b>')\n")
    ruled.commit()
    page = visit("/entries/log1")
    page.get_by_role("link", name="Replay them").click()
    before = ruled.files()
    replay = page.locator("#replay")
    expect(replay).to_be_in_viewport()
    expect(replay).to_contain_text("would have fired on 1 of the last 2 commits")
    expect(replay).to_contain_text("api/app.py:1 print('<b>')")
    page.get_by_label("Forbid text").fill("breakpoint")
    expect(replay).to_contain_text("would have fired on 0 of")
    page.get_by_label("Forbid text").fill("(")
    expect(replay).to_contain_text("is not a regular expression")
    assert ruled.files() == before
