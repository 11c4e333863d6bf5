"""A secret typed into a file reaches no agent, and stays in the file until somebody mends it."""

import json

import pytest

from budmem import BudmemError, Memory
from tests.agents.events import Session
from tests.agents.test_mcp import talk
from tests.support import log_entry

pytestmark = pytest.mark.usefixtures("no_model")

PASSWORD = "Tr0ub4dor" + "x9Q"
# A title or an excerpt that is cut at 60 characters ends inside the password, where no filter could
# know it.
TEXT = f"The staging database for migrations is postgres://app:{PASSWORD}@db/shop, never psql"


@pytest.fixture
def leaky(project):
    guard = "Forbid command: `psql`; Links: db.py"
    project.write(
        "MEMORY.md", f"# Memory\n\n## Conventions\n\n- {TEXT} <!-- id:stagingx; {guard} -->\n"
    )
    project.write_log(log_entry(f"Replicas use redis://app:{PASSWORD}@cache", id="replicas"))
    project.write("db.py", "")
    project.commit()
    return project


def is_hidden(told):
    return "postgres://app:[REDACTED" in told and PASSWORD[:4] not in told


def test_no_hook_hands_it_over_and_the_user_is_told_where_it_is(leaky):
    for number, send in enumerate(
        [
            lambda session: session.start(),
            lambda session: session.prompt("Run the migrations on the staging database"),
            lambda session: session.touch("db.py"),
        ]
    ):
        session = Session(leaky, id=str(number))
        assert (
            is_hidden(send(session))
            and "MEMORY.md:5" in session.said
            and PASSWORD not in session.said
        )
    assert is_hidden(session.denial("psql -c 'select 1'"))
    session.prompt("And now check the staging database")
    assert not session.said


@pytest.mark.parametrize(
    "command",
    [
        "context",
        "context --json",
        "search staging --json",
        "search staging",
        "show stagingx",
        "list --json",
        "enrich",
        "guards",
        "guards --command psql",
        "add The staging database for migrations is postgres, never psql",
        "edit stagingx --tag db --json",
        "promote stagingx --json",
    ],
)
def test_no_command_that_an_agent_runs_prints_it(leaky, command):
    done = leaky.run(*command.split(), status=None)
    assert is_hidden(done.stdout + done.stderr), done
    assert TEXT in leaky.read("MEMORY.md")


def test_no_mcp_tool_gives_it(leaky):
    async def conversation(call, client):
        first = await call("context")
        assert is_hidden(first) and "MEMORY.md:5" in first
        assert is_hidden(await call("search", query="staging")) and is_hidden(
            await call("get", id="stagingx")
        )
        assert PASSWORD[:4] not in await call("status")

    talk(conversation, leaky.root)


def test_no_call_of_a_program_gives_it(leaky, memory):
    answers = [
        memory.context(),
        memory.get("stagingx"),
        memory.entries(),
        memory.search("staging"),
        memory.add("The staging database for migrations is postgres, never psql"),
        memory.edit("stagingx", tags="db"),
        memory.promote("stagingx"),
    ]
    assert TEXT in leaky.read("MEMORY.md")
    assert all(is_hidden(str(answer)) for answer in [*answers, memory.forget("stagingx")])


@pytest.mark.parametrize("setting", ["redact", "mask", "block"])
@pytest.mark.parametrize("edit", [str, "{} or pgcli".format, "Note this. {}".format])
def test_sending_back_what_was_shown_keeps_the_secret(leaky, monkeypatch, setting, edit):
    monkeypatch.setenv("BUDMEM_SECRETS", setting)
    with Memory(leaky.root) as memory:
        shown = memory.get("stagingx")
        edited = memory.edit("stagingx", text=edit(shown.text), title=shown.title)
    assert edit(TEXT) in leaky.read("MEMORY.md") and PASSWORD not in str(edited)


def test_two_secrets_keep_their_places_when_their_lines_are_swapped(project, memory):
    first, second = (
        f"Staging is redis://app:{PASSWORD}@a",
        f"Live is redis://root:{PASSWORD[::-1]}@b",
    )
    log = project.write_log(log_entry(f"{first}\n> {second}", title="Caches", id="aaaa2222"))
    memory.edit("aaaa", text="\n".join(reversed(memory.get("aaaa").text.split("\n"))))
    assert f"> {second}\n> {first}\n" in project.read(log)


def test_a_secret_in_a_list_or_behind_a_title_survives_an_edit(project, memory):
    guard = f"Forbid command: `pgcli postgres://app:{PASSWORD}@db`"
    project.write(
        "MEMORY.md", f"- **Staging password**: {PASSWORD} <!-- id:stagingx; {guard} -->\n"
    )
    shown = memory.get("stagingx")
    memory.edit(
        "stagingx", text=f"{shown.text} since May", forbid_commands=[*shown.forbid_commands, "psql"]
    )
    written = project.read("MEMORY.md")
    assert written.count(PASSWORD) == 2 and "since May" in written and "`psql`" in written


