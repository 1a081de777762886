"""What the ERM gets for months that are empty."""

from datetime import date

import pytest

from replies import exception, item51, report51, row
from support import translated
from sushi_bridge.model.months import Month, MonthRange


def window(first, last):
    return {"window": MonthRange(Month(2025, first), Month(2025, last))}


def ask(*items, exceptions=(), **more):
    return translated(report51(*items, exceptions=exceptions, filters={"End_Date": "2025-05"}), end="2025-05", **more)


def test_a_partial_report_leaves_unknown_months_out_and_names_them():
    response = ask(item51(row({"2025-03": 4, "2025-05": 0})), **window(2, 4))
    assert response.by_month == {"2025-02": 0, "2025-03": 4, "2025-04": 0}
    assert [(each["Number"], each["Data"]) for each in response.exceptions] == [
        ("3031", "Not ready: 2025-05 (the provider lists 2025-02 to 2025-04 as available)."),
        ("3032", "No longer available: 2025-01 (the provider lists 2025-02 to 2025-04 as available)."),
    ]


def test_usage_that_the_report_does_not_take_still_makes_a_month_known():
    response = ask(item51(row({"2025-01": 4}), row({"2025-05": 1}, Data_Type="Book")))
    assert (response.by_month["2025-05"], response.numbers) == (0, [])


@pytest.mark.parametrize("exceptions", [[], [exception(3030)], [exception(12)], [exception(0)]])
@pytest.mark.parametrize(("first", "last", "number"), [(1, 5, 3030), (1, 4, 3031), (2, 5, 3032), (2, 4, 3031)])
def test_an_empty_report_gets_the_true_exception_whatever_the_provider_sent(exceptions, first, last, number):
    response = ask(exceptions=exceptions, today=date(2025, 7, 15), **window(first, last))
    assert response.error == number
    assert f"the provider lists 2025-0{first} to 2025-0{last}" in response.data
    assert all(f'The provider sent {each["Code"]} "Their words"' in response.data for each in exceptions)


@pytest.mark.parametrize("prose", ["2025-05", "You asked for 2025-01 to 2025-05", "Available until 2025-04"])
def test_no_dates_are_read_from_an_exceptions_prose(prose):
    assert ask(item51(row({"2025-01": 4})), exceptions=[exception(3031, prose)]).by_month == {"2025-01": 4}


def test_the_window_corrects_a_providers_3031():
    assert ask(exceptions=[exception(3031)], **window(6, 9)).error == 3032
