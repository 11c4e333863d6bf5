"""budmem check"""

from contextlib import closing
from pathlib import Path

import click

from budmem.cli import findings, github, output, terminal
from budmem.cli.options import global_option, json_option, store_root
from budmem.errors import NoStoreError
from budmem.findings import Finding
from budmem.store.store import MAX_FILE_BYTES, Store


@click.command("check")
@click.option(
    "--fix",
    is_flag=True,
    help="Drop NUL bytes, close fences, separate mixed entries, renew repeated ids.",
)
@click.option("--staged", is_flag=True, help="Check what is staged for the next commit.")
@click.option(
    "--base", metavar="REF", help="Summarise the change since REF as markdown, and check only that."
)
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "github"]),
    default="text",
    help="github marks the lines in GitHub Actions, and writes the summary of --base to the job's.",
)
@click.option(
    "--text", metavar="TEXT", help="Look for secrets in this text; - reads standard input."
)
@click.option(
    "--allow",
    metavar="VALUE",
    help="Let a value, or what is found in a line, through the filter; or -.",
)
@click.option("--allowed", is_flag=True, help="List the hashes of the allowed values.")
@click.option("--disallow", metavar="HASH", help="Take a hash off the allowlist.")
@global_option
@json_option
def command(
    fix: bool,
    staged: bool,
    base: str | None,
    style: str,
    text: str | None,
    allow: str | None,
    allowed: bool,
    disallow: str | None,
    personal: bool,
    as_json: bool,
) -> None:
    """Find secrets and damage in the files. Exits 1 on a finding.

    --staged and --base also report changes that break a guard. Those are findings only under
    `guards_fail_check`. --base also lists the rules that the change raises, and never fails for
    them.

    \b
    Examples:
      budmem check --fix
      budmem check --base origin/main --format github
      budmem check --text "the password is hunter2"
    """
    values_given = sum(value is not None for value in (base, text, allow, disallow))
    if sum([fix, staged, allowed, values_given]) > 1:
        raise click.UsageError(
            "Give only one of --fix, --staged, --base, --text, --allow, --allowed and --disallow."
        )
    is_allowlist = allowed or allow is not None or disallow is not None
    if style == "github" and (as_json or fix or is_allowlist or text is not None):
        raise click.UsageError("--format github goes with --base, with --staged, or alone.")
    store = _store(personal, needed=text is None)
    if is_allowlist:
        _allowlist(store, allow, disallow, as_json)
        return
    style = "json" if as_json else style
    found = _check(store, fix, staged, text, style) if base is None else _base(store, base, style)
    if found:
        raise click.exceptions.Exit(1)


def _store(personal: bool, *, needed: bool) -> Store:
    try:
        return Store(store_root(personal=personal))
    except NoStoreError:
        if needed:
            raise
        return Store(Path.cwd())


def _given(value: str) -> str:
    return terminal.read_stdin(MAX_FILE_BYTES, "20 MB") if value == "-" else value


def _check(store: Store, fix: bool, staged: bool, text: str | None, style: str) -> list[Finding]:
    from budmem.operations import check

    fixed = _fix(store) if fix else []
    if text is not None:
        found = check.check_text(store, _given(text))
    else:
        found = check.check_staged(store) if staged else check.check_files(store)
    breaches = _staged_breaches(store) if staged else []
    reported = [*found, *breaches]
    found = reported if store.config.guards_fail_check else found
    if store.config.secrets == "off":
        output.notice("`secrets` is set to off, so none were looked for.")
    if style == "github":
        github.mark(store, errors=found, warnings=breaches)
        return found
    if style == "json":
        reply: dict[str, object] = {"findings": findings.as_json(found)}
        if fix:
            reply["fixed"] = fixed
        elif staged:
            reply["breaches"] = findings.as_json(breaches)
        output.say_json(reply)
        return found
    _show(fixed, reported, found, staged)
    return found


def _show(fixed: list[str], reported: list[Finding], found: list[Finding], staged: bool) -> None:
    """Print the findings. `found` has those that fail the check, and `reported` has all."""
    for line in fixed:
        output.say(line)
    findings.show(reported)
    if found and staged:
        output.notice("These are in the staged files. Mend them, and `git add` them again.")
    elif staged and reported:
        output.notice("These break a guard. They stop no commit unless `guards_fail_check` is set.")
    elif not (found or staged):
        output.notice("Nothing is left to mend." if fixed else "Nothing was found.")


def _staged_breaches(store: Store) -> list[Finding]:
    from budmem.operations.check_guards import in_staged

    return in_staged(store)


def _fix(store: Store) -> list[str]:
    from budmem.operations.fix import repair
    from budmem.recall.corpus import Corpus

    with closing(Corpus(store)) as corpus:
        return repair(corpus)


def _base(store: Store, ref: str, style: str) -> list[Finding]:
    from budmem.cli import branch_summary
    from budmem.operations.check_branch import examine
    from budmem.recall.corpus import Corpus

    with closing(Corpus(store)) as corpus:
        report = examine(corpus, ref)
    if style == "json":
        output.say_json(branch_summary.as_json(report))
    elif style == "github":
        notices = report.of_kind("detached", "outdated")
        github.mark(
            store,
            errors=report.findings,
            warnings=report.of_kind("guard", "raised"),
            notices=notices,
        )
        github.summarise(branch_summary.markdown(report))
    else:
        output.say(branch_summary.markdown(report))
    return report.findings


def _allowlist(store: Store, allow: str | None, disallow: str | None, as_json: bool) -> None:
    from budmem.secrets import allowlist

    if allow is not None:
        asks = allow == "-" and terminal.can_ask()
        added = allowlist.allow(
            store, click.prompt("Value", hide_input=True) if asks else _given(allow)
        )
        lines = [
            f"Allowed {each} ({type_ or 'the text as given'})" for each, type_ in added.items()
        ]
    elif disallow is not None:
        lines = [f"Took {allowlist.disallow(store, disallow)} off the allowlist"]
    else:
        lines = allowlist.hashes(store)
    if as_json:
        output.say_json({"allowed": allowlist.hashes(store)})
    elif lines:
        output.say("\n".join(lines))
    else:
        output.notice("The allowlist is empty.")
