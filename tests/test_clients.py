"""Real SOAP clients, and the ways they speak HTTP, over a socket."""

import http.client
from datetime import date

import pytest
import zeep
from celus_pycounter import exceptions, sushi

from support import SHARED, SOAP_12, Response, needs_shared, soap

NISO_WSDL = pytest.param(str(SHARED / "standards/niso-4.1/counter_sushi4_1.wsdl"), marks=needs_shared, id="NISO")


def zeep_report(service, customer="demo"):
    return service.GetReport(
        Requestor={"ID": "r", "Name": "", "Email": ""},
        CustomerReference={"ID": customer},
        ReportDefinition={
            "Name": "JR1",
            "Release": "4",
            "Filters": {"UsageDateRange": {"Begin": "2025-01-01", "End": "2025-03-31"}},
        },
    )


def zeep_cells(result):
    return {
        (item.ItemName, f"{performance.Period.Begin:%Y-%m}", instance.MetricType): instance.Count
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
    assert zeep_cells(zeep_report(service)) == mock_gateway.ask().cells

    refused = zeep_report(service, "exception-2010")
    assert [(each.Number, each.Severity) for each in refused.Exception] == [(2010, "Error")]
    assert not (refused.Report and refused.Report.Report)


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
