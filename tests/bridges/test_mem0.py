import hashlib
import json
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from budmem import Memory
from budmem.bridges import mem0_client, mem0_sync
from budmem.bridges.mem0_sync import project_ids
from budmem.entry import fingerprint
from budmem.errors import InvalidInputError
from budmem.store import Store
from tests.bridges.mock_mem0 import KEY, UPDATED, MockMem0
from tests.bridges.stores import SIZE, answering, contents, statuses, texts
from tests.support import corpus_of

PROJECT = "0123456789ab"
URL = "https://example.com/team/shop.git"
OURS = "Cache product pages for ten minutes at the edge"
THEIRS = "Cache product pages for ten minutes at the edge nodes"


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("MEM0_API_KEY", KEY)
    monkeypatch.setenv("MEM0_TELEMETRY", "False")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with MockMem0() as mock:
        yield mock
        mock.awake.set()
        mock.shutdown()


@pytest.fixture
def sync(server):
    def run(corpus, answer=None, projects=(PROJECT,), config_file=None, **options):
        exchange = mem0_sync.Mem0Exchange(corpus, answering(answer), **options)
        return exchange.run(projects, config_file, None if config_file else server.url)

    return run


@pytest.fixture
def self_run(server, tmp_path):
    """The settings of a Mem0 with a vector store on disk."""
    embedder = {"api_key": "unused", "openai_base_url": server.url, "embedding_dims": 4}
    settings = {
        "vector_store": {
            "provider": "qdrant",
            "config": {"path": str(tmp_path / "vectors"), "embedding_model_dims": 4},
        },
        "embedder": {"provider": "openai", "config": embedder},
        "history_db_path": str(tmp_path / "history.db"),
    }
    (tmp_path / "mem0.json").write_text(json.dumps(settings))
    return tmp_path / "mem0.json"


def item(title, kind="BUG", number=7, **more):
    identity = {
        "project_id": PROJECT,
        "eclipse_type": kind,
        "eclipse_id": f"ECL-{kind}-{number:04}",
    }
    return (
        identity | {"title": title, "fingerprint": fingerprint(title), "schema_version": 2} | more
    )


def test_a_store_survives_a_round_trip_through_hosted_mem0(sync, server, full, other_corpus):
    sync(full)
    assert sorted(each["memory"] for each in server.items.values()) == texts(full)
    assert statuses(sync(other_corpus).incoming) == ["added"] * SIZE
    assert contents(other_corpus) == contents(full)
    sync(full)
    sync(other_corpus)
    assert len(server.writes) == SIZE


def test_a_clone_that_has_not_pulled_a_forget_does_not_undo_it(
    sync, server, memory, full, other_corpus
):
    sync(full)
    sync(other_corpus)
    memory.forget("newlintr")
    sync(full)
    assert sync(other_corpus).unlisted == ["newlintr"] and len(server.items) == SIZE - 1


def test_a_store_survives_a_round_trip_through_self_run_mem0(
    sync, self_run, memory, full, other_corpus, monkeypatch
):
    monkeypatch.setattr(mem0_client, "_FIRST_TOP_K", 2)
    assert len(sync(full, config_file=self_run).changes["sent"]) == SIZE
    memory.edit("newlintr", text="Formatting is automatic.")
    memory.forget("trickyaa")
    assert sync(full, config_file=self_run).changes == {
        "updated": ["newlintr"],
        "removed": ["trickyaa"],
    }
    assert not sync(full, config_file=self_run).changes
    assert not sync(other_corpus, config_file=self_run).changes
    assert contents(other_corpus) == contents(full)


@pytest.mark.parametrize("most", [0, 3])
def test_what_a_backend_does_not_list_is_not_sent_again_unasked(
    sync, self_run, full, monkeypatch, most
):
    items = mem0_client.Mem0.items
    monkeypatch.setattr(mem0_client.Mem0, "items", lambda client: items(client)[:most])
    first, second = (sync(full, config_file=self_run) for _ in range(2))
    assert len(first.changes["sent"]) == SIZE and not second.changes
    assert all(
        f"does not list {SIZE - most} of" in report.warnings[0] for report in (first, second)
    )
    assert len(sync(full, config_file=self_run, restore=True).changes["sent"]) == SIZE - most


