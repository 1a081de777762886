"""The legacy reports that `compare` reads, and those that it refuses."""

import json
import re

import pytest

from comparing import (
    ACTA,
    bare,
    compared,
    differences,
    first_item,
    generated,
    item,
    performance,
    statuses,
)
from replies import COUNTS, item51, report51, row
from support import SOAP_12, as_bytes, soap
from sushi_bridge.tools.compare import Incomparable, Setting, explain
from sushi_bridge.tools.compare.counts import ItemStatus


def old_namespace(request):
    return re.sub(rb'schemas/sushi(/counter)?"', b'schemas/sushi/1_0"', request)


def rpc(request):
    wrapped = request.replace(b"<e:Body>", b'<e:Body><GetReport xmlns="SushiService">')
    return wrapped.replace(b"</e:Body>", b"</GetReport></e:Body>")


@pytest.mark.parametrize(
    "request_body",
    [
        soap(release="3"),
        soap("DB1", release="3"),
        soap("BR3", release="1"),
        soap(envelope=SOAP_12),
        rpc(soap()),
        *(old_namespace(soap(report, release="2")) for report in ("JR1", "JR2", "DB1", "DB2", "DB3")),
    ],
    ids=range(10),
)
def test_every_generation_of_response_is_read(gateway, provider, request_body):
    name = re.search(rb'Name="(\w+)"', request_body)[1].decode()
    source = {"JR": "JR1", "BR": "JR1", "DB": "DB1"}[name[:2]] if name != "DB3" else "PR1"
    body = generated(source, "5.1", 1)
    provider.reply(body, path=f"/r51/reports/{json.loads(body)['Report_Header']['Report_ID'].lower()}")
    response = gateway.post(request_body).content
    same = compared(response, body)
    assert same.agrees and same.statuses[ItemStatus.AGREES] > 0
    assert compared(re.sub(rb"(<Count>|type=\"\w+\">)", rb"\g<1>9", response, count=1), body).differing == 1


@pytest.mark.parametrize(
    "body",
    [
        bare(item()),
        b"<Reports>%b</Reports>" % bare(item(), name="Journal Report 1 (R3)", version="3.0"),
        b'<reports><journal_report cop_version="2" cop_report="1"><journal_data><journal name="Acta">%b</journal>'
        b'<totals><requests start="2025-01-01" end="2025-01-31">3</requests></totals></journal_data></journal_report>'
        b"</reports>"
        % "".join(f'<requests start="{m}-01" end="{m}-28">{n}</requests>' for m, n in COUNTS.items()).encode(),
    ],
    ids=["Report", "Reports", "2004"],
)
def test_bare_reports_are_read(body):
    comparison = compared(body, ACTA)
    assert comparison.agrees and statuses(comparison) == [("Acta", "agrees")]


def test_a_vendors_own_metrics_and_unused_titles_are_named_but_are_no_difference():
    native = bare(item(more=performance("2025-01", ft_pdf=2, ft_html=1)), item("Idle", dict.fromkeys(COUNTS, 0)))
    comparison = compared(native, ACTA)
    assert comparison.agrees and statuses(comparison) == [("Acta", "agrees"), ("Idle", "no usage")]
    assert [each[:3] for each in comparison.uncompared_metrics] == [("ft_html", 1, "unknown"), ("ft_pdf", 2, "unknown")]


def test_release_3_sessions_are_not_added_to_searches():
    cells = performance("2025-01", category="Searches", search_reg=3, search_fed=0)
    old = bare(
        item("Base", {}, cells + performance("2025-01", category="Sessions", search_reg=9)), name="DB1", version="3"
    )
    comparison = compared(old, report51(item51(row(metric="Searches_Regular"), Title="Base"), Report_ID="DR"))
    assert comparison.agrees and [each.name for each in comparison.uncompared_metrics] == ["search_reg (sessions)"]


