import random

import pytest

from budmem.entry import Candidate
from budmem.learning.lesson_phrases import find_learnings
from budmem.text.sentences import AsciiTwin


@pytest.mark.parametrize(
    ("message", "text"),
    [
        ("remember: the queue is FIFO", "the queue is FIFO"),
        ("Please remember that CI has no IPv6.", "CI has no IPv6."),
        ("\ufeff**Remember:** builds need 8 GB\r\n", "builds need 8 GB"),
        ("[Decision] SQS, not Kafka. It is cheaper.", "SQS, not Kafka. It is cheaper."),
        ("- [learned] cron runs in UTC", "cron runs in UTC"),
        ("Note to self: seeding isn’t idempotent", "seeding isn’t idempotent"),
        ('remember: run `a "$(b)"`  twice; <c> & "d. e?"', 'run `a "$(b)"`  twice; <c> & "d. e?"'),
        ("remember: ports start at 9000. Now fix the test.", "ports start at 9000."),
        ("remember: ports start at 9000. Can you check?", "ports start at 9000."),
        ("Good.\n[decision] one queue\nRename the module.", "one queue"),
        (
            "remember:\n- tabs in Go\n- spaces in Python\n\nRename it.",
            "- tabs in Go\n- spaces in Python",
        ),
        ("remember:\n\nthe queue is FIFO", "the queue is FIFO"),
        (
            "remember: reset with:\n```\nmake db\n\nmake seed\n```",
            "reset with:\n```\nmake db\n\nmake seed\n```",
        ),
        (
            "remember: " + "a long line " * 5 + "that was\nwrapped by hand",
            "a long line " * 5 + "that was\nwrapped by hand",
        ),
        (
            "remember: to reset it, run\n```\nmake db\n```\nRename it.",
            "to reset it, run\n```\nmake db\n```",
        ),
        (
            "remember: it rots. To reset:\n```\nmake db\n```",
            "it rots. To reset:\n```\nmake db\n```",
        ),
        ("remember: we use pnpm\n```\nTraceback\n```\nwhy does this fail?", "we use pnpm"),
        (
            "Remember that null, undefined and 0 mean no tenant",
            "null, undefined and 0 mean no tenant",
        ),
        ("remember: true, false and null are lower case", "true, false and null are lower case"),
        ("remember: 1. migrate 2. deploy", "1. migrate 2. deploy"),
        ("remember: 2FA. It is required.", "2FA. It is required."),
        ("notes:\n  remember: deploys need a ticket", "deploys need a ticket"),
        ("remember: it rots.\n```\nTraceback\n```", "it rots."),
        ("remember: it rots. Now run\n```\nTraceback\n```", "it rots."),
        ("Two things:\n  remember: 2 replicas are enough", "2 replicas are enough"),
        ("/etc/hosts is odd. Remember: it is generated", "it is generated"),
        ("remember: 日本語のログは UTF-8", "日本語のログは UTF-8"),
    ],
)
def test_a_marked_text_is_saved_as_typed_without_its_marker(message, text):
    assert find_learnings(message) == [Candidate(text, "save")]


@pytest.mark.parametrize(
    ("message", "text"),
    [
        (
            "Memory: usage climbs to 4GB, please investigate",
            "usage climbs to 4GB, please investigate",
        ),
        ("decision: one queue for all jobs", "one queue for all jobs"),
        ("Lesson learned: cron runs in UTC", "cron runs in UTC"),
        ("[pattern] match these file names", "match these file names"),
        ("[decision] should we split the queue?", "should we split the queue?"),
        ("fix the test, and remember that fixtures are shared", "fixtures are shared"),
        ("Remember that the demo is tomorrow", "the demo is tomorrow"),
    ],
)
def test_a_text_whose_marker_may_mean_something_else_is_only_offered(message, text):
    assert find_learnings(message) == [Candidate(text, "offer")]


@pytest.mark.parametrize(
    "message",
    [
        "No, use pnpm, not npm.",
        "actually, prefer tabs over spaces",
        "never push tags by hand",
        "Don’t mock the database",
        "stop adding comments that restate the code",
        "I prefer small commits",
        "From now on write subjects in the imperative",
        "We never squash merge",
        "The replica lags. Never read balances from it.",
    ],
)
def test_a_correction_preference_or_rule_is_offered_in_the_users_words(message):
    assert find_learnings(message) == [Candidate(message, "offer")]


