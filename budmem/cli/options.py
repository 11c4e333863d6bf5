"""Options that several commands share, and the store that they name."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from budmem.entry import CATEGORIES, FIELDS, GUARD_FIELDS, LISTS, Field, printable, shorten
from budmem.errors import BudmemError

if TYPE_CHECKING:
    from budmem.recall.corpus import Corpus

Callback = Callable[..., Any]

flag = partial(click.option, is_flag=True)
repeated = partial(click.option, multiple=True)
global_option = flag("--global", "personal", help="Use your personal store, not the project's.")


def instructions_option(*jobs: str) -> Callback:
    """Add --instructions, which prints these files of `instructions/` and ends the command.

    The steps of longer jobs are kept out of SKILL.md, because an agent loads that on every use.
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
    """Return the folder that `--store` or BUDMEM_STORE names."""
    named = click.get_current_context().find_root().params["store"]
    return None if named is None else Path(named).expanduser()


def wants_personal() -> bool:
    """Whether --global stands before the command's name or after it."""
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


pass_new_corpus = partial(pass_corpus, create=True)  # for the commands that may start a store
pass_whole_corpus = partial(pass_corpus, screens=False)  # for those that copy entries elsewhere


def _given() -> list[str]:
    """Return the options on the command line by their first names, and arguments by metavar."""
    ctx = click.get_current_context()
    return [
        each.opts[0] if isinstance(each, click.Option) else each.human_readable_name.strip("[]")
        for each in ctx.command.params
        if ctx.get_parameter_source(each.name or "") is ParameterSource.COMMANDLINE
    ]


def only_one(*groups: str) -> None:
    """Refuse a call that has two options of one group, such as "--base --staged"."""
    for group in groups:
        clashing = [name for name in _given() if name in group.split()]
        if len(clashing) > 1:
            raise click.UsageError(f"Give only one of {' and '.join(clashing)}.")


def needs(names: str, needed: str) -> None:
    """Refuse a call that has any of the options in `names`, but lacks the option `needed`."""
    given = _given()
    for name in names.split():
        if name in given and needed not in given:
            raise click.UsageError(f"{name} goes with {needed}.")


def completing(source: "Callable[[Corpus, str], Iterable[tuple[str, str]]]") -> Callback:
    """Make a Tab completer from a function that gives ids, each with a text, for a prefix."""

    def complete(ctx: click.Context, _: click.Parameter, begun: str) -> list[object]:
        from click.shell_completion import CompletionItem

        from budmem.recall.corpus import opened

        logging.disable()  # a warning would land in the middle of the line that is being typed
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
    """Join decorators that add options into one."""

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
            callback=lambda ctx, parameter, values: values or None,  # None stands for "not given"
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


# Takes the name of the parameter, and the settings of `click.option`.
supersedes_option = partial(id_option, "--supersedes", "--supersede", cls=_TwoSpellings)
