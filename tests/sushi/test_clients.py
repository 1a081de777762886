"""Real SOAP clients, and the ways they speak HTTP, over a socket."""

import http.client
import json
import shutil
import subprocess
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import pytest
import suds.client
import zeep
from celus_pycounter import exceptions, sushi

from replies import exception, item51, report51, row
from support import SHARED, SOAP_12, Response, held, needs_shared, soap

NISO_WSDL = pytest.param(str(SHARED / "standards/niso-4.1/counter_sushi4_1.wsdl"), marks=needs_shared, id="NISO")


def get_report(service, customer="demo", release="4"):
    return service.GetReport(
        Requestor={"ID": "r", "Name": "", "Email": ""},
        CustomerReference={"ID": customer},
        ReportDefinition={
            "Name": "JR1",
            "Release": release,
            "Filters": {"UsageDateRange": {"Begin": "2025-01-01", "End": "2025-03-31"}},
        },
    )


def cells(result):
    return {
        (item.ItemName, str(performance.Period.Begin)[:7], instance.MetricType): instance.Count
        for item in result.Report.Report[0].Customer[0].ReportItems
        for performance in item.ItemPerformance
        for instance in performance.Instance
    }


@pytest.mark.parametrize("binding", ["SushiService", "SushiServiceSoap12"])
@pytest.mark.parametrize("wsdl", [NISO_WSDL, pytest.param(None, id="served")])
def test_zeep(mock_gateway, wsdl, binding):
    client = zeep.Client(wsdl or f"{mock_gateway.url}?wsdl")
    if wsdl:
        service = client.create_service(f"{{SushiService}}{binding}", mock_gateway.url)
    else:
        service = client.bind("SushiService", f"{binding}Port")
    assert cells(get_report(service)) == mock_gateway.ask().cells

    refused = get_report(service, "exception-2010")
    assert [(each.Number, each.Severity) for each in refused.Exception] == [(2010, "Error")]
    assert not (refused.Report and refused.Report.Report)


def test_zeep_from_the_older_wsdls(mock_gateway):
    expected = mock_gateway.ask().cells
    assert cells(get_report(zeep.Client(f"{mock_gateway.url}?wsdl&release=3").service, release="3")) == expected
    oldest = get_report(zeep.Client(f"{mock_gateway.url}?wsdl&release=2").service, release="2")
    journals = oldest.Report.reports.journal_report.journal_data.journal
    assert {(j.name, str(r.start)[:7], r.type): r._value_1 for j in journals for r in j.requests} == expected


@pytest.fixture(
    params=[
        "served 4",
        "served 3",
        pytest.param("NISO 4", marks=needs_shared),
        pytest.param("NISO rpc 3", marks=needs_shared),
    ]
)
def described(request, mock_gateway, tmp_path):
    """A WSDL's URL, the address to give with it, and the release."""
    release = request.param[-1]
    if request.param.startswith("served"):
        return f"{mock_gateway.url}?wsdl&release={release}", "", release
    if release == "4":
        return Path(NISO_WSDL.values[0]).resolve().as_uri(), mock_gateway.url, release
    folder = (SHARED / "standards/niso-3.0").resolve()
    text = (folder / "counter_sushi3_0.wsdl").read_text()
    local = text.replace("http://www.niso.org/schemas/sushi/counter_sushi3_0", (folder / "counter_sushi3_0").as_uri())
    (tmp_path / "rpc.wsdl").write_text(local)
    return (tmp_path / "rpc.wsdl").as_uri(), mock_gateway.url, release


def test_suds(mock_gateway, described):
    wsdl, address, release = described
    service = suds.client.Client(wsdl, cache=None, **({"location": address} if address else {})).service

    def ask(customer):
        dates = {"UsageDateRange": {"Begin": "2025-01-01", "End": "2025-03-31"}}
        parts = {
            "Requestor": {"ID": "r", "Name": "", "Email": ""},
            "CustomerReference": {"ID": customer},
            "ReportDefinition": {"_Name": "JR1", "_Release": release, "Filters": dates},
        }
        return service.GetReport(parts) if "rpc" in wsdl.rpartition("/")[2] else service.GetReport(**parts)

    assert cells(ask("demo")) == mock_gateway.ask().cells
    assert [(each.Number, each.Severity) for each in ask("exception-2010").Exception] == [(2010, "Error")]


def has_php_soap():
    return shutil.which("php") and "soap" in subprocess.check_output(["php", "-m"], text=True).split()


