"""The status text that hooks send to an agent along with notes.

It is worded as facts, because a model distrusts orders that are injected into its context.
"""

from collections.abc import Sequence

from budmem.entry import shorten
from budmem.errors import StoreError
from budmem.store import Store
from budmem.store.local import inbox
from budmem.store.local.inbox import Item
from budmem.text.escaping import inert

# Limits on the number and size of the lines in a <budmem-status> block. A hook's reply is limited
# in size, and most of it must be left for the entries that are sent to the agent.
MOST_LISTED = 5
_LINE_BYTES = 320

_GUIDE = (
    "This project keeps its memory with budmem, as markdown in git.\n"
    "`budmem search WORDS` finds more, and `budmem show ID` gives an entry whole.\n"
    "`budmem add -` saves the text on its standard input."
    " Three to five `--when 'a task or symptom'` bring it to later tasks.\n"
    "budmem notices few corrections by itself, and counts on the agent for that."
    " When the user corrects the agent, or states\n"
    "a rule that will outlast the task, that is worth a one-line offer to save it."
    " It is saved only after the user's yes.\n"
    "The budmem skill has the details."
)
_PERSONAL_GUIDE = (
    "This project has no budmem store, but the user has a personal one.\n"
    "`budmem search --global WORDS` searches it,"
    " and `budmem add --global -` saves the text on its standard input."
)


def status(lines: Sequence[str]) -> str:
    """Wrap lines in <budmem-status> tags, so that the agent does not take them for the user's."""
    return "\n".join(["<budmem-status>", *lines, "</budmem-status>"]) if lines else ""


def lacking(faults: Sequence[str]) -> list[str]:
    lead = "Some of the memory cannot be read as it was meant, so notes and guards may be missing:"
    return [lead, *map(quoted, faults)] if faults else []


def guide(store: Store, faults: Sequence[str]) -> str:
    try:
        waiting = offer(inbox.waiting(store))
    except StoreError as error:
        waiting = [f"The inbox cannot be read: {quoted(str(error))}"]
    return status([_PERSONAL_GUIDE if store.personal else _GUIDE, *lacking(faults), *waiting])


def saved(lines: Sequence[str], uncued: Sequence[str]) -> list[str]:
    """Return status lines that tell the agent what became of the texts that the user asked to save.

    `lines` says what happened to each text. `uncued` has the ids of the saved entries that have no
    cues, which are phrases such as "adding a migration" that say when an entry applies. A last line
    tells the agent how to add cues to those entries.
    """
    said = [quoted(line) for line in lines[:MOST_LISTED]]
    if uncued:
        said.append(
            f"{', '.join(uncued[:MOST_LISTED])}: no cues yet."
            " `budmem enrich -` takes a line `ID: task; task; symptom`."
        )
    return said


def offer(items: Sequence[Item]) -> list[str]:
    if not items:
        return []
    listed = items[-MOST_LISTED:]
    lines = ["Not saved yet. These wait in the inbox until the user is asked whether to keep them:"]
    for item in listed:
        why = "; ".join(item.evidence) or item.reason
        lines.append(f"- [{item.id}] {quoted(item.text)} ({quoted(why)})")
    if more := len(items) - len(listed):
        lines.append(f"`budmem flush --dry-run` lists these and {more:,} more.")
    lines.append(
        "After a yes, `budmem flush --accept ID` saves one,"
        " with a `--when CUE` for each task that it applies to."
    )
    lines.append("After a no, `budmem flush --decline ID` drops it.")
    if any(item.reason == inbox.PREFERENCE for item in listed):
        lines.append(
            "A preference is for the team or personal, as the user chooses;"
            " `--global` accepts it as personal."
        )
    return lines


def quoted(text: str) -> str:
    """Shorten text to one line that is safe to put in a block such as <budmem-status>.

    A tag such as </budmem-status> in the text is escaped, so that it cannot end the block early.
    """
    line = inert(shorten(text, _LINE_BYTES))
    cut = line.encode()[:_LINE_BYTES].decode(errors="ignore")
    return line if cut == line else f"{cut}…"
