"""The mock's replies that a harvester should doubt: outside the Code, another customer's, partial or shrunken."""

from collections import Counter

import pytest
from mock_asking import (
    R5,
    R51,
    REQUESTS,
    add_up,
    both_releases,
    codes,
    counted,
    filters,
    get,
    journals,
    rows,
    true,
    window,
)

from support import http

ERROR = {"error": "query timed out"}


def institution(report):
    header = report["Report_Header"]
    if header["Release"] == "5":
        return header["Institution_Name"], header["Customer_ID"]
    (own_id,) = header["Institution_ID"]["Proprietary"]
    return header["Institution_Name"], own_id.removeprefix("mock:")


def members(mock, customer, path):
    listed = http.get(f"{mock.url}{path}/members", params={"customer_id": customer}).json()
    return [member["Customer_ID"] for member in listed]


def with_a_third_of_may(mock, customer):
    """Each year of publication and access type is rounded up on its own."""
    counts = true(mock, customer, end="2025-04")
    for row in rows(journals(mock, "demo", begin_date="2025-05", attributes_to_show="YOP|Access_Type")):
        for cell, count in add_up([row]).items():
            counts[cell] += (count + 2) // 3
    assert counts < true(mock, customer)
    return counts


@both_releases
def test_errors_and_pages_in_place_of_items(mock, path):
    half = journals(mock, "demo", path)["Report_Items"][:6]
    for customer, body in {
        "error-item": {"Report_Items": [ERROR]},
        "error-after-items": {"Report_Items": [*half, ERROR]},
        "error-beside-header": {"Report_Items": [], **ERROR},
        "report-url": {"Report_URL": "https://mock.example/reports/1"},
        "first-page": {"Report_Items": half, "Page": 1, "Next": "https://mock.example/reports/1?page=2"},
    }.items():
        report = journals(mock, customer, path)
        assert "Exceptions" not in report.pop("Report_Header")
        assert report == body
        assert get(mock, customer, path, end_date="2024-01").json()["Code"] == 3020


@both_releases
def test_items_under_other_names(mock, path):
    uses = Counter()
    for (title, _), count in true(mock, "names-and-uses").items():
        uses[title] += count
    items = journals(mock, "names-and-uses", path, metric_type=REQUESTS)["Report_Items"]
    assert items == [{"Name": title, "Uses": count} for title, count in uses.items()]


@both_releases
@pytest.mark.parametrize(("report", "name"), [("tr", "Title"), ("ir", "Item")])
def test_flat_rows(mock, path, report, name):
    counts = Counter()
    for row in get(mock, "flat-rows", path, report).json()["Report_Items"]:
        assert all(isinstance(value, str | int) for value in row.values())
        if row["Metric_Type"] == REQUESTS:
            counts.update({(row[name], month): row[month] for month in row if month.startswith("2025-")})
    assert counts == counted(get(mock, "demo", path, report).json())


@both_releases
@pytest.mark.parametrize(
    ("customer", "text"),
    [
        ("code-after-word", "Error 3031 Usage Not Ready for Requested Dates"),
        ("unreadable-exception", "Something went wrong"),
    ],
)
def test_an_exception_as_text_is_the_only_sign_of_a_missing_month(mock, path, customer, text):
    report = journals(mock, customer, path)
    assert report["Report_Header"]["Exceptions"] == [text]
    assert counted(report) == true(mock, customer, end="2025-04")
    assert (filters(report)["End_Date"], window(mock, customer)[1]) == ("2025-05-31", "2025-05")
    assert codes(journals(mock, customer, path, end_date="2025-04")) == []


@pytest.mark.parametrize(("path", "severity"), [(R5, {"Severity": "Error"}), (R51, {})])
def test_3070_on_an_empty_report(mock, path, severity):
    report = journals(mock, "empty-3070", path)
    exception = {"Code": 3070, "Message": "Required ReportFilter Missing", "Data": "platform", **severity}
    assert (report["Report_Header"]["Exceptions"], report["Report_Items"]) == ([exception], [])


@both_releases
@pytest.mark.parametrize(("begin", "end", "code"), [("2025-03", "2025-05", 3031), ("2022-05", "2022-07", 3032)])
def test_a_range_that_passes_the_window(mock, path, begin, end, code):
    empty = journals(mock, "outside-window-empty", path, begin_date=begin, end_date=end)
    assert (codes(empty), empty["Report_Items"]) == ([code], [])
    assert (filters(empty)["Begin_Date"], filters(empty)["End_Date"]) == (f"{begin}-01", f"{end}-31")
    refused = get(mock, "outside-window-3020", path, begin_date=begin, end_date=end)
    assert (refused.status_code, refused.json()["Code"]) == (400, 3020)


@both_releases
@pytest.mark.parametrize("customer", ["outside-window-empty", "outside-window-3020"])
def test_a_range_inside_the_window(mock, path, customer):
    assert window(mock, customer) == ("2022-06", "2025-04")
    report = journals(mock, customer, path, begin_date="2022-06", end_date="2025-04")
    assert (codes(report), counted(report)) == ([], true(mock, customer, "2022-06", "2025-04"))


