"""Sync git notes from a hook, which must neither wait long, nor ask, nor fail."""

import os
import subprocess
import sys
from contextlib import suppress

from budmem.recall.corpus import Corpus
from budmem.store.local import journal

# The user waits for the hook.
WAIT_SECONDS = 5.0
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}


def fetch_at_start(corpus: Corpus) -> None:
    """Fetch origin's notes, and take in those that need no decision."""
    _sync(corpus, "in")


def push_at_stop(corpus: Corpus) -> None:
    """Write the store's entries to the notes, merge origin's, and push."""
    _sync(corpus, "out")


def _sync(corpus: Corpus, direction: str) -> None:
    """Start a sync, and wait a little for it.

    A slow sync goes on in the background under its own time-outs. If it were stopped, a large sync
    would never finish.
    """
    store = corpus.store
    if store.repo is None:
        return
    # -P keeps a folder named budmem in the repository from being run in our place.
    program = [sys.executable, "-P", "-m", "budmem", "--store", str(store.root)]
    status: int | str = "not started"
    with suppress(OSError, subprocess.TimeoutExpired):
        process = subprocess.Popen(
            [*program, "sync", "notes", "--remote", "--direction", direction],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | _NO_PROMPTS,
            start_new_session=True,  # with no terminal, ssh cannot ask either
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        status = "still running"
        status = process.wait(WAIT_SECONDS)
    if status != 0:
        journal.record(store, "sync", bridge="notes", direction=direction, status=status)
