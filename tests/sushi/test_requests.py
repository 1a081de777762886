"""Wrong and odd SOAP requests."""

import re
import tempfile

import pytest
from lxml import etree

from replies import item51, report51
from support import SOAP_11, SOAP_12, Response, http, soap
from sushi_bridge.config import Config, Provider


@pytest.mark.parametrize(
    ("request_", "number", "cause"),
    [
        ({"customer": ""}, 1030, "CustomerReference/ID"),
        ({"requestor": "x" * 1001}, 1030, "longer than"),
        ({"report": ""}, 1030, "Name"),
        ({"begin": "", "end": ""}, 1030, "Begin and End"),
        ({"begin": "soon"}, 3020, 'Begin is "soon"'),
        ({"end": "2025-02-30"}, 3020, 'End is "2025-02-30"'),
        ({"begin": "01/02/2025"}, 3020, "yyyy-mm-dd"),
        ({"begin": "2025-04-01"}, 3020, "before Begin"),
        ({"begin": "2015-03-01"}, 3020, "121 months"),
        ({"report": "<XR9>"}, 3000, '"<XR9>"'),
        ({"release": "5"}, 3010, '"5"'),
        ({"begin": "2025-06-01", "end": "2025-07-31"}, 3031, "2025-06 to 2025-07"),
        ({"begin": "9999-12-01", "end": "9999-12-31"}, 3031, "9999-12"),
    ],
)
def test_a_bad_request_is_one_exception_and_no_call(gateway, provider, request_, number, cause):
    response = gateway.ask(**request_)
    assert response.error == number
    assert cause in response.data
    assert provider.seen == []


@pytest.mark.parametrize("path", ["/sushi/other", "/", "/p", "/sushi/p/more", "/sushi//x"])
def test_a_url_without_a_provider_is_1030(gateway, path):
    assert gateway.ask(url=gateway.root + path).error == 1030


def test_only_a_sole_provider_needs_no_name(start_configured, mock_gateway, mock_url):
    assert mock_gateway.ask(url=f"{mock_gateway.root}/sushi").items
    two = start_configured(Config({"p": Provider(mock_url), "q": Provider(mock_url)}))
    assert two.ask(url=f"{two.root}/sushi").error == 1030


@pytest.mark.parametrize(
    ("name", "echo"),
    [("jr1 goa", "JR1GOA"), ("JR1-GOA", "JR1GOA"), ("MM1", "MR1"), (" db 2 ", "DB2"), ("Book Report 1", "BR1")],
)
def test_report_names(mock_gateway, name, echo):
    response = mock_gateway.ask(name)
    assert response.items and response.root.find("{*}ReportDefinition").get("Name") == echo


@pytest.mark.parametrize(
    ("encoding", "customer"),
    [("UTF-16", "Zoë"), ("UTF-16BE", "Zoë"), ("ISO-8859-1", "Zoë"), ("windows-1252", "€"), ("Shift_JIS", "図書")],
)
def test_any_declared_encoding(gateway, provider, encoding, customer):
    gateway.post(f'<?xml version="1.0" encoding="{encoding}"?>{soap(customer=customer).decode()}'.encode(encoding))
    assert provider.seen[0].query["customer_id"] == customer


@pytest.mark.parametrize("namespace", [b"http://www.niso.org/schemas/sushi/counter", b"urn:generated", b""])
def test_children_in_the_wrong_namespace(mock_gateway, namespace):
    body = re.sub(rb"(</?)s:", rb"\1", soap()).replace(b"http://www.niso.org/schemas/sushi/counter", namespace)
    assert Response(mock_gateway.post(body).content).items


def test_a_soap_11_body_under_soap_12s_media_type(mock_gateway):
    response = http.post(mock_gateway.url, content=soap(), headers={"Content-Type": "application/soap+xml"})
    assert Response(response.content).envelope.tag == f"{{{SOAP_11}}}Envelope"


def test_the_request_is_echoed_as_far_as_it_is_valid(gateway):
    root = gateway.ask("JR1", "2025-01-15+02:00", "never", "R&D", release="4.1").root
    assert root.get("ID") == "request-1"
    assert [each.text for each in root.find("{*}Requestor")] == ["req-1", "ERM", "a@b.example"]
    assert root.findtext("{*}CustomerReference/{*}ID") == "R&D"
    assert dict(root.find("{*}ReportDefinition").attrib) == {"Name": "JR1", "Release": "4"}
    assert [each.text for each in root.find(".//{*}UsageDateRange")] == ["2025-01-15", "0001-01-01"]