def test_an_edit_cannot_move_a_secret_to_where_it_would_be_shown(leaky, memory):
    with pytest.raises(BudmemError, match="hidden secret"):
        memory.edit("stagingx", text="Say [REDACTED:password] aloud")
    assert TEXT in leaky.read("MEMORY.md")


def test_nor_can_a_new_title_show_one_that_the_old_title_gave_away(project, memory):
    project.write("MEMORY.md", f"- **Staging password**: {PASSWORD} <!-- id:stagingx -->\n")
    with pytest.raises(BudmemError, match="hidden secret"):
        memory.edit("stagingx", title="Staging login")
    assert PASSWORD not in str(memory.edit("stagingx", title="Live password"))


def test_leaving_the_mark_out_removes_the_secret(leaky, memory):
    memory.edit("stagingx", text="The staging database is in the vault")
    assert PASSWORD not in leaky.read("MEMORY.md")


def test_a_heading_and_a_personal_store_are_screened_too(leaky, home):
    leaky.write("MEMORY.md", f"## On postgres://app:{PASSWORD}@db\n\n- Vacuum on Sundays\n")
    (home / "data/budmem/personal").mkdir(parents=True)
    (home / "data/budmem/personal/MEMORY.md").write_text(f"- {TEXT}\n")
    session = Session(leaky)
    assert is_hidden(session.start()) and "check --global" in session.said
    assert PASSWORD not in json.dumps(leaky.json("status"))


def test_hiding_it_changes_no_file(leaky):
    leaky.run("promote", "replicas")
    assert leaky.read("MEMORY.md").count(PASSWORD) == 2


def test_what_the_user_allows_is_given_at_once(leaky):
    assert is_hidden(leaky.run("context").stdout)
    assert TEXT in leaky.run("context", env={"BUDMEM_SECRETS": "warn"}).stdout
    leaky.run("check", "--allow", PASSWORD)
    done = leaky.run("context")
    assert TEXT in done.stdout and not done.stderr


def test_a_merge_keeps_texts_that_differ_only_in_their_secrets(leaky):
    leaky.write(
        "memory/more.md", f"- {TEXT.replace(PASSWORD, PASSWORD[::-1])} <!-- id:otherone -->\n"
    )
    assert is_hidden(leaky.run("edit", "stagingx", "--merge", "otherone", "--json").stdout)
    assert PASSWORD in leaky.read("MEMORY.md") and PASSWORD[::-1] in leaky.read("MEMORY.md")


@pytest.mark.parametrize("setting", ["redact", "block"])
@pytest.mark.parametrize(
    ("command", "stdin"),
    [
        ("add Vacuum it on Sundays --merge stagingx --json", ""),
        ("add Vacuum it on Sundays --supersedes stagingx --json", ""),
        ("review --fix stagingx --to new.py", ""),
        ("enrich -", "stagingx: Forbid command: `pgcli`"),
    ],
)
def test_a_change_to_its_entry_writes_no_redaction_over_it(leaky, command, stdin, setting):
    guard = f"; Forbid command: `psql postgres://app:{PASSWORD}@db`" * command.startswith("enrich")
    leaky.write(
        "MEMORY.md",
        f"- {TEXT}, as `src/db.py` has it <!-- id:stagingx; Links: src/db.py{guard} -->\n",
    )
    leaky.write("new.py", "")
    before = leaky.read("MEMORY.md")
    done = leaky.run(*command.split(), stdin=stdin, env={"BUDMEM_SECRETS": setting})
    after = leaky.read("MEMORY.md")
    assert (
        after != before
        and after.count(PASSWORD) == before.count(PASSWORD)
        and "REDACTED" not in after
    )
    assert PASSWORD[:4] not in done.stdout + done.stderr


@pytest.mark.parametrize(
    "bullet",
    [
        f"**Staging password**: {PASSWORD} <!-- id:stagingx; Forbid command: `psql` -->",
        f"**DB_PASSWORD:** {PASSWORD} <!-- id:stagingx; Forbid command: `psql` -->",
        "Not there <!-- id:stagingx; Forbid command: `psql`, "
        f"`pgcli postgres://app:{PASSWORD}@db` -->",
    ],
)
def test_a_secret_after_a_label_or_in_a_pattern_is_hidden(project, bullet):
    project.write("MEMORY.md", f"- {bullet}\n")
    session = Session(project)
    told = [session.start(), session.denial("psql")]
    commands = ("list --json", "show stagingx", "guards --json", "allow stagingx")
    told += [project.run(*command.split()).stdout for command in commands]
    assert "REDACTED" in told[2] and PASSWORD not in "".join(told)


def test_the_user_hears_of_one_in_a_package_whose_file_is_opened(project):
    project.run("init")
    project.write("api/MEMORY.md", f"- {TEXT} <!-- id:stagingx; Links: api/db.py -->\n")
    project.write("api/memory/notes.md", "")
    project.write("api/db.py", "")
    project.commit()
    session = Session(project)
    assert is_hidden(session.touch("api/db.py")) and "api/MEMORY.md:1" in session.said