@both_releases
def test_the_global_customers_report(mock, path):
    report = journals(mock, "the-world", path)
    assert institution(report) == ("The World", "0000000000000000")
    assert counted(report) == {cell: count * 1000 for cell, count in true(mock, "the-world").items()}


@both_releases
def test_another_customers_report(mock, path):
    first = journals(mock, "turns-into-other", path)
    assert institution(first) == ("Demo University", "turns-into-other")
    assert counted(first) == true(mock, "turns-into-other")
    for customer in ("other-customer", "turns-into-other", "turns-into-other"):
        report = journals(mock, customer, path)
        assert institution(report) == ("Member College 1", "member-1")
        assert counted(report) == true(mock, "member-1") != true(mock, customer)


@both_releases
def test_members_that_get_the_consortiums_report(mock, path):
    assert members(mock, "pooled-consortium", path) == ["pooled-1", "pooled-2", "pooled-3"]
    own = true(mock, "pooled-1") + true(mock, "pooled-2") + true(mock, "pooled-3")
    for customer in ("pooled-consortium", "pooled-1", "pooled-3"):
        report = journals(mock, customer, path)
        assert (institution(report), counted(report)) == (("Demo Consortium", "pooled-consortium"), own)


@pytest.mark.parametrize(
    ("path", "ids"),
    [(R5, [{"Type": "Proprietary", "Value": "mock:org-7731"}]), (R51, {"Proprietary": ["mock:org-7731"]})],
)
def test_a_header_with_only_an_internal_id(mock, path, ids):
    report = journals(mock, "internal-id", path)
    assert report["Report_Header"]["Institution_ID"] == ids
    assert "internal-id" not in str(report)
    assert counted(report) == true(mock, "internal-id")


@both_releases
def test_ten_days_by_the_header(mock, path):
    report = journals(mock, "ten-days", path)
    assert (filters(report)["End_Date"], codes(report)) == ("2025-05-10", [])
    assert counted(report) == with_a_third_of_may(mock, "ten-days")
    assert "2025-05-10" not in str(report["Report_Items"])
    assert filters(journals(mock, "ten-days", path, end_date="2025-04"))["End_Date"] == "2025-04-30"


def test_ten_days_by_the_period(mock):
    report = journals(mock, "ten-day-period", R5)
    assert (filters(report)["End_Date"], codes(report)) == ("2025-05-31", [])
    assert counted(report) == with_a_third_of_may(mock, "ten-day-period")
    ends = {period["Period"]["End_Date"] for row in rows(report) for period in row["Performance"]}
    assert ends == {"2025-01-31", "2025-02-28", "2025-03-31", "2025-04-30", "2025-05-10"}


def test_usage_after_the_listed_window(mock):
    report = journals(mock, "still-loading")
    assert window(mock, "still-loading") == ("2015-01", "2025-04")
    assert (filters(report)["End_Date"], codes(report)) == ("2025-05-31", [])
    assert counted(report) == with_a_third_of_may(mock, "still-loading")


@both_releases
@pytest.mark.parametrize(
    ("customer", "title"),
    [("shrinks-to-title", "Journal of Marine Ecology"), ("shrinks-to-book", "A Handbook of Marine Ecology")],
)
def test_a_collapse(mock, path, customer, title):
    first, second, third = (counted(get(mock, customer, path).json()) for _ in range(3))
    assert first == counted(get(mock, "demo", path).json())
    assert second == third == {cell: count for cell, count in first.items() if cell[0] == title}
    assert 0 < second.total() < first.total() / 2


@both_releases
def test_identifiers_that_go(mock, path):
    first, second, third = (journals(mock, "loses-identifiers", path)["Report_Items"] for _ in range(3))
    for item in first:
        assert item.pop("Item_ID")
    assert first == second == third != []


@both_releases
def test_a_member_that_leaves(mock, path):
    assert members(mock, "shrinking-consortium", path) == ["member-1", "member-2", "member-3"]
    for _ in range(2):
        assert members(mock, "shrinking-consortium", path) == ["member-1", "member-2"]


@pytest.mark.parametrize("customer", ["pipes-1030", "pipes-3062"])
def test_release_5_that_takes_commas(mock, customer):
    lists = {"data_type": "Journal,Book", "attributes_to_show": "Data_Type,Section_Type"}
    report = get(mock, customer, R5, access_method="Regular", **lists).json()
    assert codes(report) == []
    chapters = [row for row in rows(report) if row.get("Section_Type") == "Chapter"]
    assert counted({"Report_Items": chapters}) == true(mock, customer, report="BR2")
    assert get(mock, customer, R51).status_code == 404


@pytest.mark.parametrize("pipes", [{"attributes_to_show": "Data_Type|YOP"}, {"access_type": "OA_Gold|Other"}])
def test_a_parameter_with_a_pipe(mock, pipes):
    refused = get(mock, "pipes-1030", R5, **pipes)
    assert (refused.status_code, refused.json()["Code"]) == (400, 1030)
    ignored = journals(mock, "pipes-3062", R5, **pipes)
    assert codes(ignored) == [3062]
    assert ignored["Report_Items"] == journals(mock, "demo", R5)["Report_Items"]
