"""`budmem hook`: one event in, at most one line of JSON out, and always exit status 0."""

import io
import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn

from budmem.agents import clients, payloads
from budmem.agents.events import Event, Reply
from budmem.errors import BudmemError, InvalidInputError
from budmem.guards import path_patterns
from budmem.guards.guard import Call
from budmem.store import location


def main(arguments: Sequence[str]) -> NoReturn:
    # Estimate when this process started by subtracting the CPU time that it has used. The estimate
    # may be slightly late, but never early.
    started = time.time() - time.process_time()
    try:
        if sys.stdin.isatty():
            raise BudmemError(
                "An agent runs this, with an event on standard input. See `budmem hook --help`."
            )
        # Discard warnings about the store, since a hook would repeat them at every prompt. The user
        # still sees them when running other budmem commands.
        with redirect_stderr(io.StringIO()):
            respond(payloads.read_payload(sys.stdin.buffer), arguments, started, _write)
    except (Exception, KeyboardInterrupt) as error:
        # Print the error but still exit with 0, since any other status would show as an error in
        # the user's session.
        with suppress(Exception):
            from budmem.entry import printable

            reason = str(error) if isinstance(error, BudmemError) else repr(error)
            os.write(2, f"budmem hook: {printable(reason)}\n".encode())
    # Skip Python's normal shutdown, which would make the hook take a sixth longer. This is safe
    # because every file is closed by now.
    os._exit(0)


def _write(line: str) -> None:
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        output.write(line.encode())


def respond(
    data: bytes,
    arguments: Sequence[str],
    started: float,
    write: Callable[[str], None] | None = None,
) -> str:
    """Return the line of JSON that answers a hook's payload, or "" if there is nothing to say.

    The line is also passed to `write`, if given. Entries are recorded as sent to the agent only
    after `write` has returned.
    """
    options = _options(arguments)
    event = _read_event(data, options.get("--client", clients.DEFAULT), started)
    if not event:
        return ""
    roots = _store_roots(event, options.get("--store"), "--global" in arguments)
    # With no store, only the start and the end of a turn are handled. They matter when the agent
    # was started in a folder that contains several repositories. That folder has no store, but the
    # turn may still be checked against the guards of the repositories inside it.
    if not roots and event.kind not in ("prompt", "stop", "subagent_stop"):
        return ""
    from budmem.agents.checking import guard_hooks

    needs_answer = event.kind not in ("before_tool", "subagent_stop")
    if event.kind in ("after_tool", "failure") and event.command:
        from budmem.agents.telling import shell_files

        event = event._replace(files=shell_files.of_command(event))
        # Entries are looked up by the command's files or its error, so with neither there is
        # nothing to send. The exception is an agent that ignores a hook's text at some events
        # (`DEFERRED`). Text that was held back at such an event may need sending now.
        needs_answer = bool(event.files or event.error or event.client.DEFERRED)
    line, from_checks = "", Reply()

    def send(reply: Reply) -> None:
        nonlocal line
        if keys := event.client.answer(event, reply.followed_by(from_checks)):
            line = json.dumps(keys, ensure_ascii=False) + "\n"
            if write:
                write(line)

    try:
        from_checks = guard_hooks.reply_to(roots, event)
        for root in roots:
            if needs_answer and not line:  # an agent reads only one reply, so send no second
                from budmem.agents import event_handlers  # too slow to import for every tool call

                event_handlers.answer(root, event, send)
    finally:
        if any(from_checks) and not line:
            send(Reply())
        guard_hooks.follow(roots, event)
    return line


def _options(arguments: Sequence[str]) -> dict[str, str]:
    """Map each argument to the next, reading `--name=value` as two arguments."""
    words: list[str] = []
    for word in arguments:
        words += word.split("=", 1) if word.startswith("--") else [word]
    return dict(pairwise(words))


def _read_event(data: bytes, registered: str, started: float) -> Event | None:
    """Parse a payload. `registered` names the agent that the hook was installed for."""
    is_too_large = len(data) > payloads.MAX_PAYLOAD_BYTES
    payload = payloads.naming_fields(data) if is_too_large else _parse(data)
    event = clients.calling(registered, payload).read_event(payload)
    if not event:
        return None
    event = payloads.bounded(event)
    return event._replace(
        payload=data,
        started=started,
        caller=f"{registered}:{event.caller}",
        is_too_large=is_too_large or event.is_too_large,
    )


def _parse(data: bytes) -> Any:
    try:
        # Cursor on Windows may send more than one byte-order mark.
        return json.loads(data.decode(errors="replace").lstrip("\ufeff"))
    except (ValueError, RecursionError):
        raise InvalidInputError("The event on standard input is not JSON.") from None


def _store_roots(event: Event, named: str | None, is_personal: bool) -> list[Path]:
    """Return the roots of the stores that should handle an event.

    `--global` selects the personal store, and `--store` or BUDMEM_STORE a named store. Otherwise
    they are the stores of the projects that the agent works in, or the personal store if there are
    none. A store that does not exist is left out.
    """
    named = named or os.environ.get("BUDMEM_STORE")
    if is_personal:
        roots = [location.personal_root()]
    elif named:
        roots = [Path(named).expanduser()]
    else:
        own = _project_store(event)
        roots = _stores_below(event, own)
        if own:
            roots.append(own)
    return [root for root in roots or [location.personal_root()] if location.is_store(root)]


def _stores_below(event: Event, own: Path | None) -> list[Path]:
    """Return the stores of the nested repositories that a tool call touches.

    These are repositories below the folder where the agent was started. `own` is the root of the
    project's own store, which is left out.
    """
    if not (event.project and (event.files or event.command)):
        return []
    start = event.project.resolve()
    paths = [*event.files, *path_patterns.named_paths(Call(event.cwd, event.command))]
    repos = dict.fromkeys(location.find_repo(Path(os.path.realpath(path))) for path in paths)
    below = [repo for repo in repos if repo and start in repo.parents]
    # Leave out stores in the same clone as `own`: another worktree is still the same project, and
    # so is a submodule that the project includes.
    roots = dict.fromkeys(filter(None, map(location.find_store, below)))
    return [root for root in roots if not own or location.clone_of(root) != location.clone_of(own)]


def _project_store(event: Event) -> Path | None:
    """Return the root of the store for the project in which the agent was started, or None.

    If the agent has moved to another worktree of the same clone, or was started where there is no
    store, return the store of its current folder instead.
    """
    here = location.find_store(event.cwd)
    home = location.find_store(event.project) if event.project else None
    if home is None or (here and location.clone_of(here) == location.clone_of(home)):
        return here
    return home
