"""budmem export"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TextIO

import click

from budmem.cli import output
from budmem.cli.options import json_option, pass_corpus
from budmem.errors import BudmemError
from budmem.recall.corpus import Corpus


@click.command("export")
@click.option(
    "--output",
    "-o",
    "file",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write to this file.",
)
@json_option
@pass_corpus
def command(corpus: Corpus, file: Path | None, as_json: bool) -> None:
    """Write every entry as JSON Lines, which `import` reads back.

    Superseded and archived entries are included; instruction files and your personal store are not.

    \b
    Examples:
      budmem export > memory.jsonl
      budmem export --global --output personal.jsonl
    """
    from budmem.bridges import records

    if file and file.suffix.lower() == ".md":
        raise click.UsageError("An export is JSON Lines, not markdown. Name a file such as memory.jsonl.")
    exported = records.export(corpus)
    if file is None or str(file) == "-":
        for record in exported:
            output.say_json(record)
        return
    with _opened(file) as stream, redirect_stdout(stream):
        for record in exported:
            output.say_json(record)
    if as_json:
        output.say_json({"path": str(file), "exported": len(exported)})
    else:
        output.say(f"Exported {output.count(len(exported), 'entry')} to {file}.")


@contextmanager
def _opened(file: Path) -> Iterator[TextIO]:
    """A regular file is replaced in one step, so that a failure leaves the last export whole."""
    if file.exists() and not (file.is_file() and os.access(file, os.W_OK)):
        with file.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    real = Path(os.path.realpath(file))
    # Not the store's one temporary name: no lock keeps two writers apart in this folder.
    temporary = real.with_name(f".budmem-export-{os.urandom(4).hex()}")
    try:
        with temporary.open("x", encoding="utf-8", newline="") as stream:
            if real.exists():
                shutil.copymode(real, temporary)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(temporary, real)
    except OSError as error:
        raise BudmemError(f"{file} cannot be written: {error.strerror}. Nothing was changed.") from None
    finally:
        with suppress(OSError):
            temporary.unlink()
