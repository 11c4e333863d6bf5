"""Passwords and tokens that only the words before them give away."""

import re
from collections.abc import Iterator

from budmem.secrets import values
from budmem.secrets.leak import Leak

# Values are judged by this many characters, so that judging costs the same whatever their length.
_JUDGED = 200
# A value this short before "..." is a key's prefix, shown as an example.
_MAX_ELIDED = 13

# The first letter is a plain class, which the engine can skip to: several times quicker than IGNORECASE.
_KEYWORD = re.compile(
    r"""
    [PpSsTtKkBbAa](?i:
        (?P<password>(?<=p)(?:ass(?:word|wd|phrase|code)|wd|(?<=[_-]p)(?:ass|w)))
      | (?P<secret>(?<=s)ecret(?:[-_ ]?access)?(?:[-_ ]?key(?:_base)?)?)
      | (?P<token>(?<=t)oken)
      | (?P<key>(?<=a)(?:pi|ccess|uth|pp)[-_ ]?key
          | (?:(?<=private.k)|(?<=signing.k)|(?<=encryption.k)|(?<=master.k))ey)
      | (?P<scheme>(?<=b)earer|(?<=a)uthorization["']?:[ ]?["']?(?:basic|token))
    )(?![A-Za-z0-9])
    """,
    re.VERBOSE,
)
_TYPES = {"password": "password", "secret": "secret", "token": "token", "key": "api-key", "scheme": "bearer-token"}
_LINK = re.compile(
    r"""
    (?:\\?["']\]?|\*\*|`)?
    (?: (?P<equals>=(?![=>\s]))
      | [ \t]{0,40}(?::=|=>|=(?!=)|:(?!:)(?:\*\*)?)[ \t]{0,40}
      | (?P<prose>(?:[ ](?:for|of|on|to)(?:[ ][^\s,;]{1,40}){1,4}?)?
        [ ](?:(?:is|was)(?:[ ](?:now|still|just|currently))?(?:[ ](?:set|changed|reset)[ ]to)?
             |(?:set|changed|reset)[ ]to):?\s{1,4}+)
      | (?P<space>[ \t]{1,4})
    )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_VALUE = re.compile(
    r"""
    \\?(?P<quote>["'`“‘]|\*\*)(?P<quoted>(?![\s,;)])[^\r\n]{1,200}?)\\?(?:(?P=quote)|(?<=[^"'`])[”’])(?!\w)
    | ["']?(?P<bare>(?:[^\s"'`&;,]|[&;,](?![\w ]{1,30}=|\s))[^\s"'`&;,]{0,4000}+
        (?:[&;,](?!\w{1,30}=)[^\s"'`&;,]{1,100}+){0,8})
    """,
    re.VERBOSE,
)
_CLAUSE_END = re.compile(r"[.,;!)]*[ \t]*(?:[\r\n]|\Z)|[.,;!)]|\s(?:for|on|and|but|so)\s|\s[(#—]")
_HARMLESS_TOKEN = re.compile(r"(?i)(?:page|next|continuation|idempotency|cursor|sync|design)[-_ ]?\Z")
_FLAG = re.compile(r"(?<![\w-])--[a-z-]*\Z")
_CHANGE = re.compile(r"(?i)\b(?:set|reset|changed?|updated?) (?:\S+ ){0,3}\Z")
_NUMBERED_NAME = re.compile(r"[a-z_-]{8,}+\d{5,}")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_URL_PASSWORD = re.compile(
    r"""://[^\s:/?#"'`<>\[]{0,100}+:(?!\d{1,5}[/?#,)\]])
    ((?:[^\s@"'`:]|:(?!//)){1,500}+
     (?:@[^\s@"'`,;.:]{0,100}+(?=@)|@[^\s@/?#"'`,;]{0,100}+(?=@))*+)@(?=[\w\[${<])""",
    re.VERBOSE,
)
_CURL_PASSWORD = re.compile(r"""curl\b[^\n]{0,200}? (?:-u ?|--user[ =])["']?[^\s:]{1,100}+:([^\s"'`]{1,500}+)""")


def find_credentials(text: str) -> Iterator[Leak]:
    for pattern in (_URL_PASSWORD, _CURL_PASSWORD):
        for match in pattern.finditer(text):
            if not values.is_placeholder(match[1]):
                yield Leak(*match.span(1), "password")
    position = 0
    while keyword := _KEYWORD.search(text, position):
        leak = _credential_after(text, keyword)
        position = leak.end if leak else keyword.end()
        if leak:
            yield leak


def _credential_after(text: str, keyword: re.Match[str]) -> Leak | None:
    before = text[max(0, keyword.start() - 40) : keyword.start()]
    if text.startswith(" to ", keyword.end()) and _CHANGE.search(before):
        link, start = "prose", keyword.end() + len(" to ")
    elif found := _LINK.match(text, keyword.end()):
        link, start = found.lastgroup or "label", found.end()
    else:
        return None
    if link == "space" and _FLAG.search(before):
        link = "label"
    value = _VALUE.match(text, start)
    if not value or (keyword.lastgroup == "token" and _HARMLESS_TOKEN.search(before)):
        return None
    start, end = value.span("quoted") if value["quoted"] else _without_punctuation(value, link)
    if not _is_credential(text[start : min(end, start + _JUDGED)], keyword, link, value):
        return None
    return Leak(start, end, _TYPES[keyword.lastgroup or ""])


def _without_punctuation(value: re.Match[str], link: str) -> tuple[int, int]:
    """A bare value's span, less what closes the sentence. "!" stays, since passwords often end in one."""
    bare = value["bare"].rstrip(".,;:)]}>" if link == "equals" else ".,;:)]}>?")
    if link != "prose" and value["bare"].startswith("...", len(bare)) and len(bare) <= _MAX_ELIDED:
        bare += "..."
    return value.start("bare"), value.start("bare") + len(bare)


def _is_credential(word: str, keyword: re.Match[str], link: str, value: re.Match[str]) -> bool:
    kind = keyword.lastgroup
    if kind == "scheme":
        return link in ("space", "label") and (values.could_be_token(word) or bool(_NUMBERED_NAME.fullmatch(word)))
    if kind == "password":
        return _is_password(word, keyword, link, value)
    if link == "space" or (kind == "token" and _UUID.fullmatch(word) and not keyword[0].isupper()):
        return False
    if kind == "secret" and link == "equals" and word.isalnum():
        return word != "secret" and _is_password(word, keyword, link, value)
    return values.could_be_token(word)


def _is_password(word: str, keyword: re.Match[str], link: str, value: re.Match[str]) -> bool:
    if not values.could_be_password(word) or word.startswith("-"):
        return False
    if link == "space":
        mixed = any(map(str.isdigit, word)) and any(map(str.isalpha, word))
        return mixed and values.could_be_token(word.ljust(8, "0")) and not values.describes(word)
    if value["quoted"] and value["quote"] not in ("`", "**"):
        return link == "equals" or "password" not in word.lower().split()
    if link == "equals" and keyword[0].isupper():
        return not re.search(r"[(\[]|[a-z]\.[A-Za-z_.]+$", word) or not values.is_code(word)
    if values.is_code(word):
        return False
    if link == "equals":
        return word not in ("hashed", "encrypted", "plaintext", "hash", "empty")
    word = word.rstrip("!")
    if values.describes(word):
        return False
    if value["quoted"] or not word.isalpha():
        return True
    # A plain word is part of the sentence if that goes on from it, or if it follows "to" ("is set to expire").
    text, start = value.string, value.start("bare")
    return not text.endswith(" to ", 0, start) and bool(_CLAUSE_END.match(text, start + len(word)))
