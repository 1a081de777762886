"""Reading a ReportRequest. Its values are judged later, so that a wrong one gets an Exception, not a Fault."""

import re
from dataclasses import dataclass

from sushi_bridge.model.request import Option, ReportRequest
from sushi_bridge.sushi.namespaces import SOAP_11, SOAP_12
from sushi_bridge.sushi.parsing import Element, Unreadable, attribute, find, local_name, parse, text


@dataclass(frozen=True)
class Dialect:
    """How a client speaks, and so how it is answered."""

    soap: str = SOAP_11

    @property
    def content_type(self) -> str:
        return f"{'text/xml' if self.soap == SOAP_11 else 'application/soap+xml'}; charset=utf-8"


@dataclass(frozen=True)
class Call:
    request: ReportRequest
    dialect: Dialect


def read_call(body: bytes) -> Call:
    envelope = parse(body)
    soap = next((each for each in (SOAP_11, SOAP_12) if envelope.tag == f"{{{each}}}Envelope"), None)
    if not soap:
        raise Unreadable("The message is not a SOAP 1.1 or 1.2 Envelope.")
    request = find(envelope, "Body", "ReportRequest")
    if request is None:
        raise Unreadable("The SOAP Body holds no ReportRequest.", soap)
    return Call(read_request(request), Dialect(soap))


def read_request(element: Element) -> ReportRequest:
    """From a ReportRequest, or from its echo in a ReportResponse."""
    definition = find(element, "ReportDefinition")
    filters = find(definition, "Filters")
    options = [] if filters is None else filters.iterchildren("{*}Filter", "{*}ReportAttribute")
    return ReportRequest(
        report=attribute(definition, "Name"),
        release=plain_release(attribute(definition, "Release")),
        begin=text(filters, "UsageDateRange", "Begin"),
        end=text(filters, "UsageDateRange", "End"),
        customer_id=text(element, "CustomerReference", "ID"),
        customer_name=text(element, "CustomerReference", "Name"),
        requestor_id=text(element, "Requestor", "ID"),
        requestor_name=text(element, "Requestor", "Name"),
        requestor_email=text(element, "Requestor", "Email"),
        id=attribute(element, "ID"),
        options=tuple(Option(local_name(each), attribute(each, "Name"), text(each)) for each in options),
    )


def plain_release(release: str) -> str:
    """4.0 and 4.1 are versions of Release 4's schema, and pycounter crashes on an echo of either."""
    match = re.fullmatch(r"[Rr]?([1-4])(\.[01])?", release or "4")
    return match[1] if match else release
