"""English wording that marks a sentence as a correction, a preference or a standing rule.

The agent is told to notice these itself, so only wording that is seldom an order for the task at hand is here.
Measure any change on messages that it was not written for: see docs/benchmarks.md.

Every function takes one sentence in lower case, with quoted words blanked out.
"""

import re

_LEAD = re.compile(
    r"(?:[-*•_(\s]|\d{1,3}[.)] |(?:ok(?:ay)?|oh|ah|hey|hmm+|ugh|also|and|but|so|just|please|pls|btw|again|yes|yeah|well"
    r"|no+(?! (?:more|[a-z]+ [a-z]+s (?:in|on) ))|nope|nah|wait|actually|seriously|honestly|personally|then"
    r"|claude)\b[,!]?)*+"
)
_CLAUSE_BREAK = re.compile(r"[,;:—–(]| -+ | (?:but|and|so) ")

_QUESTION = re.compile(
    r"(?:what|why|how|where|which|who)(?:'s)?\b(?! (?:we|i|you) )|(?:is|are|does|did|was|were|should|shall|has) "
    r"|(?:do|can|could|would|will|have|when do|when did) (?:you|we|i)\b|any idea"
)
_POLITE_RULE = re.compile(r"(?:can|could|would|will) you (?:please )?(?:always|never|stop \w+ing|remember that we)\b")
_ONE_OFF = re.compile(
    r"\b(?:for now|for the moment|right now|this once|this time|today|tonight|tomorrow|yesterday|yet|temporarily"
    r"|(?:for|in|on) (?:this|that) (?!repo|project|codebase|team|service|package|monorepo|org|company|app|kind|sort)\w+"
    r"|(?:this|that|the other|the \w+) one|line \d+|until (?:i|we|you)|while (?:i|you're)|i meant|my bad|my mistake)\b"
)
_LASTING = re.compile(
    r"\b(?:from (?:now|here) on|(?:going|moving) forwards?|in (?:the )?future,|in future\b|for (?:the future|next time)"
    r"|henceforth|as a (?:general )?rule|rule of thumb|future reference"
    r"|future (?:sessions|work|changes|prs)|(?:^|, )always\W*$|(?:ask|check with) (?:me )?(?:first )?before \w+ing"
    r"|(?:whenever|(?:every|any|each) ?time) you|(?:never|don't|do not)\b[^,;]{1,80} ever again|(?:don't|do not) ever"
    r"|(?:i|we)(?:'ve| have)? (?:already )?told you|keep (?:having to )?(?:tell|remind)|how many times do i"
    r"|for the (?:last|\w+th|second|third) time|under no circumstances"
    r"|(?:our|the|team|house|project) (?:\w+ )?(?:convention|policy|rule|standard|style|practice|preference)"
    r"(?: here| \w+ \w+ \w+)? is(?! (?:fail|broken|not|wrong|miss|\w+ing\b))|by convention"
    r"|in the future (?:please|use|don't))"
)
_ALWAYS = re.compile(
    r"(?:you (?:should |must |can )?)?(?:always"
    r"|never)(?: ever)? (?!(?:mind|seen|been|had|heard|thought|knew|got|saw|did"
    r"|was|the|a|an|on|at|in|when|\w{2,}[^e]ed|used|\w+[^su\W]s)\b)[\w`]"
)
_PROHIBITION = re.compile(
    r"(?:don'?t|do not|you (?:shouldn't|should not|must not|mustn't|can't just)) (?!(?:worry|bother|know|think|care|see"
    r"|mind|need|have|get|understand|remember|forget|panic|stop|apologi[sz]e|wait|start)\b)"
    r"(?!\w+(?: (?:it|that|this|these|those|them|anything|any of|the other|the rest)\b|\W*$))\w"
    r"|(?:stop|quit) \w+ing (?!(?:it|that|this|on)\b)|avoid (?!(?:it|that|this|touching)\b)|no more (?!\w+ needed)"
    r"|you keep \w+ing|(?:prefer|favou?r|default to|stick (?:to|with)) (?!(?:it|that|this|the)\b)"
    r"|only (?:ever|use) |use only |no [a-z]+ [a-z]+s (?:in|on) (?!th)"
)
_HABIT = re.compile(
    r"\b(?:we|our team|the team) (?:(?:always|never|only|usually|generally|normally|typically|no longer|don'?t|do not) "
    r"(?!(?:need|have|know|see|get|got|had|did|seem|want (?:it|this|that)|saw|\w{2,}[^e]ed)\b)\w"
    r"|(?:prefer|avoid|like to|tend to|try to)s? "
    r"|(?:have )?(?:decided|agreed|standardi[sz]ed|settled|switched|moved|migrated) (?:to|on|that|from|off|away)"
    r"|(?:stopped using|dropped|deprecated|banned) )"
    r"|\bwe're (?:a \w+ shop|standardi[sz]ing)"
    r"|\bi (?:(?:really|much|strongly|generally|usually|always|personally) )?"
    r"prefer(?! the (?:first|second|last|other|former|latter))\b"
    r"|\bi (?:really )?(?:like|love|hate|dislike|don'?t like|can't stand|(?:always|never|don't ever) (?:want|use)) "
    r"(?!(?:it|that|this|the|your|what|how|where|option)\b)|\bi(?: want|'d like| expect) (?:all|every|you to always) "
    r"|\bnot a fan of (?!th)|\bmy preference is"
)
_OWN_TASTE = re.compile(
    r"\bi(?:['’]d| would)? (?:\w+ly |much |always |never |do |don['’]?t |do not )*"
    r"(?:like|love|prefer|rather|hate|dislike|can['’]t stand|tend to)\b(?! you to)"
    r"|\bi (?:always|never|usually|don['’]?t ever) (?:want|use)\b|\bpersonally\b|\bmy (?:\w+ )?preference\b"
    r"|\bnot a fan of\b"
)
_NOT_MAIN_CLAUSE = re.compile(
    r"\b(?:where|why|how|what|if|whether|when|before|after|until|that|do|can|should|could|places?) $"
)
_SCOPED = re.compile(
    r"(?:in|for|on|across) (?:this|our) (?:repo|repository|project|codebase|team|monorepo)\b|around here"
    r"|(?:this|our) (?:repo|repository|project|codebase|team) (?:uses|follows|requires|targets|only|doesn't use)\b"
    r"|(?:for|in) (?!th|now)\S+(?: \S+)?,? use (?!th|it\b)"
    r"|(?:when(?:ever)?|before|after) (?:you )?(?:writ|add|creat|commit|push|open|chang|touch|edit|merg|nam)\w*+"
    r"(?! (?:it|this|that|the)\b)"
)
_BAN = re.compile(
    r"\b(?:is|are) (?:not allowed|forbidden|banned|off[- ]limits|mandatory|a no-go|the source of truth)\b"
    r"|(?:is|are) only (?:allowed|acceptable|for|ok)\b"
    r"|^(?!i |there|.*\b(?:fail|br[eo]a?k|error|bug|slow|miss)).* (?:in|across) (?:this|our) (?:repo|project"
    r"|codebase)\W*$"
    r"|\bmust(?: not|n't)\b|\bmake sure (?:to |you )?(?:always|never)\b"
)
_CORRECTION = re.compile(
    r"(?:no+|nope|nah|wrong|incorrect|not quite|not like that)\s?(?:[,.!:;—–-]|$)|actually\b|it's actually\b"
    r"|(?:that|this)(?:'s| is) (?:wrong|incorrect|not (?:right|correct|how|where|the way)|the wrong)|wrong \w+[,.:]"
)
_REMEDY = re.compile(r"\b(?:belongs?|lives?|owns?)\b|, not \w|\bwe (?!need|can|should|could|are done)\w")
_ORDER = re.compile(
    r"(?:now|next|go|let's|let me|carry on|continue|fix|add|run|rename|change|update|make(?! sure)|write|check"
    r"|show|open"
    r"|try(?! to)|redo|revert|undo|move|remove|delete|finish|do(?! not)|take|start|implement|refactor|rewrite"
    r"|switch|look"
    r"|get|tell|give|find|list|search|grep|count|explain|summari[sz]e|describe|document|review|audit|replace"
    r"|create|build"
    r"|set up|install|enable|upgrade|bump|generate|convert|migrate|clean|scan|help|draft|commit|push|apply)\b"
)
_SMALL_TALK = re.compile(
    r"(?:anyway|thanks?|looks|lgtm|great|good|nice|perfect|cool|sorry|i'll|i (?:need|want))\b|\W*$"
)


