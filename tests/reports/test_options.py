"""SUSHI 1.7's filters and attributes, the profiles, and a site's own reports."""

import pytest
from lxml import etree

from replies import COUNTS, exception, item5, item51, report5, report51, row
from support import Response, http, soap
from sushi_bridge import config

TITLES = report51(
    item51(row({"2025-01": 1, "2025-03": 2}), Item_ID={"Online_ISSN": "1234-567X", "Proprietary": "site:a-1"}),
    item51(Title="B", Platform="Annex", Item_ID={"DOI": "10.1/B", "Proprietary": "site:a1"}),
)


def option(name, value, element="Filter"):
    return {"options": f'<s:{element} Name="{name}">{value}</s:{element}>'}


@pytest.mark.parametrize(
    ("name", "value", "titles"),
    [
        ("Platform", "annex", ["B"]),
        ("Platform", "Annex|Site", ["Acta", "B"]),
        ("ItemIdentifier", "1234567x", ["Acta"]),
        ("ItemIdentifier", "journal:issn:1234-567X", ["Acta"]),
        ("ItemIdentifier", "doi:10.1/b", ["B"]),
        ("ItemIdentifier", "site:a1", ["B"]),
    ],
)
def test_filters(gateway, provider, name, value, titles):
    provider.reply(TITLES)
    response = gateway.ask(**option(name, value))
    assert (list(response.total_by(0)), response.numbers) == (titles, [])


def test_filters_that_match_nothing(gateway, provider):
    provider.reply(TITLES)
    misspelt = gateway.ask(**option("Platform", "Anex"))
    assert misspelt.error == 3060 and "Annex, Site" in misspelt.data
    assert gateway.ask(**option("ItemIdentifier", "0000-0000")).error == 3030


def test_a_platform_report_has_no_identifiers_to_filter(mock_gateway):
    assert mock_gateway.ask("PR1", **option("ItemIdentifier", "1234-5678")).numbers == [3050]


@pytest.mark.parametrize(("value", "cells", "numbers"), [("True", 5, []), ("false", 6, []), ("perhaps", 6, [3050])])
def test_exclude_zero_usage(gateway, provider, value, cells, numbers):
    provider.reply(TITLES)
    response = gateway.ask(**option("ExcludeZeroUsage", value, "ReportAttribute"))
    assert (len(response.cells), response.numbers) == (cells, numbers)


def test_coral_gets_no_first_page_of_a_report(gateway, provider):
    provider.reply(report51(item51(row(COUNTS))) | {"Next": "?page=2"})
    assert gateway.ask(url=f"{gateway.url}?profile=coral").error == 3040


def test_the_coral_profile_by_url_or_by_configuration(start_gateway, provider):
    provider.reply(report51(item51(row(Data_Type="Book"), Item_ID={"ISBN": "1"})))
    plain, configured = start_gateway(provider.url), start_gateway(provider.url, profile="coral")
    assert plain.ask("BR2").identifiers() == [("Online_ISBN", "1")]
    assert plain.ask("BR2", url=f"{plain.url}?profile=coral,no-warnings").identifiers() == [("Print_ISBN", "1")]
    assert configured.ask("BR2").identifiers() == [("Print_ISBN", "1")]


@pytest.mark.parametrize(
    ("counts", "code", "error"),
    [({"2025-01": 1}, 3031, 3031), (COUNTS | {"2025-02": -1}, 9, 3040), (COUNTS, 3040, None), (COUNTS, 9, None)],
)
def test_coral_gets_no_report_in_which_it_would_store_0_for_the_unknown(gateway, provider, counts, code, error):
    provider.reply(report51(item51(row(counts)), exceptions=[exception(code)]))
    by_id = Response(gateway.post(soap().replace(b"request-1", b"CORAL:1")).content)
    assert by_id.error == gateway.ask(url=f"{gateway.url}?profile=coral").error == error
    assert gateway.ask().items


def test_the_wsdls_address_keeps_the_profile(gateway):
    wsdl = etree.fromstring(http.get(f"{gateway.url}?wsdl&release=3&profile=coral").content)
    assert set(wsdl.xpath("//@location")) == {f"{gateway.url}?profile=coral"}


def test_an_unknown_profile_is_1030(gateway):
    response = gateway.ask(url=f"{gateway.url}?profile=corral")
    assert response.error == 1030 and "coral, miso, pycounter, no-warnings, standard" in response.data