def test_self_run_mem0_keeps_an_upgraded_items_metadata(sync, self_run, other_corpus):
    with closing(mem0_client.Mem0(other_corpus.store, [PROJECT], config_file=self_run)) as client:
        client.add(
            "Checkout crashes on an empty cart.",
            {"project_id": PROJECT, "title": "Crash", "owner": "web"},
        )
        (before,) = client.items()
    sync(other_corpus, config_file=self_run)
    with closing(mem0_client.Mem0(other_corpus.store, [PROJECT], config_file=self_run)) as client:
        (after,) = client.items()
    gained = {
        "fingerprint": fingerprint("Crash"),
        "evidence": [],
        "last_action_at": before["updated_at"],
    }
    assert after["metadata"] == before["metadata"] | gained | {"schema_version": 2}


def test_each_type_is_numbered_from_the_projects_highest(sync, server, memory, corpus):
    server.seed("Checkout crashes on an empty cart.", item("Crash", number=41))
    server.seed("We sell in three countries.", item("Markets", "CTX", 3), user=f"budmem-{PROJECT}")
    server.seed("Another project's.", item("Elsewhere", number=900, project_id="ffffffffffff"))
    server.seed("Another user's.", item("Somebody", number=901), user="somebody")
    kinds = {
        "Lint with ruff.": None,
        "Refunds round up.": "bug",
        "Try a dark mode.": "IDEA",
        "Ship daily.": "decision",
    }
    added = [memory.add(text, kind=kind).entry for text, kind in kinds.items()]
    sync(corpus)
    sent = [
        (body["metadata"]["eclipse_type"], body["metadata"]["eclipse_id"][4:])
        for _, body in server.writes
    ]
    assert sent == [
        ("CTX", "CTX-0004"),
        ("BUG", "BUG-0042"),
        ("IDEA", "IDEA-0001"),
        ("CTX", "CTX-0005"),
    ]
    assert len(texts(corpus)) == 6 and server.listed == 2
    memory.edit(added[0].id, kind="FEAT")
    assert sync(corpus).changes == {"updated": [added[0].id]}
    assert server.writes[-1][1]["metadata"]["eclipse_id"] == "ECL-CTX-0004"


def test_list_and_search_filter_by_kind(sync, server, project, corpus):
    project.run("add", "Checkout rounds refunds up", "--kind", "bug")
    project.run("add", "Checkout could take vouchers", "--kind", "IDEA")
    server.seed("Checkout crashes on an empty cart.", item("Crash"))
    sync(corpus)
    assert sorted(each["kind"] for each in project.json("list", "--kind", "BUG")["entries"]) == [
        "BUG",
        "bug",
    ]
    assert [
        hit["kind"] for hit in project.json("search", "checkout", "--kind", "idea,feat")["hits"]
    ] == ["IDEA"]


def test_two_projects_may_have_the_same_rule(
    sync, server, memory, corpus, other_memory, other_corpus
):
    memory.add("Lint with ruff.")
    entry = other_memory.add("Lint with ruff.").entry
    sync(corpus)
    report = sync(other_corpus, projects=["ffffffffffff"])
    assert report.changes == {"sent": [entry.id]} and not report.warnings
    assert [each["user_id"] for each in server.items.values()] == [
        f"budmem-{PROJECT}",
        "budmem-ffffffffffff",
    ]


def test_an_item_of_the_first_release_is_changed_and_removed_where_it_is(
    sync, server, memory, corpus
):
    entry = memory.add("Lint with ruff.").entry
    sync(corpus)
    server.items["item-1"]["user_id"] = "budmem"
    memory.edit(entry.id, text="Lint with ruff and mypy.")
    sync(corpus)
    assert [(each["user_id"], each["memory"]) for each in server.items.values()] == [
        ("budmem", "Lint with ruff and mypy.")
    ]
    memory.forget(entry.id)
    sync(corpus)
    assert not server.items


def test_a_rule_that_comes_back_is_stored_beside_its_superseded_twin(
    sync, server, memory, corpus, other_corpus
):
    old = memory.add("Lint with flake8.").entry
    new = memory.add("Lint with ruff.", supersedes=old.id).entry
    memory.add("Lint with flake8.", supersedes=new.id)
    assert len(sync(corpus).changes["sent"]) == len(server.items) == 3 and not sync(corpus).changes
    sync(other_corpus)
    assert contents(other_corpus) == contents(corpus)


