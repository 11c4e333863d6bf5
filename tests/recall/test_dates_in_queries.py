from datetime import date

import pytest

from budmem.recall.search.parse_query import find_period
from tests.support import day


@pytest.mark.parametrize(
    ("query", "first", "last"),
    [
        ("what broke on 2025-03-04?", "2025-03-04", "2025-03-04"),
        ("the outage of 4 March 2025", "2025-03-04", "2025-03-04"),
        ("March 4th, 2025 outage", "2025-03-04", "2025-03-04"),
        ("decisions from February 2024", "2024-02-01", "2024-02-29"),
        ("notes 2024-12", "2024-12-01", "2024-12-31"),
        ("what changed in 2023", "2023-01-01", "2023-12-31"),
        ("what did we learn yesterday", day(1), day(1)),
        ("the fix 3 days ago", day(3), day(3)),
    ],
)
def test_a_query_names_a_run_of_days(query, first, last):
    period = find_period(query)
    assert (period.first.isoformat(), period.last.isoformat()) == (first, last)


@pytest.mark.parametrize(
    "query",
    [
        "may I deploy",
        "march the cursor",
        "port 2024",
        "in marketing",
        "03/04/2025",
        "2025-13-45",
        "logs/2025-03-04.txt",
    ],
)
def test_other_words_and_unclear_dates_name_none(query):
    assert find_period(query) is None


def test_a_month_without_a_year_is_that_month_of_any_year():
    period = find_period("the freeze in December")
    assert period.closeness("2019-12-15") == period.closeness("2023-12-15") == 1
    assert period.closeness("2023-06-15") == 0


def test_last_week_is_monday_to_sunday_before_this_one():
    period = find_period("last week")
    assert (period.first.weekday(), period.last.weekday()) == (0, 6)
    assert 1 <= (date.today() - period.last).days <= 7


def test_closeness_fades_with_distance():
    closeness = find_period("2025-03-04").closeness
    assert (
        1
        == closeness("2025-03-04")
        > closeness("2025-03-06")
        > closeness("2025-03-10")
        > closeness(None)
        == 0
    )
