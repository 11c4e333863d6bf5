"""Find the files that a shell command has read or changed, so that their entries can be sent.

This runs after every command. Most commands name no file, and are answered without the shell parser
or the index.
"""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from budmem.agents.events import Event
from budmem.guards import path_patterns
from budmem.guards.program_options import program

# The programs whose file arguments count as files that the agent is working on, because they print
# or change them. Programs that only run or list files, such as pytest and ls, are left out.
_POSIX = (
    "awk bat cat cp cut diff grep head jq less more mv nl patch perl rg sed sort"
    " tac tail tee touch yq"
)
_POWERSHELL = (
    "add-content copy-item gc get-content move-item out-file select-string set-content sls type"
)
_PROGRAMS = frozenset(f"{_POSIX} {_POWERSHELL}".split())
_GIT_VERBS = frozenset(("blame", "diff", "mv"))
_NAME_WITH_SPACES = r""""([^"\n]*+)"|'([^'\n]*+)'|((?<!\S)(?:\\ |\S)++)"""
_MOST_WORDS = 1000
_MOST_FILES = 20


def of_command(event: Event) -> tuple[Path, ...]:
    """Return the files that an event's command has shown or changed."""
    if not _may_have_files(event):
        return ()
    from budmem.guards import shell_walker

    try:
        script = shell_walker.read(event.command, event.cwd, event.shell)
    except shell_walker.UnreadableError:
        return ()
    files = [write.file for write in script.writes if os.path.isfile(write.file)]
    for command in script.commands:
        if command.folder and _works_on_files(command.words):
            files += [
                file
                for word in command.words[1:_MOST_WORDS]
                for file in _files(command.folder, word)
            ]
    return tuple(dict.fromkeys(files))[:_MOST_FILES]


def _may_have_files(event: Event) -> bool:
    """Guess, without the slow shell parser, whether a command names a file. If unsure, say yes."""
    words = path_patterns.words_in(event.call)[:_MOST_WORDS]
    names = {program(word).lower() for word in words}
    if ">" not in event.command and names.isdisjoint(_PROGRAMS | _GIT_VERBS):
        return False
    whole_names = islice(re.finditer(_NAME_WITH_SPACES, event.command), _MOST_WORDS)
    words += [
        name[name.lastindex or 0].replace("\\ ", " ") for name in whole_names if " " in name[0]
    ]
    folders = [str(event.cwd)]
    for word in words:
        if any(next(_files(folder, word), None) for folder in {folders[0], folders[-1]}):
            return True
        # The command may have changed to this folder with `cd`, so look for later words there too.
        if os.path.isdir(os.path.join(folders[-1], word)):
            folders.append(os.path.join(folders[-1], word))
    return False


def _works_on_files(words: Sequence[str]) -> bool:
    name = program(words[0]).lower()
    return name in _PROGRAMS or (name == "git" and not _GIT_VERBS.isdisjoint(words[1:2]))


def _files(folder: str, word: str) -> Iterator[Path]:
    """Yield the existing files that one word of a shell command names, relative to `folder`.

    If the file name has exactly one `*`, as in `src/*.py`, it is expanded as a glob.
    """
    path = os.path.join(folder, path_patterns.native(word))
    parent, name = os.path.split(path)
    matches = (
        glob.iglob(os.path.join(glob.escape(parent), name)) if name.count("*") == 1 else [path]
    )
    return (Path(each) for each in islice(matches, _MOST_FILES) if os.path.isfile(each))
