"""A saved rule reaches the task that needs it, the failure that it explains, and the start of a conversation."""

import re

import pytest

from budmem import Memory
from budmem.store import Store
from budmem.store.local import journal, uses
from tests.agents.events import Session
from tests.support import day, log_entry

RULES = {
    "keda2222": (
        "Use KEDA on queue depth, never an HPA.",
        "make the workers scale up on their own; jobs pile up at night",
    ),
    "cents222": ("Amounts are integer cents.", "add a discount field to the invoice; totals are slightly off"),
    "dayjs222": (
        "Import from lib/time, which wraps dayjs.",
        "show a date in the customer's time zone; format a timestamp",
    ),
    "heads222": ("Rebase, then run make squash-heads.", "alembic fails with multiple head revisions are present"),
    "flaky222": ("A flaky test is quarantined at once.", "a test fails one time in ten"),
    "thumbs22": ("Thumbnails are generated lazily.", "image previews load slowly"),
    "backups2": ("Backups go to another region.", "restore last week's database"),
}
TASKS = {
    "keda2222": "Can the workers scale up by themselves when there is a lot to do?",
    "cents222": "Put a discount field on invoices.",
    "dayjs222": "The date on the receipt should be in the customer's own time zone.",
}
TRACE = "".join(
    f'  File "/srv/lib/{name}{n}.py", line {n}, in run_{name}\n    self.{name}(x)\n'
    for n in range(400)
    for name in "abcdefgh"
)
RAMBLE = "I was on a train for most of the morning. It rained, and the coffee was cold. The offsite moves to June. " * 3


def given(told):
    return re.findall(r"^- \[(\w+)\]", told, re.MULTILINE)


@pytest.fixture(params=["model", "keywords"])
def session(request, project):
    if request.param == "keywords":
        request.getfixturevalue("no_model")
    entries = (
        log_entry(text, id=key).replace("**Id**", f"**Applies when**: {cues}\n**Id**")
        for key, (text, cues) in RULES.items()
    )
    project.write_log(*entries, days_ago=40)
    with Memory(project.root) as memory:
        memory.index()
    return Session(project)


def test_a_task_brings_the_rule_whose_cue_it_covers_and_other_prompts_nothing(session):
    for key, task in TASKS.items():
        assert given(Session(session.project, key).prompt(task))[0] == key
    for prompt in ("thanks, go on", "write a limerick about a walrus and his antique teapots"):
        assert Session(session.project, prompt).prompt(prompt) == ""


@pytest.mark.parametrize(
    "around",
    [
        "{ramble} {task} {ramble}",
        "{task}\n{trace}",
        "{trace}\n{task}",
        '{task}\n<pasted_content id="1">\n{trace}</pasted_content id="1">',
    ],
)
def test_a_long_prompt_or_a_trace_does_not_dilute_the_task(session, around):
    assert "keda2222" in given(session.prompt(around.format(task=TASKS["keda2222"], ramble=RAMBLE, trace=TRACE)))


def test_each_part_of_a_task_gets_its_rule_among_at_most_five(session):
    notes = given(session.prompt(" ".join(TASKS.values())))
    assert set(TASKS) <= set(notes) and len(notes) <= 5
    assert len(given(Session(session.project, "two").prompt("\n".join(cues for _, cues in RULES.values())))) == 5


def test_a_symptom_in_a_paste_counts(session):
    paste = '<pasted_content id="1">\nFAILED: Multiple head revisions are present for alembic\n</pasted_content id="1">'
    assert "heads222" in given(session.prompt(f"why?\n{paste}"))