@pytest.mark.parametrize("queued_for", [0, 1])
@pytest.mark.parametrize("reason", ["says that it failed", "stored no new item"])
def test_what_the_reply_does_not_confirm_is_not_reported_as_sent(
    sync, server, memory, corpus, queued_for, reason
):
    lost, kept = (memory.add(text).entry.id for text in ("Lint with ruff.", "Ship on Tuesdays."))
    server.queued_for, server.failing = queued_for, "Lint with ruff." * ("failed" in reason)
    stranger = server.seed("Lint with ruff.", {"project_id": "none"}, user=f"budmem-{PROJECT}")
    report = sync(corpus)
    assert report.changes == {"sent": [kept]} and [
        reason in each and lost in each for each in report.warnings
    ] == [True]
    server.failing, _ = None, server.items.pop(stranger["id"])
    assert sync(corpus).changes == {"sent": [lost]} and len(server.items) == 2


def test_an_add_that_stays_in_the_queue_is_named_and_stands_once_in_the_end(
    sync, server, other, monkeypatch
):
    monkeypatch.setenv("BUDMEM_MEM0_TIMEOUT", "2")
    server.queued_for = 1000
    with Memory(other.root) as memory:
        memory.add("Lint with ruff.")
        report = sync(corpus_of(memory))
        assert not report.changes["sent"] and "in its queue" in report.warnings[0]
        next(state for state in server.events["event-0"] if state["status"] == "SUCCEEDED")
        assert not sync(corpus_of(memory)).changes and len(server.items) == 1


def test_an_add_that_arrives_late_goes_when_its_entry_is_forgotten(
    sync, server, other, monkeypatch
):
    monkeypatch.setenv("BUDMEM_MEM0_TIMEOUT", "2")
    server.queued_for = 1000
    with Memory(other.root) as memory:
        entry = memory.add("Lint with ruff.").entry
        sync(corpus_of(memory))
        next(state for state in server.events["event-0"] if state["status"] == "SUCCEEDED")
        memory.forget(entry.id)
        assert sync(corpus_of(memory)).changes["removed"] == [entry.id] and not server.items


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(
        mem0_client, "time", SimpleNamespace(sleep=taken.append, monotonic=time.monotonic)
    )
    return taken


def test_a_rate_limit_is_waited_out_and_a_failed_read_is_repeated(sync, server, full, pauses):
    server.errors = [
        ("/v1/ping", 429, {}),
        ("/v3/memories/", 503, {}),
        ("/v3/memories/add", 429, {"Retry-After": 7}),
    ]
    report = sync(full)
    assert (
        len(report.changes["sent"]) == len(server.items) == SIZE
        and not report.warnings
        and pauses == [0.5, 0.5, 7]
    )


@pytest.mark.parametrize(
    ("errors", "said"),
    [
        ([(429, {})] * 4, "rate limit"),
        ([(429, {"Retry-After": 3600})], "3,600 s"),
        ([(403, {})], "403"),
        ([(413, {})], "quota is used up"),
        ([(504, {})], "504"),
    ],
)
def test_a_refusal_that_holds_for_all_entries_ends_the_run_at_once(
    sync, server, full, pauses, errors, said
):
    server.errors = [("/v3/memories/add", *each) for each in errors]
    (warning,) = sync(full).warnings
    assert said in warning and "left for the next run" in warning and not server.items
    assert len(sync(full).changes["sent"]) == SIZE


def test_an_item_that_somebody_has_just_deleted_counts_as_removed(sync, server, memory, full):
    sync(full)
    memory.forget("newlintr")
    server.errors = [("/v1/memories/", 404, {})]
    report = sync(full)
    assert report.changes == {"removed": ["newlintr"]} and not report.warnings


def test_an_imported_item_keeps_its_type_when_edited_or_sent_anew(
    sync, server, other_memory, other_corpus
):
    seeded = server.seed("Checkout crashes on an empty cart.", item("Crash", owner="web"))
    entry = sync(other_corpus).incoming[0].entry
    other_memory.edit(entry.id, text="Checkout crashed until March.")
    sync(other_corpus)
    assert (
        seeded["memory"] == "Checkout crashed until March."
        and item("Crash", owner="web").items() <= seeded["metadata"].items()
    )
    server.items.clear()
    sync(other_corpus)
    assert server.writes[-1][1]["metadata"]["eclipse_id"] == "ECL-BUG-0001"


