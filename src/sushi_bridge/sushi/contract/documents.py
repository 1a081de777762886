"""The WSDL and the schemas, from the spyne models.

`python -m sushi_bridge.sushi.contract.documents` rewrites wsdl/ and xsd/ in the current folder.
"""

from copy import deepcopy
from functools import cache
from pathlib import Path

from lxml import etree
from lxml.builder import ElementMaker
from spyne.interface.xml_schema import XmlSchema

from sushi_bridge.sushi import namespaces as ns
from sushi_bridge.sushi.contract.service import application

EXAMPLE_ADDRESS = "http://127.0.0.1:8080/sushi/NAME"
BINDINGS = {"SushiService": ns.WSDL_SOAP_11, "SushiServiceSoap12": ns.WSDL_SOAP_12}

_FILES = {ns.SUSHI: "sushi.xsd", ns.COUNTER: "counter.xsd", ns.SUSHI_COUNTER: "counter_sushi.xsd"}


@cache
def _spyne_schemas() -> dict[str, etree._Element]:
    document = XmlSchema(application().interface)
    document.build_schema_nodes()
    return {schema.get("targetNamespace"): schema for schema in document.schema_dict.values()}


def _schema(namespace: str, *, as_file: bool) -> etree._Element:
    """Spyne's schema in a stable order, without its circular imports and its element for every type."""
    made = _spyne_schemas()[namespace]
    prefixes = {prefix: uri for prefix, uri in made.nsmap.items() if prefix and (uri in _FILES or uri == ns.XSD)}
    schema = etree.Element(made.tag, dict(made.attrib), prefixes)
    kinds = ["simpleType", "complexType"]
    if namespace == ns.SUSHI_COUNTER:
        kinds.append("element")
        for imported in (ns.SUSHI, ns.COUNTER):
            location = {"schemaLocation": _FILES[imported]} if as_file else {}
            etree.SubElement(schema, f"{{{ns.XSD}}}import", {"namespace": imported, **location})
    for kind in kinds:
        schema.extend(sorted(map(deepcopy, made.findall(f"{{{ns.XSD}}}{kind}")), key=lambda e: e.get("name", "")))
    return schema


def wsdl(address: str) -> bytes:
    """Self-contained. The frame is built here because spyne's has other names, no action and one binding."""
    prefixes = {"svc": ns.SERVICE, "sc": ns.SUSHI_COUNTER, "soap": ns.WSDL_SOAP_11, "soap12": ns.WSDL_SOAP_12}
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
    schemas = b"".join(etree.tostring(_schema(namespace, as_file=False), pretty_print=True) for namespace in _FILES)
    return _serialize(definitions).replace(b"SCHEMAS", b"\n" + schemas, 1)


def _serialize(root: etree._Element) -> bytes:
    return etree.tostring(root, xml_declaration=True, encoding="UTF-8", pretty_print=True)


def files() -> dict[str, bytes]:
    schemas = {f"xsd/{name}": _serialize(_schema(namespace, as_file=True)) for namespace, name in _FILES.items()}
    return {"wsdl/counter_sushi.wsdl": wsdl(EXAMPLE_ADDRESS), **schemas}


if __name__ == "__main__":
    for path, content in files().items():
        Path(path).write_bytes(content)
