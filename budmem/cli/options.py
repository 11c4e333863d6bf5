"""What commands share: common options, opening the store, and reading a file or a pipe."""

import logging
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click
from click.core import ParameterSource

from budmem.entry import (
    CATEGORIES,
    FIELDS,
    GUARD_FIELDS,
    LISTS,
    MAX_TEXT_BYTES,
    Field,
    printable,
    shorten,
)
from budmem.errors import BudmemError, InvalidInputError

if TYPE_CHECKING:
    from budmem.recall.corpus import Corpus

Callback = Callable[..., Any]

flag = partial(click.option, is_flag=True)
repeated = partial(click.option, multiple=True)
global_option = flag("--global", "personal", help="Use your personal store, not the project's.")


def instructions_option(*jobs: str) -> Callback:
    """Return an --instructions flag that prints `instructions/<job>.md` for each job and exits.

    These files hold the steps that an agent follows for a longer job. They are kept out of
    SKILL.md, because an agent loads all of that file whenever it uses the skill.
    """

    def show(context: click.Context, _: click.Parameter, asked: bool) -> None:
        if asked and not context.resilient_parsing:
            folder = Path(__file__).with_name("instructions")
            click.echo("\n".join((folder / f"{job}.md").read_text("utf-8") for job in jobs))
            context.exit()

    return flag(
        "--instructions",
        is_eager=True,
        expose_value=False,
        callback=show,
        help="Print the steps of this job for an agent, and do nothing else.",
    )


def named_store() -> Path | None:
    """Return the folder that `--store` or BUDMEM_STORE names, or None if neither is set."""
    named = click.get_current_context().find_root().params["store"]
    return None if named is None else Path(named).expanduser()


def wants_personal() -> bool:
    """Return whether --global was passed, either before or after the subcommand's name."""
    ctx = click.get_current_context()
    return bool(ctx.params.get("personal") or ctx.find_root().params["personal"])


def store_root(*, create: bool = False, personal: bool = False) -> Path:
    """Return the folder that `--store` or `--global` names, or else the nearest store."""
    from budmem.store import location

    if personal or wants_personal():
        return location.personal_root()
    if named := named_store():
        return named if create else location.require_named(named)
    find = location.find_or_choose_store if create else location.require_store
    return find(Path.cwd())


def pass_corpus(callback: Callback, *, create: bool = False, screens: bool = True) -> Callback:
    """Open the store, and pass it to a command as the first argument.

    Agents read the output of commands, so secrets in entries are hidden unless `screens` is false.
    """

    @global_option
    @wraps(callback)
    def run(personal: bool, **options: Any) -> Any:
        from budmem.recall.corpus import opened

        with opened(store_root(create=create, personal=personal), screens=screens) as corpus:
            return callback(corpus, **options)

    return run


pass_new_corpus = partial(pass_corpus, create=True)  # for commands that may create the store
# For commands that copy entries elsewhere, and so need their text with no secrets hidden.
pass_whole_corpus = partial(pass_corpus, screens=False)


def _given() -> list[str]:
    """Return the names of the parameters that the user passed on the command line.

    An option is named by its first spelling, such as `--base`, and a positional argument by its
    metavar, such as `QUERY`.
    """
    ctx = click.get_current_context()
    return [
        each.opts[0] if isinstance(each, click.Option) else each.human_readable_name.strip("[]")
        for each in ctx.command.params
        if ctx.get_parameter_source(each.name or "") is ParameterSource.COMMANDLINE
    ]


def only_one(*groups: str) -> None:
    """Raise a usage error if mutually exclusive options were passed together.

    Each group is a space-separated list of options that exclude each other: "--base --staged".
    """
    for group in groups:
        clashing = [name for name in _given() if name in group.split()]
        if len(clashing) > 1:
            raise click.UsageError(f"Give only one of {' and '.join(clashing)}.")


def needs(names: str, needed: str) -> None:
    """Raise a usage error if any option in `names` was passed without the option `needed`."""
    given = _given()
    for name in names.split():
        if name in given and needed not in given:
            raise click.UsageError(f"{name} goes with {needed}.")


def completing(source: "Callable[[Corpus, str], Iterable[tuple[str, str]]]") -> Callback:
    """Turn `source` into a click shell-completion callback for ids.

    `source` takes the opened store and the prefix typed so far, and returns (id, description)
    pairs. If the store cannot be read, nothing is completed.
    """

    def complete(ctx: click.Context, _: click.Parameter, begun: str) -> list[object]:
        from click.shell_completion import CompletionItem

        from budmem.recall.corpus import opened

        # Disable logging: a warning would be printed into the command line that the user is typing.
        logging.disable()
        with suppress(BudmemError, OSError), ctx, opened(store_root(), screens=True) as corpus:
            found = dict(source(corpus, begun.lower()))
            return [
                CompletionItem(key, help=printable(shorten(text, 60)))
                for key, text in found.items()
                if key.startswith(begun.lower())
            ]
        return []

    return complete


