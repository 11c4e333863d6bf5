import random

import pytest

from budmem.curate.conflicts.conflicts import find_conflict, new_specifics

CONFLICTS = [
    ("Always sign release tags.", "Never sign release tags.", "polarity"),
    ("Vendor the Go modules.", "Don’t vendor the Go modules.", "polarity"),
    ("VENDOR THE MODULES", "DON'T VENDOR THE MODULES", "polarity"),
    ("Use wildcard imports.", "Avoid wildcard imports.", "polarity"),
    ("Wildcard imports are fine.", "Wildcard imports are not allowed.", "polarity"),
    ("Use Gulp for the icons.", "Gulp is no longer used.", "polarity"),
    ("Prefer tuples over lists in signatures.", "Prefer lists over tuples in signatures.", "polarity"),
    ("Prefer tuples to lists.", "Use lists rather than tuples.", "polarity"),
    ("Use Meson instead of CMake.", "Use CMake.", "polarity"),
    ("Don't use Ant, Maven or sbt.", "Use Maven.", "polarity"),
    ("A changelog line is required.", "A changelog line is optional.", "polarity"),
    ("Git: Always squash your commits.", "Merging: Never squash your commits.", "polarity"),
    ("Sort by date. Never sort on size.", "Sort on size.", "polarity"),
    ("Menus are drawn by Qt. Tk was retired.", "Menus are drawn by Tk.", "choice"),
    ("Package manager: Conan", "Package manager: Spack", "choice"),
    ("Never disable swap.", "Disable swap.", "polarity"),
    ("Enable gzip on the proxy.", "Disable gzip on the proxy.", "opposite"),
    ("Turn on gzip at the proxy.", "Turn off gzip at the proxy.", "opposite"),
    ("Seed the cache before the deploy.", "Seed the cache after the deploy.", "opposite"),
    ("Run the linter before the formatter.", "Run the formatter before the linter.", "order"),
    ("Thumbnails are cached for 2 hours.", "Thumbnails are cached for 90 minutes.", "number"),
    ("Target Python 3.11.", "Target Python 3.12.", "number"),
    ("The crawler follows three redirects.", "The crawler follows 10 redirects.", "number"),
    ("The backup starts at 3 pm.", "The backup starts at 03:00.", "number"),
    ("Jobs default to time_limit=120.", "Jobs default to time_limit=300.", "number"),
    ("Set DEBUG=true in staging.", "Set DEBUG=false in staging.", "opposite"),
    ("Der Cache gilt 5 Minuten.", "Der Cache gilt 10 Minuten.", "number"),
    ("use npm", "use pnpm", "choice"),
    ("Always use npm for installs.", "Use pnpm for installs.", "choice"),
    ("The site is built with Hugo.", "The site is built with Jekyll. Drafts stay private.", "choice"),
    ("Sessions are stored in Memcached.", "Sessions are stored in Redis.", "choice"),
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
    ("Pin the base image, because builds are not repeatable.", "Pin the base image so builds are repeatable."),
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
]


@pytest.mark.parametrize(("first", "second", "reason"), CONFLICTS)
def test_a_contradiction_is_found_from_either_side(first, second, reason):
    assert find_conflict(first, second) == reason
    assert find_conflict(second, first) == reason


@pytest.mark.parametrize(("first", "second"), AGREEMENTS)
def test_texts_that_can_both_be_true_do_not_conflict(first, second):
    assert find_conflict(first, second) is None
    assert find_conflict(second, first) is None


def test_a_rare_word_counts_as_a_name():
    pair = "Our docs are rendered with mkdocs each night.", "Docs are rendered with docutils and linked from the wiki."
    assert find_conflict(*pair) is None
    assert find_conflict(*pair, is_rare={"mkdocs", "docutils"}.__contains__) == "choice"


def test_one_changed_sentence_is_found_at_the_end_of_a_long_text():
    shared = " ".join(f"Host {number} serves shard {number + 1}." for number in range(3000))
    assert find_conflict(f"{shared} Always sign tags.", f"{shared} Never sign tags.") == "polarity"


def test_no_text_conflicts_with_itself_and_no_pair_raises():
    words = " ".join(first + " " + second for first, second, _ in CONFLICTS).split() + list(",;:()-\n\0%'")
    pick = random.Random(0)
    for _ in range(1000):
        first, second = (" ".join(pick.choices(words, k=pick.randrange(12))) for _ in range(2))
        assert find_conflict(first, first) is None
        assert find_conflict(first, f"{second} {first}") in (None, "polarity", "opposite", "order", "number", "choice")


def test_new_specifics_counts_the_names_and_numbers_that_are_not_known():
    assert new_specifics("Back up to Glacier every 2 hours.", "Backups go to Glacier.") == 1
    assert new_specifics("Back up to Glacier every 2 hours.", "Glacier gets a copy each 120 minutes.") == 0
