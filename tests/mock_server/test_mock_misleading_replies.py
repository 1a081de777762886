"""The mock's replies that are easily misread: each shows its habit, and still holds the true counts."""

import gzip
import json
import zlib
from collections import defaultdict

import pytest
from mock_asking import (
    R5,
    R51,
    add_up,
    both_releases,
    counted,
    get,
    journals,
    raw,
    rows,
    true,
)

from support import http, soap


@pytest.mark.parametrize(("customer", "encoding", "members"), [("x-gzip", "x-gzip", 1), ("gzip-members", "gzip", 3)])
def test_compressed_replies(mock, customer, encoding, members):
    headers, body = raw(mock, customer, "data_type=Journal&access_method=Regular")
    assert headers["Content-Encoding"] == encoding
    assert counted(json.loads(gzip.decompress(body))) == true(mock, customer)
    found = 0
    while body:
        member = zlib.decompressobj(wbits=31)
        member.decompress(body)
        body = member.unused_data
        found += 1
    assert found == members


def test_a_compressed_reply_over_soap(mock):
    response = http.post(mock.soap_url, content=soap(customer="x-gzip"))
    assert b"<ReportItems>" in gzip.decompress(response.content)


def test_a_total_beside_months(mock):
    customer = "total-beside-months"
    months, totals = [], []
    for row in rows(journals(mock, customer, R5)):
        *periods, total = row["Performance"]
        assert total["Period"] == {"Begin_Date": "2025-01-01", "End_Date": "2025-05-31"}
        months.append(row | {"Performance": periods})
        totals.append(row | {"Performance": [total]})
    assert add_up(months) == true(mock, customer)
    assert add_up(totals).total() == true(mock, customer).total()
    assert counted(journals(mock, customer, R5, end_date="2025-01")) == true(mock, customer, end="2025-01")


@both_releases
def test_a_total_beside_its_breakdown(mock, path):
    customer = "total-beside-breakdown"
    found = rows(journals(mock, customer, path))
    assert add_up(row for row in found if "Access_Type" in row) == true(mock, customer)
    assert add_up(row for row in found if "Access_Type" not in row) == true(mock, customer)
    assert counted(get(mock, customer, path, "tr_j3").json()) == true(mock, customer)


@both_releases
def test_identifiers_that_vary(mock, path):
    report = journals(mock, "identifiers-vary", path)
    assert counted(report) == true(mock, "identifiers-vary")
    identifiers = defaultdict(list)
    for row in rows(report):
        ids = row["Item_ID"]
        values = ids.values() if path == R51 else [each["Value"] for each in ids]
        identifiers[row["Title"]].append(set(values))
    for first, second in identifiers.values():
        assert first > second > set()


@both_releases
def test_the_whole_list_twice(mock, path):
    items = journals(mock, "whole-list-twice", path)["Report_Items"]
    once = items[: len(items) // 2]
    assert items == once + once
    assert counted({"Report_Items": once}) == true(mock, "whole-list-twice")


@both_releases
def test_an_unknown_data_type(mock, path):
    report = journals(mock, "unknown-data-type", path)
    assert rows(report)[0]["Data_Type"] == "Podcast"
    assert counted(report) == true(mock, "unknown-data-type")


@both_releases
def test_a_misspelt_metric(mock, path):
    report = journals(mock, "misspelt-metric", path)
    february = true(mock, "misspelt-metric", "2025-02", "2025-02")
    assert counted(report, "Total_Items_Requests") == february
    assert counted(report) == true(mock, "misspelt-metric") - february


def test_encyclopedia_articles(mock):
    customer = "encyclopedia-articles"
    books = rows(get(mock, customer, R5, data_type="Book", attributes_to_show="Section_Type").json())
    articles = add_up(row for row in books if row.get("Section_Type") == "Article")
    chapters = add_up(row for row in books if row.get("Section_Type") == "Chapter")
    assert articles
    assert articles + chapters == true(mock, customer, report="BR2")