@pytest.mark.parametrize("version", [{}, {"schema_version": 1}])
def test_an_old_item_is_upgraded_once_with_all_its_metadata(sync, server, other_corpus, version):
    old = {"project_id": PROJECT, "eclipse_type": "IDEA", "title": "Dark mode", "votes": 3}
    seeded = server.seed("Offer a dark mode.", old | version)
    sync(other_corpus, dry_run=True)
    assert not server.writes
    sync(other_corpus)
    sync(other_corpus)
    gained = {
        "fingerprint": fingerprint("Dark mode"),
        "evidence": [],
        "last_action_at": UPDATED,
        "schema_version": 2,
    }
    assert seeded["metadata"] == old | gained and len(server.writes) == 1


@pytest.mark.parametrize("state", [{"status": "archived"}, {"schema_version": 3}])
def test_the_same_fingerprint_is_skipped_in_any_status(sync, server, memory, corpus, state):
    server.seed("We settled on one tool long ago.", item("LINTER", **state))
    entry = memory.add("Lint with ruff.", title="Linter").entry
    assert sync(corpus).withheld == [entry.id]
    assert not server.writes and texts(corpus) == ["Lint with ruff."]


@pytest.mark.parametrize(
    ("answer", "here", "there"),
    [
        ("keep both", ["Ours.", "Theirs."], ["Ours.", "Theirs."]),
        ("merge", [f"Ours.\n\n{THEIRS}: Theirs."], [f"Ours.\n\n{THEIRS}: Theirs."]),
        ("skip", ["Ours."], ["Theirs."]),
    ],
)
def test_a_similar_title_is_never_decided_silently(
    sync, server, memory, corpus, answer, here, there
):
    server.seed("Theirs.", item(THEIRS))
    memory.add("Ours.", title=OURS)
    assert (
        statuses(sync(corpus).incoming) == ["similar"]
        and not server.writes
        and texts(corpus) == ["Ours."]
    )
    sync(corpus, answer)
    report = sync(corpus)
    assert not report.changes and not any(outcome.is_open for outcome in report.incoming)
    assert (texts(corpus), sorted(each["memory"] for each in server.items.values())) == (
        here,
        there,
    )


def test_a_superseded_entry_is_marked_there(sync, server, memory, corpus):
    old = memory.add("Lint with flake8.").entry
    sync(corpus)
    memory.add("Lint with ruff.", supersedes=old.id)
    sync(corpus)
    assert [each["metadata"]["status"] for each in server.items.values()] == [
        "superseded",
        "active",
    ]


def test_another_tools_forgotten_item_stays_there_and_does_not_come_back(
    sync, server, other_memory, other_corpus
):
    server.seed("Checkout crashes on an empty cart.", item("Crash"))
    other_memory.forget(sync(other_corpus).incoming[0].entry.id)
    sync(other_corpus, restore=True)
    assert texts(other_corpus) == [] and len(server.items) == 1


def test_invalid_items_and_a_failed_write_hold_back_nothing_else(sync, server, project, full):
    server.seed("", item("Empty"))
    server.seed("Of no known type.", item("Odd", "NOPE"))
    server.seed("From the future.", item("New", schema_version=3))
    server.seed("With no metadata to speak of.", "text", user=f"budmem-{PROJECT}")
    server.refused = "Lint with ruff."
    report = sync(full)
    assert (
        len(report.warnings) == 5
        and len(report.changes["sent"]) == SIZE - 1
        and len(texts(full)) == SIZE
    )
    server.refused = None
    assert sync(full).changes == {"sent": ["newlintr"]}
    assert KEY not in str(report.warnings)


@pytest.mark.parametrize("version", [0, "0", 1, "2"])
def test_an_unknown_type_is_left_out_at_every_version(sync, server, corpus, version):
    server.seed("Of no known type.", item("Odd", "NOPE", schema_version=version))
    (warning,) = sync(corpus).warnings
    assert "eclipse_type" in warning and texts(corpus) == []


def test_a_refused_key_is_never_printed_or_written(project, server, full, home):
    done = project.run("sync", "mem0", "--host", server.url, env={"MEM0_API_KEY": "wrong-word"})
    assert "Nobody has the key" in done.stderr and "wrong-word" not in done.stderr + done.stdout
    files = [
        path for folder in (home, project.root) for path in folder.rglob("*") if path.is_file()
    ]
    assert not any(b"wrong-word" in path.read_bytes() for path in files)


