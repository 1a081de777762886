"""The exception table."""

import pytest

from replies import COUNTS, exception, item5, item51, report5, report51, row
from support import translated
from sushi_bridge.model.notices import MESSAGES

QUARTER = {
    "Period": {"Begin_Date": "2025-01-01", "End_Date": "2025-03-31"},
    "Instance": [{"Metric_Type": "Total_Item_Requests", "Count": 15}],
}
FINAL = [1000, 1010, 1011, 1020, 1030, 2000, 2010, 2011, 2020, 2030, 3000, 3010, 3020]


def with_items(*exceptions):
    return translated(report51(item51(), exceptions=exceptions))


def without_items(*exceptions):
    return translated(report51(exceptions=exceptions))


@pytest.mark.parametrize("code", FINAL)
def test_a_final_exception_is_passed_on_under_any_status_and_items_are_discarded(code):
    for response in (
        *(translated(exception(code), status=s) for s in (200, 202, 404, 500)),
        with_items(exception(code)),
    ):
        assert response.error == code
        assert response.exceptions[0]["Message"] == MESSAGES[code]
        assert "Their words" in response.data


@pytest.mark.parametrize("code", [*FINAL, 3030, 3031, 3032])
def test_the_mocks_exceptions_reach_the_client(mock_gateway, code):
    assert mock_gateway.ask(customer=f"exception-{code}").error == code


def test_of_several_the_lowest():
    assert translated([exception(3060), exception(2000), exception(1020), exception(5)]).error == 1020


@pytest.mark.parametrize(
    ("status", "number"),
    [(202, 1011), (400, 1030), (401, 2000), (403, 2010), (404, 3000), (429, 1020), (503, 1010)]
    + [(status, 1000) for status in (204, 206, 304, 418, 500, 502)],
)
def test_a_status_without_a_standard_exception(status, number):
    for body in (b"", b"<html>Sorry</html>", report51(), report51(item51()), exception(7), {"code": status}):
        response = translated(body, status=status)
        assert response.error == (1000 if (status, body) == (403, b"<html>Sorry</html>") else number)
        assert f"HTTP {status}" in response.data


def test_a_web_frameworks_error_under_200_is_not_an_empty_report():
    assert translated({"code": 401, "message": "Unauthorized"}).error == 2000
    assert translated({"code": 500, "message": "Oops"}).error == 1000


@pytest.mark.parametrize("status", [200, 400, 404, 500])
def test_a_bare_3030_goes_by_the_month_rules(status):
    assert translated(exception(3030), status=status).error == 3030
    assert translated(exception(3030), begin="2025-05", end="2025-05", status=status).error == 3031


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "empty"),
        (b"null", "neither"),
        (b"[]", "neither"),
        ({"foo": "bar"}, "neither"),
        ({"Report_Header": None}, "neither"),
        (b"Service paused", '"Service paused"'),
        (b"<!DOCTYPE html><html>Blocked</html>", "HTML"),
        (b'{"Report_Header": {"Report_ID": "TR"}, "Report_Items": [', "cut off"),
        (b'{"Report_Items": [{"Title": "caf\xe9"}]}', "UTF-8"),
        (report51() | {"Report_Items": "none"}, "not a list"),
        ({"Report_Header": {"Report_ID": "TR"}, "Items": [item51()]}, "neither"),
        ([report51(item51()), report51(item51())], "2 reports"),
        (report51(item51(), Report_ID="DR"), "and sent DR"),
        ({"Report_Items": [{"Database": "D", "Attribute_Performance": [row()]}]}, "and sent DR"),
        (report51(item51(row({"2025-01": 15})), Report_Attributes={"Granularity": "Total"}), "totals"),
        (report51(item51(row({"Total": 15}))), "totals"),
        (report5(item5(Performance=[QUARTER])), "totals"),
        (report51(item51(row({"2024-01": 1}))), "other months"),
        (report51(item51(row({"2024-01": 1}, Data_Type="Book"))), "other months"),
        (b"[" * 200_000, "nested"),
        (b'{"Report_Items": [{"Title": %b}]}' % (b"[" * 70 + b"]" * 70), "nested"),
        ({"body": {"body": {"body": {"body": {"body": report51()}}}}}, "wrappers"),
        (report51(Note="x" * 2**20), "outside Report_Items"),
        (report51(exceptions=[exception(code) for code in range(101)]), "more than 100"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_other_failure_is_1000_with_its_cause(body, cause):
    response = translated(body)
    assert response.error == 1000
    assert cause in response.data


@pytest.mark.parametrize("code", [1001, 2090, 3070, -1, None])
def test_an_unknown_code(code):
    failed, warned = without_items(exception(code)), with_items(exception(code))
    assert (failed.error, warned.numbers, warned.by_month) == (1030 if code == 3070 else 1000, [1], COUNTS)
    assert f"{code or 'no code'}" in failed.data


def test_a_custom_exception_is_a_warning_that_coral_does_not_take_for_an_error():
    response = with_items(exception(42, "Error in last week's logs"), exception(0))
    assert [(each["Number"], each["Message"]) for each in response.exceptions] == [("42", "Provider Notice")]
    assert "Error in last week's logs" in response.data


def test_a_custom_exception_on_an_empty_report_is_quoted():
    response = without_items(exception(42))
    assert response.error == 3030 and '42 "Their words"' in response.data


def test_3040_is_a_warning_with_items_and_an_error_without():
    assert (with_items(exception(3040)).numbers, with_items(exception(3040)).by_month) == ([3040], COUNTS)
    assert without_items(exception(3040), exception(3030)).error == 3040


@pytest.mark.parametrize("code", [3030, 3050, 3060, 3061, 3062, 3063])
def test_what_is_dropped_beside_usage(code):
    response = with_items(exception(code))
    assert (response.numbers, response.by_month) == ([], COUNTS)


@pytest.mark.parametrize(
    ("url", "kept"),
    [("https://p.example/a?b=c&d#e", True), *((url, False) for url in ("see us", "javascript:x", "https://p/%z", ""))],
)
def test_help_url_is_kept_when_it_is_valid(url, kept):
    assert translated(exception(2000, Help_URL=url)).exceptions[0].get("HelpUrl") == (url if kept else None)


def test_only_1011_makes_pycounter_wait():
    assert b"Report Queued" in translated(exception(1011)).body
    assert b"Report Queued" not in translated(exception(1000, "Report Queued, then lost")).body


def test_deep_nesting_is_1000_at_whatever_depth_the_decoder_gives_up():
    for depth in range(800, 1000, 3):
        assert "nested" in translated(b'{"Report_Items": [{}, {"a": %b}]}' % (b"[" * depth + b"]" * depth)).data


def test_long_data_is_shortened():
    assert len(translated(exception(1000, "&" * 50_000)).data) < 2100
