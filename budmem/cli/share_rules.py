"""budmem import --rules"""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from budmem.cli import asking, import_report, output
from budmem.recall.corpus import Corpus
from budmem.secrets.filter import SecretFilter
from budmem.store import hashlist

if TYPE_CHECKING:
    from budmem.operations.sharing import Offer, Shared

_MOST_NAMED = 10


def run(
    corpus: Corpus, paths: Sequence[Path], *, include_private: bool, dry_run: bool, as_json: bool
) -> None:
    from budmem.operations.sharing import share

    shared = share(
        corpus,
        [path.expanduser() for path in paths],
        include_private=include_private,
        dry_run=dry_run,
    )
    secrets = SecretFilter(corpus.store)
    shared = shared._replace(
        copies=[fate._replace(copy=secrets.hide_in(fate.copy)) for fate in shared.copies]
    )
    if as_json:
        output.say_json({"written": not dry_run, **import_report.as_json([]), **_as_json(shared)})
        return
    _report_files(shared, dry_run=dry_run)
    _report_copies(shared, dry_run=dry_run)
    if shared.linked and asking.can_ask() and not (dry_run or paths):
        if chosen := _ask_for_linked(shared):
            more = share(corpus, [corpus.store.base / path for path in chosen], dry_run=False)
            output.say(f"Shared {', '.join(more.new)}.")
    elif shared.linked:
        _offer_linked(corpus, shared)


def _as_json(shared: "Shared") -> dict[str, Any]:
    return {
        "shared": [{"path": path, "rules": rules} for path, rules in shared.files.items()],
        "linked": [offer._asdict() for offer in shared.linked],
        "copies": [
            {"id": copy.id, "action": action, "reason": reason}
            for copy, action, reason in shared.copies
        ],
    }


def _report_files(shared: "Shared", *, dry_run: bool) -> None:
    if not shared.files:
        output.notice("Warning: This repository has no rule file, such as AGENTS.md or CLAUDE.md.")
        return
    amount = (
        f"{output.count(len(shared.files), 'rule file')} with "
        f"{output.count(sum(shared.files.values()), 'rule')}"
    )
    if not shared.new:
        output.say(f"Already shared: {amount}.")
        return
    output.say(f"{'Would share' if dry_run else 'Shared'} {amount}. Nothing is copied.")
    _list([f"{path}: {output.count(rules, 'rule')}" for path, rules in shared.files.items()])
    if not dry_run:
        output.say(
            f"Commit {hashlist.SHARED_RULES}. "
            "An agent that does not load one of these files gets it from the hooks."
        )


def _report_copies(shared: "Shared", *, dry_run: bool) -> None:
    if removed := sum(fate.action == "removed" for fate in shared.copies):
        output.say(
            f"{'Would remove' if dry_run else 'Removed'} {output.count(removed, 'copy')} that "
            "nobody had changed."
        )
    if shared.annotated:
        verb = "would get" if dry_run else "got"
        output.say(
            f"{output.count(shared.annotated, 'rule')} {verb} the cues, "
            "guards and confirmations of a copy."
        )
    headings = {
        "retired": "These copies are retired. `budmem restore ID` brings one back:",
        "kept": "These copies stay. `budmem forget ID` removes one:",
    }
    for action, heading in headings.items():
        fates = [fate for fate in shared.copies if fate.action == action]
        if fates:
            output.say(heading.replace(" are ", " would be ") if dry_run else heading)
            _list([f"{copy.id}  {copy.label} ({reason})" for copy, _, reason in fates])


def _offer_linked(corpus: Corpus, shared: "Shared") -> None:
    output.say("The rule files link to these, which no agent loads:")
    _list([f"{offer.path}: {_share_of_rules(offer)}" for offer in shared.linked])
    example = os.path.relpath(corpus.store.base / shared.linked[0].path)
    output.say(
        f"To share those that hold rules, name them: budmem import --rules {shlex.quote(example)}"
    )


def _ask_for_linked(shared: "Shared") -> list[str]:
    def ask(offer: "Offer") -> str:
        question = f"Share {offer.path} ({_share_of_rules(offer)})?"
        is_wanted = asking.confirm(question, yes="give its rules to agents", no="leave it out")
        return offer.path if is_wanted else ""

    output.say("The rule files link to other markdown files, which no agent loads.")
    return list(filter(None, asking.walk(shared.linked, ask)))


def _share_of_rules(offer: "Offer") -> str:
    return f"{offer.rules:,} of {output.count(offer.texts, 'item')} read as rules"


def _list(lines: Sequence[str]) -> None:
    for line in lines[:_MOST_NAMED]:
        output.say(f"  {line}")
    if len(lines) > _MOST_NAMED:
        output.say(f"  and {len(lines) - _MOST_NAMED:,} more, which --json lists")