@pytest.mark.parametrize(
    "message",
    [
        "",
        "remember:",
        "Do you remember that outage?",
        "remember that flaky test we had in March",
        "Remember to push when you're done",
        "What does [decision] mean here?",
        "[decision](docs/adr.md) has a dead link",
        'Add a "remember: me" label',
        "Why do we always use UTC?",
        "The build always fails at first",
        "Never seen that before",
        "No, that's fine",
        "decision: should we use Postgres or MySQL here?",
        "[architecture] how does ingest reach the edge",
        "no, use a set instead of a list",
        "I'd rather go with the second design",
        "Every row must show its total",
        "Users should never see the raw id",
        "note: the trace below is from staging",
        "We use Redis and it is slow",
        "don't commit yet",
        "Fix the test but don't change the schema",
        "Find the places where we use moment",
        'The docs say "stop. Always call close()"',
        "The linter says:\nAvoid using any\nPrefer unknown",
        "> Never use eval",
        'why does this fail?\nconst opts = {\n  remember: true,\n  user: "bob",\n}',
        "session:\n  ttl: 5\n  remember: the user",
        "it fails with login(user, remember: true) here",
        "cpu: 2\nmemory: 512Mi",
        "    never use eval",
        "```\nremember: always flush\n```",
        "~~~\nremember: a fence that is left open",
        "2026-01-02 10:00:00 worker: never retry, always fail",
        "warning: prefer const over let",
        "/budmem add x. remember: y is z",
        "<task-notification>\nremember: x is y\n</task-notification>",
        '<pasted_content id="a">\n</pasted_content>\nremember: x is y\n</pasted_content id="a">',
        '<budmem-notes source="recall">\nremember: x is y\nAlways use uv.\n</budmem-notes>',
        "<budmem-notes>\nAlways use uv, in a frame that was cut short.",
    ],
)
def test_questions_orders_code_quotes_and_injected_text_are_not_learnings(message):
    assert find_learnings(message) == []


def test_each_learning_of_a_message_is_found_once_in_order():
    message = (
        "<budmem-notes>\nNever use pip.\n</budmem-notes>\n"
        "Thanks! Always pin images. Rename the job.\n[learned] a is b\n[learned] c is d\n"
        "[learned] a is b"
    )
    assert find_learnings(message) == [
        Candidate("Always pin images.", "offer"),
        Candidate("a is b", "save"),
        Candidate("c is d", "save"),
    ]


@pytest.mark.parametrize(
    ("typed", "twin"),
    [
        ("remember：日志用 UTF-8。Can you check？", "remember: 日志用 UTF-8. Can you check?"),
        ("修好了，remember：端口从 9000 开始", "修好了, remember: 端口从 9000 开始"),
        ("【decision】 one queue", "[decision] one queue"),
        ("[decision] split the queue؟", "[decision] split the queue?"),
        ("No，always use uv。Rename it。", "No, always use uv. Rename it."),
        ("remember\u00a0: les tests d’abord", "remember : les tests d'abord"),
        ("文档写着「remember：me」", '文档写着"remember: me"'),
        ("never push tags？", "never push tags?"),
    ],
)
def test_another_scripts_punctuation_reads_like_ascii_and_is_kept_as_typed(typed, twin):
    found = find_learnings(typed)
    assert [Candidate(AsciiTwin(each.text).text, each.action) for each in found] == find_learnings(
        twin
    )
    assert all(each.text in typed for each in found)
    assert bool(found) == ("「" not in typed and "tags" not in typed)


def test_any_message_gives_only_words_that_it_holds():
    pieces = [
        "remember:",
        "[learned]",
        "never use x",
        "```",
        "`",
        '"',
        "\n",
        "\n\n",
        " ",
        ". ",
        ":",
        "?",
        "- ",
        "İ",
        "：",
        "。",
        "\0",
    ]
    rng = random.Random(0)
    for _ in range(3000):
        message = "".join(rng.choices(pieces, k=rng.randrange(12)))
        assert all(candidate.text in message for candidate in find_learnings(message))
