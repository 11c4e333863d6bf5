"""The `init` command, which creates a store and offers the other set-up steps."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import click

from budmem.agents import clients
from budmem.agents.learning import history
from budmem.agents.settings_files import InstallScope
from budmem.agents.setup import init, install
from budmem.bridges import file_edits
from budmem.cli import asking, output
from budmem.cli.install import warn_of_obstacles
from budmem.cli.options import (
    flag,
    instructions_option,
    json_option,
    pass_new_corpus,
    repeated,
    yes_option,
)
from budmem.entry import file_of
from budmem.errors import BudmemError
from budmem.operations.index import complete, fetch_model
from budmem.operations.share_rule_files import share
from budmem.operations.status import overview
from budmem.operations.verify import verify
from budmem.recall.corpus import Corpus
from budmem.store import Store
from budmem.store.git import pre_commit_hook, team_logs

_MOST_NAMED = 7
# `init` lists what it finds in a repository, and suggests a command for each kind of find. This
# maps each kind to a pair: the heading of its list, and a description of the suggested command.
_KINDS = {
    "rule files": ("rule files", "shares them with the agents that do not load them"),
    "transcripts": ("conversations", "hands them to your agent, which finds the lessons"),
    "clients": ("agents", "adds the hooks and the skill"),
    "likely services": ("likely services", "gives each a section of MEMORY.md"),
    "package stores": ("package stores", "covers them too"),
}


class _Offer(NamedTuple):
    question: str
    effect: str  # what answering yes will do, as shown to the user
    take: Callable[[], str]  # performs the step, and returns a message on what was done


@click.command("init")
@yes_option(help="Ask nothing, and take every offer. Nothing outside this repository is changed.")
@repeated("--service", "services", metavar="NAME", help="Give this service a section of MEMORY.md.")
@flag("--team", help="Keep a log for each author and branch, so that none collide.")
@instructions_option("init", "guards")
@json_option
@pass_new_corpus
def command(
    corpus: Corpus, yes: bool, services: tuple[str, ...], team: bool, as_json: bool
) -> None:
    """Set up this repository, or a new clone of it. Safe to repeat.

    It creates the store, makes git merge its files by entry, and fetches the model. Then it offers
    to share the rule files, to install the skill and hooks for each agent that the repository or
    this machine has files of, and to check the memory before each commit. Without a terminal it
    takes those offers only with --yes.

    \b
    Examples:
      budmem init
      budmem init --yes --team
      budmem init --service api --service worker
    """
    store, is_new = corpus.store, not corpus.store.exists
    changed = init.create(store, services, team=team)
    has_model = fetch_model(store.config.model)
    opening = "Created a memory store" if is_new else "The store is ready"
    output.say(f"{opening} in {store.root}", f"; wrote {', '.join(changed)}" if changed else "")
    found = [] if store.personal else [each for each in init.discover(corpus) if each.found]
    offers = [] if store.personal else list(_offers(corpus, found))
    is_guided = yes or asking.can_ask()
    _show(found, with_commands=not is_guided)
    if is_guided and not yes:
        offers = list(compress(offers, asking.walk(offers, _ask)))
    done = _take(offers) if is_guided else []
    if is_guided and has_model:
        with output.progress(lambda total: "Indexing", quiet=True) as advance:
            complete(corpus, progress=advance)
    _advise_on_logs(store, team=team)
    if as_json:
        report = {"store": str(store.root), "created": is_new, "changed": changed}
        lists = {"found": [each._asdict() for each in found], "done": done}
        output.say_json({**report, "model": has_model, **lists})
    elif not store.personal:
        _conclude(corpus, is_guided=is_guided, has_offers=bool(offers))
    if is_guided and len(done) < len(offers):
        raise click.exceptions.Exit(1)


def _show(found: Sequence[init.Discovery], *, with_commands: bool) -> None:
    if found:
        output.say()
    for kind, names, command in found:
        heading, purpose = _KINDS[kind]
        output.say(f"Found {heading}: {output.first_few(names, _MOST_NAMED)}")
        if with_commands:
            output.say("  ", output.styled(command, bold=True), f"  # {purpose}")


def _offers(corpus: Corpus, found: Sequence[init.Discovery]) -> Iterator[_Offer]:
    store = corpus.store
    by_kind = {each.kind: each.found for each in found}
    if "rule files" in by_kind:
        yield _Offer(
            "Share the rule files with every agent?",
            "give their rules to the agents that do not load them; nothing is copied or uploaded",
            partial(_share, corpus),
        )
    titles = by_kind.get("clients", [])
    names = [name for name in clients.NAMES if clients.named(name).TITLE in titles]
    if not (names or install.installed_agents(store.base)):
        names = [clients.DEFAULT]
    for name in names:
        title = clients.named(name).TITLE
        question = f"Install budmem for {title}?"
        effect = "add the /budmem skill and the hooks to its settings in this repository"
        if name == clients.DEFAULT:
            effect += ", and pre-approve the budmem commands that remove nothing"
        if install.is_installed(store.base, name):
            question = f"Complete the set-up of {title} in this clone?"
            effect = "add what did not come with the clone, such as its local settings"
        yield _Offer(question, effect, partial(_install, InstallScope(store.base), name))
    if init.lacks_git_hook(store):
        yield _Offer(
            "Add the git hook?",
            "check each commit in this clone for damaged memory, secrets and forbidden changes",
            partial(pre_commit_hook.install, store),
        )


def _ask(offer: _Offer) -> bool:
    no = "leave it; the next `budmem init` asks again"
    return asking.confirm(offer.question, yes=offer.effect, no=no, default=True)


def _take(offers: Sequence[_Offer]) -> list[str]:
    """Run the accepted set-up steps, and return a message for each step that succeeded.

    If a step fails, its error is printed and the remaining steps still run.
    """
    done = []
    output.say()
    for offer in offers:
        try:
            done.append(offer.take())
            asking.done(done[-1])
        except (BudmemError, OSError) as error:
            output.notice(f"Error: {error}")
    return done


def _share(corpus: Corpus) -> str:
    shared = share(corpus, dry_run=False)
    rules = output.count(sum(shared.files.values()), "rule")
    said = f"Shared {output.count(len(shared.files), 'rule file')} with {rules}"
    if replaced := sum(fate.action != "kept" for fate in shared.copies):
        said += f", which replace {output.count(replaced, 'imported copy')}"
    return said


def _install(scope: InstallScope, name: str) -> str:
    file_edits.apply(install.plan(scope, install.parts_of(scope, [name])))
    return f"Installed the skill and the hooks for {clients.named(name).TITLE}"


def _advise_on_logs(store: Store, *, team: bool) -> None:
    if team and store.repo is None:
        output.notice("Logs are named by author and branch only in a project's git repository.")
    elif not team and team_logs.is_advisable(store):
        output.notice(
            "If your team merges on a site such as GitHub, run `budmem init --team`. It gives each"
            " author and branch a log of its own, so that pull requests do not conflict."
        )


def _conclude(corpus: Corpus, *, is_guided: bool, has_offers: bool) -> None:
    """Print the closing summary of `init`.

    It warns of anything that keeps the installed hooks from running, reports outdated entries and
    unread conversations, and names the next step.
    """
    store = corpus.store
    installed = install.installed_agents(store.base)
    for name in installed:
        if scope := install.installed_scope(store.base, name):
            warn_of_obstacles(scope, name)
    facts = [_outdated(corpus)] if is_guided else []
    if (unread := history.unread(store)).turns:
        facts.append(f"{unread.number} of your earlier turns with agents wait to be read.")
    step = "type `/budmem init` in your agent, which proposes the first lessons and guards."
    if not unread.turns and overview(corpus).recent:
        step = "work with your agent as usual. After you correct it, type `/budmem flush`."
    if has_offers and not is_guided:
        step = f"run `budmem init --yes` to finish the set-up. Then {step}"
    elif not installed:
        step = f"run `budmem install` for your agent. Then {step}"
    output.say("\n".join(["", *facts, ""]), output.styled("Next: ", bold=True), step)


def _outdated(corpus: Corpus) -> str:
    with output.progress(lambda total: "Comparing the rules with the code", quiet=True) as advance:
        result = verify(corpus, progress=advance)
    if not result.checked:
        return "The memory is empty so far."
    checked = f"{result.checked:,} rules and entries"
    if not result.outdated:
        found = "The check was incomplete" if result.unchecked else "None looks outdated"
        return f"Compared {checked} with the code. {found}."
    files = output.first_few(sorted({file_of(each.entry) for each in result.outdated}), 3)
    return (
        f"The code may have outdated {len(result.outdated):,} of {checked}, in {files}."
        " `budmem verify` says why."
    )
