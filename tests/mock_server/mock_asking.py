"""Asking the mock's COUNTER API, and adding up its replies without the gateway's code."""

from collections import Counter
from urllib.request import urlopen

import pytest

from support import http

R5, R51 = "/counter", "/counter/r51"
REQUESTS = "Total_Item_Requests"
JOURNALS = {"data_type": "Journal", "access_method": "Regular"}
DATES = {"begin_date": "2025-01", "end_date": "2025-05"}

both_releases = pytest.mark.parametrize("path", [R5, R51])


def get(mock, customer, path=R51, report="tr", headers=None, **parameters):
    parameters = {"customer_id": customer, **DATES, **parameters}
    return http.get(f"{mock.url}{path}/reports/{report}", params=parameters, headers=headers)


def journals(mock, customer, path=R51, **parameters):
    return get(mock, customer, path, **JOURNALS, **parameters).json()


def raw(mock, customer, query):
    """Through urllib, which neither escapes the query nor decodes the body."""
    url = f"{mock.url}{R51}/reports/tr?customer_id={customer}&begin_date=2025-01&end_date=2025-05&{query}"
    with urlopen(url) as response:
        return response.headers, response.read()


def report_list(mock, customer, path=R51):
    return http.get(f"{mock.url}{path}/reports", params={"customer_id": customer})


def window(mock, customer):
    entry = report_list(mock, customer).json()[0]
    return entry["First_Month_Available"], entry["Last_Month_Available"]


def codes(report):
    return [each["Code"] for each in report["Report_Header"].get("Exceptions", [])]


def filters(report):
    stated = report["Report_Header"]["Report_Filters"]
    if isinstance(stated, list):
        return {each["Name"]: each["Value"] for each in stated}
    return stated


def rows(report):
    """Each row of either release, with its item's fields."""
    found = []
    for parent in report["Report_Items"]:
        for item in parent.get("Items", [parent]):
            found += [item | row for row in item.get("Attribute_Performance", [{}])]
    return found


def by_month(row, metric):
    if isinstance(row["Performance"], dict):
        return row["Performance"].get(metric, {})
    counts = Counter()
    for period in row["Performance"]:
        month = period["Period"]["Begin_Date"][:7]
        counts[month] += sum(each["Count"] for each in period["Instance"] if each["Metric_Type"] == metric)
    return +counts


def add_up(some_rows, metric=REQUESTS):
    counts = Counter()
    for row in some_rows:
        for month, count in by_month(row, metric).items():
            counts[row.get("Title") or row["Item"], month] += count
    return counts


def counted(report, metric=REQUESTS):
    return add_up(rows(report), metric)


def true(mock, customer, begin="2025-01", end="2025-05", report="JR1", metric="ft_total"):
    counts = mock.counts(customer, report, begin, end)
    found = Counter({(name, month): count for (name, month, each), count in counts.items() if each == metric})
    assert found
    return found


def monthly_totals(counts):
    totals = Counter()
    for (_, month), count in counts.items():
        totals[month] += count
    return totals
