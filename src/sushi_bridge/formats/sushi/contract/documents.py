"""The WSDL and the schemas, from the spyne models.

`python -m sushi_bridge.formats.sushi.contract.documents` rewrites wsdl/ and xsd/ in the current folder.
"""

from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lxml import etree
from lxml.builder import ElementMaker
from spyne import Application, Service, rpc
from spyne.interface.xml_schema import XmlSchema
from spyne.protocol.soap import Soap11

from sushi_bridge.formats.sushi import namespaces as ns
from sushi_bridge.formats.sushi.contract.models import WSDL_EDITIONS, Edition, messages
from sushi_bridge.formats.sushi.requests import Dialect

EXAMPLE_ADDRESS = "http://127.0.0.1:8080/sushi/NAME"
BINDINGS = {"SushiService": ns.WSDL_SOAP_11, "SushiServiceSoap12": ns.WSDL_SOAP_12}

_MESSAGES = ("ReportRequest", "ReportResponse")
_FILES = {
    ns.SUSHI: "sushi.xsd",
    ns.SUSHI_10: "sushi.xsd",
    ns.COUNTER: "counter.xsd",
    ns.SUSHI_COUNTER: "counter_sushi.xsd",
}


def _get_report(ctx: Any, request: Any) -> None:
    """Spyne needs a function to hang the operation's messages on."""


@cache
def _application(edition: Edition) -> Any:
    """The schemas are generated from it. It has one operation, and serves no request."""
    request, response = messages(edition)
    operation = rpc(
        request,
        _returns=response,
        _body_style="bare",
        _in_message_name="ReportRequest",
        _out_message_name="ReportResponse",
    )(_get_report)
    service = type(Service)("SushiService", (Service,), {"GetReport": operation})
    return Application([service], edition.namespace, edition.value, Soap11(), Soap11())


@cache
def schemas(edition: Edition, *, as_files: bool) -> dict[str, bytes]:
    document = XmlSchema(_application(edition).interface)
    document.build_schema_nodes()
    made = {schema.get("targetNamespace"): schema for schema in document.schema_dict.values()}
    namespaces = [namespace for namespace in _FILES if namespace in made]
    imports = [{"namespace": n, **({"schemaLocation": _FILES[n]} if as_files else {})} for n in namespaces[:-1]]
    return {
        _FILES[namespace]: _tidied(made[namespace], imports if namespace == edition.namespace else None)
        for namespace in namespaces
    }


def _tidied(made: etree._Element, imports: list[dict[str, str]] | None) -> bytes:
    """In a stable order, without spyne's circular imports and its element for every type.

    Only the schema of the two messages is given `imports`.
    """
    prefixes = {prefix: uri for prefix, uri in made.nsmap.items() if prefix and (uri in _FILES or uri == ns.XSD)}
    schema = etree.Element(made.tag, dict(made.attrib), prefixes)
    for attributes in imports or ():
        etree.SubElement(schema, f"{{{ns.XSD}}}import", attributes)
    parts = [*made.iterfind("{*}simpleType"), *made.iterfind("{*}complexType")]
    if imports is not None:
        parts += [part for part in made.iterfind("{*}element") if part.get("name") in _MESSAGES]
    schema.extend(sorted(map(deepcopy, parts), key=lambda part: (str(part.tag), part.get("name", ""))))
    return etree.tostring(schema, pretty_print=True)


def wsdl(address: str, edition: Edition = Edition.COUNTER_4) -> bytes:
    """Self-contained. The frame is built here because spyne's has other names, no action and one binding."""
    prefixes = {"svc": ns.SERVICE, "sc": edition.namespace, "soap": ns.WSDL_SOAP_11, "soap12": ns.WSDL_SOAP_12}
    w = ElementMaker(namespace=ns.WSDL, nsmap={"wsdl": ns.WSDL, **prefixes})
    bindings, ports = [], []
    for name, namespace in BINDINGS.items():
        soap = ElementMaker(namespace=namespace)
        operation = w.operation(
            soap.operation(soapAction="SushiService:GetReportIn", style="document"),
            w.input(soap.body(use="literal")),
            w.output(soap.body(use="literal")),
            name="GetReport",
        )
        transport = soap.binding(transport="http://schemas.xmlsoap.org/soap/http", style="document")
        bindings.append(w.binding(transport, operation, name=name, type="svc:SushiServiceInterface"))
        ports.append(w.port(soap.address(location=address), name=f"{name}Port", binding=f"svc:{name}"))
    definitions = w.definitions(
        w.types("SCHEMAS"),
        w.message(w.part(name="messagePart", element="sc:ReportRequest"), name="GetReportIn"),
        w.message(w.part(name="messagePart", element="sc:ReportResponse"), name="GetReportOut"),
        w.portType(
            w.operation(w.input(message="svc:GetReportIn"), w.output(message="svc:GetReportOut"), name="GetReport"),
            name="SushiServiceInterface",
        ),
        *bindings,
        w.service(*ports, name="SushiService"),
        name="SushiService",
        targetNamespace=ns.SERVICE,
    )
    # Spliced in as text: lxml would drop a prefix that only attribute values use.
    inside = b"".join(schemas(edition, as_files=False).values())
    frame = etree.tostring(definitions, xml_declaration=True, encoding="UTF-8", pretty_print=True)
    return frame.replace(b"SCHEMAS", b"\n" + inside, 1)


def files() -> dict[str, bytes]:
    made = {}
    for edition in Edition:
        made[f"wsdl/{edition}.wsdl"] = wsdl(EXAMPLE_ADDRESS, edition)
        made |= {f"xsd/{edition}/{name}": schema for name, schema in schemas(edition, as_files=True).items()}
    return made


if __name__ == "__main__":
    for path, content in files().items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content)


class Description(NamedTuple):
    body: bytes
    status: int = 200
    content_type: str = "text/plain; charset=utf-8"


def description(query: Mapping[str, str], address: str) -> Description:
    """Answers a GET of a SUSHI URL. `address` is where the WSDL tells clients to post."""
    if "wsdl" not in map(str.lower, query):
        return Description(b"POST a SUSHI ReportRequest to this URL, or add ?wsdl for its description.\n")
    if not (edition := WSDL_EDITIONS.get(query.get("release", "4"))):
        return Description(b"Expected release=4, release=3 or, for SUSHI 1.0, release=2.\n", 404)
    return Description(wsdl(address, edition), content_type=Dialect().content_type)
