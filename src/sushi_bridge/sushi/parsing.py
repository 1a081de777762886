"""Reading XML by local name, since clients and services put elements in the wrong namespace."""

from lxml import etree

from sushi_bridge.model.text import clean
from sushi_bridge.sushi.namespaces import SOAP_11

Element = etree._Element


class Unreadable(Exception):
    """The message holds nothing to answer. `soap` is the version for the Fault."""

    def __init__(self, reason: str, soap: str = SOAP_11) -> None:
        super().__init__(reason)
        self.soap = soap


def parse(body: bytes) -> Element:
    if not body.strip():
        raise Unreadable("The message is empty.")
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(body.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        # libxml2's own message quotes the text, which may be a password.
        cause = parser.error_log[0].type_name if parser.error_log else "unknown"
        line, column = error.position
        raise Unreadable(f"The message is not well-formed XML: {cause} at line {line}, column {column}.") from None
    if root.getroottree().docinfo.doctype:
        raise Unreadable("SOAP forbids a DOCTYPE.")
    return root


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def namespace(element: Element) -> str:
    return str(element.tag).rpartition("}")[0].removeprefix("{")


def find(parent: Element | None, *path: str) -> Element | None:
    for name in path:
        parent = None if parent is None else next(parent.iterchildren(f"{{*}}{name}"), None)
    return parent


def text(parent: Element | None, *path: str) -> str:
    element = find(parent, *path)
    if element is None:
        return ""
    return clean("".join(element.itertext()) if len(element) else element.text or "")


def attribute(element: Element | None, name: str) -> str:
    attributes = [] if element is None else element.items()
    return next((clean(value) for key, value in attributes if key.rpartition("}")[2] == name), "")
