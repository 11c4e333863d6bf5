import random

import pytest

from budmem.errors import SecretError
from budmem.secrets.filter import SecretFilter, leak_hash
from budmem.store import hashlist
from budmem.store.local import activity_log
from budmem.store.store import Store
from tests.secrets.samples import CARD, GITHUB, HARMLESS, IN_CONTEXT, KEYS, PRIVATE_KEY, noise


@pytest.fixture
def make_store(tmp_path, monkeypatch):
    def make(**settings):
        for key, value in settings.items():
            monkeypatch.setenv(f"BUDMEM_{key.upper()}", value)
        (tmp_path / "store" / "memory").mkdir(parents=True, exist_ok=True)
        return Store(tmp_path / "store")

    return make


@pytest.fixture
def secrets(make_store):
    return SecretFilter(make_store())


@pytest.mark.parametrize(("type_", "key"), KEYS, ids=[type_ for type_, _ in KEYS])
def test_a_key_is_redacted_whole_wherever_it_stands(secrets, type_, key):
    for text in ("{}", "Use {}.", "`{}`", 'KEY="{}"', "é ({}), x", "a\r\n{}\r\nb"):
        assert secrets.clean(text.format(key), place="the text") == text.format(
            f"[REDACTED:{type_}]"
        )


@pytest.mark.parametrize(
    ("type_", "text", "value"), IN_CONTEXT, ids=[text for _, text, _ in IN_CONTEXT]
)
def test_only_the_value_is_redacted(secrets, type_, text, value):
    assert secrets.clean(text.format(value), place="the text") == text.format(f"[REDACTED:{type_}]")


@pytest.mark.parametrize("text", HARMLESS, ids=range(len(HARMLESS)))
def test_ordinary_engineering_text_is_left_alone(secrets, text):
    assert secrets.find(text) == []


def test_a_key_that_two_finders_see_is_one_leak_named_for_its_issuer(secrets):
    assert [leak.type for leak in secrets.find(f"token={GITHUB}")] == ["github-token"]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("redact", "[REDACTED:github-token] password=[REDACTED:password]"),
        ("mask", f"ghp...{GITHUB[-3:]} password=..."),
        ("warn", f"{GITHUB} password=hunter2"),
        ("block", None),
    ],
    ids=["redact", "mask", "warn", "block"],
)
def test_each_setting_acts_tells_and_records_without_the_value(make_store, caplog, mode, expected):
    store = make_store(secrets=mode)
    text, place = f"{GITHUB} password=hunter2", f"notes/{GITHUB} line 2"
    if expected is None:
        with pytest.raises(SecretError) as refusal:
            SecretFilter(store).clean(text, place=place)
        told = str(refusal.value)
    else:
        assert SecretFilter(store).clean(text, place=place) == expected
        told = caplog.text
    records = activity_log.read(store)
    assert "1 github-token, 1 password in " in told
    assert [(record["type"], record["action"]) for record in records] == [
        ("github-token", mode),
        ("password", mode),
    ]
    assert records[0]["place"].endswith(" line 2")
    assert not any(value in told + str(records) for value in (GITHUB[4:12], "hunter2"))


@pytest.mark.parametrize("mode", ["redact", "block", "warn"])
def test_quiet_cleaning_only_redacts(make_store, caplog, mode):
    store = make_store(secrets=mode)
    assert SecretFilter(store).hide(GITHUB) == "[REDACTED:github-token]"
    assert (caplog.text, activity_log.read(store)) == ("", [])


@pytest.mark.parametrize(
    ("settings", "types"),
    [
        ({}, ["github-token", "high-entropy", "card-number"]),
        ({"detect_entropy": "false"}, ["github-token", "card-number"]),
        ({"detect_personal_data": "false"}, ["github-token", "high-entropy"]),
        ({"secrets": "off"}, []),
    ],
)
def test_finders_are_switched_separately(make_store, settings, types):
    assert [
        leak.type
        for leak in SecretFilter(make_store(**settings)).find(f"{GITHUB}, {noise(44)}, {CARD}")
    ] == types


def test_an_allowed_value_passes_until_its_hash_is_removed(make_store):
    store = make_store()
    text = f"password=postgres password=hunter2 {PRIVATE_KEY}"
    hashes = [leak_hash("postgres\n"), leak_hash(PRIVATE_KEY.replace("\n", "\r\n"))]
    hashlist.add(store, hashlist.ALLOWLIST, hashes)
    assert SecretFilter(store).clean(text, place="the text") == text.replace(
        "hunter2", "[REDACTED:password]"
    )
    hashlist.remove(store, hashlist.ALLOWLIST, hashes)
    assert len(SecretFilter(store).find(text)) == 3


@pytest.mark.parametrize("mode", ["redact", "mask"])
def test_filtered_text_holds_nothing_more_to_filter(make_store, mode):
    secrets, rng = SecretFilter(make_store(secrets=mode)), random.Random(0)
    values = [key for _, key in KEYS] + [value for _, _, value in IN_CONTEXT]
    for _ in range(1500):
        pieces = (rng.choice(IN_CONTEXT)[1].format(rng.choice(values)) for _ in range(3))
        cleaned = secrets.hide(rng.choice([" ", "\n", ", ", ""]).join(pieces))
        assert secrets.find(cleaned) == [], cleaned


@pytest.mark.parametrize(
    "text", ["password=super_secret", "password=hunter_two", "the password is superSecret"]
)
def test_joined_words_are_a_password_unless_they_name_one(project, text):
    secrets = SecretFilter(Store(project.root))
    assert secrets.clean(text, place="the text").endswith("[REDACTED:password]")
    assert not secrets.find(
        "connect(password=db_password) or password=userInput, token: access_token_name"
    )
