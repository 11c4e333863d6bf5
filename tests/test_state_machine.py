"""Random commands and hand edits, against a dictionary of what the store should hold."""

import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from budmem import Memory
from tests.strategies import texts
from tests.support import day

has_entries = precondition(lambda self: self.model)


class Store(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.memory = Memory(self.root)
        self.model = {}  # text: whether it is promoted
        self.count = 0

    def teardown(self):
        self.memory.close()
        shutil.rmtree(self.root)

    def unique(self, text):
        self.count += 1
        return f"{text} n{self.count}x"

    def some_entry(self, data):
        text = data.draw(st.sampled_from(sorted(self.model)))
        return next(entry for entry in self.memory.entries() if entry.text == text)

    @rule(text=texts, ago=st.sampled_from([0, 40]), service=st.sampled_from(["general", "api"]))
    def add(self, text, ago, service):
        text = self.unique(text)
        assert self.memory.add(text, date=day(ago), services=service, force=True).status == "added"
        self.model[text] = False

    @rule(ago=st.sampled_from([0, 40]), newline=st.sampled_from(["\n", "\r\n"]))
    def append_by_hand(self, ago, newline):
        text = self.unique("typed by hand")
        (self.root / "memory").mkdir(exist_ok=True)
        with (self.root / f"memory/{day(ago)}.md").open("ab") as file:
            file.write(f"{newline}- {text}{newline}".encode())
        self.model[text] = False

    @has_entries
    @rule(data=st.data())
    def reword_by_hand(self, data):
        entry = self.some_entry(data)
        mark = entry.text.split()[-1]
        file = self.root / entry.path
        file.write_bytes(file.read_bytes().replace(mark.encode(), f"{mark}y".encode()))
        self.model[f"{entry.text}y"] = self.model.pop(entry.text)

    @has_entries
    @rule(data=st.data())
    def promote(self, data):
        self.model[self.memory.promote(self.some_entry(data).id).text] = True

    @has_entries
    @rule(data=st.data(), text=texts)
    def edit(self, data, text):
        entry, text = self.some_entry(data), self.unique(text)
        assert self.memory.edit(entry.id, text=text).id == entry.id
        self.model[text] = self.model.pop(entry.text)

    @has_entries
    @rule(data=st.data())
    def forget(self, data):
        del self.model[self.memory.forget(self.some_entry(data).id).text]

    @rule()
    def clean(self):
        self.memory.clean()

    @rule()
    def delete_the_index(self):
        self.memory.close()
        shutil.rmtree(self.root / ".budmem", ignore_errors=True)

    @invariant()
    def holds_what_the_model_does(self):
        assert sorted((entry.text, entry.promoted) for entry in self.memory.entries()) == sorted(
            self.model.items()
        )


def test_the_store_agrees_with_a_plain_model(no_model, monkeypatch):
    monkeypatch.setenv("BUDMEM_SECRETS", "off")
    run_state_machine_as_test(
        Store, settings=settings(max_examples=settings().max_examples // 10, stateful_step_count=25)
    )
