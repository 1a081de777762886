"""The generated schemas, compiled. libxml2 passes what is valid quickly; xmlschema judges and explains the rest."""

import re
import threading
from functools import cache, cached_property
from typing import Any

from lxml import etree

from sushi_bridge.formats.sushi import namespaces as ns
from sushi_bridge.formats.sushi.contract import documents
from sushi_bridge.formats.sushi.contract.models import Edition
from sushi_bridge.formats.sushi.parsing import Element

# Elements that may be validated alone, with their types: NISO's other roots, and the parts that repeat.
_ROOTS = {
    ns.SUSHI: {"ReportRequest": "ReportRequest", "ReportResponse": "ReportResponse"},
    ns.COUNTER: {"Reports": "Reports", "Report": "Report", "Customer": "Customer", "ReportItems": "ReportItem"},
    ns.SUSHI_10: {name: name for name in ("journal", "database", "totals")},
}
_NAMES = {Edition.COUNTER_4: "SUSHI 1.7 with COUNTER 4.1", Edition.COUNTER_3: "SUSHI 1.6 with COUNTER 3.0"}


class Schema:
    """Of one payload, in today's SUSHI namespace or a versioned one."""

    def __init__(self, payload: Edition, sushi: str) -> None:
        self.is_reconstructed = sushi != ns.SUSHI
        self.name = "SUSHI 1.0 to 1.5, as reconstructed" if self.is_reconstructed else _NAMES[payload]
        made = documents.schemas(payload, as_files=False)
        if self.is_reconstructed:
            made = {"counter.xsd": made["counter.xsd"], **documents.schemas(Edition.SUSHI_10, as_files=False)}
        self._sources = [_with_roots(source).replace(ns.SUSHI_10.encode(), sushi.encode()) for source in made.values()]
        self._quick = _compile(self._sources)
        self._lock = threading.Lock()  # A compiled schema has only one error log.
        self.roots = {
            f"{{{source.get('targetNamespace')}}}{element.get('name')}"
            for source in map(etree.fromstring, self._sources)
            for element in source.iterfind("{*}element")
        }

    @cached_property
    def _thorough(self) -> Any:
        from xmlschema import XMLSchema  # It is slow to load, and a valid message never needs it.

        return XMLSchema([source.decode() for source in reversed(self._sources)], allow="none")

    def errors(self, element: Element) -> list[tuple[Element, str]]:
        """Each wrong element inside this one, with the reason."""
        with self._lock:
            if self._quick.validate(element):
                return []
            prefixes = {prefix or "": uri for prefix, uri in element.nsmap.items()}
            try:
                return [_explain(error, element) for error in self._thorough.iter_errors(element, namespaces=prefixes)]
            except KeyError as error:  # xmlschema raises this error, while it yields all others.
                return [(element, f"an xsi:type inside it is unknown: {error.args[0]}")]


@cache
def schema_for(payload: Edition, sushi: str) -> Schema:
    return Schema(payload, sushi)


def _with_roots(source: bytes) -> bytes:
    schema = etree.fromstring(source)
    target = schema.get("targetNamespace", "")
    prefix = next(prefix for prefix, uri in schema.nsmap.items() if uri == target)
    for name, kind in _ROOTS.get(target, {}).items():
        etree.SubElement(schema, f"{{{ns.XSD}}}element", name=name, type=f"{prefix}:{kind}")
    return etree.tostring(schema)


def _compile(sources: list[bytes]) -> etree.XMLSchema:
    class InMemory(etree.Resolver):
        def resolve(self, url: str | None, _: str | None, context: Any) -> Any:
            return self.resolve_string(sources[int(str(url))], context)

    parser = etree.XMLParser()
    parser.resolvers.add(InMemory())
    whole = etree.fromstring(f'<schema xmlns="{ns.XSD}"/>', parser)
    for number, source in enumerate(sources):
        target = etree.fromstring(source).get("targetNamespace", "")
        etree.SubElement(whole, f"{{{ns.XSD}}}import", namespace=target, schemaLocation=str(number))
    return etree.XMLSchema(whole)


def _explain(error: Any, root: Element) -> tuple[Element, str]:
    """xmlschema's own words name elements by prefixes, which hide a wrong namespace."""
    element = root if error.elem is None else error.elem
    if not hasattr(error, "expected"):
        reason = re.sub(r" for <class .*>", "", error.reason or error.message)
        return element, f"{reason}, not {error.obj!r}" if reason.startswith("value must") else reason
    expected = [each.name for each in error.expected or () if each.name]
    names = " or ".join(etree.QName(tag).localname for tag in expected)
    if error.index >= len(element):
        return element, f"it ends too soon; expected {names}"
    child = element[error.index]
    found = etree.QName(child)
    meant = next((each for each in map(etree.QName, expected) if each.localname == found.localname), None)
    if meant:
        return child, f"it is in {found.namespace or 'no namespace'}; expected {meant.namespace}"
    return child, f"it does not belong here; expected {names or 'nothing more'}"
