"""Which category the wording of a text suggests, before anything is learnt from a store."""

import re

from budmem.curate.conflicts.clauses import statements
from budmem.entry import CATEGORIES

_READ = 600  # characters; a learning shows its kind in its opening
ORDERS = frozenset(
    """
    add always apply ask assert avoid batch build bump cache call catch check choose clear close commit compare compile
    configure convert copy create declare define delete deploy disable do document don't drop emit enable ensure escape
    export fetch filter fix follow format generate give guard handle hash import include indent inject install keep
    leave let limit load lock log make manage mark measure merge mock move name never open parse pass pin poll prefer
    protect push put raise read rebase record register reject release remove rename render replace reset restart retry
    return reuse review run sanitise sanitize save send serialize set share sign skip sort split start stop store stream
    stub tag take test throw treat try turn update use validate verify wait wrap write
    """.split()  # noqa: SIM905
)
_FAILURE = (
    r"\b(?:break|broke|bug|corrupt|crash|deadlock|error|exception|exhaust|fail|flak|freez|froze|hang|hung|incident|kill"
    r"|leak|lose|lost|miss|outage|overflow|panic|race|silent|stale|stuck|timed? ?out|twice|wrong)\w{0,4}\b"
)
_PAST = (
    r"\b(?:was|were|had|did|didn't|got|gave|took|broke|froze|lost|ran|made|cost|used to)\b"
    r"|(?<!\bis )(?<!\bare )(?<!\bbe )(?<!\band )\b\w{2,20}[^e\W]ed (?:the|a|an|our|us|every|all|it|two|twice|once)\b"
)
_RULE = r"\b(?:always|must|should|needs?|requires?|required|mandatory)\b|^(?:no|never|every|all)\b"
_FORM = (
    r"\b(?:conventions?|named?|naming|names|(?:pre|suf)fix\w*|format\w*|style|lint\w*|indent\w*|pinned|follows?"
    r"|(?:snake|camel|kebab|pascal|lower|upper)[ _-]?case)\b"
)
_SYSTEM = (
    r"\b(?:architecture|database|queues?|brokers?|clusters?|replicas?|source of truth|decided"
    r"|stored|served|hosted|deployed|published|backed|talks? to|runs? on|built on)\b"
)
# Category, weight and pattern, where 1 is a hint and 3 decides. These look at the first sentence.
_POINT_CUES = (
    ("preference", 3, r"\b(?:prefer\w*|favou?r\w*|(?:i|we) (?:like|love|dislike|hate|want)|'d rather|better than)\b"),
    ("preference", 1, r"^(?:we )?(?:use|write|choose)\b"),
    ("preference", 1, r"\b(?:rather than|instead of)\b|, not\b"),
    ("correction", 3, r"^(?:no\b(?! )|actually\b|correction\b|wrong\b)|\b(?:turn(?:s|ed) out|mistake|gotcha|beware)"),
    ("correction", 2, r"^(?:don't|do not|never|avoid|stop)\b"),
    ("correction", 1, r"\b(?:isn't|aren't|doesn't|won't|can't|silently)\b|, not\b"),
    ("convention", 1, _RULE),
    ("convention", 1.5, _FORM),
    ("architecture", 1, _SYSTEM),
    ("pattern", 1, r"\b(?:pattern|wrap\w*|helper|decorator|fixture|middleware|so|then|first)\b|^(?:to|when) |\w\("),
)
# These look at all of the opening: a correction tells what went wrong.
_STORY_CUES = (("correction", 1, _FAILURE), ("correction", 1.5, _PAST))
# What is left when no cue is there: an order is a convention, and a statement describes the architecture.
_ORDER_BASE = {"convention": 1.0, "pattern": 0.75}
_STATEMENT_BASE = {"convention": 0.75, "architecture": 1.25}


def cue_scores(text: str) -> dict[str, float]:
    """How strongly the wording points to each category."""
    opening = text[:_READ].replace("’", "'").lower()
    point = next(iter(statements(opening)), "")
    scores = dict.fromkeys(CATEGORIES, 0.0) | (_ORDER_BASE if _gives_order(point) else _STATEMENT_BASE)
    for cues, part in ((_POINT_CUES, point), (_STORY_CUES, opening)):
        for category, weight, cue in cues:
            scores[category] += weight * bool(re.search(cue, part))
    return scores


def _gives_order(sentence: str) -> bool:
    """Whether a sentence is in the imperative, perhaps after a phrase such as "In tests,"."""
    return any(part.strip().partition(" ")[0] in ORDERS for part in sentence.split(",")[:2])
