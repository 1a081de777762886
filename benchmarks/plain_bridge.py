"""The baseline: JR1 from a Release 5.1 provider, the obvious way, with json and an lxml tree.

It runs on the same server and HTTP client as the gateway, and writes the same items.
"""

import calendar
import json
import sys

import httpx
from flask import Flask, Response, request
from lxml import etree

from sushi_bridge.sushi.namespaces import COUNTER, SOAP_11, SUSHI_COUNTER
from sushi_bridge.web.server import Server

ID_TYPES = ("Print_ISSN", "Online_ISSN", "DOI", "Proprietary")

app = Flask(__name__)
client = httpx.Client(timeout=600)


def add(parent: etree._Element, name: str, text: str | None = None) -> etree._Element:
    element = etree.SubElement(parent, f"{{{COUNTER}}}{name}")
    element.text = text
    return element


def periods(begin: str, end: str) -> dict[str, tuple[str, str]]:
    months = ((year, month) for year in range(int(begin[:4]), int(end[:4]) + 1) for month in range(1, 13))
    days = {f"{year}-{month:02}": calendar.monthrange(year, month)[1] for year, month in months}
    return {key: (f"{key}-01", f"{key}-{last}") for key, last in days.items() if begin[:7] <= key <= end[:7]}


def add_item(customer: etree._Element, title: dict, months: dict[str, tuple[str, str]]) -> None:
    counts = dict.fromkeys(months, 0)
    for row in title["Attribute_Performance"]:
        if row["Data_Type"] == "Journal" and row["Access_Method"] == "Regular":
            for month, count in row["Performance"].get("Total_Item_Requests", {}).items():
                counts[month] += count
    item = add(customer, "ReportItems")
    for kind in ID_TYPES:
        if kind in title["Item_ID"]:
            identifier = add(item, "ItemIdentifier")
            add(identifier, "Type", kind)
            add(identifier, "Value", title["Item_ID"][kind])
    add(item, "ItemPlatform", title["Platform"])
    add(item, "ItemPublisher", title["Publisher"])
    add(item, "ItemName", title["Title"])
    add(item, "ItemDataType", "Journal")
    for month, (first, last) in months.items():
        performance = add(item, "ItemPerformance")
        period = add(performance, "Period")
        add(period, "Begin", first)
        add(period, "End", last)
        add(performance, "Category", "Requests")
        instance = add(performance, "Instance")
        add(instance, "MetricType", "ft_total")
        add(instance, "Count", str(counts[month]))


@app.post("/sushi/<name>")
def get_report(name: str) -> Response:
    asked = etree.fromstring(request.get_data()).find(".//{*}ReportRequest")
    begin, end = asked.findtext(".//{*}Begin"), asked.findtext(".//{*}End")
    parameters = {"customer_id": asked.findtext("{*}CustomerReference/{*}ID"), "begin_date": begin, "end_date": end}
    report = json.loads(client.get(f"{sys.argv[1]}/r51/reports/tr", params=parameters).content)

    envelope = etree.Element(f"{{{SOAP_11}}}Envelope", nsmap={"soap": SOAP_11})
    body = etree.SubElement(envelope, f"{{{SOAP_11}}}Body")
    response = etree.SubElement(body, f"{{{SUSHI_COUNTER}}}ReportResponse", nsmap={None: SUSHI_COUNTER})
    response.extend(asked)
    reports = etree.SubElement(response, f"{{{SUSHI_COUNTER}}}Report")
    payload = etree.SubElement(reports, f"{{{COUNTER}}}Report", ID="1", nsmap={None: COUNTER})
    add(add(payload, "Vendor"), "ID", report["Report_Header"]["Created_By"])
    customer = add(payload, "Customer")
    add(customer, "ID", parameters["customer_id"])
    months = periods(begin, end)
    for title in report["Report_Items"]:
        add_item(customer, title, months)
    return Response(etree.tostring(envelope, encoding="UTF-8"), mimetype="text/xml")


if __name__ == "__main__":
    server = Server(app, "127.0.0.1", 0)
    print(f"{server.url}/sushi/plain", flush=True)
    server.run()