def test_telemetry_is_switched_off_before_the_library_is_imported(server, corpus, monkeypatch):
    seen = []

    def import_module(name):
        seen.append(mem0_client.os.environ["MEM0_TELEMETRY"])
        raise ImportError(name)

    monkeypatch.setenv("MEM0_TELEMETRY", "True")
    monkeypatch.setattr(mem0_client, "import_module", import_module)
    with pytest.raises(mem0_client.BudmemError, match=r'pip install.* "mem0ai>='):
        mem0_client.Mem0(corpus.store, [PROJECT], host=server.url)
    assert seen == ["False"]


def test_a_time_out_is_a_warning(sync, server, other, monkeypatch):
    monkeypatch.setenv("BUDMEM_MEM0_TIMEOUT", "1")
    server.awake.clear()
    with Memory(other.root) as memory:
        assert "timed out after 1 s" in sync(corpus_of(memory)).warnings[0]


@pytest.mark.parametrize(
    "host", ["http://mem0.example.com", "http://localhost.example.com", "http://localhost:1@a.test"]
)
def test_the_key_is_not_sent_in_the_clear(server, host):
    with pytest.raises(InvalidInputError, match="must be an https"):
        mem0_client._hosted_key(host)
    assert mem0_client._hosted_key("https://mem0.example.com") == KEY


def test_bad_settings_are_named_without_their_keys(sync, corpus, tmp_path):
    (tmp_path / "mem0.yaml").write_text("embedder:\n  api_key: hunter22: [\n")
    with pytest.raises(InvalidInputError, match=r"mem0\.yaml:2 is not valid") as refusal:
        sync(corpus, config_file=tmp_path / "mem0.yaml")
    (tmp_path / "mem0.yaml").write_text(
        "vector_store:\n  provider: nope\n  config: {api_key: hunter22}\n"
    )
    (warning,) = sync(corpus, config_file=tmp_path / "mem0.yaml").warnings
    assert "nope" in warning and "hunter22" not in warning + str(refusal.value)


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({}, URL),
        ({"package.json": '{"workspaces": ["apps/*"]}'}, f"{URL}/apps/web"),
        (
            {"package.json": '\ufeff{"workspaces": {"packages": ["./apps/web/"]}}'},
            f"{URL}/apps/web",
        ),
        ({"pnpm-workspace.yaml": "packages:\n  - 'apps/**'\n"}, f"{URL}/apps/web"),
        ({"pnpm-workspace.yaml": "packages: ['apps/*', '!**/web']\n"}, URL),
        ({"package.json": "{broken"}, URL),
    ],
)
def test_the_project_id_is_of_the_origin_and_the_workspace(project, files, name):
    project.git("remote", "add", "origin", URL)
    for path, text in {"apps/web/package.json": "{}", "apps/web/src/a.js": "", **files}.items():
        project.write(path, text)
    expected = hashlib.sha256(name.encode()).hexdigest()[:12]
    assert project_ids(Store(project.root / "apps/web"), project.root)[0] == expected
    assert project_ids(Store(project.root), project.root / "apps/web/src")[0] == expected


def test_with_no_remote_the_project_id_is_of_the_path(project):
    assert (
        project_ids(Store(project.root), project.root)[0]
        == hashlib.sha256(bytes(project.root)).hexdigest()[:12]
    )


def hashed(url):
    return hashlib.sha256(url.encode()).hexdigest()[:12]


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com/team/shop",
        "https://example.com/team/shop.git/",
        "https://ci-job:t0ken@Example.com/Team/Shop.git",
        "http://www.example.com/team/shop",
        "git@example.com:team/shop.git",
        "example.com:/team/shop",
        "ssh://git@ssh.example.com:443/team/shop.git",
    ],
)
def test_a_repository_has_one_project_however_its_url_is_spelt(project, url):
    project.git("remote", "add", "origin", url)
    found = project_ids(Store(project.root), project.root)
    assert found[0] == hashed(URL)
    assert hashed(url) in found


