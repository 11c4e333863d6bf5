import random

import pytest

from budmem.text.conflicts import find_conflict

CONFLICTS = [
    ("Always sign release tags.", "Never sign release tags.", "negation"),
    ("Vendor the Go modules.", "Don’t vendor the Go modules.", "negation"),
    ("VENDOR THE MODULES", "DON'T VENDOR THE MODULES", "negation"),
    ("Use wildcard imports.", "Avoid wildcard imports.", "negation"),
    ("Wildcard imports are fine.", "Wildcard imports are not allowed.", "negation"),
    ("Use Gulp for the icons.", "Gulp is no longer used for the icons.", "negation"),
    (
        "Prefer tuples over lists in signatures.",
        "Prefer lists over tuples in signatures.",
        "negation",
    ),
    ("Sort by date. Never sort on size.", "Sort on size.", "negation"),
    ("Never disable swap.", "Disable swap.", "negation"),
    (
        "Commit with --no-verify.",
        "Never commit with --no-verify, because it hides errors.",
        "negation",
    ),
    (
        "Always use structlog for logging in Python services.",
        "Never use structlog for logging.",
        "negation",
    ),
    ("Thumbnails are cached for 2 hours.", "Thumbnails are cached for 90 minutes.", "number"),
    ("Target Python 3.11.", "Target Python 3.12.", "number"),
    ("The crawler follows three redirects.", "The crawler follows 10 redirects.", "number"),
    ("The backup starts at 3 pm.", "The backup starts at 03:00.", "number"),
    ("Der Cache gilt 5 Minuten.", "Der Cache gilt 10 Minuten.", "number"),
    ("use npm", "use pnpm", "name"),
    ("Always use npm for installs.", "Use pnpm for installs.", "name"),
    ("The site is built with Hugo.", "The site is built with Jekyll. Drafts stay private.", "name"),
    ("Sessions are stored in Memcached.", "Sessions are stored in Redis.", "name"),
]
AGREEMENTS = [
    ("Always use structlog for logging in Python services", "Use structlog for logging"),
    ("Never use print for logging in scripts.", "Use structlog for logging in scripts."),
    ("Never sign release tags.", "Don't sign release tags."),
    ("Use Meson instead of CMake.", "Don't use CMake."),
    ("Prefer tuples to lists.", "Prefer tuples over lists. Long lists were copied by mistake."),
    ("Don't use Ant, Maven or sbt.", "Never use Maven."),
    ("Never use Ant.", "Never use Maven."),
    ("Never skip the smoke tests.", "Always run the smoke tests."),
    ("Never disable swap.", "Always enable swap."),
    ("Run the linter before the formatter.", "Run the formatter after the linter."),
    (
        "Pin the base image, because builds are not repeatable.",
        "Pin the base image so builds are repeatable.",
    ),
    ("Thumbnails are cached for 2 hours.", "Thumbnails are cached for 120 minutes."),
    ("Thumbnails are cached for an hour.", "Thumbnails are cached for sixty minutes."),
    ("The backup starts at 3 pm.", "The backup starts at 15:00."),
    ("The queue holds 10,000 jobs.", "The queue holds 10k jobs."),
    ("Target Python 3.11.", "Target Python 3.11.4."),
    ("Sessions are stored in Postgres.", "Sessions are stored in PostgreSQL."),
    ("Use pytest for unit tests.", "Use Playwright for browser tests."),
    ("Use slog in Go services.", "Use structlog in Python services."),
    ("The upload timeout is 30 seconds.", "The login timeout is 5 seconds."),
    ("Use a bundler such as Parcel.", "Use a bundler such as Rollup."),
    ("Input Checks: Escape all form fields.", "Safe Forms: Escape all form fields."),
    ("Macros: Use uppercase with underscores.", "Locals: Use lowercase with underscores."),
    ("Never store tokens in cookies.", "Store tokens in memory."),
    ("Retry the call if it timed out.", "Never retry the call if it was declined."),
    ("Use tabs in services/legacy.", "Use spaces in services/web."),
    ("Use default exports in src/pages.", "Never use default exports in src/lib."),
    ("Never merge without a review.", "Merge after a review."),
    ("The Loader pool holds no more than 20 jobs.", "The Loader pool holds 20 jobs."),
    ("Keep names and emails out of the logs.", "Never put names or emails in the logs."),
    ("Thumbnails are cached for half an hour.", "Thumbnails are cached for 30 minutes."),
    ("The Oslo queue holds 10 jobs.", "The Lima queue holds 20 jobs."),
    ("Indent Go files with tabs.", "Indent Python files with spaces."),
    ("Enable source maps locally.", "Disable source maps in CI."),
    ("Admins can delete projects.", "Guests cannot delete projects."),
    ("Passwords must be at least 12 characters.", "Passwords must be at most 64 characters."),
    ("The worker depends on Redis.", "The worker depends on PostgreSQL."),
    ("The site is built with Hugo.", "The site is built with Webpack too."),
    ("Error code 1001 means the card was declined.", "Error code 1002 means the card has expired."),
    ("Port 5432 must be free for the tests.", "Port 6379 must be free for the tests."),
    ("A 403 is not retried.", "Timeouts are retried."),
    ("Run the parser tests with -race.", "The parser tests need Docker."),
    ("Use ruff.", "Use pytest."),
    ("The core must not import the CLI.", "The CLI must import the core."),
    ("Never merge main into a feature branch.", "Merge a feature branch into main."),
    ("Don't copy from staging to production.", "Copy from production to staging."),
    ("Not pinning images: always pin images.", "Pin images."),
    ("Avoid leaks: close every file.", "Avoid leaks by closing every file."),
    ("Use lower_case for columns.", "Use lowercase for columns."),
    ("Use short variable names.", "Use brief variable names."),
    ("Run `make test` before committing.", "Run `make lint` before committing."),
    ("Don't forget to run the tests.", "Run the tests."),
    ("Never use wildcard imports.", "Remove wildcard imports."),
    ("Prefer tuples to lists.", "Prefer tuples over lists."),
    ("Assets are served over HTTPS.", "Assets are served by HTTPS."),
    ("Commit with --no-verify.", "Commit with --verify."),
    ("Tell the user if the build is green.", "Tell the user if the build is not green."),
    ("Avatars are cached. They expire in 2 hours.", "Invoices are cached. They expire in 9 hours."),
    ("Service: api; Port: 8000", "Service: web; Port: 3000"),
    ("Start it.\n\n```\nserve on 8000\n```", "Start it.\n\n```\nserve on 9000\n```"),
]


