"""The month rules. Each case is January to May 2025: "u" for usage, "." for an empty month."""

from datetime import date

import pytest

from replies import exception, item51, report51, row
from support import translated
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import ProviderException
from sushi_bridge.model.usage import Header
from sushi_bridge.translation.months import Evidence, State, judge_months

ASKED = MonthRange(Month(2025, 1), Month(2025, 5))
LETTERS = {State.KNOWN: "k", State.NOT_READY: "n", State.GONE: "g", State.INCOMPLETE: "i"}


def window(first, last):
    return {"window": MonthRange(Month(2025, first), Month(2025, last))}


def said(code, data=""):
    return {"exceptions": [ProviderException(code, data=data)]}


def dated(first, last):
    return {"header": Header(first_month=Month(2025, first), last_month=Month(2025, last))}


@pytest.mark.parametrize(
    ("usage", "evidence", "expected"),
    [
        ("u...u", window(3, 3) | said(3031), "kkkkk"),
        ("..u..", window(2, 4), "gkkkn"),
        (".....", window(2, 4), "gkkkn"),
        ("..u..", window(1, 5) | said(3031), "kkknn"),
        ("..u..", window(1, 5) | said(3032), "ggkkk"),
        (".....", window(3, 5) | said(3031), "ggnnn"),
        (".....", said(3032), "ggggg"),
        ("u....", window(1, 5) | {"today": date(2025, 6, 1)}, "kkkkk"),
        ("u....", window(1, 12) | {"today": date(2025, 4, 30)}, "kkknn"),
        # The calendar
        ("u....", {"today": date(2025, 6, 28)}, "kkkkn"),
        ("u....", {"today": date(2025, 6, 29)}, "kkkkk"),
        (".....", {"today": date(2027, 12, 31)}, "kkkkk"),
        (".....", {"today": date(2028, 1, 1)}, "ggggg"),
        ("..u..", {"today": date(2028, 1, 1)}, "kkkkk"),
        # Months that the provider names
        ("u....", said(3031, "2025-04, 2025-05"), "kkknn"),
        ("u....", said(3031, "from 2025-03-01 on"), "kknnn"),
        ("u....", said(3031, "You asked up to 2025-05; we have 2025-01"), "knnnn"),
        ("u....", said(3031, "Try again on 2025-12-01"), "knnnn"),
        ("u....", said(3031) | dated(1, 4), "kkkkn"),
        ("u....", said(3031) | dated(1, 4) | {"today": date(2025, 5, 30)}, "knnnn"),
        ("....u", said(3032, "2025-01 to 2025-02"), "ggkkk"),
        ("....u", said(3032, "Available: 2025-04 to 2025-11"), "ggggk"),
        ("....u", said(3032) | dated(2, 5), "gkkkk"),
        ("..u..", dated(2, 4), "gkkkn"),
        ("u...u", said(3040, "Logs for 2025-02 to 2025-03 were lost"), "kiikk"),
        ("u...u", said(3031, "2025-03"), "kkikk"),
    ],
)
def test_rules(usage, evidence, expected):
    used = {month for month, mark in zip(ASKED, usage, strict=True) if mark == "u"}
    verdicts = judge_months(Evidence(**{"asked": ASKED, "today": date(2025, 12, 1), "used": used, **evidence}))
    assert "".join(LETTERS[verdict.state] for verdict in verdicts.values()) == expected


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
    response = ask(exceptions=exceptions, **window(first, last))
    assert response.error == number
    assert f"the provider lists 2025-0{first} to 2025-0{last}" in response.data
    assert all(f'The provider sent {each["Code"]} "Their words"' in response.data for each in exceptions)


def test_the_window_corrects_a_providers_3031():
    assert ask(exceptions=[exception(3031)], **window(6, 9)).error == 3032
