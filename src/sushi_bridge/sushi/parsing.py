"""Reading XML by local name, since clients and services put elements in the wrong namespace."""

import re
from collections.abc import Iterable
from typing import Any

from lxml import etree

from sushi_bridge.model.text import clean
from sushi_bridge.sushi.namespaces import SOAP_11

Element = etree._Element

_STATES_ENCODING = re.compile(rb"\xef\xbb\xbf|\xff\xfe|\xfe\xff|\s*<\?xml[^>]*\sencoding")
_SAFELY: dict[str, Any] = {"resolve_entities": False, "no_network": True, "remove_comments": True, "remove_pis": True}


class Unreadable(Exception):
    """The message holds nothing to answer. `soap` is the version for the Fault."""

    def __init__(self, reason: str, soap: str = SOAP_11) -> None:
        super().__init__(reason)
        self.soap = soap


class Malformed(Unreadable):
    """Without libxml2's own message, which quotes the text, and that may be a password."""

    def __init__(self, error: etree.XMLSyntaxError, log: etree._ListErrorLog) -> None:
        self.cause = next((each.type_name for each in log.filter_from_errors()), "it ends too soon")
        self.line, column = error.position
        super().__init__(f"The message is not well-formed XML: {self.cause} at line {self.line}, column {column}.")


def parse(body: bytes, charset: str = "") -> Element:
    """The charset of Content-Type counts where the XML itself states none."""
    if not body.strip():
        raise Unreadable("The message is empty.")
    encoding = None if _STATES_ENCODING.match(body) else charset or None
    try:
        parser: etree.XMLParser[Element] = etree.XMLParser(encoding=encoding, **_SAFELY)
    except (LookupError, ValueError):
        raise Unreadable("Content-Type names a charset that is not known.") from None
    try:
        root = etree.fromstring(body.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise Malformed(error, parser.error_log) from None
    refuse_doctype(root)
    return root


def pull_parser(names: Iterable[str]) -> "etree.XMLPullParser[Element]":
    """For a message of any size. It gives each element of these names as it ends."""
    return etree.XMLPullParser(tag=[f"{{*}}{name}" for name in names], **_SAFELY)


def refuse_doctype(element: Element) -> None:
    if element.getroottree().docinfo.doctype:
        raise Unreadable("SOAP forbids a DOCTYPE.")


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
