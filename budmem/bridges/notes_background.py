"""Sync git notes from an agent's hook, which must not block for long, prompt or fail."""

import os
import subprocess
import sys
from contextlib import suppress

from budmem.recall.corpus import Corpus
from budmem.store.local import activity_log

# How long a hook waits for the sync to finish. Kept short, because the user is blocked meanwhile.
WAIT_SECONDS = 5.0
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}


def fetch_at_start(corpus: Corpus) -> None:
    """Fetch origin's git notes, and import the entries that need no decision from the user."""
    _sync(corpus, "in")


def push_at_stop(corpus: Corpus) -> None:
    """Write the store's entries to the git notes, merge in origin's notes, and push them."""
    _sync(corpus, "out")


def _sync(corpus: Corpus, direction: str) -> None:
    """Run `budmem sync notes` in a subprocess, and wait up to `WAIT_SECONDS` for it.

    A slower sync is left running in the background, limited by its own time-outs. If it were
    killed, a large sync would never finish.
    """
    store = corpus.store
    if store.repo is None:
        return
    # -P keeps the working directory off `sys.path`, so that a folder named budmem in the repository
    # is not run instead of the installed package.
    program = [sys.executable, "-P", "-m", "budmem", "--store", str(store.root)]
    status: int | str = "not started"
    with suppress(OSError, subprocess.TimeoutExpired):
        process = subprocess.Popen(
            [*program, "sync", "notes", "--remote", "--direction", direction],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | _NO_PROMPTS,
            start_new_session=True,  # detach from the terminal, so that ssh cannot prompt
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        status = "still running"
        status = process.wait(WAIT_SECONDS)
    if status != 0:
        activity_log.record(store, "sync", bridge="notes", direction=direction, status=status)