def test_jr5_is_compared_in_the_vendors_year_ranges_and_period():
    years = {'PubYr="2020"': 15, 'PubYrFrom="2000" PubYrTo="2009"': 30, 'PubYrTo="1999"': 14, 'PubYr="0001"': 15}
    cells = "".join(performance("2025-01", year, end="2025-03", ft_total=count) for year, count in years.items())
    reply = report51(item51(*(row(YOP=year) for year in ("2020", "2000", "2009", "1950", "0001"))))
    comparison = compared(bare(item(counts={}, more=cells), name="JR5"), reply)
    assert differences(comparison) == [("Acta", "2025-01 to 2025-03", "ft_total", "to 1999", 14, 15)]
    found = explain(comparison, first_item(comparison).number, "2025-01 to 2025-03", "ft_total", "2000-2009")
    assert (len(found.made_of["JSON"]), found.cell.second) == (6, 30)


def test_a_total_beside_the_months_is_not_counted_twice():
    comparison = compared(bare(item(more=performance("2025-01", end="2025-03", ft_total=15))), ACTA)
    assert comparison.agrees and "passed over: 2025-01 to 2025-03" in comparison.notes[0]


def test_a_consortium_report_is_compared_for_one_member(mock_gateway):
    response = mock_gateway.ask("CR1")
    member = response.root.findall(".//{*}Customer")[-1]
    name, member_id = member.findtext("{*}Name"), member.findtext("{*}ID")
    own = len(member.findall("{*}ReportItems"))
    for header, choice in (({"Institution_Name": name.upper()}, ""), ({"Customer_ID": member_id}, ""), ({}, member_id)):
        comparison = compared(response.body, report51(item51(), **header), member=choice)
        assert (comparison.both[0].institution.name, comparison.statuses[ItemStatus.FIRST_ONLY]) == (name, own)
    with pytest.raises(Incomparable, match=member_id) as refused:
        compared(response.body, ACTA)
    assert refused.value.setting is Setting.MEMBER


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"Dear librarian,\nhere is your report.", ACTA, "old cannot be read: expected a COUNTER report"),
        (bare(item()), as_bytes(ACTA)[:-9], "new cannot be read. The reply is cut off"),
        (bare(item()), bare(item(), name="JR2"), "old is JR1 and new is JR2"),
        (ACTA, report51(item51(), Report_ID="DR"), "old is TR and new is DR"),
        (ACTA, report51(filters={"Begin_Date": "2024-01-01", "End_Date": "2024-02-29"}), "No month is in both"),
        (b"\n", ACTA, "is empty"),
        (bare(item())[:-9], ACTA, "not well-formed"),
        (bare(item(more="<a>" * 300 + "</a>" * 300)), ACTA, "not well-formed"),
        (b"<other/>", ACTA, "no COUNTER report"),
        (bare(item()), b"<!DOCTYPE html><p>Log in<br>", "new is a web page"),
        (b'<!DOCTYPE r [<!ENTITY a "b">]>' + bare(item("&a;")), ACTA, "DOCTYPE"),
        (bare(item(counts={"2025-01": "1,200"})), ACTA, "whole Count"),
        (bare(item(counts={"2025-01": "9" * 5000})), ACTA, "whole Count"),
        (bare(item(counts={"2005-01": 1, "2025-01": 1})), ACTA, "the limit is 120"),
        (bare(item(), name=""), ACTA, "Name it with REPORT"),
        (b"<Reports>%b%b</Reports>" % (bare(item()), bare(item(), name="JR2")), ACTA, "JR1, JR2"),
        (bare(item(), name="JR3"), ACTA, "page type"),
        (bare(item(), name="JR1a"), ACTA, "Give it with ARCHIVE_UNTIL"),
        (bare(item(), name="DB1"), ACTA, "made from DR, but this report is TR"),
        (bare(item(counts={"2020-01": 1})), ACTA, "only for other months"),
        (bare(item()), report51(item51(row(Access_Method=None))), "such as Access_Method=Regular, with ASSUMPTION"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_compared_is_refused_with_its_cause(old, new, cause):
    with pytest.raises(Incomparable) as refused:
        compared(old, new)
    assert cause in refused.value.explained({setting: setting.name for setting in Setting})
