"""Codex, Gemini CLI, Copilot CLI and OpenCode themselves, after a real install, against a scripted
API.
"""

import json
import re

import pytest

from tests.agents.client import Claude, Codex, Copilot, Gemini, OpenCode, says, uses
from tests.agents.events import waiting
from tests.support import Project, log_entry

CURATED = "Invoices are numbered without gaps"
FOR_PROMPT = "The billing export to the ledger runs nightly from cron"
FOR_FILE = "Amounts in this module are integer cents"
FOR_FAILURE = "If make says No rule to make target, generate the Makefile with configure first"
PROMPT = "When does the billing export to the ledger run?"
CORRECTION = "No, always use attrs instead of namedtuple."
DENIED = "budmem stopped this call"
PATCH = (
    "*** Begin Patch\n*** Update File: app/money.py\n@@\n RATE = 1\n+breakpoint()\n*** End Patch\n"
)

every_client = pytest.mark.parametrize("kind", [Codex, Gemini, Copilot, OpenCode])


@pytest.fixture
def stocked(project):
    """The start has room for MEMORY.md alone, so that any other note has come for a reason of its
    own.
    """
    project.write("budmem.toml", "context_budget = 60\n")
    project.write("MEMORY.md", f"# Long-term Memory\n\n- {CURATED}\n")
    guards = (
        "**Forbid command**: `touch *.pem`\n**Forbid text**: `breakpoint\\(`\n**Forbid in**:"
        " `app/**`\n**Category**"
    )
    guarded = log_entry("Leave no keys or debugging aids in the app").replace(
        "**Category**", guards
    )
    notes = (
        log_entry(FOR_PROMPT),
        log_entry(FOR_FILE, links="app/money.py"),
        log_entry(FOR_FAILURE),
        guarded,
    )
    project.write_log(*notes, days_ago=20)
    project.write("app/money.py", "RATE = 1\n")
    return project


def installed(kind, home, project, *options):
    client = kind(home)
    project.run("install", "--client", kind.name, *options)
    client.approve(project.root)
    return client


def news(run, text):
    """The numbers of the requests that had a text once more than the one before."""
    counts = [0, *(run.text(number).count(text) for number in range(len(run.requests)))]
    return [
        number
        for number in range(len(run.requests))
        for _ in range(counts[number + 1] - counts[number])
    ]


@every_client
def test_notes_arrive_guards_deny_and_a_correction_waits(kind, home, stocked):
    client = installed(kind, home, stocked, "--mcp")
    stocked.commit()
    script = (
        client.reads(stocked.root / "app/money.py"),
        client.runs("make ledger"),
        client.runs("cd app && touch key.pem"),
        client.writes(stocked.root / "app/debug.py", "breakpoint()"),
        client.writes(stocked.root / "app/fine.py", "FINE = 1"),
        says("Done."),
    )
    run = client.ask(stocked.root, f"{PROMPT}\n\n{CORRECTION}", *script)
    arrivals = [news(run, text) for text in (CURATED, FOR_PROMPT, FOR_FILE, FOR_FAILURE, DENIED)]
    assert arrivals == [[0], [0], [1], [2], [3, 4]]
    assert stocked.git("status", "--porcelain").split() == ["??", "app/fine.py"]
    assert waiting(stocked) == [CORRECTION]
    assert re.search("<name>budmem<|budmem/SKILL.md", run.offered + run.text(0))
    assert {
        check["name"]: check["status"] for check in stocked.json("doctor", status=None)["checks"]
    }[kind.name] == "ok"


@pytest.mark.parametrize("kind", [Claude, Codex, Gemini, Copilot, OpenCode])
@pytest.mark.usefixtures("no_model")
def test_a_file_read_in_the_shell_brings_its_notes_and_a_subagent_gets_the_standing_ones(
    kind, home, stocked
):
    client = installed(kind, home, stocked)
    # Codex's subagent runs beside its parent, so either may take the pause.
    script = (
        client.runs("head app/money.py"),
        client.delegates("Count walruses"),
        *[client.runs("sleep 1")] * 2,
    )
    run = client.ask(stocked.root, "Carry onwards", *script)
    assert news(run, FOR_FILE)[:1] == [1]
    of_subagent = [
        text for text in map(run.text, range(len(run.requests))) if "Carry onwards" not in text
    ]
    assert "Count walruses" in of_subagent[0] and of_subagent[0].count(CURATED) == 1


