import pytest

from budmem import BudmemError
from budmem.text.date_formats import parse_day
from tests.support import day


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-12-25",
        "2026/12/25",
        "20261225",
        "25 Dec 2026",
        "December 25th, 2026",
        "25.12.2026",
        "12/25/2026",
        "Fri, 25 Dec 2026",
        "2026-12-25T23:10:00Z",
    ],
)
def test_the_usual_spellings_name_one_day(spelling):
    assert parse_day(spelling).isoformat() == "2026-12-25"


@pytest.mark.parametrize(
    ("spelling", "ago"), [("today", 0), ("Yesterday", 1), ("7d", 7), ("2 weeks ago", 14)]
)
def test_a_distance_counts_back_from_today(spelling, ago):
    assert parse_day(spelling).isoformat() == day(ago)


@pytest.mark.parametrize(
    ("spelling", "cause"),
    [
        ("03/04/2026", "ambiguous"),
        ("2026-02-30", "calendar"),
        ("soon", "not a date"),
        ("12", "not a date"),
        ("on 2026-01-01 or so", "not a date"),
    ],
)
def test_no_date_is_guessed(spelling, cause):
    with pytest.raises(BudmemError, match=cause):
        parse_day(spelling)