@pytest.mark.parametrize(("first", "second", "reason"), CONFLICTS)
def test_a_contradiction_is_found_from_either_side(first, second, reason):
    assert find_conflict(first, second) == reason
    assert find_conflict(second, first) == reason


@pytest.mark.parametrize(("first", "second"), AGREEMENTS)
def test_texts_that_can_both_be_true_do_not_conflict(first, second):
    assert find_conflict(first, second) is None
    assert find_conflict(second, first) is None


def test_one_changed_sentence_is_found_at_the_end_of_a_long_text():
    shared = " ".join(f"Host {number} serves shard {number + 1}." for number in range(3000))
    assert find_conflict(f"{shared} Always sign tags.", f"{shared} Never sign tags.") == "negation"


def test_no_text_conflicts_with_itself_and_the_order_of_two_texts_changes_nothing():
    words = " ".join(first + " " + second for first, second, _ in CONFLICTS).split() + list(
        ",;:()-\n\0%'"
    )
    pick, reasons = random.Random(0), set()
    for _ in range(1000):
        first = pick.choices(words, k=pick.randrange(1, 8))
        second = list(first)
        at = pick.randrange(len(first))
        second[at : at + pick.randrange(2)] = [pick.choice(["never", "7", "Redis", *first])]
        one, other = " ".join(first), " ".join(second)
        assert find_conflict(one, one) is None
        assert find_conflict(one, other) == find_conflict(other, one)
        reasons.add(find_conflict(one, other))
    assert reasons >= {None, "negation", "number"}
