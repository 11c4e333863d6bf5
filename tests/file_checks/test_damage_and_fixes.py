import pytest

from budmem.operations.check import check_files, check_staged
from budmem.operations.check_fix import repair
from budmem.secrets import filter
from budmem.store import Store
from tests.secrets.samples import GITHUB, KEY_BODY, PRIVATE_KEY, noise
from tests.support import corpus_of, log_entry, posix_only

pytestmark = pytest.mark.usefixtures("no_model")

LOG = "memory/2020-01-02.md"
CONFLICT = (
    f"<<<<<<< HEAD\n{log_entry('One', id='aaaa')}=======\n"
    f"{log_entry('Two', id='aaaa')}>>>>>>> other\n"
)


def check(project):
    return check_files(Store(project.root))


def places(findings):
    return [(finding.kind, finding.path, finding.line) for finding in findings]


def test_what_budmem_writes_has_no_findings(project, memory):
    old = memory.add("Indent with tabs").entry
    memory.promote(old.id)
    new = memory.add(f"Indent with spaces. The key is {GITHUB}", supersedes=old.id).entry
    memory.promote(new.id)
    memory.add("<<<<<<< HEAD\n```\n>>>>>>> main\n<!-- open", force=True)
    memory.forget(old.id)
    assert check(project) == []


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (f"- Use {GITHUB}\n", 1),
        (f"\ufeff# Notes\r\n\r\n<!-- {GITHUB} -->\r\n", 3),
        (f"# Notes\r\r## {GITHUB}\r", 3),
        (f"---\nname: Deploys\nowner: {GITHUB}\n---\nText\n", 3),
        (f"Text\n\n```\n{PRIVATE_KEY}\n```\n", 4),
        (log_entry("Text", importance=GITHUB), 4),
        (log_entry("Text", stale=GITHUB), 4),
        (log_entry("Text", supersedes=GITHUB), 4),
    ],
)
def test_a_secret_is_found_wherever_it_stands_and_never_repeated(project, text, line):
    project.write(LOG, text)
    found = check(project)
    assert [place for place in places(found) if place[0] == "secret"] == [("secret", LOG, line)]
    assert not any(part.lower() in repr(found).lower() for part in (GITHUB[4:12], KEY_BODY[:8]))


def test_a_secret_in_a_name_is_found_and_hidden(project):
    project.write(f"memory/{GITHUB}.md", "```\n")
    assert {finding.kind for finding in check(project)} == {"secret", "unclosed"}
    assert GITHUB not in repr(check(project))


def test_an_id_outlasts_moves_and_owes_nothing_to_the_value(project):
    file = project.write(LOG, f"- Use {GITHUB}\n- Use {GITHUB}\n")
    ids = [finding.id for finding in check(project)]
    file.unlink()
    project.write(
        "memory/archive/2020-01-02~2.md", f"# Title\n\n- Use ghp_{noise(37)}\n- Use {GITHUB}\n"
    )
    assert [finding.id for finding in check(project)] == ids and len(set(ids)) == 2


@pytest.mark.parametrize(
    ("content", "kind", "line"),
    [
        (CONFLICT, "conflict-markers", 1),
        ("- One\n=======\n- Two\n>>>>>>> other\n", "conflict-markers", 4),
        ("Text\n\n~~~sh\nls\n", "unclosed", 3),
        ("Text\n\n<!-- later\n", "unclosed", 3),
        (log_entry("Text", importance="high"), "unclear", 4),
        (log_entry("Text", supersedes="gone"), "dangling-supersedes", 4),
        (log_entry("One", id="aaaa") + log_entry("Two", id="AAAA"), "repeated-id", 9),
        ("- Caf\xe9\n".encode("latin-1"), "unreadable", 1),
        ("- Text\n".encode("utf-16"), "unreadable", 1),
    ],
)
def test_damage_is_found_at_its_line_on_disk_and_when_staged(project, content, kind, line):
    project.write(LOG, content)
    project.git("add", "-A")
    assert places(check(project)) == [(kind, LOG, line)]
    assert check_staged(Store(project.root)) == check(project)


def test_markers_shown_in_a_fence_and_copies_without_ids_are_no_damage(project):
    project.write(LOG, "Text\n\n```\n<<<<<<< HEAD\n=======\n>>>>>>> other\n```\n")
    project.write("memory/archive/2020-01-02.md", project.read(LOG))
    assert check(project) == []


