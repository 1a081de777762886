"""Reading XML by local name, since clients and services put elements in the wrong namespace."""

import re
from collections.abc import Iterable
from typing import Any

from lxml import etree

from sushi_bridge.formats.sushi.namespaces import SOAP_11
from sushi_bridge.model.text import clean

Element = etree._Element

_STATES_ENCODING = re.compile(rb"\xef\xbb\xbf|\xff\xfe|\xfe\xff|\s*<\?xml[^>]*\sencoding")
_SAFELY: dict[str, Any] = {"resolve_entities": False, "no_network": True, "remove_comments": True, "remove_pis": True}
_CAUSES = {
    "ERR_NAME_REQUIRED": "a name is missing, as after an & or < that is not escaped",
    "ERR_ENTITYREF_SEMICOL_MISSING": "an & is not written as &amp;",
    "ERR_UNDECLARED_ENTITY": "there is an entity that XML does not have",
    "ERR_TAG_NAME_MISMATCH": "an end tag does not match its start tag",
    "ERR_TAG_NOT_FINISHED": "an element is not closed",
    "ERR_GT_REQUIRED": "a tag lacks its >",
    "ERR_DOCUMENT_EMPTY": "it does not start with an element",
    "ERR_DOCUMENT_END": "something follows the last end tag",
    "ERR_ATTRIBUTE_NOT_STARTED": "an attribute's value has no quotes",
    "ERR_INVALID_CHAR": "there is a character that XML forbids",
    "ERR_INVALID_ENCODING": "its bytes are not in the encoding that it states",
    "ERR_RESERVED_XML_NAME": "the XML declaration is not at the very start",
    "ERR_RESOURCE_LIMIT": "it is nested too deeply, or a text is too long",
    "NS_ERR_UNDEFINED_NAMESPACE": "a namespace prefix is not declared",
}


class Unreadable(Exception):
    """The message holds nothing to answer. `soap` is the version for the Fault."""

    def __init__(self, reason: str, soap: str = SOAP_11) -> None:
        super().__init__(reason)
        self.soap = soap


class Malformed(Unreadable):
    """Without libxml2's own message, which quotes the text, and that may be a password."""

    def __init__(self, error: etree.XMLSyntaxError, log: etree._ListErrorLog) -> None:
        self.cause = next((each.type_name for each in log.filter_from_errors()), "ERR_TAG_NOT_FINISHED")
        self.line, column = error.position
        words = _CAUSES.get(self.cause) or self.cause.removeprefix("ERR_").replace("_", " ").lower()
        super().__init__(f"The message is not well-formed XML: {words} at line {self.line}, column {column}.")


def parse(body: bytes, charset: str = "") -> Element:
    """The charset of Content-Type counts where the XML itself states none."""
    if not body.strip():
        raise Unreadable("The message is empty.")
    if _STATES_ENCODING.match(body):
        charset = ""
    try:
        parser: etree.XMLParser[Element] = etree.XMLParser(encoding=charset or None, **_SAFELY)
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


def feed(parser: "etree.XMLPullParser[Element]", data: bytes) -> None:
    """At an unknown entity such as &nbsp;, lxml raises nothing and takes the next data for a new document."""
    parser.feed(data)
    for entry in parser.feed_error_log.filter_from_fatals():
        raise etree.XMLSyntaxError(entry.type_name, entry.type, entry.line, entry.column)


def refuse_doctype(element: Element) -> None:
    if element.getroottree().docinfo.doctype:
        raise Unreadable("SOAP forbids a DOCTYPE.")


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def namespace(element: Element) -> str:
    return str(element.tag).rpartition("}")[0].removeprefix("{")


def find(parent: Element | None, *path: str) -> Element | None:
    for name in path:
        if parent is not None:
            parent = next(parent.iterchildren(f"{{*}}{name}"), None)
    return parent


def text(parent: Element | None, *path: str) -> str:
    element = find(parent, *path)
    if element is None:
        return ""
    if len(element):
        return clean("".join(element.itertext()))
    return clean(element.text or "")


def attribute(element: Element | None, name: str) -> str:
    if element is not None:
        for key, value in element.items():
            if key.rpartition("}")[2] == name:
                return clean(value)
    return ""