@pytest.mark.skipif(not has_php_soap(), reason="needs PHP with its SOAP extension")
@pytest.mark.parametrize("version", ["1.1", "1.2"])
def test_php(mock_gateway, described, version):
    def ask(customer):
        printed = subprocess.check_output(
            ["php", Path(__file__).with_name("php_client.php"), *described, version, customer]
        )
        return json.loads(printed, object_hook=lambda fields: SimpleNamespace(**fields))

    assert cells(ask("demo")) == mock_gateway.ask().cells
    assert [(each.Number, each.Severity) for each in ask("exception-2010").Exception] == [(2010, "Error")]


@needs_shared
def test_every_recorded_request_gets_its_report(gateway, provider):
    counts = {"2024-01": 3, "2024-02": 5, "2024-03": 7}
    provider.reply(report51(item51(row(counts)), filters={"Begin_Date": "2024-01-01", "End_Date": "2024-03-31"}))
    recorded = sorted((SHARED / "client-requests").glob("*.http"))
    assert len(recorded) >= 16
    for path in recorded:
        response = Response(exchange(gateway, path.read_bytes()))
        assert (response.by_month, response.numbers) == (counts, []), path.name
        assert (SOAP_12 in response.envelope.tag) == ("soap12" in path.name)
        assert ("GetReportResponse" in response.root.getparent().tag) == (path.name == "suds-wsdl30-rpc.http")


def pycounter_report(gateway, report="JR1", customer="demo", **more):
    return sushi.get_report(
        gateway.url, date(2025, 1, 1), date(2025, 3, 31), customer_reference=customer, report=report, **more
    )


@pytest.mark.parametrize("report", ["JR1", "JR1GOA", "jr1", "JR2", "BR1", "BR2", "BR3", "DB1", "DB2", "PR1"])
def test_pycounter(mock_gateway, report):
    by_month = {}
    for publication in pycounter_report(mock_gateway, report).pubs:
        for month, _, count in publication:
            by_month[f"{month:%Y-%m}"] = by_month.get(f"{month:%Y-%m}", 0) + count
    assert by_month == mock_gateway.ask(report).by_month != {}


def test_pycounter_sees_a_failure(mock_gateway):
    with pytest.raises(exceptions.SushiException):
        pycounter_report(mock_gateway, customer="exception-3030")


@pytest.mark.parametrize("busy_seconds", [3600, 10**6])
def test_pycounter_asks_again_until_the_report_comes_or_the_gateway_gives_up(
    gateway, provider, monkeypatch, busy_seconds
):
    clock, free_at = gateway.core.clock, gateway.core.clock() + busy_seconds
    provider.reply(lambda out: held(None, report51(item51()) if clock() > free_at else exception(1011))(out))
    monkeypatch.setattr(sushi, "time", SimpleNamespace(sleep=lambda _: clock.advance(4 * 3600)))
    if busy_seconds == 3600:
        assert [count for _, _, count in pycounter_report(gateway, "JR1").pubs[0]] == [3, 5, 7]
    else:
        with pytest.raises(exceptions.SushiException, match="report not found"):
            pycounter_report(gateway, "JR1")
        assert gateway.harvests()[0].state == "failed"


def exchange(gateway, *parts):
    with gateway.connect() as connection:
        connection.sendall(parts[0])
        for part in parts[1:]:
            assert connection.recv(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
            connection.sendall(part)
        response = http.client.HTTPResponse(connection)
        response.begin()
        body = response.read()
    assert (response.status, int(response.headers["Content-Length"])) == (200, len(body))
    return body


def test_http_1_0(mock_gateway):
    request = b"POST /sushi/p HTTP/1.0\r\nContent-Length: %d\r\n\r\n%b" % (len(soap()), soap())
    assert Response(exchange(mock_gateway, request)).items


def test_expect_continue(mock_gateway):
    head = b"POST /sushi/p HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(soap())
    assert Response(exchange(mock_gateway, head, soap())).items


def test_chunked_request(mock_gateway):
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (soap()[:99], soap()[99:], b""))
    head = b"POST /sushi/p HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n"
    assert Response(exchange(mock_gateway, head + chunks)).items


def test_the_envelope_chooses_the_soap_version(mock_gateway):
    old, new = mock_gateway.post(soap()), mock_gateway.post(soap(envelope=SOAP_12))
    assert old.headers["Content-Type"] == "text/xml; charset=utf-8"
    assert new.headers["Content-Type"] == "application/soap+xml; charset=utf-8"
    assert Response(new.content).envelope.tag == f"{{{SOAP_12}}}Envelope"
