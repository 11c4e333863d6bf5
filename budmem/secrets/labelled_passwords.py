"""Find passwords and tokens by the words before them, such as "password:" or "API_KEY="."""

import re
from collections.abc import Iterator

from budmem.secrets.key_shapes import Leak
from budmem.text.lazy_regex import lazy_regex

# Only this many leading characters of a value are examined, so that a long value costs no more
# time.
_JUDGED = 200
# A value of at most this length that is followed by "..." is a key's prefix shown as an example,
# and not a secret.
_MAX_ELIDED = 13
# The shortest values that count as secrets. Shorter ones are mostly flags, counts and
# abbreviations.
_MIN_PASSWORD = 4
_MIN_TOKEN = 8
_MIN_TOKEN_WITHOUT_DIGITS = 20

# Matches a word that announces a credential, such as "password" or "api_key". The first letter is a
# case-sensitive character class, which the regex engine can scan for several times faster than with
# IGNORECASE.
_KEYWORD = lazy_regex(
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
_TYPES = {
    "password": "password",
    "secret": "secret",
    "token": "token",
    "key": "api-key",
    "scheme": "bearer-token",
}
_LINK = lazy_regex(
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
_VALUE = lazy_regex(
    r"""
    \\?(?P<quote>["'`“‘]|\*\*)(?P<quoted>(?![\s,;)])[^\r\n]{1,200}?)
        \\?(?:(?P=quote)|(?<=[^"'`])[”’])(?!\w)
    | ["']?(?P<bare>(?:[^\s"'`&;,]|[&;,](?![\w ]{1,30}=|\s))[^\s"'`&;,]{0,4000}+
        (?:[&;,](?!\w{1,30}=)[^\s"'`&;,]{1,100}+){0,8})
    """,
    re.VERBOSE,
)
_CLAUSE_END = lazy_regex(r"[.,;!)]*[ \t]*(?:[\r\n]|\Z)|[.,;!)]|\s(?:for|on|and|but|so)\s|\s[(#—]")
_HARMLESS_TOKEN = lazy_regex(
    r"(?i)(?:page|next|continuation|idempotency|cursor|sync|design)[-_ ]?\Z"
)
_FLAG = lazy_regex(r"(?<![\w-])--[a-z-]*\Z")
_CHANGE = lazy_regex(r"(?i)\b(?:set|reset|changed?|updated?) (?:\S+ ){0,3}\Z")
_NUMBERED_NAME = lazy_regex(r"[a-z_-]{8,}+\d{5,}")
_UUID = lazy_regex(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_URL_PASSWORD = lazy_regex(
    r"""://[^\s:/?#"'`<>\[]{0,100}+:(?!\d{1,5}[/?#,)\]])
    ((?:[^\s@"'`:]|:(?!//)){1,500}+
     (?:@[^\s@"'`,;.:]{0,100}+(?=@)|@[^\s@/?#"'`,;]{0,100}+(?=@))*+)@(?=[\w\[${<])""",
    re.VERBOSE,
)
_CURL_PASSWORD = lazy_regex(
    r"""curl\b[^\n]{0,200}? (?:-u ?|--user[ =])["']?[^\s:]{1,100}+:([^\s"'`]{1,500}+)"""
)

# Matches a placeholder that only names or describes a credential, such as `$TOKEN`, `<password>` or
# a file path.
_PLACEHOLDER = lazy_regex(
    r"""
    \$(?:[{(]|[A-Z_][A-Z0-9_]*$|[a-z_]+$|[a-z]+[A-Z][A-Za-z]*$|env:|\d$)
    | [{<\[(] | \#\{ | %(?:[({]|\w+%$|s$)
    | [\W_]*$ | (?i:x+$|(?:your|insert|replace|enter)[-_ ]|[a-z_-]+[-_]here$)
    | (?i:(?:my|the)?[-_]?(?:pass(?:word|wd|phrase)?|pwd?|token|api[-_]?key)$)
    | (?i:(?:none|null|nil|undefined|true|false|redacted|placeholder|todo|string|value|required
        |optional)$)
    | [A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+$
    | (?:~|\.\.?)?/[a-z_.-]+(?:/[\w.-]*)*$ | [A-Z]:\\ | [a-z0-9+]+:// | (?:arn|vault|env|file|ssm):
    """,
    re.VERBOSE,
)
_ELIDED = lazy_regex(r"\.\.\.|…|\*\*\*|(?i:xxxx)|\$\{|\{\{|\[REDACTED:")
_CODE = lazy_regex(
    r"""
    [A-Za-z_][\w.:]*(?:[(\[<](?:$|[\"'$)\]]|\d\d?(?:$|\])|[A-Za-z_.]+(?:$|[,=)\]>(\[])))
    | [a-z_.]+\)+(?:$|\.[a-z_])
    | [A-Za-z_]+(?:(?:\??\.|::|->)[A-Za-z_]+\d{0,3})+!?$
    | [&*@:!][A-Za-z_]+$ | (?:Secret|Optional)[A-Z][a-z]+$
    | [\w.-]+(?:/[a-z_.-]+){2,}$ | [a-z_.-]+/[a-z_.-]+$
    """,
    re.VERBOSE,
)
_IDENTIFIER = lazy_regex(r"_*[a-z]+(?:\d{0,3}_+[a-z]+)+|[a-z]+(?:[A-Z][a-z]+)+")
# A value like `blue_horse` could be a variable or a password made of joined words. It counts as a
# variable only if it matches this pattern, as `db_password` and `userInput` do.
_HOLDS_ONE = lazy_regex(
    r"(?i)(?!my|super|top).*(?:pass|pw|secret|cred|hash|token|key|input|value|arg|env|str|text)"
)
_MEASURE = lazy_regex(
    r"v?\d+(?:\.\d+)+$|\d{4}-\d\d-\d\d"
    r"|\d{1,3}(?:[-–]\d{1,3})?\+?(?:-?(?:[a-z]{1,2}|bits?|bytes?|char\w*|digits?))?$"
)
_ALGORITHM = lazy_regex(
    r"(?i)(?:argon2|[bs]crypt|pbkdf2|sha-?\d|md5|base-?\d\d|utf-?\d|aes|[hre]s\d{3}|oauth"
    r"|1password)"
)
_WORDS = lazy_regex(r"[^\W\d_]+(?:[-'’/][^\W\d_]+)*")
_NAME = lazy_regex(
    r"(?:[A-Za-z][a-z]+|[A-Z]+)\d{0,3}(?:[-_./](?:[A-Za-z][a-z]*|[A-Z]+|v?\d{1,4})\d{0,2})+"
)
_DESCRIBING_END = lazy_regex(
    r"(?:ed|ing|[ai]ble|ly|al|ive|ous|less|[ae]nt|ory|ary|ic|ful|tion|where|thing)$"
)
_DESCRIBING_WORDS = frozenset(
    """
    absent admin-only again also always ascii async available await back bad blank bool boolean both
    broken built bytes case char chosen clear cleartext complex correct default different done down
    due easy else empty encrypt enough false field fine first forgotten from gone good hard hash
    here hidden identical incorrect input insecure instead invalid just kept known last later left
    like long longer lost lowercase made many mine more much must never next none null number
    numeric obsolete often okay once only open other ours over part plain plaintext private prompt
    public random read ready reset right safe same secret secure sent short shorter should shown
    simple some stale still stolen strong such sure taken temp text that theirs them then there
    these they this those true under unique unknown unsafe unset unused uppercase valid value
    varchar vault very weak what when which will with written wrong yours
    """.split()  # noqa: SIM905
)


def find_credentials(text: str) -> Iterator[Leak]:
    for pattern in (_URL_PASSWORD, _CURL_PASSWORD):
        for match in pattern.finditer(text):
            if not _is_placeholder(match[1]):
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
    """Return the span of an unquoted value without its trailing punctuation.

    A trailing "!" is kept, since passwords often end with one.
    """
    bare = value["bare"].rstrip(".,;:)]}>" if link == "equals" else ".,;:)]}>?")
    if link != "prose" and value["bare"].startswith("...", len(bare)) and len(bare) <= _MAX_ELIDED:
        bare += "..."
    return value.start("bare"), value.start("bare") + len(bare)


def _is_credential(word: str, keyword: re.Match[str], link: str, value: re.Match[str]) -> bool:
    kind = keyword.lastgroup
    if kind == "scheme":
        return link in ("space", "label") and (
            _could_be_token(word) or bool(_NUMBERED_NAME.fullmatch(word))
        )
    if kind == "password":
        return _is_password(word, keyword, link, value)
    if link == "space" or (kind == "token" and _UUID.fullmatch(word) and not keyword[0].isupper()):
        return False
    if kind == "secret" and link == "equals" and word.isalnum():
        return word != "secret" and _is_password(word, keyword, link, value)
    return _could_be_token(word)


def _is_password(word: str, keyword: re.Match[str], link: str, value: re.Match[str]) -> bool:
    if len(word) < _MIN_PASSWORD or _is_placeholder(word) or word.startswith("-"):
        return False
    if link == "space":
        mixed = any(map(str.isdigit, word)) and any(map(str.isalpha, word))
        return mixed and _could_be_token(word.ljust(_MIN_TOKEN, "0")) and not _describes(word)
    if value["quoted"] and value["quote"] not in ("`", "**"):
        return link == "equals" or "password" not in word.lower().split()
    if link == "equals" and keyword[0].isupper():
        return not re.search(r"[(\[]|[a-z]\.[A-Za-z_.]+$", word) or not _is_code(word)
    if _is_code(word):
        return False
    if link == "equals":
        return word not in ("hashed", "encrypted", "plaintext", "hash", "empty")
    word = word.rstrip("!")
    if _describes(word):
        return False
    if value["quoted"] or not word.isalpha():
        return True
    # An unquoted, all-letter word counts as a password only if it ends its clause and does not
    # follow "to". Otherwise it is ordinary prose, as in "the password is set to expire".
    text, start = value.string, value.start("bare")
    return not text.endswith(" to ", 0, start) and bool(_CLAUSE_END.match(text, start + len(word)))


def _is_placeholder(value: str) -> bool:
    """Whether a value is `${TOKEN}`, `<password>`, a variable name, a path, or already redacted."""
    return bool(_PLACEHOLDER.match(value) or _ELIDED.search(value))


def _is_code(value: str) -> bool:
    return bool(_CODE.match(value) or (_IDENTIFIER.fullmatch(value) and _HOLDS_ONE.match(value)))


def _describes(value: str) -> bool:
    """Whether a value only describes a password, as "hashed", "base64-encoded" and "12+" do."""
    if _MEASURE.match(value) or _ALGORITHM.match(value):
        return True
    parts = value.lower().split("-")
    if len(parts) > 1 and parts[-1].isalpha() and _DESCRIBING_END.search(parts[-1]):
        return True
    if not _WORDS.fullmatch(value):
        return False
    if len(parts) > 1:
        return len(parts) == 2 or any(len(part) < 3 for part in parts)
    return (
        not value.isalpha()
        or parts[0] in _DESCRIBING_WORDS
        or bool(_DESCRIBING_END.search(parts[0]))
    )


def _could_be_token(value: str) -> bool:
    """Whether a value looks machine-generated, and not like a word, name, placeholder or code."""
    if (
        len(value) < _MIN_TOKEN
        or not value.isascii()
        or " " in value
        or _is_placeholder(value)
        or _is_code(value)
    ):
        return False
    if (
        _NAME.fullmatch(value)
        or _IDENTIFIER.fullmatch(value)
        or _MEASURE.match(value)
        or _ALGORITHM.match(value)
    ):
        return False
    if value.isdigit() or not any(map(str.isdigit, value)):
        return len(value) >= _MIN_TOKEN_WITHOUT_DIGITS and not re.fullmatch(
            r"(?:[A-Z][a-z]{2,}+)++", value
        )
    return True
