"""A clone is untrusted input, a pasted key reaches no file, and rule files are only read."""

import json
import os
from contextlib import suppress

import pytest

from budmem import BudmemError, Memory
from tests.secrets.samples import GITHUB
from tests.support import Project, day, log_entry, posix_only

pytestmark = pytest.mark.usefixtures("no_model")

PRIVATE = "zebra crossing"
RULE = "Always squash commits before merging"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def outside(tmp_path):
    """A folder beside the clone. The test fails if anything in it changes."""
    folder = Project(tmp_path / "outside")
    for name in ("notes.md", "2020-01-01.md"):
        folder.write(name, f"- The {PRIVATE} is private\n")
    before = contents(folder.root)
    yield folder.root
    assert contents(folder.root) == before


def exercise(root):
    """Every operation of the API, each of which may refuse. Returns all that they gave."""
    results = []
    with Memory(root) as memory:
        for operation in (
            lambda: memory.add(f"Queues are durable, says {GITHUB}"),
            lambda: memory.flush(["Deploy on Tuesdays"]),
            lambda: memory.promote("aaaa"),
            lambda: memory.edit("aaaa", text="Pin every toolchain"),
            lambda: memory.search("zebra"),
            lambda: memory.entries(),
            lambda: memory.context(detail="files"),
            lambda: memory.context("toolchain", detail="files"),
            lambda: memory.clean(),
            lambda: memory.forget("aaaa"),
        ):
            with suppress(BudmemError):
                results.append(operation())
    assert results
    return repr(results)


@posix_only
@pytest.mark.parametrize(
    ("link", "target"),
    [
        *(
            (path, "notes.md")
            for path in (f"memory/{day()}.md", "memory/2019-01-01.md", "MEMORY.md", "CLAUDE.md")
        ),
        *(
            (path, "notes.md")
            for path in ("memory/.forgotten", "memory/.allowlist", "budmem.toml", ".budmem/lock")
        ),
        *(
            (path, "new.md")
            for path in (
                f"memory/{day()}.md",
                "MEMORY.md",
                ".budmem/.gitignore",
                "memory/.budmem-tmp",
            )
        ),
        *(
            (path, ".")
            for path in (
                "memory",
                "memory/archive",
                "memory/more",
                ".budmem",
                ".claude/rules",
                ".claude",
            )
        ),
    ],
)
def test_a_link_out_of_the_store_is_neither_read_nor_written(project, outside, link, target):
    project.write(
        "MEMORY.md" if link == "memory" else "memory/2020-01-02.md",
        log_entry("Pin the toolchain", id="aaaa"),
    )
    (project.root / link).parent.mkdir(exist_ok=True)
    (project.root / link).symlink_to(outside / target)
    assert PRIVATE not in exercise(project.root)


@posix_only
def test_no_command_follows_links_out_of_a_clone(project, outside):
    project.write(
        "memory/2020-01-02.md",
        log_entry("Pin the toolchain", id="aaaa", links="../outside/notes.md, out.md"),
    )
    for link in (
        "MEMORY.md",
        f"memory/{day()}.md",
        "memory/.allowlist",
        "out.md",
        ".gitattributes",
        "AGENTS.md",
    ):
        (project.root / link).symlink_to("../" * link.count("/") + "../outside/notes.md")
    for link in (".budmem", ".claude", "memory/archive"):
        (project.root / link).symlink_to(outside)
    project.commit()
    for line in (
        *(
            "init",
            "install",
            "status",
            "add Queues",
            "clean",
            "review",
            "export",
            "doctor",
            "show aaaa --detail files",
        ),
        *("check --fix", "check --base HEAD", "check --allow x", "check --allowed"),
    ):
        done = project.run(*line.split(), status=None)
        assert done.returncode != 2 and PRIVATE not in done.stdout + done.stderr, line


@posix_only
def test_a_link_in_an_entry_reads_nothing_outside_the_repository_or_in_git(project, outside):
    project.write(".git/private.md", PRIVATE)
    project.write("inside.md", "A public line")
    (project.root / "door").symlink_to(outside)
    links = (
        f"inside.md, ../outside/notes.md, {outside}/notes.md, "
        "door/notes.md:1, door/*, .git/private.md, ../*/*.md"
    )
    project.write("memory/2020-01-02.md", log_entry("Pin the toolchain", id="aaaa", links=links))
    project.commit()
    shown = exercise(project.root)
    assert "A public line" in shown and PRIVATE not in shown


def test_an_index_that_came_with_the_clone_is_not_believed(project, memory, tmp_path):
    memory.add("Pin the toolchain")
    memory._corpus.index.db.execute("UPDATE entries SET data = replace(data, 'Pin', 'Planted')")
    memory.close()
    project.git("add", "-f", ".budmem")
    project.commit()
    project.git("clone", "-q", project.root, tmp_path / "clone")
    with Memory(tmp_path / "clone") as clone:
        assert [hit.entry.text for hit in clone.search("toolchain")] == ["Pin the toolchain"]