@pytest.mark.parametrize(
    "prompt",
    [
        f"tidy {name}"
        for name in (
            "app/net/http.py",
            "http.py.",
            "@app/net/http.py:12",
            r"C:\src\app\net\http.py",
            "open_socket()",
            "`Pool`",
        )
    ],
)
def test_a_path_or_a_name_from_the_code_brings_what_links_to_it(project, no_model, prompt):
    project.write("app/net/http.py", "class Pool:\n    def open_socket(self): ...\n")
    project.write("lib/other.py", "def close_socket(): ...\n")
    linking = (
        log_entry("Zebras", id="zebras22", links="app/net/http.py:2"),
        log_entry("Yaks", id="yaks2222", links="lib/"),
    )
    project.write_log(*linking, days_ago=40)
    project.commit()
    assert given(Session(project).prompt(prompt)) == ["zebras22"]
    assert given(Session(project, "two").prompt("tidy close_socket")) == ["yaks2222"]
    assert Session(project, "three").prompt("tidy tools/web.go and shut_socket") == ""


def test_context_shows_what_the_hook_would_give_and_why_and_records_nothing(session):
    project, task, store = session.project, TASKS["keda2222"], Store(session.project.root)
    before = project.files()
    shown = project.json("context", "--prompt", f"{task}\nremember: this is a trial", "--explain")
    assert (project.files(), uses.read(store), journal.read(store)) == (before, {}, [])
    best = shown["explained"][0]
    assert (best["id"], best["given"]) == ("keda2222", True) and best["score"] > best["needed"]
    assert best["score"] == pytest.approx(sum(best["parts"].values()), abs=1e-5)
    assert "jobs pile up at night" in project.run("context", "--prompt", "-", "--explain", stdin=task).stdout
    assert project.run("context", "--prompt", task).stdout == session.prompt(task) + "\n"
    assert "no notes" in project.run("context", "--prompt", "thanks").stderr
    project.run("context", "--explain", status=2)


def test_cues_count_in_search(session):
    hits = session.project.json("search", "jobs pile up at night")["hits"]
    assert hits[0]["id"] == "keda2222"


def test_cues_are_matched_by_meaning(project):
    with Memory(project.root) as memory:
        entry = memory.add(RULES["thumbs22"][0].replace("Thumbnails", "They")).entry
        memory.add(RULES["backups2"][0])
        assert not given(Session(project).prompt("small pictures take ages to appear"))
        memory.edit(entry.id, when=RULES["thumbs22"][1])
    assert given(Session(project, "two").prompt("small pictures take ages to appear")) == [entry.id]


def test_a_failure_brings_the_entry_that_explains_it_once(session):
    def fail(command, error, **more):
        return session.send(
            "PostToolUseFailure", tool_name="Bash", tool_input={"command": command}, error=error, **more
        )

    error = "Exit code 255\nFAILED: Multiple head revisions are present for given argument 'head'"
    assert fail("ls missing", "Exit code 2\nls: cannot access 'missing': No such file or directory") == ""
    assert fail("grep -r alembic .", "Exit code 1") == fail("alembic upgrade head", error, is_interrupt=True) == ""
    assert given(fail("alembic upgrade head", error)) == ["heads222"]
    assert fail("alembic upgrade head", f"{error}.") == ""


def test_the_start_fills_its_room_with_older_entries_by_importance_and_use(project, no_model):
    project.write("MEMORY.md", "# Long-term Memory\n\n- Curated <!-- id:curated2 -->\n")
    vital = "Never deploy on a Friday, because nobody is there at the weekend to roll it back when the batch run fails"
    project.write_log(
        log_entry(vital, title="Fridays", id="vital222", importance=5), log_entry("Gone", stale=day()), days_ago=8
    )
    filler = (log_entry(f"Fact {n} " + "and more " * 20, title=f"Fact {n}", id=f"fact{n}") for n in range(900))
    project.write_log(log_entry("Zebras are used", id="used2222", time="08:00"), *filler, days_ago=30)
    project.run("search", "zebras")
    session = Session(project)
    told = session.start()
    assert given(told)[:3] == ["curated2", "vital222", "used2222"] and vital in told
    assert (
        "Gone" not in told
        and "and more" not in told
        and 7800 < len(told.partition("<budmem-status>")[0].encode()) <= 8000
    )
    assert given(session.prompt("Never deploy on a Friday?")) == ["vital222"]
