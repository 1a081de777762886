"""Releases 1 to 3, and SUSHI 1.0 to 1.5."""

import pytest
from lxml import etree

from replies import COUNTS, item51, report51, row
from support import SOAP_12, Response, soap
from sushi_bridge.reports.catalogue import NO_SOURCE

SUSHI = "http://www.niso.org/schemas/sushi"
IN_RELEASE_3 = {
    **{name: {"ft_total": "ft_total"} for name in ("JR1", "JR1a", "JR5", "BR1", "BR2", "CR1")},
    **{name: {"count": "turnaway"} for name in ("JR2", "BR3", "BR4", "DB2")},
    **{name: {"search_reg": "search_reg", "search_fed": "search_fed"} for name in ("DB1", "CR2")},
    "DB3": {"search_reg": "search_reg"},
}


@pytest.fixture
def mock_gateway(start_gateway, mock_url):
    return start_gateway(mock_url, archive_until=2015)


@pytest.mark.parametrize("report", IN_RELEASE_3)
def test_release_3_has_its_part_of_release_4s_counts(mock_gateway, report):
    newer = mock_gateway.ask("PR1" if report == "DB3" else report).by_metric
    for release in ("3", "2", *(["1"] if report.startswith("BR") else [])):
        older = mock_gateway.ask(report, release=release)
        assert older.by_metric == {old: newer[new] for old, new in IN_RELEASE_3[report].items()}
        assert older.root.find("{*}Report/{*}Report").get("Version") == release


@pytest.mark.parametrize(
    ("report", "release", "offered"), [("PR1", "3", "4"), ("DB3", "4", "3"), ("JR1", "1", "4 or 3"), ("BR7", "1", "4")]
)
def test_a_report_in_a_release_that_lacks_it(mock_gateway, report, release, offered):
    response = mock_gateway.ask(report, release=release)
    assert response.error == 3010 and response.data.endswith(f"ask for {offered}.")


@pytest.mark.parametrize("report", [*NO_SOURCE, "jr3mobile"])
def test_a_report_with_no_source_gives_the_reason(mock_gateway, report):
    response = mock_gateway.ask(report)
    assert response.error == 3000 and "Release 5" in response.data


def test_release_3_gives_an_item_without_identifiers_its_name(gateway, provider):
    provider.reply(report51(item51(Title="A & B", Item_ID={})))
    assert gateway.ask(release="3").identifiers() == [("Proprietary", "A & B")]
    assert gateway.ask(release="4").identifiers() == []


def test_release_3_does_not_echo_options_that_its_schema_lacks(mock_gateway):
    assert mock_gateway.ask(release="3", options='<s:Filter Name="IPRange">x</s:Filter>').numbers == [3050]


def old_request(version, *arguments, message=None, **keywords):
    body = soap(*arguments, **keywords).decode().replace(f'"{SUSHI}"', f'"{SUSHI}/{version}"')
    return body.replace(f'"{SUSHI}/counter"', f'"{message or f"{SUSHI}/{version}"}"').encode()


@pytest.mark.parametrize("version", ["1_0", "1_3", "1_5"])
@pytest.mark.parametrize("release", ["1", "2"])
def test_jr1_in_the_2004_vocabulary_is_where_miso_looks(gateway, provider, version, release):
    provider.reply(report51(item51(Title='"A" & B', Publisher=None)))
    response = Response(gateway.post(old_request(version, release=release)).content)
    names = {"s": f"{SUSHI}/{version}"}
    (report,) = response.root.xpath("s:Report/s:reports/s:journal_report", namespaces=names)
    assert (report.get("cop_version"), report.get("cop_report")) == (release, "1")
    assert report.findtext("s:header/s:customer/s:cust_ref", namespaces=names) == "demo"
    (journal,) = report.xpath("//s:journal", namespaces=names)
    assert journal.values() == ['"A" & B', "", "Site", "1234-567X", ""]
    for month, count in COUNTS.items():
        path = f"s:requests[@start='{month}-01' and @type='ft_total']/text()"
        assert journal.xpath(path, namespaces=names) == [str(count)]


@pytest.mark.parametrize(
    ("report", "path"),
    [
        ("JR1a", "journal/requests"),
        ("JR2", "journal/turnaways"),
        ("DB1", "database/searches"),
        ("DB2", "database/turnaways"),
        ("DB3", "totals/searches"),
    ],
)
def test_the_2004_vocabulary_has_release_3s_counts(mock_gateway, report, path):
    response = Response(mock_gateway.post(old_request("1_0", report, release="2")).content)
    counts = response.root.findall(".//{*}" + path.replace("/", "/{*}"))
    assert [int(each.text) for each in counts] == list(mock_gateway.ask(report, release="3").cells.values())


def test_the_2004_vocabulary_leaves_out_an_unreadable_count(gateway, provider):
    provider.reply(report51(item51(row(COUNTS | {"2025-02": "?"}))))
    response = Response(gateway.post(old_request("1_5", release="2")).content)
    assert ([each.text for each in response.root.iter("{*}requests")], response.numbers) == (["3", "7"], [3040])


@pytest.mark.parametrize(("report", "release"), [("JR1", "4"), ("JR1", "3"), ("BR2", "1"), ("CR1", "2")])
def test_a_later_payload_in_an_old_namespace(mock_gateway, report, release):
    response = Response(mock_gateway.post(old_request("1_5", report, release=release, envelope=SOAP_12)).content)
    assert response.root.tag == f"{{{SUSHI}/1_5}}ReportResponse"
    assert response.cells == mock_gateway.ask(report).cells


def test_an_exception_in_an_old_namespace(mock_gateway):
    response = Response(mock_gateway.post(old_request("1_3", "JR5", release="2")).content)
    assert response.error == 3010
    assert {etree.QName(each).namespace for each in response.root.iter()} == {f"{SUSHI}/1_3"}


def test_a_clients_own_counter_namespace_is_repeated(mock_gateway):
    own = f"{SUSHI}/counter/2_5"
    (root,) = etree.fromstring(mock_gateway.post(old_request("1_5", release="2", message=own)).content)[0]
    assert root.tag == f"{{{own}}}ReportResponse"
    assert root.find(f"{{{SUSHI}/1_5}}Report//{{{SUSHI}/1_5}}journal") is not None