def without_lead(sentence: str) -> str:
    """A sentence less its bullet and such openers as "ok, also"."""
    return _LEAD.sub("", sentence, count=1)


def is_question(sentence: str) -> bool:
    return sentence.rstrip(")!*_").endswith("?") or bool(_QUESTION.match(without_lead(sentence)))


def is_request(sentence: str) -> bool:
    """Whether a sentence asks for something now, or is small talk, rather than stating something."""
    body = without_lead(sentence)
    return is_question(sentence) or bool(_ORDER.match(body) or _SMALL_TALK.match(body))


def is_one_off(sentence: str) -> bool:
    return bool(_ONE_OFF.search(sentence))


def is_correction(sentence: str) -> bool:
    return bool(_CORRECTION.match(sentence))


def is_own_taste(sentence: str) -> bool:
    """Whether the speaker gives a preference of their own, which the team may not share."""
    return bool(_OWN_TASTE.search(sentence))


def teaches(sentence: str, *, after_correction: bool = False) -> bool:
    """Whether a sentence says something that should hold beyond the task at hand."""
    body = without_lead(sentence)
    if len(body.split()) < 2 and body != "always.":
        return False
    if _POLITE_RULE.match(body) or body.startswith("how many times do i"):
        return True
    clauses = [without_lead(clause) for clause in _CLAUSE_BREAK.split(sentence)]
    if is_question(sentence):
        # "We never use floats, can you fix that?" states a rule before it asks.
        stated, comma, asked = sentence.rpartition(", ")
        return bool(comma and _QUESTION.match(without_lead(asked)) and "," not in stated) and teaches(stated)
    if _LASTING.search(sentence) or any(map(_ALWAYS.match, clauses)):
        return True
    if is_one_off(sentence):
        return False
    corrects = after_correction or is_correction(sentence)
    return bool(
        body.startswith("important:")
        or _SCOPED.match(body)
        # In "fix the test but don't touch the schema", the ban is only a part of the order.
        or ((_BAN.search(body) or any(map(_PROHIBITION.match, clauses))) and not _ORDER.match(body))
        or (corrects and _REMEDY.search(body))
        or _states_habit(body)
    )


def _states_habit(body: str) -> bool:
    return any(not _NOT_MAIN_CLAUSE.search(body[: habit.start()][-12:]) for habit in _HABIT.finditer(body))
