"""A baseline: json and an lxml tree. It has the gateway's server and HTTP client, and writes the same items."""

from flask import Flask, Response, request
from lxml import etree

from plain_counts import REPORTS, fetch, identifiers, name_of, performances, periods
from sushi_bridge.formats.sushi.namespaces import COUNTER, SOAP_11, SUSHI_COUNTER
from sushi_bridge.web.server import Server

app = Flask(__name__)


def add(parent: etree._Element, name: str, text: str | None = None) -> etree._Element:
    element = etree.SubElement(parent, f"{{{COUNTER}}}{name}")
    element.text = text
    return element


def add_item(customer: etree._Element, source: dict, report: str, months: dict[str, tuple[str, str]]) -> None:
    item = add(customer, "ReportItems")
    for kind, value in identifiers(source):
        identifier = add(item, "ItemIdentifier")
        add(identifier, "Type", kind)
        add(identifier, "Value", value)
    add(item, "ItemPlatform", source["Platform"])
    add(item, "ItemPublisher", source["Publisher"])
    add(item, "ItemName", name_of(source))
    add(item, "ItemDataType", REPORTS[report][1])
    for year, (first, last), category, counts in performances(source, report, months):
        performance = add(item, "ItemPerformance")
        if year:
            performance.set("PubYr", year)
        period = add(performance, "Period")
        add(period, "Begin", first)
        add(period, "End", last)
        add(performance, "Category", category)
        for metric, count in counts:
            instance = add(performance, "Instance")
            add(instance, "MetricType", metric)
            add(instance, "Count", str(count))


@app.post("/sushi/p")
def get_report() -> Response:
    asked = etree.fromstring(request.get_data()).find(".//{*}ReportRequest")
    begin, end = asked.findtext(".//{*}Begin"), asked.findtext(".//{*}End")
    customer_id, name = asked.findtext("{*}CustomerReference/{*}ID"), asked.find("{*}ReportDefinition").get("Name")
    report = fetch(customer_id, name, begin, end)

    envelope = etree.Element(f"{{{SOAP_11}}}Envelope", nsmap={"soap": SOAP_11})
    body = etree.SubElement(envelope, f"{{{SOAP_11}}}Body")
    response = etree.SubElement(body, f"{{{SUSHI_COUNTER}}}ReportResponse", nsmap={None: SUSHI_COUNTER})
    response.extend(asked)
    reports = etree.SubElement(response, f"{{{SUSHI_COUNTER}}}Report")
    payload = etree.SubElement(reports, f"{{{COUNTER}}}Report", ID="1", nsmap={None: COUNTER})
    add(add(payload, "Vendor"), "ID", report["Report_Header"]["Created_By"])
    customer = add(payload, "Customer")
    add(customer, "ID", customer_id)
    months = periods(begin, end)
    for item in report["Report_Items"]:
        add_item(customer, item, name, months)
    return Response(etree.tostring(envelope, encoding="UTF-8"), mimetype="text/xml")


if __name__ == "__main__":
    server = Server(app, "127.0.0.1", 0, threads=16)
    print(f"{server.url}/sushi/p", flush=True)
    server.run()
