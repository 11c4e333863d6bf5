"""The inbox's side of `budmem flush`: list the candidates, ask about them, and take the answers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import click

from budmem.cli import output, questions, terminal
from budmem.cli.outcomes import Outcome
from budmem.curate.capture import offers
from budmem.entry import AddResult, shorten
from budmem.errors import InvalidInputError
from budmem.operations import inbox as answers
from budmem.recall.corpus import Corpus
from budmem.store import Store, location
from budmem.store.local import inbox
from budmem.store.local.inbox import Item

_SHOWN_WIDTH = 600


@contextmanager
def source_for(target: Corpus) -> Iterator[Corpus]:
    """Whose inbox is meant. With --global it is still the project's: only what is accepted goes elsewhere."""
    named = click.get_current_context().obj.store
    root = (named.expanduser() if named else location.find_store(Path.cwd())) if target.store.personal else None
    if root is None or root.resolve() == target.store.root:
        yield target
    else:
        with closing(Corpus(Store(root))) as project:
            yield project


def of_transcript(source: Corpus, path: Path, *, dry_run: bool) -> list[Item]:
    """A transcript's open candidates, which join the inbox unless this is a dry run."""
    from budmem.agents.harvest import batches

    if not path.exists():
        raise InvalidInputError(f"The transcript {path} does not exist.")
    items = offers.unsettled(source, dict.fromkeys(candidate for found, _ in batches(path) for candidate in found))
    held = {item.id: item for item in inbox.waiting(source.store)}
    if not dry_run:
        offers.put(source, [item for item in items if item.id not in held])
    return [held.get(item.id, item) for item in items]


def to_json(items: Sequence[Item]) -> list[dict[str, str]]:
    return [{"id": item.id, "text": item.text, "action": item.action, "reason": item.reason} for item in items]


def show(item: Item) -> None:
    output.say(output.styled(item.id, fg="yellow"), "  ", output.styled(item.reason, dim=True))
    output.say(output.indented(shorten(item.text, _SHOWN_WIDTH)))


def accept(
    source: Corpus, target: Corpus, items: Sequence[Item], answer: Mapping[str, Any], *, dry_run: bool = False
) -> list[Outcome]:
    drafts = [(item, answers.as_draft(item, **answer)) for item in items]
    results = answers.accept(source, target, drafts, dry_run=dry_run)
    retry = f"budmem flush{' --global' * target.store.personal} --accept"
    return [Outcome(item.text, result, f"{retry} {item.id}") for item, result in zip(items, results, strict=True)]


def review(source: Corpus, target: Corpus, items: Sequence[Item]) -> Iterator[Outcome]:
    """Ask about each in turn. An answer takes effect at once, so leaving halfway loses none."""
    for item in items:
        show(item)
        if item.reason == inbox.PREFERENCE and not target.store.personal:
            answer = terminal.choose("Save it for whom?", ("team", "personal", "no", "later"), "later")
        else:
            answer = terminal.choose("Save it?", ("yes", "no", "later"), "later")
        if answer == "no":
            answers.decline(source, [item])
        elif answer == "personal":
            with closing(Corpus(Store(location.personal_root()))) as personal:
                yield from accept_asking(source, personal, item)
        elif answer != "later":
            yield from accept_asking(source, target, item)


def accept_asking(source: Corpus, target: Corpus, item: Item) -> list[Outcome]:
    (outcome,) = accept(source, target, [item], {})
    if not isinstance(outcome.result, AddResult) or outcome.result.entry:
        return [outcome]
    questions.show_question(item.text, outcome.result)
    answer = questions.ask(target.store, outcome.result)
    return accept(source, target, [item], answer) if answer else []