@posix_only
@pytest.mark.parametrize("path", [LOG, "MEMORY.md", "memory", "memory/.allowlist"])
def test_a_link_out_of_the_store_is_reported(project, tmp_path, path):
    (project.root / path).parent.mkdir(exist_ok=True)
    (project.root / path).symlink_to(tmp_path)
    project.git("add", "-A")
    assert ("unreadable", path, 1) in places(check(project))
    assert ("unreadable", path, 1) in places(check_staged(Store(project.root)))


@posix_only
def test_staged_links_inside_the_store_are_followed(project):
    project.write("notes/all.md", f"- {GITHUB}\n")
    (project.root / "memory").symlink_to("notes")
    project.git("add", "-A")
    assert (
        places(check_staged(Store(project.root)))
        == places(check(project))
        == [("secret", "memory/all.md", 1)]
    )


def test_staged_looks_at_the_staged_bytes_and_the_staged_allowlist(project):
    store = Store(project.root)
    project.write(LOG, f"- {GITHUB}\n")
    project.git("add", "-A")
    project.write(LOG, "```\n")
    filter.allow(store, GITHUB)
    assert places(check_staged(store)) == [("secret", LOG, 1)]
    project.git("add", "memory/.allowlist")
    assert check_staged(store) == []


def test_staged_leaves_old_faults_elsewhere_but_sees_what_the_commit_breaks_there(project):
    project.write(
        LOG, log_entry("New", supersedes="aaaa") + log_entry(GITHUB, title="Key", supersedes="gone")
    )
    project.write("memory/old.md", log_entry("Old", id="aaaa"))
    project.commit()
    project.write("MEMORY.md", "- Fine\n")
    project.git("add", "-A")
    assert check_staged(Store(project.root)) == []
    project.git("rm", "-q", "memory/old.md")
    assert places(check_staged(Store(project.root))) == [("dangling-supersedes", LOG, 4)]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_fix_closes_a_fence_before_the_entries_that_it_swallowed(project, memory, newline):
    text = f"## [09:00] Build\n\n```sh\nmake\n\n---\n\n{log_entry('Use tabs')}\n~~~\nlast".replace(
        "\n", newline
    )
    project.write(LOG, text)
    assert repair(corpus_of(memory)) == [f"Closed the fence in {LOG}"]
    assert project.read(LOG) == text.replace("make", f"make{newline}```") + f"{newline}~~~{newline}"
    assert "Use tabs" in [entry.text for entry in memory.entries()] and check(project) == []


def test_fix_leaves_an_id_with_its_bullet_and_changes_nothing_else(project, memory):
    text = log_entry("One", id="aaaa") + log_entry("Two", id="aaaa") + log_entry("One", id="aaaa")
    project.write(LOG, text)
    project.write("MEMORY.md", bullet := "- Two <!-- id:aaaa -->\n")
    assert len(repair(corpus_of(memory))) == 2
    first, kept, third = (
        entry.id for entry in sorted(memory.entries(), key=lambda e: (e.line > 9, e.promoted))
    )
    assert kept == "aaaa" and len({first, kept, third}) == 3
    assert (
        project.read(LOG).replace(first, kept).replace(third, kept),
        project.read("MEMORY.md"),
    ) == (text, bullet)
    assert check(project) == [] and repair(corpus_of(memory)) == []


def test_fix_keeps_each_bullet_with_its_log_entry(project, memory):
    project.write(LOG, log_entry("One", id="aaaa") + log_entry("Two", id="aaaa"))
    project.write("MEMORY.md", "- Two <!-- id:aaaa -->\n- One <!-- id:aaaa -->\n")
    repair(corpus_of(memory))
    logs = {entry.text: (entry.id, entry.log_path) for entry in memory.entries()}
    assert len(memory.entries()) == 2 and logs["One"][1] == logs["Two"][1] == LOG
    assert f"**Id**: {logs['One'][0]}\n\n> One" in project.read(LOG)


def test_fix_leaves_what_needs_a_person(project, memory):
    project.write(LOG, CONFLICT + "```\n")
    project.write("memory/notes.md", log_entry(GITHUB, supersedes="gone"))
    before = project.files()
    assert repair(corpus_of(memory)) == [] and project.files() == before
