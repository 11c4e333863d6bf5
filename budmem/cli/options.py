"""Options that several verbs share, and the store that they name."""

from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from budmem.cli import output
from budmem.entry import CATEGORIES, FIELDS, GUARD_FIELDS, LISTS, Field
from budmem.errors import NoStoreError

if TYPE_CHECKING:
    from budmem.store import Store

Callback = Callable[..., Any]

UNDECIDED = 3  # the exit status when something needs a decision and was not written

global_option = click.option("--global", "personal", is_flag=True, help="Use your personal store.")


def instructions_option(*jobs: str) -> Callable[[Callback], Callback]:
    """Add --instructions, which prints these files of `instructions/` and ends the command.

    The steps of longer jobs are kept out of SKILL.md, because an agent loads that on every use.
    """

    def show(context: click.Context, _: click.Parameter, asked: bool) -> None:
        if asked and not context.resilient_parsing:
            folder = Path(__file__).with_name("instructions")
            click.echo("\n".join((folder / f"{job}.md").read_text("utf-8") for job in jobs))
            context.exit()

    return click.option(
        "--instructions",
        is_flag=True,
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


def guarding_stores(*, personal: bool) -> "list[Store]":
    """Return the stores whose guards hold here. Personal guards need no project store."""
    from budmem.operations.guards import stores_from

    problems: list[str] = []
    try:
        stores = stores_from(store_root(personal=personal), problems)
    except NoStoreError:
        if named_store():
            raise
        stores = stores_from(store_root(personal=True))
        if not stores:
            raise
    for problem in dict.fromkeys(problems):
        output.notice("Warning: ", problem)
    return stores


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


pass_new_corpus = partial(pass_corpus, create=True)  # for the verbs that may start a store
pass_whole_corpus = partial(pass_corpus, screens=False)  # for the verbs that copy entries elsewhere


def _together(*options: Callable[[Callback], Callback]) -> Callable[[Callback], Callback]:
    def decorate(callback: Callback) -> Callback:
        for option in reversed(options):
            callback = option(callback)
        return callback

    return decorate


def _or_none(
    ctx: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> tuple[str, ...] | None:
    return values or None


def _categories(ctx: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    return [name for name in CATEGORIES if name.startswith(begun)]


def _field_option(name: str, field: Field) -> Callable[[Callback], Callback]:
    flag, metavar = field.flag.split()
    if field.shape in LISTS:
        text = f"{field.help} May be repeated.".lstrip()
        return click.option(
            flag, name, multiple=True, callback=_or_none, metavar=metavar, help=text
        )
    kind = int if field.shape == "importance" else None
    complete = _categories if field.shape == "category" else None
    return click.option(
        flag, name, type=kind, shell_complete=complete, metavar=metavar, help=field.help
    )


json_option = click.option(
    "--json", "as_json", is_flag=True, help="Report as JSON, and ask nothing."
)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Say what would happen, and write nothing."
)
detail_option = click.option(
    "--detail",
    type=click.Choice(["titles", "full", "files"]),
    default="full",
    show_default=True,
    help="Titles with ids, full entries, or also the lines of linked files.",
)
field_options = _together(
    click.option("--title", help="The heading."),
    *(_field_option(name, each) for name, each in FIELDS.items() if each.flag),
)
guard_options = _together(*(_field_option(name, FIELDS[name]) for name in GUARD_FIELDS))
filter_options = _together(
    click.option(
        "--category",
        multiple=True,
        metavar="NAME",
        shell_complete=_categories,
        help="Only this category. Repeat it for any of several.",
    ),
    click.option(
        "--service",
        multiple=True,
        metavar="NAME",
        help="Only this service. Repeat it for any of several.",
    ),
    click.option(
        "--tag",
        multiple=True,
        metavar="TAG",
        help="Only with this tag. Repeat it for any of several.",
    ),
    click.option(
        "--kind",
        multiple=True,
        metavar="KIND",
        help="Only this kind, such as BUG. Repeat it for any of several.",
    ),
    click.option("--since", metavar="DAY", help="From this day on: a date, yesterday or 7d."),
    click.option("--until", metavar="DAY", help="Up to and including this day."),
    click.option("--all", "include_superseded", is_flag=True, help="Include superseded entries."),
)


class _TwoSpellings(click.Option):
    """An option whose help shows only its first name, although both are accepted."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str]:
        names, text = super().get_help_record(ctx) or ("", "")
        return names.replace(f", {self.opts[1]}", ""), text


# Takes the name of the parameter, and the settings of `click.option`.
supersedes_option = partial(click.option, "--supersedes", "--supersede", cls=_TwoSpellings)
