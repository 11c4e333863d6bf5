"""Random moves through every front end. No acknowledged text is lost, and no guard ends unasked.

Each text has a word of its own, by which it is followed through merges, and each guard forbids a
command of its own.
"""

import contextlib
import json
import logging
import shutil
import tempfile
from pathlib import Path

from click.testing import CliRunner
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from starlette.testclient import TestClient

from budmem import BudmemError, Memory
from budmem.agents import mcp_tools
from budmem.agents.logged_warnings import Gatherer
from budmem.agents.mcp_server import StoreAccess
from budmem.cli.main import cli
from budmem.entry import is_guarding
from budmem.operations.check import check_files
from budmem.operations.undo import last_writes
from budmem.review import drifted_copies
from budmem.web import form, server
from budmem.web.session import Session as PageSession
from tests.agents.events import Session
from tests.support import Project, corpus_of, day

AGENTS = ["cli", "mcp"]  # what an agent may run unasked
USERS = ["api", "page"]
numbers = st.integers(0, 1000)
has_entries = precondition(lambda self: self.entries())


class Moves(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.project = Project.create(self.folder / "project")
        self.project.write("MEMORY.md", "# Long-term Memory\n")
        self.project.commit()
        self.project.git("worktree", "add", "-q", self.folder / "worktree")
        self.memory, self.access = Memory(self.project.root), StoreAccess(self.project.root)
        self.page_session = PageSession(self.project.root, "token")
        self.page = TestClient(server.application(self.page_session), follow_redirects=False)
        self.count = 0
        self.acknowledged = set()  # the words that must be in some entry
        self.typed_by_hand = set()
        # By a write's id: the files, the acknowledged words and those typed by hand.
        self.before_write = {}

    def teardown(self):
        for each in (self.memory, self.access, self.page_session):
            each.close()
        shutil.rmtree(self.folder)

    # The front ends. Each says whether the call was acknowledged.

    def cli(self, *arguments, stdin=""):
        result = CliRunner().invoke(
            cli, ["--store", str(self.project.root), *arguments], input=stdin
        )
        assert isinstance(result.exception, BudmemError | SystemExit | None), result.exception
        return result.exit_code == 0

    def mcp(self, tool, **arguments):
        return not self.access.call(getattr(mcp_tools, f"memory_{tool}"), **arguments).is_error

    def api(self, method, *arguments, **options):
        with contextlib.suppress(BudmemError):
            return bool(getattr(self.memory, method)(*arguments, **options))
        return False

    def post(self, path, **values):
        response = self.page.post(path, data=values)
        notices, self.page_session.notices = self.page_session.notices, []
        return response.status_code == 303 and notices[0].kind == "done"

    def button(self, entry, answer):
        return self.post(f"/entries/{entry.id}/answer", answer=answer, seen=form.seal(entry))

    def add_through(self, front, text, guard=None, **answer):
        guards = [guard] if guard else []
        if front == "cli":
            flags = [
                f"--{name}" if value is True else f"--{name}={value}"
                for name, value in answer.items()
            ]
            flags = [flag.replace("keep_guards", "keep-guards") for flag in flags]
            return self.cli("add", text, *flags, *(f"--forbid-command={each}" for each in guards))
        if front == "mcp":
            return self.mcp("add", text=text, forbid_commands=guards or None, **answer)
        if front == "api":
            return self.api("add", text, forbid_commands=guards or None, **answer)
        return self.post("/add", text=text, forbid_commands=guard or "", by_user="1", **answer)

    # What is there.

    def entries(self):
        return sorted(self.memory.entries(include_superseded=True), key=lambda entry: entry.text)

    def some(self, number):
        entries = self.entries()
        return entries[number % len(entries)]

    def fresh(self):
        self.count += 1
        return f"word{self.count}x"

    def words(self, state=None):
        return {
            word
            for entry in self.entries()
            if state in (None, entry.state)
            for word in entry.text.split()
        }

    def armed(self):
        return {
            pattern
            for entry in self.entries()
            if is_guarding(entry)
            for pattern in entry.forbid_commands
        }

    def last_write(self):
        return next((write.id for write in last_writes(corpus_of(self.memory))), None)

    @contextlib.contextmanager
    def move(self, *, by_user):
        """Hold what a move did against the promises."""
        armed, last = self.armed(), self.last_write()
        before = self.project.files(), set(self.acknowledged), set(self.typed_by_hand)
        with Gatherer(logging.WARNING).listening("budmem") as said:
            yield
        for pattern in armed - self.armed():
            assert by_user and any(f"`{pattern}`" in message for message in said), (pattern, said)
        assert self.acknowledged | self.typed_by_hand <= self.words()
        assert (
            drifted_copies.find(corpus_of(self.memory)) == []
            and check_files(corpus_of(self.memory).store) == []
        )
        if (write := self.last_write()) != last:
            self.before_write.setdefault(write, before)

    def acknowledge(self, word):
        assert word in self.words("current")
        self.acknowledged.add(word)

    def drop(self, entry):
        self.acknowledged -= set(entry.text.split())
        self.typed_by_hand -= set(entry.text.split())

    # The moves.

    @initialize()
    def start_with_a_promoted_guard(self):
        self.add("api", guarded=True)
        self.promote("api", 0)

    @rule(front=st.sampled_from(AGENTS + USERS), guarded=st.booleans())
    def add(self, front, guarded):
        word = self.fresh()
        with self.move(by_user=False):
            assert self.add_through(front, word, f"run-{word}" if guarded else None, force=True)
            self.acknowledge(word)

    @has_entries
    @rule(front=st.sampled_from([*AGENTS, *USERS, "hook"]), number=numbers)
    def say_again(self, front, number):
        entry = self.some(number)
        # A prompt cannot say "keep both", which a superseded text may need, nor mark several
        # paragraphs.
        is_sayable = entry.state != "superseded" and "\n" not in entry.text
        with self.move(by_user=False):
            if front == "hook" and is_sayable:
                Session(self.project, id=self.fresh()).prompt(f"remember: {entry.text}")
            else:
                self.add_through("cli" if front == "hook" else front, entry.text, force=True)
        assert set(entry.text.split()) <= self.words("current")

    @has_entries
    @rule(front=st.sampled_from(AGENTS + USERS), number=numbers, guarded=st.booleans())
    def merge_into(self, front, number, guarded):
        entry, word = self.some(number), self.fresh()
        with self.move(by_user=False):
            done = self.add_through(front, word, f"run-{word}" if guarded else None, merge=entry.id)
            assert done == (entry.state != "superseded")
            if done:
                self.acknowledge(word)

    @has_entries
    @rule(
        front=st.sampled_from(AGENTS + USERS),
        number=numbers,
        keep=st.booleans(),
        same_as=st.none() | numbers,
    )
    def supersede(self, front, number, keep, same_as):
        old = self.some(number)
        text = self.fresh() if same_as is None else self.some(same_as).text
        keeping = {"keep_guards": True} if keep and front != "page" else {}
        with self.move(by_user=front in USERS and not keeping):
            if self.add_through(front, text, supersedes=old.id, **keeping) and text != old.text:
                self.acknowledge(text.split()[0])
                assert self.memory.get(old.id).superseded
                if old.path == "MEMORY.md":
                    assert any(
                        entry.text == text and entry.path == "MEMORY.md" for entry in self.entries()
                    )

    @has_entries
    @rule(bridge=st.sampled_from(["import", "sync"]), number=numbers)
    def take_in_a_teammates_successor(self, bridge, number):
        old, word = self.some(number), self.fresh()
        row = json.dumps({"text": word, "supersedes": [old.id]})
        with self.move(by_user=True):
            if bridge == "import":
                self.cli("import", "-", "--supersede", stdin=row)
            else:
                teammate = (
                    self.folder / "worktree/teammate"
                )  # it shares the notes, and has its own undo
                command = ["--store", str(teammate)]
                for arguments in (["import", "-"], ["sync", "notes", "--direction", "out"]):
                    assert CliRunner().invoke(cli, [*command, *arguments], input=row).exit_code == 0
                shutil.rmtree(teammate)
                self.cli("sync", "notes", "--direction", "in", "--supersede")
            self.acknowledge(word)
            assert self.memory.get(old.id).superseded

    @rule()
    def import_its_own_export(self):
        backup = CliRunner().invoke(cli, ["--store", str(self.project.root), "export"]).stdout
        before = self.project.files()
        with self.move(by_user=False):
            self.cli("import", "-", stdin=backup)
        assert self.project.files() == before

    @has_entries
    @rule(front=st.sampled_from(["cli", "api"]), number=numbers, other=numbers)
    def fold(self, front, number, other):
        entry, folded = self.some(number), self.some(other)
        live = self.words("current")
        with self.move(by_user=False):
            if front == "cli":
                self.cli("edit", entry.id, "--merge", folded.id)
            else:
                self.api("edit", entry.id, merge=folded.id)
        assert live <= self.words("current")

    @has_entries
    @rule(number=numbers, clears=st.booleans())
    def reword(self, number, clears):
        entry, word = self.some(number), self.fresh()
        with self.move(by_user=True):
            done = self.cli(
                "edit", entry.id, "--text", word, *(["--clear", "guards"] if clears else [])
            )
            assert done == (entry.state != "superseded")
            if done:
                self.drop(entry)
                self.acknowledge(word)

    @has_entries
    @rule(front=st.sampled_from(AGENTS + USERS), number=numbers)
    def promote(self, front, number):
        entry = self.some(number)
        with self.move(by_user=False):
            done = self.by_id(front, "promote", entry)
        assert done == (entry.state != "superseded")
        assert not done or (self.memory.get(entry.id).path, self.memory.get(entry.id).state) == (
            "MEMORY.md",
            "current",
        )

    @has_entries
    @rule(front=st.sampled_from(AGENTS + USERS), number=numbers)
    def restore(self, front, number):
        entry = self.some(number)
        with self.move(by_user=False):
            assert self.by_id(front, "restore", entry)
        assert self.memory.get(entry.id).state == "current"

    def by_id(self, front, verb, entry):
        if front == "page":
            return self.button(entry, verb)
        return (
            self.mcp(verb, id=entry.id) if front == "mcp" else getattr(self, front)(verb, entry.id)
        )

    @has_entries
    @rule(in_page=st.booleans(), number=numbers)
    def retire(self, in_page, number):
        entry = self.some(number)
        with self.move(by_user=True):
            assert (
                self.button(entry, "retire")
                if in_page
                else self.cli("review", "--retire", entry.id)
            )
        assert self.memory.get(entry.id).state != "current"

    @has_entries
    @rule(number=numbers)
    def forget(self, number):
        entry = self.some(number)
        with self.move(by_user=True):
            assert self.cli("forget", entry.id, "--yes")
            self.drop(entry)
        assert self.last_write() is None

    @rule(ago=st.sampled_from([0, 40]))
    def type_by_hand(self, ago):
        word = self.fresh()
        (self.project.root / "memory").mkdir(exist_ok=True)
        with (self.project.root / f"memory/{day(ago)}.md").open("a") as file:
            file.write(f"\n- {word}\n")
        self.typed_by_hand.add(word)

    @rule()
    def clean(self):
        with self.move(by_user=False):
            assert self.cli("clean")

    @precondition(lambda self: self.last_write())
    @rule(front=st.sampled_from([*AGENTS, "cli --yes", "page"]))
    def undo(self, front):
        write = self.last_write()
        files, acknowledged, typed_by_hand = self.before_write[write]
        is_untouched = self.typed_by_hand == typed_by_hand
        with self.move(by_user=front not in AGENTS):
            if front == "page":
                done = self.post("/undo", write=write, by_user="1")
            else:
                done = self.mcp("undo") if front == "mcp" else self.cli("undo", *front.split()[1:])
            if done:
                self.acknowledged = acknowledged
                self.typed_by_hand |= typed_by_hand
        if is_untouched and front not in AGENTS:
            assert done
        if is_untouched and done:
            assert self.project.files() == files


def test_no_move_loses_a_text_or_ends_a_guard_unasked(no_model):
    examples = settings().max_examples // 10
    run_state_machine_as_test(
        Moves, settings=settings(max_examples=examples, stateful_step_count=30)
    )
