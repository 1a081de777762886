"""What a provider holds and how it must be asked: each habit shows, and one way gives the true counts."""

import json
from collections import Counter

import httpx
import pytest
from lxml import html
from mock_asking import (
    R5,
    R51,
    both_releases,
    codes,
    counted,
    filters,
    get,
    journals,
    monthly_totals,
    raw,
    report_list,
    rows,
    true,
    window,
)

from support import TODAY, http, soap
from sushi_bridge.testing import mock_server


def assert_silently_holds(mock, customer, path, first, last):
    report = journals(mock, customer, path)
    assert counted(report) == true(mock, customer, first, last)
    assert codes(report) == []
    assert (filters(report)["Begin_Date"], filters(report)["End_Date"]) == ("2025-01-01", "2025-05-31")


@both_releases
@pytest.mark.parametrize(
    ("customer", "status", "media_type", "text"),
    [
        ("list-500", 500, "text/html", "Internal Server Error"),
        ("list-403", 403, "text/html", "Forbidden"),
        ("list-html", 200, "text/html", "Access denied"),
        ("list-1000", 503, "application/json", '"Code":1000'),
    ],
)
def test_a_list_that_always_fails(mock, path, customer, status, media_type, text):
    for _ in range(2):
        response = report_list(mock, customer, path)
        assert response.status_code == status
        assert response.headers["Content-Type"].startswith(media_type)
        assert text in response.text
    assert_silently_holds(mock, customer, path, "2025-01", "2025-03")


def test_a_list_whose_connection_closes(mock):
    with pytest.raises(httpx.RemoteProtocolError):
        report_list(mock, "list-dropped")
    assert_silently_holds(mock, "list-dropped", R51, "2025-01", "2025-03")


def test_a_list_that_fails_once(mock):
    assert report_list(mock, "list-fails-once").status_code == 500
    assert window(mock, "list-fails-once") == ("2015-01", "2025-03")
    assert_silently_holds(mock, "list-fails-once", R51, "2025-01", "2025-03")


def test_a_list_that_fails_on_the_retry(mock):
    customer = "list-fails-on-retry"
    assert window(mock, customer) == ("2015-01", "2025-03")
    assert_silently_holds(mock, customer, R51, "2025-01", "2025-03")
    assert report_list(mock, customer).status_code == 500
    assert_silently_holds(mock, customer, R51, "2025-01", "2025-03")
    assert window(mock, customer) == ("2015-01", "2025-05")
    assert counted(journals(mock, customer)) == true(mock, customer)


def test_months_that_are_loaded_between_two_calls(mock):
    customer = "loads-between-calls"
    assert window(mock, customer) == ("2015-01", "2025-03")
    assert_silently_holds(mock, customer, R51, "2025-01", "2025-03")
    assert window(mock, customer) == ("2015-01", "2025-05")
    assert counted(journals(mock, customer)) == true(mock, customer)
    assert counted(journals(mock, customer, requestor_id="another")) == true(mock, customer, end="2025-03")
    mock.reset()
    assert window(mock, customer) == ("2015-01", "2025-03")


def test_a_listed_month_that_is_not_loaded(mock):
    customer = "lists-unloaded-month"
    assert window(mock, customer) == ("2015-01", "2025-05")
    assert_silently_holds(mock, customer, R51, "2025-01", "2025-04")
    assert codes(journals(mock, customer, begin_date="2025-05")) == [3030]


def test_one_404_beside_a_frozen_release_5(mock):
    assert_silently_holds(mock, "one-404", R5, "2025-01", "2025-02")
    assert get(mock, "one-404").status_code == 404
    assert counted(journals(mock, "one-404", begin_date="2025-02")) == true(mock, "one-404", begin="2025-02")


def test_release_5_that_keeps_36_months(mock):
    customer = "keeps-36-months"
    assert get(mock, customer).status_code == 404
    report = journals(mock, customer, R5, begin_date="2015-06")
    assert counted(report) == true(mock, customer, begin="2022-06")
    assert (codes(report), filters(report)["Begin_Date"]) == ([], "2015-06-01")


