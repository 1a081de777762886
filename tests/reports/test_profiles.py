"""Clients that are known get what they need."""

from datetime import date

import pytest
from celus_pycounter import exceptions, sushi

from replies import COUNTS, exception, item51, report51, row
from support import Response, http, soap

WITHOUT_MARCH = report51(item51(row({"2025-01": 3, "2025-02": 5})), exceptions=[exception(3031)])


def test_coral_is_recognized_by_its_request_and_gets_print_isbn(gateway, provider):
    provider.reply(report51(item51(row(Data_Type="Book"), Item_ID={"ISBN": "978-0-00-000000-2"})))
    from_coral = Response(gateway.post(soap("BR2").replace(b"request-1", b"CORAL:1")).content)
    assert (from_coral.identifiers(), from_coral.by_month) == ([("Print_ISBN", "978-0-00-000000-2")], COUNTS)
    assert gateway.ask("BR2").identifiers() == [("Online_ISBN", "978-0-00-000000-2")]


def pycounter_counts(gateway, end=date(2025, 3, 31)):
    report = sushi.get_report(gateway.url, date(2025, 1, 1), end, customer_reference="demo", report="JR1")
    return [count for _, _, count in report.pubs[0]]


def test_pycounter_gets_the_error_when_a_month_is_left_out(gateway, provider):
    provider.reply(WITHOUT_MARCH)
    with pytest.raises(exceptions.SushiException) as raised:
        pycounter_counts(gateway)
    response = Response(raised.value.raw)
    assert response.error == 3031
    assert "pycounter would export 0" in response.data and "2025-03" in response.data
    assert pycounter_counts(gateway, date(2025, 2, 28)) == [3, 5]
    assert gateway.ask().by_month == {"2025-01": 3, "2025-02": 5}


def test_pycounter_gets_the_error_when_one_count_is_left_out(gateway, provider):
    provider.reply(report51(item51(row(COUNTS | {"2025-02": "many"}))))
    with pytest.raises(exceptions.SushiException) as raised:
        pycounter_counts(gateway)
    assert Response(raised.value.raw).error == 3040


def test_pycounter_gets_a_report_whose_warning_leaves_nothing_out(gateway, provider):
    provider.reply(report51(item51(), exceptions=[exception(9)]))
    assert pycounter_counts(gateway) == [3, 5, 7]


def miso_url(gateway):
    return f"{gateway.url}?profile=miso"


@pytest.mark.parametrize(
    ("report", "source", "metric"), [("DB1", "DR", "Searches_Regular"), ("DB3", "PR", "Searches_Platform")]
)
def test_miso_finds_the_searches_in_the_first_instance_under_count(gateway, provider, report, source, metric):
    searches = [row(metric=metric, Data_Type="Database_Aggregated" if source == "DR" else "Platform")]
    searches += [row(dict.fromkeys(COUNTS, 100), "Searches_Automated", Data_Type="Database_Aggregated")]
    reply = report51(item51(*searches, Database="Index"), exceptions=[exception(9)], Report_ID=source)
    provider.reply(reply, path=f"/r51/reports/{source.lower()}")
    miso = gateway.ask(report, release="3", url=miso_url(gateway))
    assert (miso.by_month, miso.by_metric, miso.numbers) == (COUNTS, {"count": 15}, [])
    (item,) = miso.items
    assert [each.text for each in item.iter("{*}Category")] == ["Searches"] * 3
    assert item.find("{*}ItemPublisher") is not None
    for other in (gateway.ask(report, release="3"), gateway.ask(report.replace("DB3", "PR1"), url=miso_url(gateway))):
        assert other.by_metric["search_reg"] == 15


def test_miso_gets_the_error_in_place_of_a_partial_report(gateway, provider):
    provider.reply(WITHOUT_MARCH)
    assert gateway.ask(release="3", url=miso_url(gateway)).error == 3031


def post_as(gateway, body, charset):
    return http.post(gateway.url, content=body, headers={"Content-Type": f"text/xml; charset={charset}"})


@pytest.mark.parametrize(
    ("charset", "customer"),
    [("ISO-8859-1", "Zürich"), ("windows-1252", "Œuvre"), ('"koi8-r"', "Москва"), ("utf-16le", "東京")],
)
def test_a_charset_that_only_content_type_states(gateway, provider, charset, customer):
    provider.reply(report51(item51()))
    body = soap(customer=customer).decode().encode(charset.strip('"'))
    response = Response(post_as(gateway, body, charset).content)
    assert (response.by_month, provider.seen[0].query["customer_id"]) == (COUNTS, customer)
    assert response.root.findtext("{*}CustomerReference/{*}ID") == customer


def test_the_xml_declaration_goes_before_content_type(gateway, provider):
    post_as(gateway, b'<?xml version="1.0" encoding="UTF-8"?>' + soap(customer="Zürich"), "ISO-8859-1")
    assert provider.seen[0].query["customer_id"] == "Zürich"


def test_an_unknown_charset_is_a_fault_that_says_so(gateway, provider):
    response = post_as(gateway, soap(), "no-such-charset")
    assert b"Fault" in response.content and b"charset that is not known" in response.content
    assert provider.seen == []
