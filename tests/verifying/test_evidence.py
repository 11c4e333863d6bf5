"""Which changes to the code outdate an entry, and which do not."""

import pytest

from tests.secrets.samples import GITHUB

RETRY = "def retry_call(task):\n    return task()\n"
OUTDATED = {
    "renamed function": (
        "Wrap network calls in `retry_call`.",
        {"a.py": RETRY},
        {"a.py": RETRY.replace("retry_call", "with_backoff")},
        "`retry_call` is gone; `with_backoff` may have replaced it",
    ),
    "without backticks": (
        "Dates go through formatDate.",
        {"a.ts": "export function formatDate(d) {}\n"},
        {"a.ts": "\n"},
        "`formatDate` is gone",
    ),
    "class of one word": (
        "Extend Widget for it.",
        {"a.py": "class Widget:\n  x = 1\n"},
        {"a.py": ""},
        "`Widget` is gone",
    ),
    "flag": (
        "Deploy with --skip-checks on Fridays.",
        {"cli.go": 'flag.Bool("skip-checks", false, "")\n'},
        {"cli.go": 'flag.Bool("no-checks", false, "")\n'},
        "`--skip-checks` is gone",
    ),
    "environment variable": (
        "Set APP_DEBUG to see queries.",
        {"a.rb": "ENV['APP_DEBUG']\n"},
        {"a.rb": "ENV['APP_TRACE']\n"},
        "`APP_DEBUG` is gone; `APP_TRACE` may have replaced it",
    ),
    "make target": (
        "Run make lint before pushing.",
        {"Makefile": "lint:\n\truff .\n", "a.py": "lint = 1\n"},
        {"Makefile": "check:\n\truff .\n"},
        "`lint` is gone; `check` may have replaced it",
    ),
    "package": (
        "We parse dates with moment.",
        {"package.json": '{\n  "moment": "^2.1.0"\n}\n', "a.js": "wait(moment)\n"},
        {"package.json": "{\n}\n"},
        "`moment` is no longer a dependency",
    ),
    "left in prose and tests": (
        "Use retry_call.",
        {"a.py": RETRY},
        {
            "a.py": "# retry_call was here\n",
            "CHANGELOG.md": "retry_call\n",
            "tests/test_a.py": "retry_call()\n",
        },
        "`retry_call` is gone from the code, and left only in places such as CHANGELOG.md",
    ),
    "helper of the tests": (
        "Build orders with make_order.",
        {"tests/conftest.py": "def make_order():\n    pass\n"},
        {"tests/conftest.py": ""},
        "`make_order` is gone",
    ),
    "a condition that is no ban": (
        "Never call retry_call without a limit.",
        {"a.py": RETRY},
        {"a.py": ""},
        "is gone",
    ),
    "route": (
        "Probes hit /api/v1/health.",
        {"a.js": 'get("/api/v1/health")\n'},
        {"a.js": 'get("/up")\n'},
        "is gone",
    ),
    "moved file": (
        "Retries are in net/retry.py.",
        {"net/retry.py": RETRY},
        {"net/retry.py": None, "lib/retry.py": RETRY},
        "net/retry.py has moved to lib/retry.py",
    ),
    "file that became a folder": (
        "Retries are in retry.rs.",
        {"retry.rs": "fn a() {}\n"},
        {"retry.rs": None, "retry/mod.rs": "mod other;\n"},
        "retry.rs has moved to retry",
    ),
    "moved file that must not be edited": (
        "Never edit gen/api.py.",
        {"gen/api.py": RETRY},
        {"gen/api.py": None, "out/api.py": RETRY},
        "gen/api.py has moved to out/api.py",
    ),
    "name in another file": (
        "retry_call is in a.py.",
        {"a.py": f"{RETRY}x = 1\n"},
        {"a.py": "x = 1\n", "b.py": RETRY},
        "`retry_call` is no longer in a.py, but in b.py",
    ),
    "member of a module": (
        "Call UserService.get_profile.",
        {"user_service.py": "def get_profile():\n", "org_service.py": "def get_profile():\n"},
        {"user_service.py": "def profile_of():\n"},
        "`get_profile` is no longer in user_service.py",
    ),
    "number in another unit": (
        "CACHE_TTL is 5 minutes.",
        {"a.py": "CACHE_TTL = 300\r\n"},
        {"a.py": "CACHE_TTL = 600\r\n"},
        "`CACHE_TTL` no longer has the value 300: a.py:1 has `CACHE_TTL = 600`",
    ),
    "default of a flag": (
        "--workers defaults to 4.",
        {"a.py": 'add_argument(\n    "--workers",\n    default=4,\n)\n'},
        {"a.py": 'add_argument(\n    "--workers",\n    default=8,\n)\n'},
        "`--workers` no longer has the value 4",
    ),
    "switch": (
        "`strict` is off by default.",
        {"a.yml": "strict: false\n"},
        {"a.yml": "strict: true\n"},
        "value false",
    ),
    "version": (
        "We are on Django 4.2.",
        {"requirements.txt": "django==4.2.7\n"},
        {"requirements.txt": "django==5.0.1\n"},
        "`Django` no longer has the value 4.2.7",
    ),
    "version of a common name": (
        "We support Node 18.",
        {"package.json": '"node": ">=18"\n', **{f"{n}.js": "walk(node)\n" for n in range(50)}},
        {"package.json": '"node": ">=22"\n'},
        "`Node` no longer has the value 18",
    ),
    "default among allowed values": (
        'logFormat is "text" by default.',
        {"a.js": 'logFormat: ["text", "json"],\nlogFormat: "text",\n'},
        {"a.js": 'logFormat: ["text", "json"],\nlogFormat: "json",\n'},
        'a.js:2 has `logFormat: "json",`',
    ),
    "private name": (
        "Use `_retry`.",
        {"a.py": "def _retry():\n"},
        {"a.py": ""},
        "`_retry` is gone",
    ),
    "name in italics": (
        "Use *retry_call* and **a_b**.",
        {"a.py": RETRY},
        {"a.py": ""},
        "`retry_call` is gone",
    ),
    "word as a value": (
        "`mode` defaults to fast.",
        {"a.py": "mode = 'fast'"},
        {"a.py": "mode = 'safe'"},
        "value fast",
    ),
    "name of a plug-in": (
        "Report with `junit`.",
        {"formats/junit.js": "x\n"},
        {"formats/junit.js": None},
        "`junit` is gone",
    ),
    "what a prohibition recommends": (
        "Never use urlopen_raw; use retry_call.",
        {"a.py": f"{RETRY}urlopen_raw = 1\n"},
        {"a.py": ""},
        "`retry_call` is gone (",
    ),
}
STILL_TRUE = {
    "never there": ("Scale with KEDA_QUEUE and `kubectl`.", {"a.py": RETRY}, {"a.py": ""}),
    "only ever in docs": ("Set KEDA_QUEUE.", {"README.md": "KEDA_QUEUE\n"}, {"README.md": ""}),
    "forbidden": (
        "Never use retry_call, because retry_call hides errors.",
        {"a.py": RETRY},
        {"a.py": ""},
    ),
    "the loser of a choice": (
        "Use backoff instead of `retry_call()`.",
        {"a.py": RETRY},
        {"a.py": ""},
    ),
    "forbidden in the passive": ("retry_call must not be called.", {"a.py": RETRY}, {"a.py": ""}),
    "a product in a message": (
        "Squash on GitHub.",
        {"a.py": 'print("Hosted on GitHub")\n'},
        {"a.py": ""},
    ),
    "a mention of deprecation": (
        "Use retry_call.",
        {"a.py": RETRY},
        {"a.py": f"# Uses the deprecated API\n{RETRY}"},
    ),
    "a file that is built now": (
        "Load out/a.js.",
        {"out/a.js": "a\n"},
        {"out/a.js": None, ".gitignore": "out/\n"},
    ),
    "forbidden file": ("Don't import old/net.py.", {"old/net.py": RETRY}, {"old/net.py": None}),
    "tells of the change": (
        "retry_call becomes with_backoff in March.",
        {"a.py": RETRY},
        {"a.py": RETRY.replace("retry_call", "with_backoff")},
    ),
    "moved to another file": ("Use retry_call.", {"a.py": RETRY}, {"a.py": None, "b.py": RETRY}),
    "still in an untouched file": (
        "Use retry_call.",
        {"a.py": RETRY, "b.py": "retry_call()\n"},
        {"b.py": ""},
    ),
    "an everyday word": ("Each customer has a ledger.", {"a.py": "x = ledger + 1\n"}, {"a.py": ""}),
    "a package's name as a word": (
        "The standard handler logs.",
        {"package.json": '"standard": "^1.0"\n'},
        {"package.json": ""},
    ),
    "the successor in a notice": (
        "Use retry_call.",
        {"a.py": RETRY},
        {"a.py": f"{RETRY}\n\ndef old():\n    warn('old is deprecated, use retry_call')\n"},
    ),
    "a deprecated argument": (
        "Use retry_call.",
        {"a.py": RETRY},
        {
            "a.py": "def retry_call(task, n):\n    if n:\n"
            "        warn('The n of retry_call is deprecated')\n"
        },
    ),
    "another value than the one stated": (
        "MAX_SIZE counts bytes.",
        {"a.py": "MAX_SIZE = 1\n"},
        {"a.py": "MAX_SIZE = 2\n"},
    ),
    "a value in an example": (
        "Set a limit, as in:\n\n```python\nrun(max_size=30)\n```",
        {"a.py": "max_size = 30\n"},
        {"a.py": "max_size = 40\n"},
    ),
    "a value that is taken for a name": (
        "The default is `'auto'`, and `'auto'` picks one.",
        {"a.py": "mode: Literal['auto'] = 'auto'\n"},
        {"a.py": "mode: Literal['auto'] = True\n"},
    ),
    "a value spelt otherwise": (
        "MAX_SIZE is 1,000.",
        {"a.py": "MAX_SIZE = 1000\n"},
        {"a.py": "MAX_SIZE: int = 1_000\n"},
    ),
    "a value in a constant": (
        "max_size is 30.",
        {"a.py": "max_size = 30\n"},
        {"a.py": "A = 30\nmax_size = A\n"},
    ),
    "a patch release": (
        "We are on Django 4.2.",
        {"requirements.txt": "django==4.2.7\n"},
        {"requirements.txt": "django==4.2.8\n"},
    ),
    "a flag declared otherwise": (
        "Pass --dry-run.",
        {"a.rs": '"--dry-run"\n'},
        {"a.rs": "dry_run: bool,\n"},
    ),
    "a renamed parameter": (
        "Call send_mail(to).",
        {"a.py": "def send_mail(to):\n"},
        {"a.py": "def send_mail(who):\n"},
    ),
    **{
        f"the fragment in {text!r}": (
            text,
            {"a.py": f'check("{part}")\n{name} = 1\n'},
            {"a.py": f"{name} = 1\n"},
        )
        for text, part, name in [
            ("Settings go under `openai_`.", "openai_", "openai_seed"),
            ("Name helpers like `_test`.", "_test", "smoke_test"),
            ("Hooks are named `useShop*`.", "useShop", "useShopCart"),
            ("Raise a *ShopError here.", "ShopError", "BadShopError"),
            ("Call it `{Name}ShopError`.", "ShopError", "BadShopError"),
            ("Send `x-shop-` headers.", "x-shop", "xshop"),
            ("Give hooks the `useShop` prefix.", "useShop", "useShopCart"),
            ("Prefix all hooks with `useShop`.", "useShop", "useShopCart"),
            ("The names of errors end in `ShopError`.", "ShopError", "BadShopError"),
        ]
    },
    "a prefix that a file was named after": (
        "Use `openai_`.",
        {"openai.py": "openai_\n"},
        {"openai.py": None},
    ),
    "a product in a description": (
        "We build GenAI tools.",
        {"a.yml": "about: GenAI agent kit\n"},
        {"a.yml": ""},
    ),
    "prose in a code block": (
        "Run `x # high-speed`.",
        {"a.json": '"A high-speed model"\n'},
        {"a.json": ""},
    ),
    **{
        f"no value in {text!r}": (
            text,
            {"a.toml": f"{name} = {old}\n"},
            {"a.toml": f"{name} = {new}\n"},
        )
        for text, name, old, new in [
            (
                "Write `us.anthropic.claude-{model}:0` on Bedrock.",
                "anthropic",
                '">=0.80.0"',
                '">=1.0.0"',
            ),
            ("Use `codec` for utf-8 text.", "codec", 8, 9),
            ("Pass `max_wait` along with `retries=3`.", "max_wait", 3, 4),
            ("`part_kind` tells the model what came.", "part_kind", '"model"', '"llm"'),
            (
                "Set `max_wait` in the settings of each service that we run, as all 3 teams do.",
                "max_wait",
                3,
                4,
            ),
        ]
    },
    "a file too large to read": (
        "Use retry_call.",
        {"a.py": RETRY},
        {"a.py": RETRY + "#\n" * 1_100_000},
    ),
}