@pytest.mark.parametrize(
    ("customer", "old_path", "new_path", "old_codes", "new_codes", "first_listed"),
    [
        ("switched-3032", R5, R51, [3031], [3032], "2025-03"),
        ("switched-silent", R5, R51, [], [], "2025-03"),
        ("switched-overstated", R5, R51, [], [], "2015-01"),
        ("release-5-at-r5", "/beside/r5", "/beside/r51", [3031], [3032], "2025-03"),
    ],
)
def test_older_months_only_in_release_5(mock, customer, old_path, new_path, old_codes, new_codes, first_listed):
    old = journals(mock, customer, old_path)
    new = journals(mock, customer, new_path)
    assert (old["Report_Header"]["Release"], codes(old)) == ("5", old_codes)
    assert (new["Report_Header"]["Release"], codes(new)) == ("5.1", new_codes)
    assert counted(old) == true(mock, customer, end="2025-02")
    assert counted(new) == true(mock, customer, begin="2025-03")
    assert report_list(mock, customer, new_path).json()[0]["First_Month_Available"] == first_listed


@pytest.mark.parametrize("path", ["/beside", R5, R51])
def test_release_5_at_r5_is_nowhere_else(mock, path):
    assert get(mock, "release-5-at-r5", path).status_code == 404


def test_a_base_that_ends_in_reports(mock):
    customer = "base-ends-in-reports"
    for path in ("/usage", "/usage/r51", R51):
        assert get(mock, customer, path).status_code == 404
        assert report_list(mock, customer, path).status_code == 404
    for path in ("/usage/reports", "/usage/reports/r51"):
        assert counted(journals(mock, customer, path)) == true(mock, customer)


def test_the_home_page_links_to_a_scenarios_own_base(mock):
    page = html.fromstring(http.get(mock.url).text)
    links = page.xpath("//tr[th/code='release-5-at-r5']//a/@href")
    assert [http.get(link).json()["Report_Header"]["Release"] for link in links] == ["5.1", "5"]


@pytest.mark.parametrize(
    ("customer", "right", "wrong"),
    [
        ("comma-lists", ",", "|"),
        ("comma-lists", "%2C", "%7C"),
        ("unescaped-pipe-lists", "|", "%7C"),
        ("unescaped-pipe-lists", "|", ","),
    ],
)
def test_lists_with_one_separator(mock, customer, right, wrong):
    def ask(query, separator):
        _, body = raw(mock, customer, f"data_type=Journal&{query.replace(' ', separator)}")
        return json.loads(body)

    denials = "metric_type=Limit_Exceeded No_License"
    assert counted(ask(denials, right), "No_License") == true(mock, customer, report="JR2", metric="no_license")
    for query in (denials, "yop=1990-2015 2016-2020"):
        misread = ask(query, wrong)
        assert (misread["Report_Items"], codes(misread)) == ([], [3030])

    attributes = "attributes_to_show=YOP Access_Method"
    assert "YOP" in rows(ask(attributes, right))[0]
    assert "YOP" not in rows(ask(attributes, wrong))[0]
    assert codes(ask(attributes, wrong)) == [3062]
    assert counted(journals(mock, customer)) == true(mock, customer)


@both_releases
def test_a_bare_end_month_that_ends_on_the_first(mock, path):
    customer = "bare-end-month"
    bare = journals(mock, customer, path, end_date="2025-03")
    assert (filters(bare)["End_Date"], codes(bare)) == ("2025-03-01", [])
    assert counted(bare) == true(mock, customer, end="2025-02")
    full = journals(mock, customer, path, end_date="2025-03-31")
    assert filters(full)["End_Date"] == "2025-03-31"
    assert counted(full) == true(mock, customer, end="2025-03")


@pytest.mark.parametrize("code", [3020, 1000])
def test_full_dates_that_are_refused(mock, code):
    customer = f"full-dates-{code}"
    assert journals(mock, customer, begin_date="2025-01-01")["Code"] == code
    assert journals(mock, customer, end_date="2025-05-31")["Code"] == code
    assert counted(journals(mock, customer)) == true(mock, customer)


