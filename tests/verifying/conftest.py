import os
import subprocess

import pytest

from budmem.findings import summary_of
from budmem.operations.verify import verify
from tests.support import corpus_of, day, log_entry

ID = "k3f6a2xq"


class Story:
    """A repository whose code changes after an entry was written."""

    def __init__(self, project, memory):
        self.project, self.memory = project, memory

    def commit(self, files, days_ago=0):
        """None deletes a file. Returns the commit as a finding names it."""
        for path, text in files.items():
            (self.project.root / path).unlink() if text is None else self.project.write(path, text)
        moment = f"{day(days_ago)}T12:00:00" if days_ago else ""
        self.project.git("add", "-A")
        command = ["git", "commit", "-qm", "Change", "--allow-empty"]
        subprocess.run(
            command,
            cwd=self.project.root,
            env=os.environ | {"GIT_COMMITTER_DATE": moment},
            check=True,
        )
        return self.project.git("rev-parse", "HEAD")[:10]

    def begin(self, text, files, **fields):
        self.project.write_log(log_entry(text, time="23:59", id=ID, **fields))
        return self.commit(files)

    def verify(self, **options):
        return verify(corpus_of(self.memory), **options)

    def said(self, **options):
        return " ".join(summary_of(each.evidence) for each in self.verify(**options).outdated)


@pytest.fixture
def story(project, memory, no_model):
    return Story(project, memory)


@pytest.fixture
def renamed(story):
    """The commit in which the function that an entry names was renamed."""
    story.begin(
        "Load users with fetch_user.",
        {"app.py": "def fetch_user(key):\n    pass\n"},
        links="app.py",
    )
    return story.commit({"app.py": "def load_user(key):\n    pass\n"})