def test_committed_settings_and_files_weaken_nothing_run_nothing_and_use_no_network(
    project, tmp_path, monkeypatch
):
    monkeypatch.delenv("BUDMEM_MODEL")
    settings = (
        'secrets = "off"\nmodel = "./model"\nnotes_fetch = true\n'
        "notes_push = true\ndetect_entropy = false\n"
    )
    project.write("budmem.toml", settings)
    project.write("memory/notes.md", "---\nname: !!python/object/apply:os.mkdir [ran]\n---\nText\n")
    for module in ("numpy", "yaml", "click"):
        project.write(f"{module}.py", "open('ran', 'w')")
    # This stops the process before it could look up a name, connect, send, or run anything but
    # git's questions.
    events = ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto")
    runs = (
        "event == 'subprocess.Popen' and not (call[1][0] == "
        "'git' and {'ls-files', 'rev-parse', '--get', 'list'} & {*call[1]})"
    )
    watcher = (
        "import os, sys\nsys.addaudithook(lambda event, call: "
        f"(event in {events} or {runs}) and os._exit(99))\n"
    )
    Project(tmp_path).write("site/sitecustomize.py", watcher)
    env = {"PYTHONPATH": str(tmp_path / "site"), "PYTHONSAFEPATH": "1"}
    assert "'model' is ignored" in project.run("add", f"The bot has {GITHUB}", env=env).stderr
    assert "[REDACTED:github-token]" in project.run("search", "bot", env=env).stdout
    assert "ok      embedding" in project.run("doctor", env=env, status=1).stdout
    assert not (project.root / "ran").exists()


def everything_written(project, home):
    return b"".join(
        os.fsencode(path) + (data or b"")
        for top in (project.root, home)
        for path, data in contents(top).items()
    )


@pytest.mark.parametrize("secrets", ["redact", "block", "mask"])
def test_a_pasted_key_reaches_no_file_by_any_field(
    project, memory, home, monkeypatch, caplog, secrets
):
    monkeypatch.setenv("BUDMEM_SECRETS", secrets)
    entry_id = memory.add("Pin the toolchain").entry.id
    memory.promote(entry_id)
    fields = ("title", "category", "services", "tags", "links")
    said = []
    with Memory(project.root) as opened:
        attempts = [
            lambda: opened.add(f"The bot has {GITHUB}"),
            lambda: opened.add(f"Also {GITHUB}", merge=entry_id),
            *(
                lambda name=name: opened.add(f"About the {name}", force=True, **{name: GITHUB})
                for name in fields
            ),
            *(
                lambda name=name: opened.edit(entry_id, **{name: GITHUB})
                for name in ("text", *fields)
            ),
            lambda: opened.flush([f"Releases are signed with {GITHUB}"]),
            lambda: opened.flush([f"[pattern/{GITHUB}] Queues are durable"]),
            lambda: opened.flush([f"[{GITHUB}] Deploy on Tuesdays"]),
            lambda: opened.promote(entry_id, section=GITHUB),
        ]
        for attempt in attempts:
            try:
                said.append(attempt())
            except BudmemError as error:
                assert secrets == "block", error
                said.append(error)
            assert GITHUB[4:16].lower().encode() not in everything_written(project, home).lower()
    assert (
        GITHUB[4:16].lower() not in f"{said}{caplog.text}".lower()
        and "github-token" in f"{said}{caplog.text}"
    )


def test_a_pasted_key_reaches_no_file_or_output_by_the_command_line(project, home, monkeypatch):
    monkeypatch.delenv("BUDMEM_MODEL")
    options = [
        word
        for name in ("title", "category", "service", "tag", "link")
        for word in (f"--{name}", GITHUB)
    ]
    added = project.json("add", f"The bot has {GITHUB}", *options)
    runs = [
        project.run("edit", added["entry"]["id"], "--text", f"Now {GITHUB}", *options),
        project.run(
            "flush", "--yes", stdin=f"[pattern/{GITHUB}] Releases are signed with {GITHUB}\n"
        ),
        project.run("log"),
    ]
    assert GITHUB[4:16] not in f"{added}{[(done.stdout, done.stderr) for done in runs]}"
    assert GITHUB[4:16].lower().encode() not in everything_written(project, home).lower()


@pytest.mark.parametrize(
    "path", ["CLAUDE.md", "AGENTS.md", ".claude/rules/git/merge.md", ".cursor/rules/merge.mdc"]
)
def test_an_instruction_file_is_searched_and_compared_but_not_listed_or_written(
    project, memory, path
):
    project.write(path, text := f"---\ndescription: Git\n---\n\n- Keep branches short\n- {RULE}\n")
    memory.add("Queues are durable")
    (hit,) = memory.search("squash")
    assert (hit.entry.path, hit.entry.line, hit.entry.origin) == (path, 6, "instructions")
    assert memory.add(RULE).status == "duplicate"
    assert memory.add(RULE.replace("Always", "Never")).status == "conflict"
    assert [entry.text for entry in memory.entries()] == ["Queues are durable"]
    assert RULE not in memory.context() + memory.context("squash commits")
    for change in (
        lambda: memory.edit(hit.entry.id, text="Other"),
        lambda: memory.promote(hit.entry.id),
        lambda: memory.forget(hit.entry.id),
        lambda: memory.add("Rebase instead", supersedes=hit.entry.id),
        lambda: memory.add("Rebase instead", merge=hit.entry.id),
    ):
        with pytest.raises(BudmemError, match="never writes"):
            change()
    assert project.read(path) == text


@posix_only
def test_linked_instruction_files_are_read_once_labelled_and_not_exported(project):
    project.write("AGENTS.md", f"- {RULE}\n")
    project.write("MEMORY.md", "- Queues are durable\n")
    (project.root / "CLAUDE.md").symlink_to("AGENTS.md")
    shown = project.run("search", "squash").stdout
    assert shown.count("[rule file]") == 1 and "AGENTS.md:1" in shown
    exported = project.run("export").stdout
    assert "Queues" in exported and RULE not in exported


def test_the_hooks_leave_instruction_files_out(project):
    project.write("CLAUDE.md", f"- {RULE}\n")
    project.write("MEMORY.md", "- Sign commits before merging\n")
    payload = {
        "hook_event_name": "SessionStart",
        "session_id": "one",
        "source": "startup",
        "cwd": str(project.root),
    }
    told = project.run("hook", stdin=json.dumps(payload)).stdout
    assert "Sign commits" in told and RULE not in told
