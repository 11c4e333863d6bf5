"""Catch learnings in a prompt as it is sent: save what the user has marked, and offer the rest."""

from collections.abc import Sequence
from dataclasses import replace

from budmem.agents import notices
from budmem.agents.events import Event, Reply
from budmem.agents.learning import authors
from budmem.agents.telling import status_block
from budmem.agents.telling.agent import Agent
from budmem.entry import AddResult, Candidate, Entry, derived_id, is_guarding, shorten
from budmem.errors import BudmemError, StoreError
from budmem.learning import offers
from budmem.recall.corpus import Corpus
from budmem.secrets.filter import SecretFilter
from budmem.store.local import inbox, sessions, undo_log
from budmem.store.local.inbox import Item
from budmem.writing.drafts import Draft

_REASONS = {"similar": "similar to an entry", "conflict": "conflicts with an entry"}
_UNWRITTEN = "could not be written"


def learn(corpus: Corpus, event: Event, found: Sequence[Candidate]) -> Reply:
    saved: list[str] = []
    uncued: list[str] = []
    waiting: list[Item] = []
    with notices.gathered("budmem.secrets", "budmem.store") as problems:
        if marked := [candidate.text for candidate in found if candidate.action == "save"]:
            with undo_log.step() as write_id:
                outcomes = _save(corpus, marked)
            saved = _describe(outcomes, write_id)
            uncued = [entry.id for entry in _entries(outcomes) if not entry.when]
            Agent(corpus, event).mark(_entries(outcomes))
            waiting = _settle_or_hold(corpus, marked, outcomes)
    held = [
        f"budmem did not save {shorten(item.text, 60)!r}: {item.reason}. See `budmem flush`."
        for item in waiting
    ]
    with notices.gathered():
        if unmarked := [candidate for candidate in found if candidate.action == "offer"]:
            waiting += offers.put(
                corpus, offers.unsettled(corpus, unmarked, live=True), despite=["saved"]
            )
    for_agent = status_block.status(
        [*status_block.saved(saved, uncued), *status_block.offer(waiting)]
    )
    return Reply(for_agent, "\n".join([*problems, *saved, *held]))


def hold_until_stop(corpus: Corpus, event: Event, found: Sequence[Candidate]) -> Reply:
    """Put the learnings of a prompt in the inbox, until the turn's end shows who wrote it."""
    secrets, states = SecretFilter(corpus.store), inbox.states(corpus.store)
    marked: list[Item] = []
    with notices.gathered("budmem.secrets") as problems:
        for text in (candidate.text for candidate in found if candidate.action == "save"):
            try:
                marked.append(offers.as_item(corpus, secrets, Draft(text), inbox.UNCONFIRMED))
            except BudmemError as error:
                problems += _describe([error])
    offered = offers.unsettled(
        corpus, [each for each in found if each.action == "offer"], live=True
    )
    offered = [replace(item, reason=inbox.UNCONFIRMED) for item in offered]
    new = [item for item in [*offered, *marked] if states.get(item.id) != "waiting"]
    agent = derived_id(event.agent)
    before_retry = sessions.turn(corpus.store, agent).added
    turn = sessions.Turn(
        doubted_prompt=derived_id(event.prompt),
        marked=[item.id for item in marked],
        added=[*before_retry, *(item.id for item in new)],
    )
    sessions.set_turn(corpus.store, agent, turn)
    offers.put(corpus, new, despite=["saved", "declined"])
    lines = [
        f"If the user typed it, budmem saves {shorten(item.text, 60)!r} when this turn ends."
        for item in marked
    ]
    return Reply(status_block.status(status_block.saved(lines, [])), "\n".join(problems))


def settle_at_stop(corpus: Corpus, event: Event, turn: sessions.Turn) -> Reply:
    """Save, offer or withdraw what `hold_until_stop` put in the inbox."""
    author = authors.of_ended_turn(turn, event)
    items = [item for item in inbox.waiting(corpus.store) if item.id in (*turn.marked, *turn.added)]
    if author == "user":
        # A text is compared with the rule files before it is saved.
        corpus = replace(corpus, reads_rules=bool(turn.marked))
        found = [
            Candidate(item.text, "save" if item.id in turn.marked else "offer") for item in items
        ]
        return learn(corpus, event, found)
    if author == "unknown":
        return Reply(status_block.status(status_block.offer(items)))
    # "saved" keeps a hook's text from coming back from a transcript, and still lets the user say
    # it.
    inbox.settle(corpus.store, turn.added, "saved")
    return Reply()


def _save(corpus: Corpus, texts: Sequence[str]) -> list[AddResult | BudmemError]:
    from budmem.writing.intake import admit

    try:
        return admit(corpus, [Draft(text) for text in texts])
    except StoreError as error:
        return [error] * len(texts)


def _entries(outcomes: Sequence[AddResult | BudmemError]) -> list[Entry]:
    return [
        outcome.entry for outcome in outcomes if isinstance(outcome, AddResult) and outcome.entry
    ]


def _describe(outcomes: Sequence[AddResult | BudmemError], write_id: str = "") -> list[str]:
    lines = []
    for outcome in outcomes:
        if isinstance(outcome, BudmemError):
            lines.append(f"budmem did not save a learning. {outcome}")
        elif (entry := outcome.entry) and outcome.status == "added":
            saved = f"budmem saved {shorten(entry.text, 60)!r} to {entry.path} as {entry.id}."
            lines.append(f"{saved} To undo: budmem undo {write_id}")
        elif entry and outcome.restored:
            guards = " Its guards hold again." if is_guarding(entry) else ""
            lines.append(
                f"budmem restored {shorten(entry.text, 60)!r}, which was retired,"
                f" as {entry.id}.{guards}"
            )
        elif entry:
            lines.append(f"budmem already has {shorten(entry.text, 60)!r}, as {entry.id}.")
    return list(dict.fromkeys(lines))


def _settle_or_hold(
    corpus: Corpus, texts: Sequence[str], outcomes: Sequence[AddResult | BudmemError]
) -> list[Item]:
    """Mark the stored texts as saved, and put the others in the inbox.

    The mark keeps a transcript from bringing a text back after an undo.
    """
    secrets, stored, held = SecretFilter(corpus.store), [], []
    for text, outcome in zip(texts, outcomes, strict=True):
        if isinstance(outcome, AddResult) and outcome.entry:
            stored.append(offers.candidate_id(secrets, text))
        elif isinstance(outcome, AddResult | StoreError):
            reason = _REASONS[outcome.status] if isinstance(outcome, AddResult) else _UNWRITTEN
            held.append(
                replace(offers.as_item(corpus, secrets, Draft(text), reason), action="save")
            )
    inbox.settle(corpus.store, stored, "saved")
    return offers.put(corpus, held, despite=["saved", "declined"])