def test_an_empty_report_request_is_answered(gateway):
    body = f'<Envelope xmlns="{SOAP_11}"><Body><ReportRequest/></Body></Envelope>'
    assert Response(gateway.post(body).content).error == 1030


@pytest.mark.parametrize(
    ("begin", "end"),
    [
        ("2025-01", "2025-03"),
        ("2025-01-20", "2025-03-02"),
        ("2025-01-01+14:00", "2025-03-31Z"),
        ("2025-01-01T00:00:00+02:00", "2025-03-31T23:59:59.9999999-05:00"),
        (" 2025/1/1 ", "20250331"),
    ],
)
def test_dates_widen_to_whole_months(gateway, provider, begin, end):
    provider.reply(report51(item51()))
    assert list(gateway.ask("JR1", begin, end).by_month) == ["2025-01", "2025-02", "2025-03"]
    assert [provider.seen[0].query[key] for key in ("begin_date", "end_date")] == ["2025-01-01", "2025-03-31"]


def test_a_filter_that_is_not_applied_is_a_warning(mock_gateway):
    options = '<s:ReportAttribute Name="Granularity">Total</s:ReportAttribute><s:Filter Name="IPRange">x</s:Filter>'
    response = mock_gateway.ask(options=options)
    assert response.items
    assert response.numbers == [3050]
    assert "Granularity" in response.data and "IPRange" in response.data
    assert response.root.findtext(".//{*}Filter") == "x"


UNREADABLE = {
    "empty": (b"", "empty"),
    "text": (b"hello", "not well-formed"),
    "cut": (soap()[:300], "not well-formed"),
    "undecodable": (soap(customer="X").replace(b">X<", b">\xff<"), "not in the encoding"),
    "no envelope": (b"<ReportRequest/>", "Envelope"),
    "no request": (soap().replace(b"ReportRequest", b"Other"), "no ReportRequest"),
    "doctype": (b'<!DOCTYPE e [<!ENTITY a "b">]>' + soap(), "DOCTYPE"),
    "deep": (b"<a>" * 5000 + b"</a>" * 5000, "not well-formed"),
    "large": (soap(customer="x" * 2**20), "larger than"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_an_unreadable_request_is_a_fault(gateway, name):
    body, cause = UNREADABLE[name]
    response = gateway.post(body)
    fault = etree.fromstring(response.content).find(f"{{{SOAP_11}}}Body/{{{SOAP_11}}}Fault")
    assert (response.status_code, fault.findtext("faultcode")) == (500, "soap:Client")
    assert cause in fault.findtext("faultstring")


def test_a_soap_12_request_gets_a_soap_12_fault(gateway):
    response = gateway.post(soap(envelope=SOAP_12).replace(b"ReportRequest", b"Other"))
    code = etree.fromstring(response.content).findtext(".//e:Fault/e:Code/e:Value", namespaces={"e": SOAP_12})
    assert (response.status_code, code) == (400, "soap:Sender")


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/healthz", 200),
        ("GET", "/sushi/p", 200),
        ("GET", "/sushi/other?wsdl", 404),
        ("GET", "/", 404),
        ("GET", "//sushi//p", 404),
        ("PUT", "/sushi/p", 404),
    ],
)
def test_nothing_is_an_html_page(gateway, method, path, status):
    response = http.request(method, gateway.root + path)
    assert (response.status_code, response.headers["Content-Type"]) == (status, "text/plain; charset=utf-8")


def test_the_response_has_the_shape_that_every_client_reads(gateway, provider):
    provider.reply(report51(item51(Title="Physics: A\tB", Publisher=None)))
    response = gateway.ask()
    text = response.body.decode()
    assert set(re.findall(r"<(\w+):", text)) == {"soap"}
    assert "<ItemPublisher></ItemPublisher><ItemName>Physics&#58; A B</ItemName>" in text
    (report,) = response.root.findall("{*}Report/{*}Report")
    assert (report.get("Version"), report.get("Name")) == ("4", "JR1")
    assert all(re.fullmatch(r"[\d-]{10}T[\d:]{8}\.000Z", each) for each in response.root.xpath("//@Created"))


def test_a_report_that_cannot_be_spooled_is_1000(gateway, provider, monkeypatch, tmp_path):
    provider.reply(report51(*(item51(Title=f"T{number}") for number in range(6000))))
    assert len(gateway.ask().items) == 6000
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    monkeypatch.setattr("sushi_bridge.gateway.responses._IN_MEMORY_BYTES", 2**14)
    assert gateway.ask().error == 1000
