"""Keys and tokens that their own shape gives away."""

import importlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from budmem.secrets.leak import Leak


@dataclass(frozen=True)
class Plugin:
    """A detect-secrets plugin. It is imported only for texts that match `hint`, as its keys do."""

    type: str
    module: str
    detector: str
    hint: re.Pattern[str]
    chosen: slice


_ALL = slice(None)

# Left out: plugins that are quadratic (keyword, JWT, OpenAI, npm, basic auth), and patterns that
# match ordinary names and ids (Artifactory, Discord, Telegram, IP addresses, Twilio's account id).
PLUGINS = tuple(
    Plugin(type_, module, detector, re.compile(hint), chosen)
    for type_, module, detector, hint, chosen in (
        ("aws-key", "aws", "AWSKeyDetector", r"A(?:3T|BIA|CCA|KIA|SIA)[0-9A-Z]{16}", slice(1)),
        ("azure-key", "azure_storage_key", "AzureStorageKeyDetector", r"AccountKey=\S{40}", _ALL),
        ("github-token", "github_token", "GitHubTokenDetector", r"gh[a-z]_\w{30}", _ALL),
        (
            "gitlab-token",
            "gitlab_token",
            "GitLabTokenDetector",
            r"gl(?:[a-z]{1,4}t|oas)-[\w-]{20}|GR1348941",
            _ALL,
        ),
        ("mailchimp-key", "mailchimp", "MailchimpDetector", r"-us(?<=\w{32}-us)\d", _ALL),
        ("pypi-token", "pypi_token", "PypiTokenDetector", r"pypi-AgE", _ALL),
        ("sendgrid-key", "sendgrid", "SendGridDetector", r"SG\.[\w-]{22}", _ALL),
        (
            "slack-token",
            "slack",
            "SlackDetector",
            r"(?i)-(?<=xox.-)\d|\.slack\.com/services/T",
            _ALL,
        ),
        ("square-secret", "square_oauth", "SquareOAuthDetector", r"sq0csp-", _ALL),
        ("stripe-key", "stripe", "StripeDetector", r"k_live_\w{24}", _ALL),
        ("twilio-key", "twilio", "TwilioKeyDetector", r"SK[a-z0-9]{32}", slice(1, 2)),
    )
)

# Each pattern opens with a literal, which the engine skips to, and looks behind only then. The
# look-behind also keeps a run such as "eyJeyJeyJ" from being read once for each repeat.
_OWN = tuple(
    (type_, re.compile(pattern, re.ASCII))
    for type_, pattern in (
        ("anthropic-key", r"sk-ant-[\w-]{20,}"),
        (
            "openai-key",
            r"sk-(?<![A-Za-z0-9]sk-)(?:(?:proj|svcacct|admin|or-v1)-[\w-]{20,}|[A-Za-z0-9]{20,})",
        ),
        ("github-token", r"github_pat_\w{22,}"),
        ("google-key", r"AIza[\w-]{35,}"),
        ("google-key", r"GOCSPX-[\w-]{24,}"),
        ("google-key", r"ya29\.[\w-][\w.-]{28,}[\w-]"),
        ("stripe-key", r"sk_(?:test_[A-Za-z0-9]{16,}|live_[A-Za-z0-9]{16,23}\b)"),
        ("stripe-key", r"rk_test_[A-Za-z0-9]{16,}"),
        ("stripe-key", r"whsec_[A-Za-z0-9+/]{24,}=*"),
        ("slack-token", r"x(?:app|oxe|oxc)-\d[\w-]{20,}"),
        ("npm-token", r"npm_[A-Za-z0-9]{36,}"),
        ("huggingface-token", r"hf_[A-Za-z0-9]{34,}"),
        ("digitalocean-token", r"do[opr]_v1_[0-9a-f]{64}"),
        ("vault-token", r"hv[sb]\.[\w-]{24,}"),
        ("discord-webhook", r"discord(?:app)?\.com/api/webhooks/\d+/[\w-]{30,}"),
        (
            "jwt",
            r"eyJ(?:(?<![\w-]eyJ)|(?<=\\[nt]eyJ)|(?<=%..eyJ))"
            r"[\w-]{8,}+=*+\.[\w-]{2,}+=*+(?:\.[\w-]++=*+){0,3}",
        ),
    )
)

# Some plugins match only a key's first characters.
_REST_OF_KEY = re.compile(r"(?:[_-]*+[A-Za-z0-9]++)*+")

_ARMOUR = re.compile(r"-----? ?(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?----+")
# A line break as it looks in a file, a markdown quote or a JSON string.
_BREAK = r"(?:[\s>\"',]|\\[nr])"
_KEY_FOLLOWS = re.compile(
    rf"{_BREAK}*+(?:[A-Za-z0-9+/=]{{16}}|MI[IGH]|Proc-Type:|Version:|Comment:"
    rf"|(?<! )[A-Za-z0-9+/=.]++{_BREAK}++----)"
)
_UNCLOSED_BODY = re.compile(
    rf"(?:{_BREAK}*+(?:[A-Za-z0-9+/=]{{16,}}+|[A-Za-z0-9+/]++=++"
    r"|(?:Proc-Type|DEK-Info): [\w,-]++))++"
)


def find_keys(text: str) -> Iterator[Leak]:
    yield from _find_private_keys(text)
    for type_, pattern in _OWN:
        for match in pattern.finditer(text):
            yield Leak(*match.span(), type_)
    for plugin in PLUGINS:
        if plugin.hint.search(text):
            for pattern in plugin_patterns(plugin.module, plugin.detector)[plugin.chosen]:
                yield from _find_whole_keys(text, pattern, plugin.type)


@cache
def plugin_patterns(module: str, detector: str) -> tuple[re.Pattern[str], ...]:
    """Only a plugin's patterns are used, so nothing is ever verified online."""
    return tuple(
        getattr(importlib.import_module(f"detect_secrets.plugins.{module}"), detector).denylist
    )


def _find_whole_keys(text: str, pattern: re.Pattern[str], type_: str) -> Iterator[Leak]:
    end = 0
    while match := pattern.search(text, end):
        rest = _REST_OF_KEY.match(text, match.end())
        end = rest.end() if rest else match.end()
        is_long_word = end > match.end() and match[0].isalpha()
        if not is_long_word:
            yield Leak(match.start(), end, type_)


def _find_private_keys(text: str) -> Iterator[Leak]:
    """Find private keys, whole or cut short. A header that prose only mentions is no key."""
    lines = list(_ARMOUR.finditer(text))
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        if line[1] == "BEGIN" and _KEY_FOLLOWS.match(text, line.end()):
            last = (
                following
                if following and following[1] == "END"
                else _UNCLOSED_BODY.match(text, line.end())
            )
            if last:
                yield Leak(line.start(), last.end(), "private-key")
