"""The skill, the hooks and the plugin in the real Claude Code client, against a scripted API."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.agents.client import Claude, says, uses
from tests.support import log_entry

REPOSITORY = Path(__file__).parents[2]
CURATED = "Invoices are numbered without gaps"
OLD = "The billing export to the ledger runs nightly from cron"
LINKED = "Amounts in this module are integer cents"
CORRECTION = "No, always use attrs instead of namedtuple."
SESSION = "11111111-2222-4333-8444-555555555555"


@pytest.fixture
def client(home):
    return Claude(home)


@pytest.fixture
def stocked(client, project):
    project.write("MEMORY.md", f"# Long-term Memory\n\n## Project Conventions\n\n- {CURATED}\n")
    project.write_log(log_entry(OLD), log_entry(LINKED, links="app/money.py"), days_ago=20)
    project.write("app/money.py", "RATE = 1\n")
    return project


@pytest.fixture
def plugin(tmp_path):
    """The files of the repository that make it a plugin, since installing one may copy its whole
    folder.
    """
    folder = tmp_path / "plugin"
    shutil.copytree(REPOSITORY / ".claude-plugin", folder / ".claude-plugin")
    shutil.copy(REPOSITORY / "SKILL.md", folder)
    return folder


def enable(client, plugin):
    client.run(plugin, "plugin", "marketplace", "add", plugin)
    client.run(plugin, "plugin", "install", "budmem@budmem")


def add(text):
    return uses(
        "Bash", command=f"budmem add - --category 'convention' <<'BUDMEM_EOF'\n{text}\nBUDMEM_EOF"
    )


def texts(project):
    return [entry["text"] for entry in project.json("list")["entries"]]


@pytest.mark.parametrize("through", ["install", "plugin"])
def test_the_skill_stores_shell_syntax_intact_without_an_approval(client, stocked, plugin, through):
    stocked.run("install") if through == "install" else enable(client, plugin)
    text = """Don't run `touch ticks` or $(touch dollars) in "release" scripts; $HOME isn't set"""
    run = client.ask(stocked.root, f"/budmem add {text}", add(text), says("Saved."))
    assert CURATED in run.text(0) and "heredoc with a quoted delimiter" in run.text(0)
    assert f"go by the conversation.\n\nadd {text}" in run.text(0)
    assert [result.get("is_error") for result in run.results()] == [False]
    assert texts(stocked).count(text) == 1
    assert not {"ticks", "dollars"} & set(stocked.files())


@pytest.mark.usefixtures("no_model")
def test_outside_the_skill_adding_needs_no_approval_but_forgetting_does(client, stocked):
    stocked.run("install")
    forget = uses("Bash", command="budmem forget ledger --yes")
    harmless = uses("Bash", command="budmem status"), uses("Bash", command="budmem flush --dry-run")
    script = *harmless, add("Refunds need a reason"), forget, uses("Skill", skill="budmem")
    results = client.ask(stocked.root, CORRECTION, *script).results()
    assert [bool(result.get("is_error")) for result in results] == [
        False,
        False,
        False,
        True,
        False,
    ]
    assert CORRECTION in results[1]["content"]
    assert {OLD, "Refunds need a reason"} <= set(texts(stocked))


@pytest.mark.parametrize("prompt_hook", [True, False])
@pytest.mark.usefixtures("no_model")
def test_a_correction_before_a_compaction_is_offered_after_it(client, stocked, prompt_hook):
    stocked.write("budmem.toml", f"hook_user_prompt_submit = {json.dumps(prompt_hook)}\n")
    stocked.run("install")
    client.ask(stocked.root, CORRECTION, says("Done."), flags=["--session-id", SESSION])
    assert texts(stocked).count(CORRECTION) == 0
    script = (
        uses("Bash", command="true", tokens=990_000),
        says("<summary>Earlier work.</summary>"),
        says("Hi"),
    )
    after = client.ask(stocked.root, "carry on", *script, flags=["--resume", SESSION]).text(-1)
    (candidate,) = stocked.json("flush", "--dry-run")["candidates"]
    assert "Earlier work." in after
    assert after.count(f"[{candidate['id']}] {CORRECTION}") == after.count(CURATED) == 1


@pytest.mark.parametrize("with_plugin", [False, True])
def test_each_hook_acts_once_wherever_the_client_starts(
    client, stocked, plugin, tmp_path, with_plugin
):
    stocked.run("install")
    stocked.commit()
    stocked.git("worktree", "add", "-q", tmp_path / "worktree")
    if with_plugin:
        stocked.run("install", "--user")
        enable(client, plugin)
    for top in (stocked.root, tmp_path / "worktree"):
        for folder in (top, top / "app"):
            read = uses("Read", file_path=str(top / "app" / "money.py"))
            prompt = (
                "When does the billing export to the ledger run?\n\nremember:"
                f" {top.name} {folder.name} is ours"
            )
            sent = client.ask(folder, prompt, read, says("Nightly.")).text(-1)
            counts = [
                sent.count(text) for text in (CURATED, OLD, LINKED, "keeps its memory with budmem")
            ]
            assert counts == [1, 2, 2, 1], folder  # the start gives the older two as well
            assert sent.count("<budmem-status>") == 2, folder


def test_a_task_and_a_failed_command_get_their_notes(client, stocked):
    stocked.write("budmem.toml", "hook_session_start = false\n")
    stocked.run("install")
    stocked.run(
        "add", "Use KEDA, never an HPA.", "--when", "make the workers scale up on their own"
    )
    stocked.run(
        "add",
        "Run make squash first.",
        "--when",
        "alembic says multiple head revisions are present",
    )
    script = (
        uses("Bash", command="ls missing"),
        uses("Bash", command="ls 'alembic: multiple head revisions are present'"),
    )
    run = client.ask(
        stocked.root, "can the workers scale up by themselves?", *script, says("Done.")
    )
    assert "Use KEDA" in run.text(0)
    assert ["make squash" in run.text(number) for number in (1, 2)] == [False, True]


def test_the_skill_saves_a_batch_of_cues_without_an_approval(client, stocked):
    stocked.run("install")
    entry_id = stocked.json("enrich")["entries"][0]["id"]
    save = uses(
        "Bash",
        command=f"budmem enrich - <<'BUDMEM_EOF'\n{entry_id}: one; `two` isn't $(run)\nBUDMEM_EOF",
    )
    run = client.ask(stocked.root, "yes, save them", save, says("Saved."))
    assert [result.get("is_error") for result in run.results()] == [False]
    assert stocked.json("show", entry_id)["when"] == ["one", "`two` isn't $(run)"]


@pytest.mark.parametrize("through", ["install", "plugin"])
@pytest.mark.usefixtures("no_model")
def test_a_guard_denies_a_call_until_the_user_allows_it(client, stocked, plugin, through):
    stocked.run("install") if through == "install" else enable(client, plugin)
    rule = "Releases are marked by CI, never by hand"
    entry_id = stocked.json(
        "add", rule, "--forbid-command", "touch released", "--forbid-edit", "gen/"
    )["entry"]["id"]
    calls = (
        uses("Bash", command="true && touch released"),
        uses("Write", file_path=f"{stocked.root}/gen/a", content=""),
    )
    ways_out = uses("Skill", skill="budmem"), uses("Bash", command=f"budmem allow {entry_id}")
    flags = ["--allowedTools", "Bash(touch *),Write,Skill(budmem)"]
    *denied, _, allowing = client.ask(
        stocked.root, "mark it", *calls, *ways_out, says("No."), flags=flags
    ).results()
    assert all(
        each["is_error"] and f"Rule {entry_id}: {rule}" in each["content"] for each in denied
    )
    assert allowing["is_error"] and not {"released", "gen/a"} & set(stocked.files())
    assert stocked.json("guards")["guards"][0]["denials"] == 2
    stocked.run("allow", entry_id)
    client.ask(stocked.root, "mark it", *calls, says("Done."), flags=flags)
    assert {"released", "gen/a"} <= set(stocked.files())


@pytest.mark.usefixtures("no_model")
def test_a_teammate_without_budmem_gets_no_error(client, stocked):
    stocked.run("install")
    client.environment["PATH"] = client.environment["PATH"].partition(":")[2]
    flags = ["--output-format", "stream-json", "--verbose", "--include-hook-events"]
    run = client.ask(stocked.root, "hello " * 15_000, says("Hello."), flags=flags)
    events = [json.loads(line) for line in run.output.splitlines() if line.startswith("{")]
    ends = [
        (each["outcome"], each["stderr"])
        for each in events
        if each.get("subtype") == "hook_response"
    ]
    assert len(ends) >= 3 and set(ends) == {("success", "")}
    assert CURATED not in run.text(0)


def test_the_repository_is_a_valid_plugin_and_marketplace(client, tmp_path):
    for target in (REPOSITORY, REPOSITORY / ".claude-plugin" / "plugin.json"):
        assert (
            "Validation passed"
            in client.run(tmp_path, "plugin", "validate", "--strict", target).output
        )


def test_budmem_reads_the_imports_that_the_client_loads_and_the_transcript_that_it_leaves(
    client, stocked, memory
):
    stocked.write("CLAUDE.md", "See @docs/0.md. Not `@docs/5.md`, nor (@docs/6.md)\n")
    for number in range(7):
        stocked.write(f"docs/{number}.md", f"Walrus number {number}\n\n@{number + 1}.md\n")
    loaded = re.findall(
        r"Walrus number \d", client.ask(stocked.root, CORRECTION, says("Done.")).text(0)
    )
    assert sorted(hit.entry.text for hit in memory.search("walrus", mode="keyword")) == loaded != []
    assert [each["text"] for each in stocked.json("flush", "--history")["turns"]] == [CORRECTION]
