"""Open an entry in the user's editor."""

import os
import shlex
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import click

from budmem.cli import asking, output
from budmem.entry import Entry
from budmem.errors import BudmemError, InvalidInputError
from budmem.recall.corpus import Corpus
from budmem.store import disk

_TERMINAL_EDITORS = (
    "vi",
    "vim",
    "nvim",
    "nano",
    "pico",
    "emacs",
    "micro",
    "hx",
    "kak",
    "joe",
    "editor",
)
_GOTO_EDITORS = ("code", "code-insiders", "codium", "cursor", "windsurf")
_COLON_EDITORS = ("subl", "zed", "hx")


def open_entry(corpus: Corpus, entry_id: str) -> Entry | None:
    """Open the editor, and return the entry as the user left it, or None if they removed it."""
    # Imported here to keep `budmem add` fast: it loads this module, but seldom opens an entry.
    from budmem.operations.edit import edit_by_hand

    return edit_by_hand(corpus, entry_id, partial(_open, _editor()))


def edit_text(text: str) -> str:
    """Open an unsaved text in the user's editor, and return the edited text.

    If the user leaves the file empty, return the original text.
    """
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "entry.md")
        file.write_text(f"{text}\n", "utf-8")
        _open(_editor(), file, 1)
        return file.read_text("utf-8-sig", "replace").strip() or text


def join_wordings(corpus: Corpus, merged: Entry, *, was_asked: bool = False) -> None:
    """After a merge, let the user rewrite the entry's combined texts as one, or print how to do so.

    The entry is already saved with all the texts, so nothing is lost if the editor fails or is
    closed. The editor opens only if `was_asked`, meaning that the user chose to merge at a prompt.
    A terminal alone is not enough, since a script or an agent may have one too.
    """
    if "\n\n" not in merged.text:  # the merged texts were identical, so there is nothing to join
        return
    # Require $VISUAL or $EDITOR, so that the user is not dropped into vi unexpectedly.
    if was_asked and _chosen_editor():
        output.notice(f"{merged.id} now has both wordings. Make them one in the editor.")
        try:
            open_entry(corpus, merged.id)
            return
        except BudmemError as error:
            output.notice(str(error))
    output.notice(
        f"{merged.id} keeps both wordings. `budmem edit {merged.id} --text TEXT` makes them one."
    )


def _open(editor: list[str], file: Path, line: int) -> None:
    status = subprocess.run([*editor, *_at_line(editor[0], file, line)]).returncode
    if status:
        raise BudmemError(f"The editor exited with status {status}.")


def _chosen_editor() -> str | None:
    return os.environ.get("VISUAL") or os.environ.get("EDITOR")


def _editor() -> list[str]:
    named = _chosen_editor() or ("notepad" if os.name == "nt" else "vi")
    try:
        program, *arguments = (
            [named] if disk.find_program(named) else shlex.split(named, posix=os.name != "nt")
        )
    except ValueError:
        raise InvalidInputError(
            f"The editor {named!r} is not a command. Correct $VISUAL or $EDITOR."
        ) from None
    if Path(program).stem in _TERMINAL_EDITORS and not asking.can_ask():
        raise click.UsageError("There is no terminal for an editor. Give --text or another option.")
    found = disk.find_program(program.strip('"'))
    if not found:
        raise InvalidInputError(
            f"The editor {program!r} was not found. Set $EDITOR, or give --text."
        )
    return [found, *arguments]


def _at_line(program: str, file: Path, line: int) -> list[str]:
    name = Path(program).stem.lower()
    if name in _GOTO_EDITORS:
        return ["--wait", "--goto", f"{file}:{line}"]
    if name in _COLON_EDITORS:
        return [f"{file}:{line}"]
    return [str(file)] if name == "notepad" else [f"+{line}", str(file)]