@completing
def _entry_ids(corpus: "Corpus", begun: str) -> Iterable[tuple[str, str]]:
    from budmem.writing.lookup import completions

    return [(entry.id, entry.label) for entry in completions(corpus, begun)]


def _categories(ctx: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    return [name for name in CATEGORIES if name.startswith(begun)]


def together(*options: Callback) -> Callback:
    """Combine several option decorators into one decorator, keeping their order."""

    def decorate(callback: Callback) -> Callback:
        for option in reversed(options):
            callback = option(callback)
        return callback

    return decorate


def _field_option(name: str, field: Field) -> Callback:
    spelling, metavar = field.flag.split()
    option = partial(click.option, spelling, name, metavar=metavar, help=field.help)
    if field.shape in LISTS:
        return option(
            multiple=True,
            # click passes () for an omitted option. Use None, as for the single-valued options.
            callback=lambda ctx, parameter, values: values or None,
            help=f"{field.help} May be repeated.",
        )
    if field.shape == "importance":
        return option(type=int)
    return option(shell_complete=_categories if field.shape == "category" else None)


id_argument = partial(click.argument, shell_complete=_entry_ids)
id_option = partial(click.option, metavar="ID", shell_complete=_entry_ids)
json_option = flag("--json", "as_json", help="Print the result as JSON, and ask nothing.")
dry_run_option = flag("--dry-run", help="Say what would happen, and write nothing.")
yes_option = partial(flag, "--yes", "-y")
detail_option = click.option(
    "--detail",
    type=click.Choice(["titles", "full", "files"]),
    default="full",
    show_default=True,
    help="Give only titles with ids, whole entries, or also the lines of their linked files.",
)
field_options = together(
    click.option("--title", help="The entry's heading, of up to 400 characters."),
    *(_field_option(name, each) for name, each in FIELDS.items() if each.flag),
)
guard_options = together(*(_field_option(name, FIELDS[name]) for name in GUARD_FIELDS))
filter_options = together(
    repeated(
        "--category",
        metavar="NAME",
        shell_complete=_categories,
        help="Only this category. Repeat it for any of several.",
    ),
    repeated("--service", metavar="NAME", help="Only this service. Repeat it for any of several."),
    repeated("--tag", metavar="TAG", help="Only with this tag. Repeat it for any of several."),
    repeated(
        "--kind", metavar="KIND", help="Only this kind, such as BUG. Repeat it for any of several."
    ),
    click.option(
        "--since", metavar="DAY", help="Only from this day on: 2026-12-25, yesterday, 7d or 2w."
    ),
    click.option("--until", metavar="DAY", help="Only up to and including this day."),
    flag("--all", "include_superseded", help="Include superseded entries."),
)


class _TwoSpellings(click.Option):
    """An option whose help shows only its first name, although both are accepted."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str]:
        names, text = super().get_help_record(ctx) or ("", "")
        return names.replace(f", {self.opts[1]}", ""), text


# Defines --supersedes, also spelled --supersede. Call it with the name of the Python parameter and
# any keyword arguments of `click.option`.
supersedes_option = partial(id_option, "--supersedes", "--supersede", cls=_TwoSpellings)


_MEGABYTE = 1024 * 1024
# The most bytes of input to read for an entry. An entry's text is limited to 100 KB, but valid
# input can be much longer. It is measured only after CRLF has become LF and outer whitespace has
# been stripped.
_MAX_ENTRY = 2 * MAX_TEXT_BYTES + 1024


def read_value(value: str, limit: int = _MAX_ENTRY, name: str = "100 KB") -> str:
    """Return the value of an option or argument, or all of standard input if the value is `-`.

    Input of more than `limit` bytes is an error. The error message gives the limit as `name`, such
    as "100 KB". For a limit of a megabyte or more, it ignores `name` and gives the limit in MB.
    """
    if value != "-":
        return value
    name = f"{limit // _MEGABYTE} MB" if limit >= _MEGABYTE else name
    text = _read(sys.stdin.buffer, "The input", limit, name)
    if sys.stdout.isatty() and not sys.stdin.isatty():
        # The pipe has been read to its end, so reopen standard input on the terminal for later
        # prompts.
        with suppress(OSError):
            sys.stdin = open("CONIN$" if os.name == "nt" else "/dev/tty", encoding="utf-8")  # noqa: SIM115
    return text


def read_file(file: Path) -> str:
    """Read an entry's text from a file, or from standard input if the file's name is `-`."""
    if str(file) == "-":
        return read_value("-")
    with file.open("rb") as stream:
        return _read(stream, str(file), _MAX_ENTRY, "100 KB")


def _read(stream: BinaryIO, source: str, limit: int, limit_name: str) -> str:
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise InvalidInputError(f"{source} is longer than the limit of {limit_name}.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInputError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
