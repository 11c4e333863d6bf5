import re

import pytest
from playwright.sync_api import expect

from tests.agents.events import Session
from tests.support import Project, day, log_entry, posix_only
from tests.web.test_writing import TOKEN

AWS = "AKIA" + "Q3EGRXZ7TUV4WXYP"

pytestmark = pytest.mark.usefixtures("no_model")


def everything(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def test_the_site_is_searched_from_a_file(project, page, tmp_path):
    project.write_log(
        log_entry(
            "Use structlog in the Café app <img src=x onerror=alert(1)>", service="api", id="log1"
        ),
        log_entry("Use npm", id="old1"),
        log_entry("数据库迁移要先备份", id="same", **{"applies when": "shipping a schema"}),
    )
    project.write(f"web/memory/{day(9)}.md", log_entry("Bundle with vite", id="same"))
    project.run("add", "Use pnpm", "--supersedes", "old1")
    page.goto(project.run("ui", "--export", tmp_path / "site").stdout.strip())
    rows, search = page.locator(".row:visible"), page.get_by_label("Search the entries")
    expect(rows).to_have_count(4)
    for query, found in [
        ("CAFE struct", "Use structlog"),
        ("迁移", "数据库"),
        ("schema", "数据库"),
        ("which bundler do we have?", "Bundle"),
        ("vite", "Bundle"),
    ]:
        search.fill(query)
        expect(rows).to_have_text([re.compile(found)])
    rows.click()
    expect(page.locator(".prose")).to_have_text("Bundle with vite")
    assert page.locator("form, button").count() == 0
    page.go_back()
    expect(search).to_have_value("vite")
    page.get_by_label("State").select_option("superseded")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    search.clear()
    rows.click()
    page.get_by_role("link", name="Use pnpm").click()
    page.get_by_role("link", name="Overview").click()
    page.get_by_role("link", name="api", exact=True).click()
    expect(rows).to_have_text([re.compile("Use structlog")])
    page.get_by_label("Service").select_option("")
    page.get_by_label("To", exact=True).fill(day(1))
    expect(rows).to_have_text([re.compile("Bundle")])


@pytest.mark.parametrize("setting", ["off", "mask", "block"])
def test_the_site_holds_nothing_personal_local_or_secret(project, tmp_path, home, setting):
    fields = dict.fromkeys(["tags", "applies when", "source", "links", "forbid command"], TOKEN)
    project.write_log(log_entry(f"Log in with {TOKEN}", id="key1", **fields))
    project.write_log(
        log_entry(f"{AWS} is the staging key", title=AWS[:14], tags=AWS.lower()), days_ago=1
    )
    project.write("budmem.toml", 'include = ["vendor/private"]\n')
    Project.create(project.root / "vendor/private").write("MEMORY.md", "- My ignored-clone\n")
    project.write("MEMORY.md", f"## Keys {TOKEN}\n\n- Rotate them yearly\n")
    project.write(".gitignore", "memory/private.md\nvendor/private/\n")
    project.write("memory/private.md", "- My ignored-note\n")
    project.write("CLAUDE.local.md", "- My local-rule\n")
    project.commit()
    project.run("add", "--global", "My personal-habit")
    project.run("--store", tmp_path / "mine", "add", "My outside-store")
    (home / "config/budmem").mkdir(parents=True)
    (home / "config/budmem/config.toml").write_text(
        f"secrets = '{setting}'\ninclude = ['{tmp_path / 'mine'}']\n"
    )
    Session(project).prompt("No, never use the inbox-candidate here.")
    assert len(project.json("search", "outside-store")["hits"]) == 1
    done = project.run("ui", "--export", tmp_path / "site")
    assert (
        "git ignores it: memory/private.md" in done.stderr
        and "A secret in MEMORY.md:3" in done.stderr
    )
    site = b"".join((first := everything(tmp_path / "site")).values()).decode()
    assert "Rotate them yearly" in site and "Log in with" in site
    hidden = [
        TOKEN[4:],
        AWS[:12],
        "ignored-clone",
        "ghp...",
        "ignored-note",
        "local-rule",
        "personal-habit",
        "outside-store",
        "inbox-candidate",
    ]
    assert [
        each for each in (*hidden, str(tmp_path), "Test Author") if each.lower() in site.lower()
    ] == []
    project.run("search", "rotate")
    project.run("ui", "--export", tmp_path / "site")
    assert everything(tmp_path / "site") == first
    assert (
        "never exported"
        in project.run("ui", "--global", "--export", tmp_path / "other", status=1).stderr
    )
    assert not (tmp_path / "other").exists()


def test_an_export_replaces_only_what_an_export_made(project, tmp_path):
    project.write_log(log_entry("Use uv", id="uv1"), log_entry("Use npm", id="npm1"))
    project.write("docs/index.html", "ours")
    assert "no export made" in project.run("ui", "--export", "docs", status=1).stderr
    assert everything(project.root / "docs") == {"index.html": b"ours"}
    project.run("ui", "--export", "site")
    project.write("site/CNAME", "memory.example.com")
    project.write("site/entries/about.html", "ours")
    project.run("forget", "npm1", "--yes")
    project.run("ui", "--export", "site")
    site = everything(project.root / "site")
    assert (
        site["CNAME"]
        and site["entries/about.html"]
        and "entries/uv1.html" in site
        and b"npm" not in b"".join([*site.values(), *map(str.encode, site)])
    )


@posix_only
@pytest.mark.parametrize("link", ["index.html", "entries"])
def test_a_link_in_the_folder_leads_no_write_outside(project, tmp_path, link):
    project.write_log(log_entry("Use uv"))
    project.write("site/.budmem-site", "")
    (outside := tmp_path / "outside").mkdir()
    (outside / "index.html").write_text("ours")
    (project.root / "site" / link).symlink_to(outside / link.removesuffix("entries"))
    project.run("ui", "--export", "site", status=None)
    assert everything(outside) == {"index.html": b"ours"}


def test_a_long_list_comes_in_steps_and_is_searched_whole(project, page, tmp_path):
    project.write("MEMORY.md", "".join(f"- Fact number {number}\n" for number in range(1000, 1250)))
    page.goto(project.run("ui", "--export", tmp_path / "site").stdout.strip())
    expect(page.locator(".row")).to_have_count(200)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".row")).to_have_count(250)
    page.get_by_label("Search the entries").fill("1000")
    expect(page.locator(".row")).to_have_text([re.compile("Fact number 1000")])


def test_a_search_ranks_by_stems_and_marks_what_matched(project, page, tmp_path):
    project.write_log(
        log_entry("Send a Content-Security-Policy header with each page", service="web"),
        log_entry("Our policies allow refunding an order once", service="shop"),
        log_entry("A refund goes back to the card", service="shop"),
        log_entry("Bundle with vite", service="web"),
    )
    page.goto(project.run("ui", "--export", tmp_path / "site").stdout.strip())
    rows, search = page.locator(".row"), page.get_by_label("Search the entries")
    search.fill("refund policy")
    expect(rows).to_have_count(3)
    expect(rows.first.locator("mark")).to_have_text(["policies", "refunding"])
    search.fill("refunds")
    expect(rows.locator("mark")).to_have_text(["refund", "refunding"])
    expect(page.get_by_label("Service").locator("option")).to_contain_text(["shop (2)", "web (0)"])