@pytest.mark.parametrize(("code", "numbers"), [(9, []), (3031, [3031]), (3032, [3032]), (3040, [3040])])
def test_no_warnings(gateway, provider, code, numbers):
    provider.reply(report51(item51(row({"2025-02": 1})), exceptions=[exception(code)]))
    response = gateway.ask(url=f"{gateway.url}?profile=no-warnings")
    assert (response.numbers, bool(response.items)) == (numbers, not numbers)


@pytest.mark.parametrize(
    ("code", "severity"), [(1000, "Fatal"), (1011, "Warning"), (1030, "Fatal"), (2000, "Error"), (3032, "Warning")]
)
def test_standard_severities(mock_gateway, code, severity):
    body = mock_gateway.post(soap(customer=f"exception-{code}"), f"{mock_gateway.url}?profile=standard").content
    assert [each.text for each in etree.fromstring(body).iter("{*}Severity")] == [severity]


@pytest.fixture
def define(tmp_path, start_gateway, provider):
    def define(text, name="JR1C"):
        path = tmp_path / "c.toml"
        path.write_text(f'[providers.p]\nurl = "{provider.url}"\n[reports.{name}]\n{text}')
        return start_gateway(provider.url, reports=config.load(path).reports)

    return define


REQUESTS = 'source = "TR"\nmetrics = { ft_total = "Total_Item_Requests" }\n'
WITH_PROCEEDINGS = REQUESTS + 'filters = { data_type = ["Journal", "conference"] }'
ROWS = [row(), row(Data_Type="Conference"), row(Data_Type="Conference", Access_Method="TDM"), row(Data_Type="Book")]


def test_a_sites_own_report(define, provider):
    provider.reply(report51(item51(*ROWS)))
    gateway = define(WITH_PROCEEDINGS)
    assert (gateway.ask("jr1c").by_metric, gateway.ask("JR1").by_metric) == ({"ft_total": 30}, {"ft_total": 15})
    assert len(provider.asked) == 1


def test_a_site_may_redefine_a_report_for_release_4(define, provider):
    provider.reply(report51(item51(*ROWS)))
    gateway = define(WITH_PROCEEDINGS, "JR1")
    assert (gateway.ask().by_metric, gateway.ask(release="3").by_metric) == ({"ft_total": 30}, {"ft_total": 15})


def test_years_and_open_access_in_a_sites_report(define, provider):
    provider.reply(report5(*(item5(YOP=year, Access_Type="OA_Gold") for year in ("1999", "2001"))))
    gateway = define(REQUESTS + 'by_year = true\nfilters = { YOP = "1990-1999|2005", Access_Type = "Open" }')
    assert gateway.ask("JR1C").by_month == COUNTS
    assert "YOP" in provider.seen[0].query["attributes_to_show"]


def test_what_release_5_has_no_word_for_is_not_no_usage(define, provider):
    provider.reply(report5(item5()))
    assert define(REQUESTS + 'filters = { Data_Type = "Conference" }').ask("JR1C").error == 3000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('source = "IR"', 'reports.JR1C.source: expected "TR"'),
        ('source = "TR"', "reports.JR1C.metrics: missing"),
        ('source = "TR"\nmetrics = { ft_pdf = "Total_Item_Requests" }', "metrics.ft_pdf: expected one of search_reg"),
        ('source = "TR"\nmetrics = { ft_total = "Searches_Regular" }', "metrics.ft_total: expected one of Limit"),
        (REQUESTS + 'filters = { Data_Type = "Journals" }', "filters.Data_Type: expected one of Book"),
        (REQUESTS + "filters = { Data_Type = [] }", "filters.Data_Type: expected one of"),
        (REQUESTS + 'filters = { Colour = "red" }', "filters.Colour: expected one of Data_Type"),
        (REQUESTS + 'filters = { YOP = "old" }', "filters.YOP: expected years"),
        (REQUESTS + 'item_type = "Zine"', "item_type: expected one of Journal"),
        (REQUESTS + '[reports."jr1 c"]', "reports.jr1 c: expected a name"),
    ],
)
def test_a_mistake_in_a_sites_report(define, text, message):
    with pytest.raises(config.ConfigError, match=message):
        define(text)
