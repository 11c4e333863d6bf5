"""`budmem hook`: one event in, at most one line of JSON out, and always exit status 0."""

import hashlib
import json
import logging
import os
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from typing import NoReturn

from budmem.agents import clients, reminders
from budmem.agents.events import Event, Reply
from budmem.entry import printable
from budmem.errors import BudmemError, InvalidInputError
from budmem.recall.corpus import Corpus
from budmem.store import Store, location
from budmem.store.local import sessions


def main(arguments: Sequence[str]) -> NoReturn:
    started = time.time() - time.process_time()  # no earlier than the process's true start, and close to it
    logger = logging.getLogger("budmem")
    logger.addHandler(logging.NullHandler())  # warnings about the store belong to commands, not to every prompt
    try:
        if sys.stdin.isatty():
            raise BudmemError("An agent runs this, with an event on standard input. See `budmem hook --help`.")
        line = respond(sys.stdin.buffer.read(), arguments, started)
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            output.write(line.encode())
    except (Exception, KeyboardInterrupt) as error:  # any other status shows as an error in the user's session
        with suppress(Exception):
            reason = str(error) if isinstance(error, BudmemError) else repr(error)
            os.write(2, f"budmem hook: {printable(reason)}\n".encode())
    # Every file is closed by now, and the user would wait a sixth longer for the interpreter to take itself apart.
    os._exit(0)


def respond(data: bytes, arguments: Sequence[str], started: float) -> str:
    try:
        payload = json.loads(data.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError):
        raise InvalidInputError("The event on standard input is not JSON.") from None
    event = clients.DEFAULT.read_event(payload)
    if not event or event.kind not in _HANDLERS or (root := _store_root(event, arguments)) is None:
        return ""
    try:
        reply = _once(Store(root), event, hashlib.sha256(data).hexdigest(), started)
    except BudmemError as error:
        if event.kind != "start":
            raise
        reply = Reply(for_user=f"budmem gave this session no memory. {error}")
    answer = event.client.answer(event, reply)
    return json.dumps(answer, ensure_ascii=False) + "\n" if answer else ""


def _store_root(event: Event, arguments: Sequence[str]) -> Path | None:
    """The store that is named, or the project's, or else the personal one. It must exist."""
    words = [part for word in arguments for part in word.split("=", 1)]
    named = dict(pairwise(words)).get("--store") or os.environ.get("BUDMEM_STORE")
    if "--global" in words:
        root = location.personal_root()
    else:
        root = Path(named).expanduser() if named else _project_store(event) or location.personal_root()
    return root if location.is_store(root) else None


def _project_store(event: Event) -> Path | None:
    """The agent may have gone to a worktree, which is still the project, or to some other folder, which is not."""
    here, project = location.find_store(event.cwd), event.client.project_folder()
    home = location.find_store(project) if project else None
    return here if home is None or (here and _clone(here) == _clone(home)) else home


def _clone(root: Path) -> Path:
    return location.common_dir(repo) if (repo := location.find_repo(root)) else root


def _once(store: Store, event: Event, digest: str, started: float) -> Reply:
    if not store.config.hooks:
        return Reply()
    with sessions.turn(store, digest, event.caller, started) as ours, closing(Corpus(store)) as corpus:
        if not ours:
            return Reply()
        if event.kind == "compaction" or (event.kind == "start" and event.source != "resume"):
            reminders.start_afresh(corpus, event)
        switch, handle = _HANDLERS[event.kind]
        return handle(corpus, event) if getattr(store.config, switch) else Reply()


def _start(corpus: Corpus, event: Event) -> Reply:
    from budmem.agents import status_block

    if corpus.store.config.notes_fetch:
        from budmem.bridges.notes import background

        background.fetch_at_start(corpus)
    guide = status_block.guide(corpus.store)
    return Reply(
        _joined(reminders.at_start(corpus, event, beside=guide), guide),
        _joined(*(f"budmem: {each}" for each in corpus.store.hidden)),
    )


def _prompt(corpus: Corpus, event: Event) -> Reply:
    from budmem.curate.capture.learnings import find_learnings
    from budmem.curate.capture.prose import own_words

    words, learned, notes = own_words(event.prompt), Reply(), ""
    if not words:
        return Reply()
    if not corpus.store.personal and (found := find_learnings(words)):
        from budmem.agents.prompt_capture import learn

        learned = learn(corpus, event, found)
    with suppress(BudmemError, OSError):  # whatever becomes of the search, the user must hear of what was saved
        notes = reminders.for_prompt(corpus, event, words, beside=learned.for_agent)
    return Reply(_joined(notes, learned.for_agent), learned.for_user)


def _after_tool(corpus: Corpus, event: Event) -> Reply:
    return Reply(reminders.for_file(corpus, event, event.file) if event.file else "")


def _failure(corpus: Corpus, event: Event) -> Reply:
    return Reply(reminders.for_failure(corpus, event) if event.error else "")


def _read_transcript(corpus: Corpus, event: Event) -> Reply:
    from budmem.agents.transcripts import harvest

    if event.transcript and not corpus.store.personal:
        harvest(corpus, event.client, event.transcript)
    return Reply()


def _stop(corpus: Corpus, event: Event) -> Reply:
    if corpus.store.config.notes_push:
        from budmem.bridges.notes import background

        background.push_at_stop(corpus)
    return _read_transcript(corpus, event)


def _joined(*parts: str) -> str:
    return "\n".join(filter(None, parts))


_HANDLERS = {
    "start": ("hook_session_start", _start),
    "prompt": ("hook_user_prompt_submit", _prompt),
    "after_tool": ("hook_post_tool_use", _after_tool),
    "failure": ("hook_post_tool_use_failure", _failure),
    "compaction": ("hook_pre_compact", _read_transcript),
    "stop": ("hook_stop", _stop),
    "end": ("hook_session_end", _read_transcript),
}