@pytest.mark.parametrize(("text", "before", "after", "words"), OUTDATED.values(), ids=OUTDATED)
def test_a_change_is_named_with_its_commit(story, text, before, after, words):
    story.begin(text, before)
    assert story.said() == ""
    commit = story.commit(after)
    story.commit({"other.py": "x = 1\n"})
    said = story.said()
    assert words in said and said.endswith(f"(commit {commit}).") and said.count("(commit") == 1


@pytest.mark.parametrize(("text", "before", "after"), STILL_TRUE.values(), ids=STILL_TRUE)
def test_a_change_that_leaves_an_entry_true_is_no_finding(story, text, before, after):
    story.begin(text, before)
    story.commit(after)
    assert story.said() == ""


def test_a_name_is_followed_through_a_move_to_the_commit_that_removed_it(story):
    story.begin("Use retry_call.", {"a.py": RETRY})
    story.commit({"a.py": None, "ü b\tc.py": RETRY})
    commit = story.commit({"ü b\tc.py": "x = 1\n"})
    assert story.said() == f"`retry_call` is gone (commit {commit})."


def test_a_successor_is_followed_through_its_own_renames(story):
    story.begin("Use retry_call.", {"a.py": RETRY})
    commit = story.commit({"a.py": RETRY.replace("retry_call", "retry_task")})
    story.commit({"a.py": RETRY.replace("retry_call", "with_backoff")})
    assert (
        story.said()
        == f"`retry_call` is gone; `with_backoff` may have replaced it (commit {commit})."
    )


def test_memory_and_rule_files_do_not_keep_a_name_alive_and_rules_are_checked_too(story):
    story.begin("Use retry_call.", {"a.py": RETRY, "CLAUDE.md": "- Wrap calls in retry_call\n"})
    story.commit({"a.py": ""})
    assert [each.entry.origin for each in story.verify().outdated] == ["instructions", "project"]


def test_a_secret_in_the_code_is_not_quoted(story):
    story.begin("CI_TOKEN is none by default.", {"a.py": "CI_TOKEN = None\n"})
    story.commit({"a.py": f'CI_TOKEN = "{GITHUB}"\n'})
    assert "CI_TOKEN" in story.said() and GITHUB[8:20] not in story.said()


def test_names_that_look_like_options_or_patterns_are_plain_text(story):
    story.begin(
        "Pass `--output=x`, `-e .*`, `:(glob)**` and --open-files-in-pager.",
        {"a.sh": "run --output\n"},
    )
    story.commit({"a.sh": "run\n"})
    assert story.said().startswith("`--output` is gone") and not (story.project.root / "x").exists()
