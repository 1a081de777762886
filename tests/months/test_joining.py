"""Which release gives each month of January to May 2024. "u" is usage, and the verdicts are MonthState's letters."""

import pytest
from deliveries import JR1, NOW, sent

from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.times import DAY, HOUR
from sushi_bridge.months.believing import UNKNOWN_IDENTITY
from sushi_bridge.months.releases import NO_WINDOW, Availability, Judge, Window

ASKED = MonthRange(Month(2024, 1), Month(2024, 5))
JUDGE = Judge(JR1, [], UNKNOWN_IDENTITY, NOW)


def delivery(usage, release):
    months = MonthRange(ASKED.first, ASKED.first.plus(len(usage) - 1))
    return sent({str(month): 1 for month, mark in zip(months, usage, strict=True) if mark == "u"}, release, months)


def letters(deliveries):
    """The verdicts, and the last digit of the release that gives each."""
    given = {month: (own.state, new.delivery.release[-1]) for new in deliveries for month, own in new.verdicts.items()}
    return tuple(map("".join, zip(*(given[month] for month in ASKED), strict=True)))


@pytest.mark.parametrize(
    ("newer", "older", "expected"),
    [
        ("...uu", "u.u", ("U0UUU", "55511")),
        ("...uu", ".u.", ("GU0UU", "15111")),
        ("...uu", "...", ("000UU", "11111")),
    ],
)
def test_release_5_gives_only_its_usage_and_the_zeros_between(newer, older, expected):
    newer = [delivery(newer, "5.1")]
    earlier = JUDGE.months_for_older(ASKED, newer)
    assert len(earlier) == len(older)
    assert letters(JUDGE.together(newer, NO_WINDOW, [delivery(older, "5")], earlier)) == expected


@pytest.mark.parametrize(("is_sure", "expected"), [(True, "0U0U0"), (False, "NU0UN")])
def test_release_5_stands_in_fully_only_once_5_1_is_surely_absent(is_sure, expected):
    assert letters(JUDGE.in_place_of_newer([delivery(".u.u.", "5")], is_surely_absent=is_sure))[0] == expected


def test_an_absence_is_sure_after_an_hour():
    seen = Availability()
    assert [seen.note_absence("TR", NOW + seconds) for seconds in (0, HOUR - 1, HOUR)] == [False, False, True]


def test_a_list_that_has_given_a_window_is_missed_for_three_days():
    seen, report = Availability(), delivery("u....", "5.1").delivery
    assert seen.note_list({}, report, NOW) == NO_WINDOW
    assert seen.note_list({"TR": ASKED}, report, NOW) == Window(ASKED)
    assert [bool(seen.note_list({}, report, NOW + days * DAY).missing) for days in (0, 2, 3)] == [True, True, False]