@every_client
@pytest.mark.usefixtures("no_model")
def test_a_user_install_captures_from_the_transcript(kind, home, stocked):
    stocked.write("budmem.toml", "hook_user_prompt_submit = false\n")
    client = installed(kind, home, stocked, "--user")
    pause = client.runs("sleep 1")  # Copilot writes its transcript a moment late
    run = client.ask(
        stocked.root / "app", CORRECTION, client.runs("touch key.pem"), pause, says("Done.")
    )
    assert [news(run, CURATED), news(run, DENIED)] == [[0], [1]]
    assert waiting(stocked) == [CORRECTION]
    env = {"XDG_DATA_HOME": str(home / ".local/share")}
    (turn,) = stocked.json("flush", "--history", env=env)["turns"]
    assert (turn["text"], turn["count"]) == (CORRECTION, 1)


@every_client
@pytest.mark.usefixtures("no_model")
def test_hooks_that_are_registered_in_every_place_act_once(kind, home, stocked):
    stocked.run("install", "--client", "claude", "--client", kind.name, "--user")
    client = installed(kind, home, stocked, "--client", "claude")
    script = (
        client.reads(stocked.root / "app/money.py"),
        client.runs("cd app && touch key.pem"),
        says("Done."),
    )
    run = client.ask(stocked.root, "remember: refunds need a reason", *script)
    arrivals = [
        news(run, text)
        for text in (CURATED, "budmem saved", "budmem already has", FOR_FILE, DENIED)
    ]
    assert arrivals == [[0], [0], [], [1], [2]]
    assert [guard["denials"] for guard in stocked.json("guards")["guards"]] == [1]


@pytest.mark.parametrize(
    ("kind", "step"),
    [
        (Codex, uses("memory_status") | {"namespace": "mcp__budmem"}),
        (Gemini, uses("mcp_budmem_memory_status")),
        (Copilot, uses("budmem-memory_status")),
        (OpenCode, uses("budmem_memory_status")),
    ],
)
@pytest.mark.parametrize("options", [[], ["--user"]])
@pytest.mark.usefixtures("no_model")
def test_the_mcp_server_answers(kind, step, options, home, stocked):
    client = installed(kind, home, stocked, "--mcp", *options)
    run = client.ask(stocked.root, "go on", client.runs("sleep 3"), step, says("Done."))
    assert news(run, "Leave no keys") == [2]


@every_client
def test_a_teammate_without_budmem_is_not_held_up(kind, home, stocked):
    client = installed(kind, home, stocked, "--client", "claude")
    client.environment["PATH"] = client.environment["PATH"].partition(":")[2]
    run = client.ask(stocked.root, PROMPT, client.runs("cd app && touch key.pem"), says("Done."))
    assert (
        (stocked.root / "app/key.pem").exists()
        and not news(run, CURATED)
        and "not found" not in run.output
    )


@pytest.mark.parametrize(
    ("kind", "argument"), [(Codex, "workdir"), (Gemini, "dir_path"), (OpenCode, "workdir")]
)
@pytest.mark.usefixtures("no_model")
def test_a_guard_knows_the_folder_that_a_command_is_given(kind, argument, home, stocked):
    client = installed(kind, home, stocked)
    script = (
        client.runs("touch key.pem", **{argument: "app"}),
        client.runs("touch key.pem"),
        says("Done."),
    )
    assert news(client.ask(stocked.root, "go on", *script), DENIED) == [1]
    assert [name for name in stocked.files() if name.endswith(".pem")] == ["key.pem"]


@pytest.mark.parametrize(
    ("kind", "flags", "step"),
    [
        (Codex, [], uses("apply_patch", raw=PATCH)),
        (Codex, [], uses("exec_command", cmd=f"apply_patch <<'EOF'\n{PATCH}EOF\n")),
        (Copilot, ["--model", "gpt-5.5"], uses("apply_patch", raw=PATCH)),
        (OpenCode, ["-m", "scripted/gpt-5"], uses("apply_patch", patchText=PATCH)),
    ],
)
@pytest.mark.usefixtures("no_model")
def test_a_patch_that_breaks_a_guard_is_denied(kind, flags, step, home, stocked):
    client = installed(kind, home, stocked)
    client.environment["COPILOT_PROVIDER_WIRE_API"] = "responses"
    harmless = json.loads(json.dumps(step).replace("breakpoint()", "FEE = 2"))
    run = client.ask(stocked.root, "go on", step, harmless, says("Done."), flags=flags)
    assert [news(run, DENIED), news(run, FOR_FILE)] == [[1], [2]]
    assert stocked.read("app/money.py") == "RATE = 1\nFEE = 2\n"


