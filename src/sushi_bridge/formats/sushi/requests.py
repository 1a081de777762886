"""Reading a ReportRequest. Its values are judged later: a wrong one gets an Exception, not a Fault."""

import re
from dataclasses import dataclass

from sushi_bridge.formats.sushi.namespaces import SOAP_11, SOAP_12, SUSHI, SUSHI_COUNTER, VERSIONED_SUSHI
from sushi_bridge.formats.sushi.parsing import Element, Unreadable, attribute, find, local_name, namespace, parse, text
from sushi_bridge.formats.sushi.security import read_login
from sushi_bridge.model.login import Login
from sushi_bridge.model.request import Option, ReportRequest


@dataclass(frozen=True)
class Dialect:
    """How a client speaks, and so how it is answered."""

    soap: str = SOAP_11
    sushi: str = SUSHI
    message: str = SUSHI_COUNTER  # the namespace of ReportRequest and ReportResponse
    rpc: bool = False

    @property
    def content_type(self) -> str:
        if self.soap == SOAP_11:
            return "text/xml; charset=utf-8"
        return "application/soap+xml; charset=utf-8"


@dataclass(frozen=True)
class Call:
    request: ReportRequest
    dialect: Dialect
    login: Login | None = None


def read_call(body: bytes, charset: str = "") -> Call:
    envelope = parse(body, charset)
    soap = namespace(envelope)
    if soap not in (SOAP_11, SOAP_12) or local_name(envelope) != "Envelope":
        raise Unreadable("The message is not a SOAP 1.1 or 1.2 Envelope.")
    operation = find(envelope, "Body", "GetReport")
    parent = find(envelope, "Body") if operation is None else operation
    parts = _children(parent, "ReportRequest", "messagePart")
    if not parts:
        raise Unreadable("The SOAP Body holds no ReportRequest.", soap)
    element = parts[0]

    old = next((uri for uri in map(namespace, element.iter()) if uri in VERSIONED_SUSHI), None)
    request = read_request(element, before_sushi_16=bool(old))
    # CORAL sends rpc style and then reads the reply as document style. Other PHP clients need the wrapper.
    rpc = operation is not None and not request.is_from_coral
    if not old:
        return Call(request, Dialect(soap, rpc=rpc), read_login(envelope))
    # 1.3 and 1.5 had a COUNTER namespace of their own. Its name is not known, so the client's is repeated.
    own = namespace(element)
    message = own if re.fullmatch(rf"{re.escape(SUSHI)}/[\w/.]+", own) else old
    return Call(request, Dialect(soap, old, message, rpc), read_login(envelope))


def read_request(element: Element, *, before_sushi_16: bool) -> ReportRequest:
    definition = find(element, "ReportDefinition")
    filters = find(definition, "Filters")
    options = _children(filters, "Filter", "ReportAttribute")
    usual_release = "2" if before_sushi_16 else "4"
    return ReportRequest(
        report=attribute(definition, "Name"),
        release=plain_release(attribute(definition, "Release") or usual_release),
        begin=text(filters, "UsageDateRange", "Begin"),
        end=text(filters, "UsageDateRange", "End"),
        customer_id=text(element, "CustomerReference", "ID"),
        customer_name=text(element, "CustomerReference", "Name"),
        requestor_id=text(element, "Requestor", "ID"),
        requestor_name=text(element, "Requestor", "Name"),
        requestor_email=text(element, "Requestor", "Email"),
        id=attribute(element, "ID"),
        options=tuple(Option(local_name(each), attribute(each, "Name"), text(each)) for each in options),
        before_sushi_16=before_sushi_16,
    )


def _children(parent: Element | None, *names: str) -> list[Element]:
    if parent is None:
        return []
    return list(parent.iterchildren(*(f"{{*}}{name}" for name in names)))


def plain_release(release: str) -> str:
    """4.0 and 4.1 are versions of Release 4's schema, and pycounter crashes on an echo of either."""
    match = re.fullmatch(r"[Rr]?([1-4])(\.[01])?", release)
    return match[1] if match else release
