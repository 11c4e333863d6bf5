"""budmem resolve"""

import click

from budmem.bridges import published_conflicts
from budmem.cli import output, terminal
from budmem.cli.options import json_option, pass_corpus
from budmem.recall.corpus import Corpus
from budmem.store.git.resolve import repair


@click.command("resolve")
@json_option
@pass_corpus
def command(corpus: Corpus, as_json: bool) -> None:
    """Merge by entry the memory files that git left in conflict.

    What merges cleanly is staged. Two different edits of one entry are left between markers, for
    you to settle. A published rule file that is in conflict is published again.

    \b
    Example:
      budmem resolve && git merge --continue
    """
    repairs = repair(corpus.store)
    is_settled = not any(each.message for each in repairs)
    repairs += published_conflicts.repair(corpus, is_memory_settled=is_settled)
    resolved = [each.path for each in repairs if not each.message]
    unresolved = [each for each in repairs if each.message]
    if as_json:
        output.say_json({"resolved": resolved, "unresolved": list(map(vars, unresolved))})
    else:
        for each in repairs:
            output.say(
                f"{each.path}:{each.line}: {each.message}"
                if each.message
                else f"Resolved {each.path}"
            )
        if not repairs:
            output.say("No memory file is in conflict.")
    if unresolved:
        terminal.undecided(f"{output.count(len(unresolved), 'file')} left for you to settle.")
