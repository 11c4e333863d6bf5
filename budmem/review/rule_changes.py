"""Findings from a changed rule file: annotations that lost their rules, and drifted copies."""

from budmem.entry import Entry, Tie, file_of_rule, shorten
from budmem.findings import Finding
from budmem.recall import rule_copies
from budmem.recall.corpus import Corpus
from budmem.text.plurals import count
from budmem.writing.lookup import name_of

_WIDTH = 120
_NAMED = 3


def detached(tie: Tie) -> Finding:
    """Report an annotation that lost its rule. The tie is quoted, so hide its secrets first."""
    annotation, rule = tie.annotation, tie.rule
    message = f"The cues and guards of {name_of(annotation)} have stopped:"
    if rule and tie.fate == "reversed":
        message += (
            f" {_quoted(rule)} may now mean something else. If it does not,"
            f" run `budmem review --fix {annotation.id}`."
        )
    else:
        message += f" {file_of_rule(annotation)} no longer has that rule."
        if rule:
            message += f" If it became {_quoted(rule)}, run `budmem review --fix {annotation.id}`."
        else:
            message += (
                f" To give them to another, run `budmem review --fix {annotation.id} --to RULE`."
            )
    message += f" To end them, run `budmem review --retire {annotation.id}`."
    return Finding.on("detached", [annotation], message, target=rule.id if rule else None)


def _quoted(rule: Entry) -> str:
    return f'{rule.path}:{rule.line} ("{shorten(rule.wording, _WIDTH)}")'


def drifted_copies(corpus: Corpus) -> list[Finding]:
    findings = []
    for source, copies in rule_copies.drifted(corpus, rule_copies.imported(corpus)).items():
        is_gone = rule_copies.is_gone(corpus.store, source)
        named = ", ".join(map(name_of, copies[:_NAMED]))
        if len(copies) > _NAMED:
            named += " and more"
        message = f"{source} no longer has the rules of {count(len(copies), 'copy')}: {named}."
        if not is_gone:
            message += " `budmem import --rules` replaces copies by the rules where they stand."
        finding_id = rule_copies.finding_id(source, gone=is_gone)
        message += f" To keep them as the store's own, run `budmem review --dismiss {finding_id}`."
        findings.append(Finding(finding_id, "rule-copies", copies[0].path, copies[0].line, message))
    return findings
