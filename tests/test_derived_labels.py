from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from budmem.derived_labels import derive_tags, derive_title, detect_category, detect_services
from budmem.recall.corpus import Corpus
from budmem.store.store import Store
from tests.support import log_entry

EXAMPLE = "Always use structlog for logging in Python services."
LABELLED = {
    ("mailer", "delivery"): [
        "Bounced email addresses are suppressed for a week.",
        "Every email has a plain text part and an unsubscribe link.",
        "Outgoing email is signed with DKIM.",
        "The newsletter email is sent in batches.",
    ],
    ("media", "encoding"): [
        "Uploaded video is transcoded to three bitrates.",
        "Video thumbnails are taken from the tenth frame.",
        "Video subtitles are stored as WebVTT.",
        "The audio track of a video is normalised.",
    ],
}


@pytest.fixture
def corpus(project):
    project.write(
        "budmem.toml",
        '[services]\nShop = ["apps/shop", "**/*.liquid"]\nshop-admin = "apps/admin/**"\n',
    )
    with closing(Corpus(Store(project.root))) as opened:
        yield opened


@pytest.fixture
def taught(project, corpus):
    project.write_log(
        *(
            log_entry(text, service=service, category=category)
            for (service, category), texts in LABELLED.items()
            for text in texts
        )
    )
    corpus.refresh()
    corpus.meaning.complete()
    return corpus


@pytest.mark.parametrize(
    ("text", "title"),
    [
        (EXAMPLE, "Always use structlog for logging in Python services"),
        ("Pin Python 3.12 in CI. Later ones break the wheel.", "Pin Python 3.12 in CI"),
        ("No. Tags are signed.", "No. Tags are signed"),
        (
            "Sign every release tag; the store refuses unsigned builds of any kind",
            "Sign every release tag",
        ),
        (
            "Keep thumbnails on the CDN because the origin cannot take the load",
            "Keep thumbnails on the CDN",
        ),
        (
            "Rebuild the icons by running `make icons and sprites for every theme`",
            "Rebuild the icons",
        ),
        ("\n## Release steps\r\n\r\n1. Tag", "Release steps"),
        ("```sh\nmake release\n```", "make release"),
        ("x" * 100, "x" * 59 + "…"),
        ("---", "---"),
    ],
)
def test_a_title_is_the_opening_up_to_a_natural_break(text, title):
    assert derive_title(text) == title


@given(
    st.text(st.sampled_from("ab .,;:`(#->\n\t") | st.characters(), max_size=200).filter(str.strip)
)
def test_any_text_gets_a_short_title_on_one_line(text):
    title = derive_title(text)
    assert 0 < len(title) <= 60
    assert title.splitlines() == [title]


@pytest.mark.parametrize(
    ("text", "category"),
    [
        (EXAMPLE, "convention"),
        ("Go with Pygments for highlighting; Chroma is more than we need.", "preference"),
        ("I prefer early returns.", "preference"),
        ("Don’t sleep in tests; it made the suite flaky.", "correction"),
        ("The shop talks to the warehouse through a queue.", "architecture"),
        ("Wrap uploads in with_retry() so that a blip is harmless.", "pattern"),
    ],
)
def test_wording_decides_the_category_in_an_empty_store(corpus, text, category):
    assert detect_category(corpus, text) == category


def test_category_and_service_are_learnt_from_the_entries(taught):
    text = "Uploaded video is transcoded with subtitles."
    assert detect_category(taught, text) == "encoding"
    assert detect_services(taught, text) == ("media",)


def test_an_unrelated_text_keeps_the_defaults(taught):
    assert detect_category(taught, EXAMPLE) == "convention"
    assert detect_services(taught, EXAMPLE) == ("general",)


@pytest.mark.parametrize(
    ("text", "links", "services"),
    [
        ("The mailer attaches the video.", (), ("mailer",)),
        ("The shop's carts reach the MAILER.", (), ("Shop", "mailer")),
        ("shop-admin has no workshop.", (), ("shop-admin",)),
        ("Video is transcoded.", ("apps/shop/cart.py:12",), ("Shop",)),
        ("Mind this.", ("page.liquid", "apps/admin"), ("Shop", "shop-admin")),
        ("Mind this.", ("apps/shopping/cart.py",), ("general",)),
    ],
)
def test_a_named_or_linked_service_wins(taught, text, links, services):
    assert detect_services(taught, text, links, by_meaning=False) == services


def test_a_rule_for_the_whole_team_stays_general_though_it_touches_a_service(taught):
    assert detect_services(
        taught, "Announce each release to the team by email after code review."
    ) == ("general",)
    assert detect_services(taught, "Attachments on an email are limited in size.") == ("mailer",)


def test_without_the_model_the_labels_are_plain_defaults(no_model, project, corpus):
    project.write_log(log_entry("Video is transcoded.", service="media", category="encoding"))
    corpus.refresh()
    assert detect_category(corpus, "Video is transcoded twice.") == "convention"
    assert detect_services(corpus, "Video is transcoded twice.") == ("general",)


def test_tags_are_names_and_then_other_telling_words(corpus):
    assert derive_tags(corpus, EXAMPLE) == ("structlog", "python", "logging")
    assert derive_tags(corpus, "The shop has 3 of them, e.g. this.") == ()
    assert len(derive_tags(corpus, "Install Redis, Nginx, Vim, Git, Rust, Node and Perl.")) == 5


def test_guard_is_read_as_an_order_and_secrets_as_a_subject(corpus):
    order = "Guard webhooks against replays"
    assert derive_tags(corpus, order) == ("webhooks", "replays")
    assert "secrets" in derive_tags(corpus, "Rotate secrets monthly")


def test_tags_that_the_store_uses_come_first_in_its_spelling(project, corpus):
    project.write_log(log_entry("Rotate daily.", tags="Logs, error-handling, docker"))
    corpus.refresh()
    assert derive_tags(corpus, "Handle errors before logging them to Sentry.") == (
        "logs",
        "error-handling",
        "sentry",
    )
