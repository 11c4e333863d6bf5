"""A recording lets additions through, and nothing else unless it is listed as a break."""

import pytest

from tests.promises.breaks import BREAKS, assert_kept
from tests.promises.releases import FOLDER


@pytest.mark.parametrize(
    ("recorded", "kept", "broken"),
    [
        ({"a": 1}, {"a": 1, "b": 2}, {"b": 1}),
        ({"a": None}, {"a": None}, {}),
        (1, 1, True),
        ([1, 2], [1, 2], [2, 1]),
        ([{"a": 1}], [{"a": 1, "b": 2}], [{"a": 1}, {"a": 1}]),
    ],
)
def test_only_new_keys_are_no_break(recorded, kept, broken):
    assert_kept("case", recorded, kept)
    with pytest.raises(AssertionError, match="and was"):
        assert_kept("case", recorded, broken)


def test_a_listed_break_allows_its_own_place_and_must_be_real():
    recorded, breaks = {"a": 1, "b": 1}, {"A change": ["case/a"]}
    assert_kept("case", recorded, {"a": 2, "b": 1}, breaks)
    with pytest.raises(AssertionError, match='"case/b",  # is 2'):
        assert_kept("case", recorded, {"a": 2, "b": 2}, breaks)
    with pytest.raises(AssertionError, match='"case/a",  # is listed, but has not changed'):
        assert_kept("case", recorded, recorded, breaks)


def test_the_changelog_tells_of_every_break():
    changelog = " ".join((FOLDER.parents[1] / "CHANGELOG.md").read_text("utf-8").split())
    assert [phrase for phrase in BREAKS if phrase not in changelog] == []
