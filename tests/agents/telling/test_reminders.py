"""A saved rule reaches the task that needs it, the failure that it explains, and the start of a
conversation.
"""

import re

import pytest

from budmem import Memory
from budmem.store import Store
from budmem.store.local import activity_log, recall_counts
from tests.agents.events import Session
from tests.support import day, log_entry

RULES = {
    "keda2222": (
        "Use KEDA on queue depth, never an HPA.",
        "make the workers scale up on their own; jobs pile up at night",
    ),
    "cents222": (
        "Amounts are integer cents.",
        "add a discount field to the invoice; totals are slightly off",
    ),
    "dayjs222": (
        "Import from lib/time, which wraps dayjs.",
        "show a date in the customer's time zone; format a timestamp",
    ),
    "heads222": (
        "Rebase, then run make squash-heads.",
        "alembic fails with multiple head revisions are present",
    ),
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
RAMBLE = (
    "I was on a train for most of the morning. It rained, and the coffee was cold."
    " The offsite moves to June. " * 3
)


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
    assert "keda2222" in given(
        session.prompt(around.format(task=TASKS["keda2222"], ramble=RAMBLE, trace=TRACE))
    )


def test_each_part_of_a_task_gets_its_rule_among_at_most_five(session):
    notes = given(session.prompt(" ".join(TASKS.values())))
    assert set(TASKS) <= set(notes) and len(notes) <= 5
    assert (
        len(
            given(
                Session(session.project, "two").prompt(
                    "\n".join(cues for _, cues in RULES.values())
                )
            )
        )
        == 5
    )


def test_a_symptom_in_a_paste_counts(session):
    paste = (
        '<pasted_content id="1">\nFAILED: Multiple head revisions are present for alembic\n'
        '</pasted_content id="1">'
    )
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
    assert (project.files(), recall_counts.read(store), activity_log.read(store)) == (
        before,
        {},
        [],
    )
    best = shown["explained"][0]
    assert (best["id"], best["given"]) == ("keda2222", True) and best["score"] > best["needed"]
    assert best["score"] == pytest.approx(sum(best["parts"].values()), abs=1e-5)
    assert (
        "jobs pile up at night"
        in project.run("context", "--prompt", "-", "--explain", stdin=task).stdout
    )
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
            "PostToolUseFailure",
            tool_name="Bash",
            tool_input={"command": command},
            error=error,
            **more,
        )

    error = "Exit code 255\nFAILED: Multiple head revisions are present for given argument 'head'"
    assert (
        fail("ls missing", "Exit code 2\nls: cannot access 'missing': No such file or directory")
        == ""
    )
    assert (
        fail("grep -r alembic .", "Exit code 1")
        == fail("alembic upgrade head", error, is_interrupt=True)
        == ""
    )
    assert given(fail("alembic upgrade head", error)) == ["heads222"]
    assert fail("alembic upgrade head", f"{error}.") == ""


def test_the_start_fills_its_room_with_older_entries_by_importance_and_use(project, no_model):
    project.write("MEMORY.md", "# Long-term Memory\n\n- Curated <!-- id:curated2 -->\n")
    vital = (
        "Never deploy on a Friday, because nobody is there at the weekend to roll it back"
        " when the batch run fails"
    )
    project.write_log(
        log_entry(vital, title="Fridays", id="vital222", importance=5),
        log_entry("Gone", stale=day()),
        days_ago=8,
    )
    filler = (
        log_entry(f"Fact {n} " + "and more " * 20, title=f"Fact {n}", id=f"fact{n}")
        for n in range(900)
    )
    project.write_log(
        log_entry("Zebras are used", id="used2222", time="08:00"), *filler, days_ago=30
    )
    project.run("search", "zebras")
    session = Session(project)
    told = session.start()
    assert given(told)[:3] == ["curated2", "vital222", "used2222"] and vital in told
    assert "Gone" not in told and 7600 < len(told.partition("<budmem-status>")[0].encode()) <= 8000
    assert told.count("and more " * 19 + "and more") == told.count("] 20") - 2
    assert f"({903 - len(given(told))} left out; `budmem search WORDS` finds more)" in told
    assert given(session.prompt("Never deploy on a Friday?")) == ["vital222"]


def long_rule(subject, sentences, **fields):
    steps = (
        f"When changing billing {subject}, step {n} is to check the ledger."
        for n in range(sentences)
    )
    return log_entry(f"{' '.join(steps)} The end of {subject}.", title="Billing", **fields)


def test_a_week_that_does_not_fit_gives_the_important_entries_and_then_the_short_ones(
    project, no_model
):
    vital = long_rule("refunds", 60, id="vital222", importance=5, time="08:00")
    short = [log_entry(f"Short fact {n}", id=f"short{n}x", time="09:00") for n in range(20)]
    project.write_log(vital, *short, *(long_rule(f"kind{n}", 30, time="10:00") for n in range(9)))
    told = Session(project).start()
    assert given(told)[0] == "vital222" and {f"short{n}x" for n in range(20)} <= set(given(told))
    assert told.count("step 0 ") == told.count("The end of") == 2 and "(8 left out;" in told


def test_an_entry_that_did_not_fit_comes_whole_at_the_next_chance(project, no_model):
    subjects = ("invoices", "refunds", "payouts")
    project.write_log(*(long_rule(each, 30, links="billing/") for each in subjects), days_ago=40)
    session = Session(project)
    for ask in (
        lambda: session.prompt("tidy billing/ledger.py"),
        lambda: session.touch("billing/ledger.py"),
    ):
        project.write("billing/ledger.py", "")
        answers = [ask() for _ in range(4)]
        assert [(each.count("step 0 "), each.count("The end of")) for each in answers] == [
            (1, 1)
        ] * 3 + [(0, 0)]
        assert "(2 left out;" in answers[0] and all(
            f"The end of {each}" in "".join(answers) for each in subjects
        )


def test_the_best_entry_may_pass_the_usual_budget_and_one_past_every_budget_is_counted_once(
    project, no_model
):
    project.write_log(long_rule("a", 90, links="a.py"), long_rule("b", 200, links="b.py"))
    session = Session(project)
    assert "The end of a." in session.touch("a.py")
    assert [session.touch("b.py") for _ in range(2)] == [
        "(1 left out; `budmem search WORDS` finds more)",
        "",
    ]


def test_being_given_unasked_neither_raises_an_entry_nor_suggests_promoting_it(project, no_model):
    newer = log_entry("Yaks are shaved", id="yaks2222", time="12:00")
    project.write_log(
        log_entry("Zebras graze", id="zebras22", links="z.py", time="08:00"), newer, days_ago=40
    )

    def state():
        findings = project.run("review", "--kind", "promote", status=None).stdout
        return given(Session(project, "fresh").start())[0], "worth promoting" in findings

    for number in range(4):
        assert given(Session(project, str(number)).touch("z.py")) == ["zebras22"]
    assert state() == ("yaks2222", False)
    for _ in range(3):
        project.run("search", "zebras")
    assert state() == ("zebras22", True)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_prose_of_a_template_is_no_entry(project, no_model, line_end):
    project.run("init")
    assert Session(project).start().startswith("<budmem-status>")
    lines = [
        "# Long-term Memory",
        "",
        "Curated, persistent knowledge that remains true across sessions.",
        "Entries are promoted here from daily learnings via `/budmem promote`.",
        "",
        "Our own paragraph.",
    ]
    project.write("MEMORY.md", line_end.join(lines).encode())
    assert [entry["text"] for entry in project.json("list")["entries"]] == ["Our own paragraph."]
