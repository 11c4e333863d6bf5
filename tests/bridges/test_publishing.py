import json
import os
import re
import subprocess
import time

import frontmatter
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from budmem.agents.hooks import respond
from budmem.bridges.publishing import portable, scope
from budmem.markdown import published_block
from budmem.markdown.published_block import SEAL_LINE
from budmem.store import Store
from tests.secrets.samples import GITHUB
from tests.support import log_entry, posix_only

pytestmark = pytest.mark.usefixtures("no_model")

PRETTIER = os.environ.get("BUDMEM_TEST_PRETTIER")
EVERYWHERE, SCOPED = "Invoices are numbered without gaps", "Amounts are integer cents"
MEMORY = f"""# Long-term Memory

## Conventions

- {EVERYWHERE}
- {SCOPED} <!-- id:k3f6a2xq; Links: app, `*.{{ts,tsx}}` -->
"""
ALL = [word for name in ("agents", "claude", "cursor", "copilot") for word in ("--to", name)]
GLOBS = ["**/*.ts", "**/*.tsx", "app/**"]


@pytest.fixture
def stocked(project):
    project.write("MEMORY.md", MEMORY)
    project.write("app/money.py", "RATE = 1\n")
    return project


def holding(project, text):
    return sorted(
        name
        for name, data in project.files().items()
        if text.encode() in data and name != "MEMORY.md"
    )


def test_links_become_each_formats_paths(stocked):
    stocked.run("publish", *ALL)
    claude, cursor, copilot, agents = map(stocked.read, holding(stocked, SCOPED))
    assert frontmatter.loads(claude).metadata == {"paths": GLOBS}
    assert cursor.startswith(f"---\nglobs: {','.join(GLOBS)}\nalwaysApply: false\n---\n")
    assert frontmatter.loads(copilot).metadata == {"applyTo": ",".join(GLOBS)}
    agents = SEAL_LINE.sub("", agents)
    assert (
        f"### Conventions\n\n- {EVERYWHERE}\n- {SCOPED}\n  Applies to `**/*.ts`, `**/*.tsx`,"
        " `app/**`.\n" in agents
    )
    heads = [
        frontmatter.loads(stocked.read(name)).metadata for name in holding(stocked, EVERYWHERE)
    ]
    assert heads == [{}, {"alwaysApply": True}, {"applyTo": "**"}, {}]


@pytest.mark.parametrize(
    ("link", "globs"),
    [
        ("app/money.py:12-20", ["app/money.py"]),
        ("./app/", ["app/**"]),
        ("Makefile", ["Makefile"]),
        ("gone", ["gone/**"]),
        ("web/[id]/a, b.ts", ["web/*/a? b.ts"]),
        ("apps/*", ["apps/*", "apps/*/**"]),
        ("lib/**", ["lib/**"]),
        ("https://example.com/a", []),
        ("../other", []),
    ],
)
def test_a_link_as_a_scope(stocked, link, globs):
    stocked.write("Makefile", "")
    stocked.write("web/[id]/a, b.ts", "")
    assert list(map(portable, scope(Store(stocked.root), [link]))) == globs


@pytest.mark.parametrize(
    "text", ["# Ours\n", "# Ours", "\ufeff# Ours\r\n\r\n- One\r\n", "```\n{markers}\n```\n"]
)
def test_every_byte_outside_the_block_stays(stocked, text):
    text = text.format(markers="\n".join(published_block.markers("publish")))
    stocked.write("AGENTS.md", text)
    stocked.run("publish")
    stocked.write("AGENTS.md", stocked.read("AGENTS.md") + "\n\nAfterwards  ")
    stocked.write("MEMORY.md", MEMORY + "- Refunds need a reason\n")
    stocked.run("publish")
    written = stocked.read("AGENTS.md")
    assert written.startswith(text) and written.endswith("\n\nAfterwards  ")
    assert written.count(EVERYWHERE) == written.count("Refunds") == 1
    assert ("gaps\r\n" in written) == ("\r\n" in text)


def test_check_and_status_tell_when_the_files_are_behind(stocked):
    assert "ublish" not in stocked.run("status").stderr
    assert stocked.json("publish", "--check", status=1)["behind"] == ["AGENTS.md"] and not holding(
        stocked, SCOPED
    )
    stocked.run("publish", *ALL)
    files = stocked.files()
    assert stocked.json("publish")["changed"] == [] and "ublish" not in stocked.run("status").stderr
    stocked.write("MEMORY.md", MEMORY.replace("app, ", ""))
    assert len(stocked.json("publish", "--check", status=1)["behind"]) == 7
    assert "are behind. Run `budmem publish`" in stocked.run("status").stderr
    stocked.run("publish")
    assert len(holding(stocked, SCOPED)) == 4 and not holding(stocked, "app/**")
    stocked.write("MEMORY.md", MEMORY)
    stocked.run("publish")
    assert stocked.files() == files


