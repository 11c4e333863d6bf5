"""Whether a value that stands where a credential could is one, or only names or describes one."""

import re

# Shorter values are mostly flags, counts and abbreviations.
_MIN_PASSWORD = 4
_MIN_TOKEN = 8
_MIN_TOKEN_WITHOUT_DIGITS = 20

_PLACEHOLDER = re.compile(
    r"""
    \$(?:[{(]|[A-Z_][A-Z0-9_]*$|[a-z_]+$|[a-z]+[A-Z][A-Za-z]*$|env:|\d$) | [{<\[(] | \#\{ | %(?:[({]|\w+%$|s$)
    | [\W_]*$ | (?i:x+$|(?:your|insert|replace|enter)[-_ ]|[a-z_-]+[-_]here$)
    | (?i:(?:my|the)?[-_]?(?:pass(?:word|wd|phrase)?|pwd?|token|api[-_]?key)$)
    | (?i:(?:none|null|nil|undefined|true|false|redacted|placeholder|todo|string|value|required|optional)$)
    | [A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+$
    | (?:~|\.\.?)?/[a-z_.-]+(?:/[\w.-]*)*$ | [A-Z]:\\ | [a-z0-9+]+:// | (?:arn|vault|env|file|ssm):
    """,
    re.VERBOSE,
)
_ELIDED = re.compile(r"\.\.\.|…|\*\*\*|(?i:xxxx)|\$\{|\{\{|\[REDACTED:")
_CODE = re.compile(
    r"""
    [A-Za-z_][\w.:]*(?:[(\[<](?:$|[\"'$)\]]|\d\d?(?:$|\])|[A-Za-z_.]+(?:$|[,=)\]>(\[])))
    | [a-z_.]+\)+(?:$|\.[a-z_])
    | [A-Za-z_]+(?:(?:\??\.|::|->)[A-Za-z_]+\d{0,3})+!?$
    | [&*@:!][A-Za-z_]+$ | (?:Secret|Optional)[A-Z][a-z]+$
    | [\w.-]+(?:/[a-z_.-]+){2,}$ | [a-z_.-]+/[a-z_.-]+$
    """,
    re.VERBOSE,
)
_IDENTIFIER = re.compile(r"_*[a-z]+(?:\d{0,3}_+[a-z]+)+|[a-z]+(?:[A-Z][a-z]+)+")
# People make passwords of joined words too, so a bare name passes for a variable only if it says what it holds.
_HOLDS_ONE = re.compile(r"(?i)(?!my|super|top).*(?:pass|pw|secret|cred|hash|token|key|input|value|arg|env|str|text)")
_MEASURE = re.compile(
    r"v?\d+(?:\.\d+)+$|\d{4}-\d\d-\d\d|\d{1,3}(?:[-–]\d{1,3})?\+?(?:-?(?:[a-z]{1,2}|bits?|bytes?|char\w*|digits?))?$"
)
_ALGORITHM = re.compile(
    r"(?i)(?:argon2|[bs]crypt|pbkdf2|sha-?\d|md5|base-?\d\d|utf-?\d|aes|[hre]s\d{3}|oauth|1password)"
)
_WORDS = re.compile(r"[^\W\d_]+(?:[-'’/][^\W\d_]+)*")
_NAME = re.compile(r"(?:[A-Za-z][a-z]+|[A-Z]+)\d{0,3}(?:[-_./](?:[A-Za-z][a-z]*|[A-Z]+|v?\d{1,4})\d{0,2})+")
_DESCRIBING_END = re.compile(r"(?:ed|ing|[ai]ble|ly|al|ive|ous|less|[ae]nt|ory|ary|ic|ful|tion|where|thing)$")
_DESCRIBING_WORDS = frozenset(
    """
    absent admin-only again also always ascii async available await back bad blank bool boolean both broken built bytes
    case char chosen clear cleartext complex correct default different done down due easy else empty encrypt enough
    false field fine first forgotten from gone good hard hash here hidden identical incorrect input insecure instead
    invalid just kept known last later left like long longer lost lowercase made many mine more much must never next
    none null number numeric obsolete often okay once only open other ours over part plain plaintext private prompt
    public random read ready reset right safe same secret secure sent short shorter should shown simple some stale still
    stolen strong such sure taken temp text that theirs them then there these they this those true under unique unknown
    unsafe unset unused uppercase valid value varchar vault very weak what when which will with written wrong yours
    """.split()  # noqa: SIM905
)


def is_placeholder(value: str) -> bool:
    """`${TOKEN}`, `<password>`, a variable's name, a path, or a value that is already hidden."""
    return bool(_PLACEHOLDER.match(value) or _ELIDED.search(value))


def is_code(value: str) -> bool:
    return bool(_CODE.match(value) or (_IDENTIFIER.fullmatch(value) and _HOLDS_ONE.match(value)))


def is_words(value: str) -> bool:
    return bool(_WORDS.fullmatch(value))


def describes(value: str) -> bool:
    """Whether a value says what a password is like ("hashed", "base64-encoded", "12+") rather than what it is."""
    if _MEASURE.match(value) or _ALGORITHM.match(value):
        return True
    parts = value.lower().split("-")
    if len(parts) > 1 and parts[-1].isalpha() and _DESCRIBING_END.search(parts[-1]):
        return True
    if not is_words(value):
        return False
    if len(parts) > 1:
        return len(parts) == 2 or any(len(part) < 3 for part in parts)
    return not value.isalpha() or parts[0] in _DESCRIBING_WORDS or bool(_DESCRIBING_END.search(parts[0]))


def could_be_password(value: str) -> bool:
    return len(value) >= _MIN_PASSWORD and not is_placeholder(value)


def could_be_token(value: str) -> bool:
    """Tokens are made by machines, so words and names are not tokens."""
    if len(value) < _MIN_TOKEN or not value.isascii() or " " in value or is_placeholder(value) or is_code(value):
        return False
    if _NAME.fullmatch(value) or _IDENTIFIER.fullmatch(value) or _MEASURE.match(value) or _ALGORITHM.match(value):
        return False
    if value.isdigit() or not any(map(str.isdigit, value)):
        return len(value) >= _MIN_TOKEN_WITHOUT_DIGITS and not re.fullmatch(r"(?:[A-Z][a-z]{2,}+)++", value)
    return True
