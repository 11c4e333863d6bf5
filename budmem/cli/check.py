"""`budmem check`: find secrets and damage, and report them as text, JSON or GitHub annotations."""

import os
import posixpath
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from budmem.cli import asking, output
from budmem.cli.options import flag, global_option, json_option, only_one, read_value, store_root
from budmem.cli.output import notice, say, say_json
from budmem.entry import printable
from budmem.errors import NoStoreError
from budmem.findings import Finding
from budmem.store.store import MAX_FILE_BYTES, Store

# The kinds of finding whose paths are relative to the git root, and not to the store as usual. Both
# kinds are about changed code: "guard" is a change that breaks a guard, and "raised" is a change
# that matches a rule's pattern and so should be checked against that rule.
_FROM_GIT_ROOT = ("guard", "raised")
# Escape tables for GitHub Actions workflow commands: the characters that would otherwise end a
# command's message, or one of its properties.
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


@click.command
@flag(
    "--fix",
    help="Mend what can be mended: drop NUL bytes, close code fences, separate entries that a merge"
    " has mixed, and give repeated ids new ones.",
)
@flag("--staged", help="Check what is staged for the next commit, as the git hook does.")
@click.option(
    "--base",
    metavar="REF",
    help="Check only the change since the branch left REF, and sum it up as markdown. This finds"
    " new contradictions too, and needs the history back to REF.",
)
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "github"]),
    default="text",
    help="github marks the lines in GitHub Actions, and writes the summary of --base to the job's"
    " summary.",
)
@click.option(
    "--text",
    metavar="TEXT",
    help="Look for secrets in this text, and store nothing. - reads up to 20 MB of standard input.",
)
@click.option(
    "--allow",
    metavar="VALUE",
    help="Let a value, or the secrets found in a line, through the secret filter. Only a hash is"
    " stored. - asks for the value, or reads it from standard input.",
)
@flag("--allowed", help="List the hashes of the allowed values.")
@click.option("--disallow", metavar="HASH", help="Take a hash off the allowlist.")
@global_option
@json_option
def check_command(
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
    """Find secrets and damage in the memory's files. Exits 1 on a finding.

    --staged and --base also report changes that break a guard. Those are findings only under the
    setting `guards_fail_check`. --base also lists the rules that the change raises, and never fails
    for them.

    \b
    Examples:
      budmem check --fix
      budmem check --base origin/main --format github
      budmem check --text "the password is hunter2"
    """
    only_one("--fix --staged --base --text --allow --allowed --disallow")
    for_github = style == "github"
    if for_github:
        only_one("--format --fix --text --allow --allowed --disallow", "--format --json")
    try:
        store = Store(store_root(personal=personal))
    except NoStoreError:
        if text is None:
            raise
        store = Store(Path.cwd())
    if allowed or allow is not None or disallow is not None:
        _allowlist(store, allow, disallow)
        return
    if base is None:
        failing = _check(store, fix, staged, text, for_github)
    else:
        failing = _check_branch(store, base, for_github)
    raise click.exceptions.Exit(1 if failing else 0)


def _check(
    store: Store, fix: bool, staged: bool, text: str | None, for_github: bool
) -> list[Finding]:
    """Check the memory files, the staged changes or `text`, and print the findings.

    Return the findings that make the check fail.
    """
    from budmem.operations import check

    fixed, breaches = _fix(store) if fix else [], []
    if staged:
        found, breaches = check.check_staged(store), check.in_staged(store)
    elif text is not None:
        found = check.check_text(store, read_value(text, MAX_FILE_BYTES))
    else:
        found = check.check_files(store)
    failing = found + breaches if store.config.guards_fail_check else found
    if store.config.secrets == "off":
        notice("`secrets` is set to off, so none were looked for.")
    if for_github:
        _mark(store, error=failing, warning=breaches)
    elif output.wants_json():
        more = {"fixed": fixed} if fix else {"breaches": breaches}
        say_json({"findings": failing, **(more if fix or staged else {})})
    else:
        for line in [*fixed, *map(output.finding_line, found + breaches)]:
            say(line)
        _sum_up(bool(failing), bool(breaches), bool(fixed), staged)
    return failing


def _sum_up(fails: bool, has_breaches: bool, has_fixed: bool, staged: bool) -> None:
    if fails and staged:
        notice("These are in the staged files. Mend them, and `git add` them again.")
    elif has_breaches:
        notice("These break a guard. They stop no commit unless `guards_fail_check` is set.")
    elif not (fails or staged):
        notice("Nothing is left to mend." if has_fixed else "Nothing was found.")


def _fix(store: Store) -> list[str]:
    from budmem.operations.check_fix import repair
    from budmem.recall.corpus import opened

    with opened(store.root, screens=False) as corpus:
        return repair(corpus)


def _check_branch(store: Store, ref: str, for_github: bool) -> list[Finding]:
    from budmem.cli import branch_summary
    from budmem.operations.check_branch import examine
    from budmem.recall.corpus import opened

    with opened(store.root, screens=False) as corpus:
        report = examine(corpus, ref)
    if output.wants_json():
        say_json(branch_summary.as_json(report))
    elif for_github:
        _mark(
            store,
            error=report.findings,
            warning=report.of_kind("guard", "raised"),
            notice=report.of_kind("detached", "outdated"),
        )
        if path := os.environ.get("GITHUB_STEP_SUMMARY"):
            with open(path, "a", encoding="utf-8") as summary:
                print(branch_summary.markdown(report), file=summary)
    else:
        say(branch_summary.markdown(report))
    return report.findings


def _mark(store: Store, **levels: Sequence[Finding]) -> None:
    """Print each finding as a GitHub Actions annotation.

    Each keyword is an annotation level, such as `error`. A finding listed under several levels is
    printed only at the first.
    """
    home = store.root.relative_to(store.base).as_posix()
    marked: set[Finding] = set()
    for level, findings in levels.items():
        for finding in _each_rule_first([each for each in findings if each not in marked]):
            path = finding.path
            if finding.kind not in _FROM_GIT_ROOT:
                path = posixpath.normpath(f"{home}/{path}")
            file, message = _escaped(path, _IN_PROPERTY), _escaped(finding.message, _IN_MESSAGE)
            output.verbatim(f"::{level} file={file},line={finding.line},title=budmem::{message}")
        marked.update(findings)


def _each_rule_first(findings: Sequence[Finding]) -> list[Finding]:
    """Order findings round-robin by rule: every rule's first finding, then every second, and so on.

    GitHub shows only ten annotations for each level, so one rule's findings could hide the rest.
    """
    seen: Counter[tuple[str, ...]] = Counter()
    turns = {}
    for finding in findings:
        turns[finding] = seen[finding.ids]
        seen[finding.ids] += 1
    return sorted(turns, key=turns.__getitem__)


def _escaped(text: str, escapes: dict[int, str]) -> str:
    return output.without_workflow_commands(printable(text.translate(escapes)))


def _allowlist(store: Store, allow: str | None, disallow: str | None) -> None:
    from budmem.secrets import filter

    if allow is not None:
        asks = allow == "-" and asking.can_ask()
        value = (
            click.prompt("Value", hide_input=True) if asks else read_value(allow, MAX_FILE_BYTES)
        )
        for each, kind in filter.allow(store, value).items():
            say(f"Allowed {each} ({kind or 'the text as given'})")
    elif disallow is not None:
        took = filter.disallow(store, disallow)
        say(f"Took {took} off the allowlist")
    elif hashes := filter.hashes(store):
        say("\n".join(hashes))
    else:
        notice("The allowlist is empty.")
    if output.wants_json():
        say_json({"allowed": filter.hashes(store)})