def test_a_checkout_with_other_line_ends_is_up_to_date(stocked):
    stocked.run("publish", *ALL)
    for name, data in stocked.files().items():
        stocked.write(name, b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"))
    assert stocked.json("publish", "--check")["behind"] == []
    assert len(stocked.json("search", "invoices")["hits"]) == 1


@pytest.mark.skipif(not PRETTIER, reason="BUDMEM_TEST_PRETTIER does not name Prettier")
def test_prettier_puts_nothing_behind(stocked):
    stocked.write("MEMORY.md", MEMORY + "- Do *so*:\n\n  ```js\n  foo('a')\n  ```\n")
    stocked.write(".prettierignore", "MEMORY.md\n")
    stocked.run("publish", *ALL)
    stocked.run("install", "--client", "opencode")
    subprocess.run([PRETTIER, "--check", ".agents", ".opencode"], cwd=stocked.root, check=True)
    subprocess.run(
        [PRETTIER, "--write", "--single-quote", "--prose-wrap=always", "."],
        cwd=stocked.root,
        check=True,
    )
    stocked.run("publish", "--check")


def test_table_rows_and_addresses_stay_readable(stocked):
    addresses = "See https://example.com/@scope/x and <https://example.com/a>"
    stocked.write(
        "MEMORY.md", f"| Task | Command |\n|---|---|\n| Test | `make test` |\n\n- {addresses}\n"
    )
    stocked.run("publish")
    assert re.findall(r"(?m)^- (.*)", stocked.read("AGENTS.md")) == [
        "Task: Test; Command: `make test`",
        addresses,
    ]


def test_a_warning_says_why_the_team_would_get_nothing(project):
    project.write_log(log_entry("Only logged"))
    project.write(".gitignore", ".cursor\n")
    said = project.run("publish", "--to", "cursor").stderr
    assert "`budmem promote`" in said and "Git ignores .cursor/rules/budmem.mdc" in said


def test_nothing_personal_stale_superseded_or_secret_is_published(stocked):
    stocked.run("add", "--global", "I like tabs")
    stocked.write_log(log_entry("Only logged"))
    others = [
        "~~Use npm~~",
        "Use Travis <!-- id:m2c7dehr; Stale: 2026-01-01 -->",
        f"Deploy with {GITHUB}",
    ]
    stocked.write("MEMORY.md", MEMORY + "".join(f"- {line}\n" for line in others))
    done = stocked.run("publish")
    assert "MEMORY.md:9 is left out" in done.stderr and GITHUB not in done.stderr
    assert re.findall(r"(?m)^- (.*)", stocked.read("AGENTS.md")) == [EVERYWHERE, SCOPED]
    assert "personal" in stocked.run("publish", "--global", status=1).stderr


@pytest.mark.parametrize("name", ["AGENTS.md", ".cursor/rules/budmem.mdc"])
@pytest.mark.parametrize(
    "edit", ["Invoices may have gaps", f"{EVERYWHERE}\n- And more", "", f"{EVERYWHERE}*"]
)
def test_a_hand_edit_is_shown_and_kept_until_it_is_forced(stocked, name, edit):
    stocked.run("publish", *ALL)
    clean = stocked.files()
    stocked.write(name, stocked.read(name).replace(EVERYWHERE, edit))
    edited = stocked.files()
    assert (
        edit.split("\n")[-1] in stocked.run("publish", status=3).stdout
        and stocked.files() == edited
    )
    assert stocked.json("publish", "--check", status=1)["edited"] == [name]
    stocked.run("publish", "--force")
    assert stocked.files() == clean


def test_force_mends_a_conflict_between_two_branches_that_published(stocked):
    stocked.run("publish")
    stocked.commit()
    for branch, text in (
        ("one", MEMORY.replace(EVERYWHERE, "One")),
        ("two", MEMORY.replace(f"- {EVERYWHERE}", "- Two")),
    ):
        stocked.git("switch", "-qc", branch, "main")
        stocked.write("MEMORY.md", text)
        stocked.run("publish")
        stocked.commit()
    stocked.git("merge", "one", check=False)
    stocked.write("MEMORY.md", MEMORY.replace(f"- {EVERYWHERE}", "- Two") + "- One\n")
    stocked.run("publish", status=3)
    stocked.run("publish", "--force")
    assert re.findall(r"(?m)^[-<]+ (.*)", stocked.read("AGENTS.md")) == ["Two", SCOPED, "One"]


@pytest.mark.parametrize(
    "text", ["{0}\n- Ours\n", "{1}\n", "{0}\n{1}\n{0}\n{1}\n", "```\nnever closed\n"]
)
def test_a_file_with_no_clear_place_for_the_block_is_left_alone(stocked, text):
    stocked.write("AGENTS.md", text.format(*published_block.markers("publish")))
    before = stocked.files()
    assert (
        "AGENTS.md" in stocked.run("publish", "--force", *ALL, status=1).stderr
        and stocked.files() == before
    )


@posix_only
def test_nothing_is_published_through_a_link(stocked, tmp_path):
    for target in (tmp_path / "outside.md", stocked.root / "MEMORY.md"):
        (stocked.root / "AGENTS.md").unlink(missing_ok=True)
        (stocked.root / "AGENTS.md").symlink_to(target)
        assert "link" in stocked.run("publish", status=1).stderr
    assert stocked.read("MEMORY.md") == MEMORY and not (tmp_path / "outside.md").exists()


def test_a_warning_comes_before_a_clients_limit(stocked):
    assert stocked.json("publish")["warnings"] == []
    stocked.write("AGENTS.md", "Words of our own.\n" * 1700)
    assert "Past 32,768, Codex drops the rest" in stocked.run("publish").stderr


def test_two_stores_of_one_repository_publish_side_by_side(stocked):
    stocked.write("app/MEMORY.md", "- Refunds need a reason\n")
    for folder in (".", "app", "."):
        stocked.run("publish", *ALL, cwd=folder)
    stocked.run("publish", "--check", cwd="app")
    assert "- Refunds need a reason\n  Applies to `app/**`." in stocked.read("AGENTS.md")
    assert len(holding(stocked, "Refunds")) == 5 and len(holding(stocked, EVERYWHERE)) == 4


def test_what_was_published_is_not_read_back(stocked):
    stocked.write("app/a.ts", "")
    stocked.commit()
    stocked.write("AGENTS.md", "- Ours comes first\n")
    stocked.run("install", "--pointer", "AGENTS.md")
    stocked.run("publish", *ALL)
    stocked.write("AGENTS.md", stocked.read("AGENTS.md") + "\n- Ours comes last\n")
    hits = [
        hit
        for word in ("ours comes", "invoices", "amounts", "budmem")
        for hit in stocked.json("search", word)["hits"]
    ]
    places = sorted((hit["path"], hit["line"]) for hit in hits)
    assert places == [
        ("AGENTS.md", 1),
        ("AGENTS.md", stocked.read("AGENTS.md").count("\n")),
        ("MEMORY.md", 5),
        ("MEMORY.md", 6),
    ]
    assert stocked.json("review")["findings"] == []
    for path in ("AGENTS.md", ".cursor/rules"):
        stocked.run("import", path)
    assert len(stocked.json("list")["entries"]) == 4


@pytest.mark.parametrize(
    ("client", "to", "files", "expected"),
    [
        ("codex", "agents", {}, []),
        ("codex", "agents", {"AGENTS.override.md": ""}, [EVERYWHERE, SCOPED]),
        ("codex", "claude", {}, [EVERYWHERE, SCOPED]),
        ("claude", "claude", {}, []),
        ("claude", "agents", {"CLAUDE.md": "# Ours\n"}, [EVERYWHERE, SCOPED]),
        ("claude", "agents", {}, []),
        ("claude", "agents", {"CLAUDE.md": "@AGENTS.md\n"}, []),
        ("copilot", "copilot", {}, []),
        ("cursor", "cursor", {}, []),
    ],
)
def test_the_start_does_not_repeat_what_the_client_has_loaded(stocked, client, to, files, expected):
    stocked.run("publish", "--to", to)
    for name, text in {**files, "MEMORY.md": MEMORY + "- Invoices are numbered\n"}.items():
        stocked.write(name, text)
    payload = json.dumps({"hook_event_name": "SessionStart", "cwd": str(stocked.root)}).encode()
    told = respond(payload, ["hook", "--client", client], time.time())
    assert list(dict.fromkeys(re.findall(r"- \[\w+\] (.*?)\\n", told))) == [
        *expected,
        "Invoices are numbered",
    ]


pieces = [
    "@a.md",
    " @/etc/hosts",
    "`",
    "``",
    "```",
    "~~~",
    "\n",
    "\n\n",
    "    ",
    "\\",
    "**",
    " x",
    "<!--",
    "-->",
    "<b>",
]
texts = st.lists(
    st.sampled_from([*pieces, *published_block.markers("publish"), "- ", "> "]), min_size=1
).map("".join)


@given(st.lists(texts, min_size=1, max_size=3))
def test_no_text_closes_the_block_or_imports_a_file(texts):
    start, end = published_block.markers("publish")
    page = "\n".join([start, "", *map(published_block.bullet, texts), "", end, "", "After"])
    assert page.count(published_block.MARK) == 2 and published_block.without_own(page).split() == [
        "After"
    ]
    tokens = MarkdownIt("commonmark").disable("text_join").parse(page)
    assert [token.content.strip() for token in tokens if token.type == "html_block"] == [start, end]
    words = (
        child.content for token in tokens for child in token.children or () if child.type == "text"
    )
    assert not any(re.search(r"(?<!\S)@", each) for each in words)
    assert not re.search(r"\s@", re.sub(r"(?s)(`+).*?\1", "code", page))