@both_releases
def test_a_total_unless_asked_month_by_month(mock, path):
    expected = true(mock, "totals", end="2025-02")
    total = counted(journals(mock, "totals", path, end_date="2025-02"))
    assert monthly_totals(total) == {"2025-01": expected.total()}
    one_by_one = Counter()
    for month in ("2025-01", "2025-02"):
        one_by_one += counted(journals(mock, "totals", path, begin_date=month, end_date=month))
    assert one_by_one == expected


@both_releases
def test_only_standard_views(mock, path):
    listed = [each["Report_ID"] for each in report_list(mock, "only-views", path).json()]
    assert len(listed) == 12
    for report in ("TR", "DR", "PR", "IR"):
        assert report not in listed
        assert get(mock, "only-views", path, report).status_code == 404
    assert counted(get(mock, "only-views", path, "tr_j3").json()) == true(mock, "only-views")


@both_releases
@pytest.mark.parametrize(("customer", "report"), [("only-ir-m1", "IR_M1"), ("only-ir", "IR")])
def test_a_multimedia_host_without_dr(mock, path, customer, report):
    assert [each["Report_ID"] for each in report_list(mock, customer, path).json()] == [report]
    assert get(mock, customer, path, "dr").status_code == 404
    media = {R5: "Multimedia", R51: "Audiovisual|Image|Sound|Interactive_Resource"}[path]
    parameters = {"data_type": media} if report == "IR" else {}
    items = counted(get(mock, customer, path, report, **parameters).json())
    assert monthly_totals(items) == monthly_totals(true(mock, customer, report="MR1", metric="multimedia"))


@both_releases
def test_a_bare_full_report(mock, path):
    customer = "bare-full-report"
    report = journals(mock, customer, path, attributes_to_show="Access_Type|Access_Method")
    assert counted(report) == counted(get(mock, "demo", path).json())
    assert counted(report) > true(mock, customer)
    assert filters(report).keys() == {"Begin_Date", "End_Date"}
    assert codes(report) == []
    for row in rows(report):
        assert row.keys().isdisjoint({"Data_Type", "Access_Type", "Access_Method"})
    assert counted(get(mock, customer, path, "tr_j3").json()) == true(mock, customer)


@both_releases
def test_an_access_method_that_is_hidden_but_filtered(mock, path):
    customer = "hides-access-method"
    report = get(mock, customer, path, data_type="Journal", attributes_to_show="Access_Type|Access_Method").json()
    assert all("Access_Type" in row and "Access_Method" not in row for row in rows(report))
    assert counted(report) > true(mock, customer)
    assert counted(journals(mock, customer, path)) == true(mock, customer)


def test_a_firewall(mock):
    for report in ("tr", ""):
        blocked = get(mock, "firewall", report=report, headers={"User-Agent": "sushi-bridge/1.0"})
        assert (blocked.status_code, blocked.headers["Content-Type"]) == (403, "text/html; charset=utf-8")
    assert mock.journal()[-1]["status"] == 403
    assert counted(journals(mock, "firewall", headers={"User-Agent": "Mozilla/5.0"})) == true(mock, "firewall")


def test_soap_refuses_a_habit_that_it_cannot_show(mock):
    response = http.post(mock.soap_url, content=soap(customer="switched-silent"))
    assert b"<Number>2010</Number>" in response.content


def test_own_scenarios_combine_the_settings(tmp_path):
    own = tmp_path / "own.toml"
    own.write_text(
        """
        [scenarios.awkward]
        base = "/beside"
        reports = ["TR_J3"]
        kept_months = { r51 = 4 }
        unloaded_months = { r51 = 1 }
        not_found_times = 2
        """
    )
    with mock_server(today=TODAY, scenarios=own) as mock:
        first, second, third = (get(mock, "awkward", "/beside/r51", "tr_j3") for _ in range(3))
        assert (first.status_code, second.status_code) == (404, 404)
        assert codes(third.json()) == [3031, 3032]
        assert counted(third.json()) == true(mock, "awkward", "2025-02", "2025-04")
        assert get(mock, "awkward", "/beside/r51").status_code == 404
