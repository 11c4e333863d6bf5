"""budmem audit"""

import click

from budmem.agents.checking import audit_parts
from budmem.cli import output
from budmem.cli.options import instructions_option, json_option, pass_corpus
from budmem.entry import to_json
from budmem.operations.audit import audit
from budmem.recall.corpus import Corpus


@click.command("audit")
@click.option("--base", metavar="REF", help="Audit all that has changed since the branch left REF.")
@click.option("--staged", is_flag=True, help="Audit what is staged for the next commit.")
@click.option(
    "--part",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Print this part. JSON has them all.",
)
@instructions_option("audit")
@json_option
@pass_corpus
def command(corpus: Corpus, base: str | None, staged: bool, part: int, as_json: bool) -> None:
    """Print the rules that a change raises, and all in its scope.

    They are for somebody to read the diff against. The change is the uncommitted one, with
    untracked files. The rules come from the store and the rule files, each whole, and in parts if
    they are many. It exits 0 whatever is raised.

    \b
    Examples:
      budmem audit
      budmem audit --base origin/main --part 2
    """
    if staged and base is not None:
        raise click.UsageError("Give only one of --base and --staged.")
    found = audit(corpus, base=base, staged=staged)
    if as_json:
        raised, rules = [rule.as_json() for rule in found.raised], list(map(to_json, found.rules))
        output.say_json(
            {"raised": raised, "rules": rules, "paths": found.paths, "unchecked": found.left_out}
        )
    else:
        text = audit_parts.spell(found, part, "Run this again with --part {}.")
        output.say(output.without_workflow_commands(text))
