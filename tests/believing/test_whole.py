"""A part of a month is not the month, and a part of a consortium is not the consortium."""

from datetime import date

import pytest
from library import each_month, seen, usage

from replies import COUNTS, item5, report5, report_list
from sheets import line, sheet
from support import Clock, translated
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.times import DAY
from watching import GOOD

BEFORE_MARCH = {"2025-01": 3, "2025-02": 5}
EARLY = sheet(line(counts=(3, 5, 2)), Created="2025-04-01")
MARCH = {"begin": "2025-03", "end": "2025-03"}
MEMBERS = [{"Customer_ID": "m-1"}, {"Customer_ID": "m-2"}]


def test_ten_days_are_not_a_month():
    assert seen(translated(usage(3, filters={"End_Date": "2025-03-10"}))) == ({"2025-01": 3, "2025-02": 3}, [3031])
    item = item5()
    item["Performance"][-1]["Period"]["End_Date"] = "2025-03-10"
    assert seen(translated(report5(item))) == (BEFORE_MARCH, [3031])


@pytest.mark.parametrize(("day", "expected"), [(28, (BEFORE_MARCH, [3031])), (29, (COUNTS, []))])
def test_usage_after_the_window_is_not_ready_for_28_days(day, expected):
    assert seen(translated(GOOD, today=date(2025, 4, day), window=MonthRange.read("2020-01", "2025-02"))) == expected


@pytest.mark.parametrize(("day", "expected"), [(date(2025, 4, 28), 7), (date(2025, 4, 29), 2)])
def test_a_month_that_was_fetched_early_is_asked_for_once_more_however_old(library, provider, day, expected):
    library.clock.offset = Clock(day).offset
    provider.reply(report_list("2020-01", "2025-03"), path="/r51/reports")
    provider.replace(usage(2))
    assert library.ask(**MARCH).by_month == {"2025-03": 2}
    provider.replace(GOOD)
    assert seen(library.ask_later(**MARCH, days=5 * 365)) == ({"2025-03": expected}, [])
    provider.seen.clear()
    assert seen(library.ask_later(**MARCH, days=40)) == ({"2025-03": expected}, []) and provider.seen == []


@pytest.mark.parametrize("days", [0, 5 * 365])
def test_a_month_that_was_downloaded_early_is_asked_for_once_more(library, provider, days):
    library.clock.advance(days * DAY)
    provider.replace(GOOD)
    library.load(EARLY)
    assert seen(library.ask()) == (COUNTS, [])
    assert [call.query["begin_date"] for call in provider.asked] == ["2025-03-01"]


def test_an_early_month_that_the_provider_no_longer_has_is_served_and_listed(library, provider):
    library.load(EARLY)
    provider.reply(report_list("2027-01", "2029-12"), path="/r51/reports")
    provider.replace(usage(0))
    assert library.ask_later(days=5 * 365).by_month == BEFORE_MARCH | {"2025-03": 2}
    assert "2025-04-01" in library.status()["provisional"]
    provider.seen.clear()
    assert library.ask_later().by_month["2025-03"] == 2 and provider.seen == []


def test_an_early_month_warns_while_the_provider_fails(library, provider):
    library.load(EARLY)
    provider.replace(b"", 500)
    assert seen(library.ask()) == (BEFORE_MARCH | {"2025-03": 2}, [2])


def test_without_an_api_an_early_month_is_listed_until_a_later_file_comes(library):
    library.configure_without_api()
    library.clock.offset = Clock(date(2025, 4, 2)).offset
    library.load(EARLY)
    assert "provisional" not in library.status()
    assert library.ask_later(days=5 * 365).by_month["2025-03"] == 2
    entry = library.status()["provisional"]
    assert "2025-03" in entry and "2025-02" not in entry
    library.load(sheet())
    assert seen(library.ask()) == (COUNTS, []) and "provisional" not in library.status()


def test_usage_after_the_created_day_shows_that_it_is_a_placeholder(library):
    library.configure_without_api()
    assert library.load(sheet(line(counts=(9, 10, 11)), Created="2025-01-01T00:00:00Z"))[0] == 0
    assert seen(library.ask()) == ({"2025-01": 9, "2025-02": 10, "2025-03": 11}, [])


@pytest.mark.parametrize(("exceptions", "status", "error"), [("", 2, 3031), ("3030: No Usage Available", 0, 3030)])
def test_a_file_with_only_a_header_makes_zeros_only_with_3030(library, exceptions, status, error):
    library.configure_without_api()
    assert library.load(sheet(Exceptions=exceptions)[:-1])[0] == status
    assert library.ask().error == error


def test_a_member_that_has_left_is_missed_in_months_that_were_never_fetched_for_it(library, provider):
    provider.replace(MEMBERS, path="/r51/members")
    provider.reply(usage(1))
    library.ask("CR1", begin="2025-02")
    provider.replace(MEMBERS[:1], path="/r51/members")
    response = library.ask_later("CR1", days=40)
    assert seen(response) == (each_month(2) | {"2025-01": 1}, [3040]) and "has left" in response.data


def test_a_member_that_has_left_stays_in_its_months_and_is_not_asked_again(library, provider):
    provider.replace(MEMBERS, path="/r51/members")
    provider.reply(usage(1), customer="m-1")
    provider.reply(usage(100), customer="m-2")
    assert seen(library.ask("CR1", end="2025-02")) == ({"2025-01": 101, "2025-02": 101}, [])
    provider.replace(MEMBERS[:1], path="/r51/members")
    provider.seen.clear()
    assert seen(library.ask_later("CR1", days=40)) == (each_month(101) | {"2025-03": 1}, [])
    assert {call.query["customer_id"] for call in provider.asked} == {"m-1"}
    provider.replace(MEMBERS, path="/r51/members")
    assert seen(library.ask_later("CR1", days=40)) == (each_month(101), [])