@pytest.mark.parametrize("url", ["../shop.git", "C:/repos/shop", "file:///srv/shop.git"])
def test_a_remote_that_is_a_folder_keeps_its_project(project, url):
    project.git("remote", "add", "origin", url)
    assert project_ids(Store(project.root), project.root) == [hashed(url)]


@pytest.mark.parametrize("is_hosted", [True, False])
def test_items_under_other_spellings_are_read_updated_and_removed(
    server, self_run, project, memory, corpus, other_corpus, is_hosted
):
    options = {"host": server.url} if is_hosted else {"config_file": self_run}
    old = [hashed("git@example.com:team/shop.git"), hashed("https://example.com/team/shop")]
    project.git("remote", "add", "origin", "git@example.com:team/shop.git")
    projects = project_ids(Store(project.root), project.root)

    def run(corpus, projects):
        return mem0_sync.Mem0Exchange(corpus, answering(None)).run(projects, **options)

    kept, forgotten = (memory.add(text).entry.id for text in ("Lint with ruff.", "Ship daily."))
    for each in old:
        run(corpus, [each])
    assert not run(corpus, projects).changes
    memory.edit(kept, text="Lint with ruff and mypy.")
    memory.forget(forgotten)
    new = memory.add("Tag every release.").entry.id
    assert run(corpus, projects).changes == {
        "sent": [new],
        "updated": [kept],
        "removed": [forgotten, forgotten],
    }
    with closing(mem0_client.Mem0(corpus.store, projects, **options)) as client:
        stored = {(each["metadata"]["project_id"], each["memory"]) for each in client.items()}
    assert stored == {
        (hashed(URL), "Tag every release."),
        *((each, "Lint with ruff and mypy.") for each in old),
    }
    run(other_corpus, projects)
    assert contents(other_corpus) == contents(corpus)


def test_an_old_copy_under_a_spelling_that_nobody_uses_catches_up(sync, server, memory, corpus):
    entry, abandoned = memory.add("Lint with ruff.").entry, "ffffffffffff"
    sync(corpus, projects=[abandoned])
    server.items["item-1"]["metadata"]["last_action_at"] = UPDATED
    memory.edit(entry.id, text="Lint with ruff and mypy.")
    sync(corpus)
    report = sync(corpus, projects=[PROJECT, abandoned])
    assert (report.changes, report.differing) == ({"updated": [entry.id]}, [])
    assert [each["memory"] for each in server.items.values()] == ["Lint with ruff and mypy."] * 2


def test_a_forgotten_text_leaves_the_history_of_a_self_run_mem0(
    sync, self_run, memory, corpus, tmp_path
):
    entry = memory.add("The vault opens with swordfish.").entry
    memory.add("Ship daily.")
    sync(corpus, config_file=self_run)
    memory.edit(entry.id, text="The vault still opens with swordfish.")
    sync(corpus, config_file=self_run)
    memory.forget(entry.id)
    assert sync(corpus, config_file=self_run).changes == {"removed": [entry.id]}
    assert b"swordfish" not in (tmp_path / "history.db").read_bytes()
    with closing(sqlite3.connect(tmp_path / "history.db")) as db:
        assert db.execute("SELECT new_memory FROM history").fetchall() == [("Ship daily.",)]


def test_a_server_with_another_api_is_named(sync, server, corpus):
    server.errors = [("/v1/ping", 404, {})]
    (warning,) = sync(corpus).warnings
    assert "self-hosted server" in warning and "--config" in warning


def test_one_request_that_is_too_large_is_not_taken_for_a_full_quota(sync, server, memory, corpus):
    memory.add("Read the long guide. " * 1000)
    small = memory.add("Ship daily.").entry.id
    server.errors = [("/v3/memories/add", 413, {})]
    assert sync(corpus).changes == {"sent": [small]}


def test_an_entry_past_a_limit_on_metadata_arrives_whole(
    sync, server, memory, corpus, other_corpus
):
    server.most_metadata = 2000
    cues = [f"部署第{number}个服务之前" * 8 for number in range(10)]
    entry = memory.add("Drain the queue first.\n\nThen deploy.", when=cues).entry
    assert sync(corpus).changes == {"sent": [entry.id]}
    memory.edit(entry.id, text="Drain the queue.")
    assert sync(corpus).changes == {"updated": [entry.id]}
    report = sync(corpus)
    assert not report.changes and not report.differing
    sync(other_corpus)
    assert contents(other_corpus) == contents(corpus)
