import pytest

from budmem import Memory
from budmem.errors import InvalidInputError
from budmem.operations import review_actions
from budmem.operations.review import review
from tests.support import corpus_of, log_entry

pytestmark = pytest.mark.usefixtures("no_model")

FILES = (
    "app/http.py app/old.py app/util.py lib/util.py web/[id]/page.tsx docs/a.md docs/b.md café.txt"
    " Justfile .env"
)


@pytest.fixture(autouse=True)
def history(project):
    for path in FILES.split():
        project.write(path, f"the content of {path}\n")
    project.commit()
    project.git("mv", "app/http.py", "app/client.py")
    project.git("mv", "docs", "manual")
    project.git(
        "rm", "-q", "app/old.py", "app/util.py", "web/[id]/page.tsx", "café.txt", "Justfile", ".env"
    )
    project.write(".gitignore", ".env\ndist/\n")
    project.commit()
    project.git("mv", "app/client.py", "app/transport.py")
    project.commit()


def dead(memory):
    return {case.dead_path: case.target for case in review(corpus_of(memory), ["stale-link"])}


def fix(memory, **options):
    for step in review_actions.named(corpus_of(memory), {"fix": ["note"]}):
        review_actions.apply(corpus_of(memory), *step, **options)
    return memory.get("note")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Retries are in `app/http.py`.", {"app/http.py": "app/transport.py"}),
        (
            "See ./app/http.py:12, (old.py) and café.txt.",
            {"app/http.py": "app/transport.py", "old.py": None, "café.txt": None},
        ),
        (r"On Windows it is app\old.py", {"app/old.py": None}),
        ("Guides go in docs/ and tasks in the Justfile.", {"docs": "manual", "Justfile": None}),
        ("The route is web/[id]/page.tsx", {"web/[id]/page.tsx": None}),
        ("Helpers are in util.py, not app/util.py", {"app/util.py": None}),
        ("Node.js and/or Vue.js, e.g. v1.2 for I/O, read the docs. Create app/never.py next.", {}),
        ("See https://example.com/app/old.py, /srv/app/old.py and ../other/app/old.py", {}),
        ("Secrets go in .env", {}),
        ("We renamed app/http.py to app/transport.py.", {}),
    ],
)
def test_a_word_is_a_dead_file_only_if_git_had_it(project, memory, text, expected):
    project.write_log(log_entry(text))
    assert dead(memory) == expected


def test_a_link_must_lead_somewhere_in_the_repository(project, memory):
    project.write("untracked.py", "")
    alive = (
        "lib/, lib/util.py:3, manual/a.md#top, `lib/*.py`, untracked.py, dist/app.js, PR 12, PAY-7,"
        " ../x.py, /no/x.py"
    )
    project.write_log(
        log_entry("Alive", links=alive),
        log_entry("Dead", links="never.py, docs/, `*.rs`, app/http.py:4"),
    )
    assert dead(memory) == {
        "never.py": None,
        "docs": "manual",
        "*.rs": None,
        "app/http.py": "app/transport.py",
    }


def test_changes_that_are_not_committed_count(project, memory):
    project.write_log(log_entry("See manual/a.md and manual/b.md"))
    project.git("mv", "manual/a.md", "manual/c.md")
    (project.root / "manual/b.md").unlink()
    assert dead(memory) == {"manual/a.md": "manual/c.md", "manual/b.md": None}


def test_a_file_outside_a_sparse_checkout_is_not_gone(project, memory):
    project.git("sparse-checkout", "set", "app", "memory")
    project.write_log(log_entry("See manual/a.md", links="lib/util.py, lib"))
    assert not (project.root / "lib").exists() and dead(memory) == {}


@pytest.mark.parametrize("in_git", [False, True])
def test_without_history_only_links_can_be_dead(project, tmp_path, in_git):
    root = tmp_path / "other"
    (root / "memory").mkdir(parents=True)
    if in_git:
        project.git("init", "-q", root)
    (root / "memory/2026-01-05.md").write_text(log_entry("See app/old.py", links="gone.py, memory"))
    with Memory(root) as memory:
        assert dead(memory) == {"gone.py": None}


def test_without_git_on_the_path_links_are_still_checked(project, memory, monkeypatch, caplog):
    project.write_log(log_entry("See app/old.py", links="gone.py"))
    monkeypatch.setenv("PATH", "")
    assert dead(memory) == {"gone.py": None}
    assert "needs git" in caplog.text


def test_a_fix_follows_renames_in_links_text_and_title_and_touches_no_other_path(project, memory):
    text = "Use app/http.py (http.py for short), not lib/app/http.pyi."
    project.write_log(
        log_entry(
            text, title="About app/http.py", id="note", links="app/http.py:7, app/old.py, lib/"
        )
    )
    entry = fix(memory)
    assert entry.text == "Use app/transport.py (transport.py for short), not lib/app/http.pyi."
    assert (entry.title, entry.links) == ("About app/transport.py", ("app/transport.py:7", "lib/"))
    assert dead(memory) == {}


def test_a_named_file_that_was_deleted_needs_a_new_path_that_exists(project, memory):
    project.write_log(log_entry("Rounding is in app/old.py.", id="note"))
    for options in ({}, {"to": "lib/nothing.py"}, {"to": "../.."}):
        with pytest.raises(InvalidInputError, match="new path"):
            fix(memory, **options)
    assert fix(memory, to="lib/util.py").text == "Rounding is in lib/util.py."