@pytest.mark.parametrize(
    ("kind", "to"),
    [
        (Claude, "claude"),
        (Codex, "agents"),
        (Gemini, "agents"),
        (Copilot, "copilot"),
        (OpenCode, "agents"),
    ],
)
@pytest.mark.usefixtures("no_model")
def test_a_published_rule_arrives_once_and_imports_nothing(kind, to, home, stocked):
    stocked.write("MEMORY.md", f"- {CURATED}, as @app/money.py and **@../../app/money.py** say\n")
    stocked.write("GEMINI.md", "@AGENTS.md\n")
    stocked.run("publish", "--to", to)
    run = installed(kind, home, stocked).ask(stocked.root, "go on", says("Done."))
    assert [news(run, text) for text in (CURATED, "keeps its memory with budmem", "RATE = 1")] == [
        [0],
        [0],
        [],
    ]


@pytest.mark.usefixtures("no_model")
def test_claude_loads_a_published_rule_with_the_files_that_it_links_to(home, stocked):
    stocked.write("MEMORY.md", f"- {CURATED} <!-- id:k3f6a2xq; Links: app -->\n")
    stocked.run("publish", "--to", "claude")
    script = (
        uses("Read", file_path=str(stocked.root / name)) for name in ("budmem.toml", "app/money.py")
    )
    assert news(Claude(home).ask(stocked.root, "go on", *script, says("Done.")), CURATED) == [2]


@pytest.mark.parametrize(
    ("kind", "prompt", "flags"), [(Gemini, "/tidy", []), (OpenCode, "now", ["--command", "tidy"])]
)
@pytest.mark.usefixtures("no_model")
def test_the_text_of_a_custom_command_is_not_taken_for_the_users(
    kind, prompt, flags, home, stocked
):
    stocked.write(".gemini/commands/tidy.toml", f'prompt = "{CORRECTION}"')
    stocked.write(".opencode/commands/tidy.md", CORRECTION)
    run = installed(kind, home, stocked).ask(stocked.root, prompt, says("Done."), flags=flags)
    assert CORRECTION in run.text(0) and waiting(stocked) == []


@pytest.mark.usefixtures("no_model")
def test_codex_has_the_hooks_in_a_worktree_until_one_is_changed(home, stocked, tmp_path):
    stocked.commit()
    stocked.git("worktree", "add", "-q", tmp_path / "second")
    second, client = Project(tmp_path / "second"), Codex(home)
    second.run("install", "--client", "codex")
    client.approve(stocked.root)
    assert news(client.ask(second.root, "go on", says("Done.")), CURATED) == [0]
    assert "/hooks" not in second.run("doctor", status=None).stdout
    stocked.write(".codex/hooks.json", stocked.read(".codex/hooks.json").replace("60", "61"))
    assert "/hooks" in second.run("doctor", status=None).stdout


@pytest.mark.usefixtures("no_model")
def test_opencode_gives_the_standing_notes_to_its_agent_and_not_to_its_title_model(home, stocked):
    run = installed(OpenCode, home, stocked).ask(stocked.root, "Carry onwards", says("Done."))
    assert CURATED in run.text(0)
    assert "title generator" in run.asides and CURATED not in run.asides


@pytest.mark.usefixtures("no_model")
def test_gemini_is_told_how_to_read_the_signs_that_it_escapes(home, stocked):
    stocked.write("MEMORY.md", "- Run `make 2>&1`, and write &lt; in XML\n")
    sent = installed(Gemini, home, stocked).ask(stocked.root, "Carry on", says("Done.")).text(0)
    assert "`make 2&gt;&1`, and write &amp;lt; in XML" in sent
    assert "Read &lt; as a less-than sign, &gt; as a greater-than sign and &amp; as" in sent


@pytest.mark.parametrize(
    ("kind", "path", "text"),
    [
        (Claude, ".claude/settings.json", '{"disableAllHooks": true}'),
        (Codex, ".codex/config.toml", "[features]\nhooks = false\n"),
        (Gemini, ".gemini/settings.json", '{"hooksConfig": {"disabled": ["budmem"]}}'),
        (Copilot, ".github/copilot/settings.json", '{"disableAllHooks": true}'),
    ],
)
@pytest.mark.usefixtures("no_model")
def test_doctor_agrees_with_an_agent_whose_hooks_are_switched_off(kind, path, text, home, stocked):
    stocked.write(path, text)
    run = installed(kind, home, stocked).ask(stocked.root, "Carry onwards", says("Done."))
    assert CURATED not in run.text(0)
    assert "does not run the hooks" in stocked.run("doctor", status=None).stdout
