"""Catch learnings in a prompt as it is sent: save what the user has marked, and offer the rest."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from budmem.agents import logged_warnings
from budmem.agents.events import Event, Reply
from budmem.agents.learning import prompt_authors
from budmem.agents.telling import status_block
from budmem.agents.telling.already_told import Agent
from budmem.entry import AddResult, Candidate, derived_id, is_guarding, shorten
from budmem.errors import BudmemError, StoreError
from budmem.learning import lesson_phrases
from budmem.operations.inbox import as_item, candidate_id, put, unsettled
from budmem.recall.corpus import Corpus
from budmem.secrets.filter import SecretFilter
from budmem.store.local import inbox, sessions, undo_log
from budmem.store.local.inbox import Item
from budmem.writing.drafts import Draft

# The most lessons to take from one prompt. There is a limit because the user has to wait while each
# lesson is compared with the stored entries.
_MOST_FROM_A_PROMPT = 50
_REASONS = {"similar": "similar to an entry", "conflict": "conflicts with an entry"}


def from_prompt(corpus: Corpus, event: Event, words: str, found: Sequence[Candidate]) -> Reply:
    """Save the lessons found in a prompt, or put them in the inbox of proposed entries.

    A lesson in `found` is saved if the user asked for that, as in "remember: use uv". The others
    wait in the inbox until somebody accepts or declines them.

    A hook or a model can also write a prompt, and then nothing is done. If the author is not known
    yet, all the lessons wait in the inbox until the turn ends. `words` is the prompt without pasted
    or injected text.
    """
    author = prompt_authors.of_prompt(corpus.store, event, words)
    if author == "other":
        return Reply()
    taken = sorted(found, key=lambda each: each.action != "save")[:_MOST_FROM_A_PROMPT]
    marked = [each.text for each in taken if each.action == "save"]
    unmarked, reply = taken[len(marked) :], Reply()
    if author == "user":
        reply = _learn(corpus, event, marked, unmarked)
    else:
        # If the inbox cannot be written, carry on. An error here would stop the hook from sending
        # the agent the entries that are relevant to this prompt.
        with suppress(BudmemError):
            reply = _hold_until_stop(corpus, event, marked, unmarked)
    said = [reply.for_user]
    if len(words) > lesson_phrases.MOST_READ:
        said.append(
            f"budmem: This prompt is over {lesson_phrases.MOST_READ:,} characters, so only its"
            " two ends were read."
        )
    if len(found) > len(taken):
        said.append(
            f"budmem: Only {len(taken)} of this prompt's {len(found):,} learnings were taken in."
            " `budmem flush` takes a longer list on standard input."
        )
    return Reply(reply.for_agent, "\n".join(filter(None, said)))


def _learn(
    corpus: Corpus, event: Event, marked: Sequence[str], unmarked: Sequence[Candidate]
) -> Reply:
    results: list[AddResult] = []
    waiting: list[Item] = []
    with (
        logged_warnings.gathered("budmem.secrets", "budmem.store") as problems,
        undo_log.step() as write_id,
    ):
        if marked:
            results = _save(corpus, marked)
            Agent(corpus, event).mark([each.entry for each in results if each.entry])
            waiting = _settle_or_hold(corpus, marked, results)
    saved = list(dict.fromkeys(filter(None, (_describe(each, write_id) for each in results))))
    held = [
        f"budmem did not save {shorten(item.text, 60)!r}: {item.reason}. See `budmem flush`."
        for item in waiting
    ]
    with logged_warnings.gathered():
        if unmarked:
            offered = unsettled(corpus, unmarked, live=True)
            waiting += put(corpus, offered, despite=["saved"])
    uncued = [each.entry.id for each in results if each.entry and not each.entry.when]
    lines = [*status_block.saved(saved, uncued), *status_block.offer(waiting)]
    return Reply(status_block.status(lines), "\n".join([*problems, *saved, *held]))


def _hold_until_stop(
    corpus: Corpus, event: Event, marked: Sequence[str], unmarked: Sequence[Candidate]
) -> Reply:
    """Put a prompt's lessons in the inbox of proposed entries until the prompt's author is known.

    The lessons cannot be saved yet, because some agents submit a hook's text as if it were the
    user's next prompt. The event that ends the turn can show who wrote the prompt, so
    `settle_at_stop` deals with the lessons then.
    """
    secrets, states = SecretFilter(corpus.store), inbox.states(corpus.store)
    to_save: list[Item] = []
    with logged_warnings.gathered("budmem.secrets") as problems:
        for text in marked:
            try:
                to_save.append(as_item(corpus, secrets, Draft(text), inbox.UNCONFIRMED))
            except BudmemError as error:
                problems.append(f"budmem did not save a learning. {error}")
    items = [*unsettled(corpus, unmarked, live=True), *to_save]
    new = [
        replace(item, reason=inbox.UNCONFIRMED)
        for item in items
        if states.get(item.id) != "waiting"
    ]
    before_retry = sessions.turn(corpus.store, event.key).added
    turn = sessions.Turn(
        doubted_prompt=derived_id(event.prompt),
        marked=[item.id for item in to_save],
        added=[*before_retry, *(item.id for item in new)],
    )
    sessions.set_turn(corpus.store, event.key, turn)
    put(corpus, new, despite=["saved", "declined"])
    lines = [
        f"If the user typed it, budmem saves {shorten(item.text, 60)!r} when this turn ends."
        for item in to_save
    ]
    return Reply(status_block.status(status_block.saved(lines, [])), "\n".join(problems))


def settle_at_stop(corpus: Corpus, event: Event, turn: sessions.Turn) -> Reply:
    """At the end of a turn, decide what to do with the lessons found in the turn's prompt.

    The lessons were put in the inbox of proposed entries, because it was unknown whether the user
    or a hook wrote the prompt. If it was the user, save the lessons that the user asked to save. If
    it was a hook, remove the lessons from the inbox. If the author is still unknown, have the agent
    ask the user about them.
    """
    author = prompt_authors.of_ended_turn(turn, event)
    items = [item for item in inbox.waiting(corpus.store) if item.id in (*turn.marked, *turn.added)]
    if author == "user":
        marked = [item.text for item in items if item.id in turn.marked]
        unmarked = [Candidate(item.text, "offer") for item in items if item.id not in turn.marked]
        return _learn(corpus, event, marked, unmarked)
    if author == "unknown":
        return Reply(status_block.status(status_block.offer(items)))
    # A hook wrote the prompt, so take its lessons out of the inbox without storing them. Either
    # outcome, "saved" or "declined", stops a later scan of the transcript from proposing them
    # again. Use "saved", because "declined" would also stop budmem from proposing the same lesson
    # if the user states it later.
    inbox.settle(corpus.store, turn.added, "saved")
    return Reply()


def _save(corpus: Corpus, texts: Sequence[str]) -> list[AddResult]:
    from budmem.writing.intake import admit_all

    try:
        # Hooks open the corpus without reading the rule files. Turn that on here, since a new text
        # must be compared with their rules too.
        return admit_all(replace(corpus, reads_rules=True), [Draft(text) for text in texts])
    except StoreError as error:
        return [AddResult("refused", error=error)] * len(texts)


def _describe(result: AddResult, write_id: str) -> str:
    """Return a message for the user on the result of saving a text.

    Return "" for a text that resembles or contradicts an entry, which goes to the inbox instead.
    """
    entry = result.entry
    if entry is None:
        return f"budmem did not save a learning. {result.error}" if result.error else ""
    text = repr(shorten(entry.text, 60))
    if result.status == "added":
        return f"budmem saved {text} to {entry.path} as {entry.id}. To undo: budmem undo {write_id}"
    if result.restored:
        guards = " Its guards hold again." if is_guarding(entry) else ""
        return f"budmem restored {text}, which was retired, as {entry.id}.{guards}"
    return f"budmem already has {text}, as {entry.id}."


def _settle_or_hold(
    corpus: Corpus, texts: Sequence[str], results: Sequence[AddResult]
) -> list[Item]:
    """Update the inbox of proposed entries after trying to save `texts`, and return its new items.

    A text that was stored is recorded there as saved. So even if the user undoes the save, a later
    scan of the transcript does not propose the text again. A text goes in the inbox if it could not
    be written, or if it needs the user's decision, as when it conflicts with an entry.
    """
    secrets, stored, held = SecretFilter(corpus.store), [], []
    for text, result in zip(texts, results, strict=True):
        if result.entry:
            stored.append(candidate_id(secrets, text))
        elif result.is_open or isinstance(result.error, StoreError):
            reason = _REASONS.get(result.status, "could not be written")
            item = as_item(corpus, secrets, Draft(text), reason)
            held.append(replace(item, action="save"))
    inbox.settle(corpus.store, stored, "saved")
    return put(corpus, held, despite=["saved", "declined"])
