import os
import subprocess

import pytest
from hypothesis import given, settings

from budmem.store import writer
from budmem.store.store import Store
from tests.strategies import texts

PRETTIER = os.environ.get("BUDMEM_TEST_PRETTIER")
pytestmark = [
    pytest.mark.skipif(not PRETTIER, reason="set BUDMEM_TEST_PRETTIER to the path of prettier"),
    pytest.mark.usefixtures("no_model"),
]


def prettify(project):
    subprocess.run([PRETTIER, "--write", "."], cwd=project.root, check=True, capture_output=True)


def test_prettier_leaves_ordinary_entries_as_they_are(project, memory):
    writer.create_store(Store(project.root), ["api"])
    memory.promote(memory.add("Two paragraphs.\n\nThe second.", category="architecture").entry.id)
    for text in ("Use snake_case in `log.info()`", "Pin Go 1.22 (see go.mod)"):
        memory.promote(
            memory.add(text, force=True, links=["src/**/*.py"], tags=["__init__"]).entry.id
        )
    memory.add("Pin Go 1.23", supersedes=memory.entries()[0].id)
    before = project.files()
    prettify(project)
    assert project.files() == before


def test_any_entry_reads_back_the_same_after_prettier(project, memory):
    samples = ["Pass *args and __kwargs__ to _private", "* one\n* two\n\n1) three", "a  b \\ c"]

    @settings(max_examples=settings().max_examples // 2)
    @given(texts)
    def collect(text):
        samples.append(text)

    collect()
    cues = ["for(;;) hangs; *why*", "`a;b` in __init__.py --> <c>"]
    patterns = [r"__a__  \*b*", "`c`|<d>", " e "]
    for text in samples:
        memory.promote(memory.add(text, force=True, when=cues, forbid_texts=patterns).entry.id)

    def facts():
        return {
            entry.id: (entry.title, entry.text, entry.when, entry.forbid_texts, entry.tags)
            for entry in memory.entries()
        }

    before = facts()
    prettify(project)
    assert facts() == before
