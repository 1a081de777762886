"""Reading any service's ReportResponse, or a bare COUNTER report, one item at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from io import BytesIO
from itertools import chain
from typing import IO, NamedTuple

from lxml import etree

from sushi_bridge.model.notices import ProviderException
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.sushi.namespaces import VERSIONED_SUSHI
from sushi_bridge.sushi.parsing import (
    Element,
    Malformed,
    Unreadable,
    attribute,
    find,
    local_name,
    namespace,
    pull_parser,
    refuse_doctype,
    text,
)
from sushi_bridge.sushi.received import Owner, ReceivedItem, read_item, read_item_2004
from sushi_bridge.sushi.requests import plain_release, read_request

CHUNK_BYTES = 2**16

_KINDS_2004 = {"journal_report": "JR", "database_report": "DB"}
_ITEMS = ("ReportItems", "journal", "database", "totals")
_NAMES = (*_ITEMS, *_KINDS_2004, "Exception", "Fault", "Report", "ReportResponse")
_BEFORE_TEXT = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # byte-order marks and space, in UTF-8 or UTF-16


class ReceivedException(NamedTuple):
    severity: str
    number: str
    message: str
    data: str

    @property
    def numbered(self) -> ProviderException | None:
        """None where its Number is no number."""
        digits = self.number.removeprefix("+")
        return (
            ProviderException(int(digits), self.message, self.data) if digits.isdecimal() and len(digits) < 10 else None
        )


@dataclass
class Result:
    exceptions: list[ReceivedException] = field(default_factory=list)
    received: list[ReceivedItem] = field(default_factory=list)
    items: int = 0
    echo: ReportRequest | None = None  # None where the report is bare
    reports: list[ReportRequest] = field(default_factory=list)  # each name and release that a report gives itself

    @property
    def failed(self) -> bool:
        return not self.items or any(each.severity in ("Error", "Fatal") for each in self.exceptions)


def read_result(body: bytes | Iterable[bytes], *, with_counts: bool = True, bare: bool = False) -> Result:
    """`body` may come in chunks, and is then never held whole. `bare` allows a report with no response around it."""
    result = Result()
    owner = cache(_owner)
    for element in _elements(body):
        name = local_name(element)
        if name == "totals" and not _is_db3(element):  # elsewhere it repeats the counts of the items
            continue
        if name in _ITEMS:
            result.items += 1
            if with_counts:
                read = read_item if name == "ReportItems" else read_item_2004
                result.received.append(read(element, owner(element.getparent())))
            _discard(element)
        elif name == "Exception":
            result.exceptions.append(read_exception(element))
        elif name == "Fault":
            raise Unreadable(f"SOAP Fault: {fault_reason(element)}")
        elif name == "ReportResponse":
            is_old = any(namespace(each) in VERSIONED_SUSHI for each in (element, *element))
            result.echo = read_request(element, before_sushi_16=is_old)
        else:
            result.reports += _names(element)
    if not (result.echo or (bare and (result.reports or result.items))):
        raise Unreadable(f"The response holds no ReportResponse{' and no COUNTER report' if bare else ''}.")
    return result


def read_exception(exception: Element) -> ReceivedException:
    return ReceivedException(*(text(exception, part) for part in ("Severity", "Number", "Message", "Data")))


def fault_reason(fault: Element) -> str:
    return text(fault, "faultstring") or text(fault, "Reason")


def in_chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, CHUNK_BYTES), b"")


def _elements(body: bytes | Iterable[bytes]) -> Iterator[Element]:
    chunks = in_chunks(BytesIO(body)) if isinstance(body, bytes) else iter(body)
    first = next(filter(None, map(bytes.lstrip, chunks)), b"")
    if not first:
        raise Unreadable("The response is empty.")
    if first.lstrip(_BEFORE_TEXT).startswith((b"{", b"[")):
        raise Unreadable("The response is JSON, not XML.")
    parser = pull_parser(_NAMES)
    try:
        for chunk in chain([first], chunks):
            parser.feed(chunk)
            yield from _ended(parser)
        parser.close()
        yield from _ended(parser)
    except etree.XMLSyntaxError as error:
        raise Malformed(error, parser.feed_error_log) from None


def _ended(parser: "etree.XMLPullParser[Element]") -> list[Element]:
    ended = [element for _, element in parser.read_events()]
    if ended:
        refuse_doctype(ended[0])
    return ended


def _discard(item: Element) -> None:
    """The parser still needs the item that it has just ended, so that is emptied and the one before it removed."""
    item.clear()
    parent, before = item.getparent(), item.getprevious()
    if parent is not None and before is not None and before.tag == item.tag:
        parent.remove(before)


def _names(report: Element) -> list[ReportRequest]:
    if kind := _KINDS_2004.get(local_name(report)):
        release = plain_release(attribute(report, "cop_version") or "2")
        return [ReportRequest(kind + attribute(report, "cop_report"), release, before_sushi_16=True)]
    release = plain_release(attribute(report, "Version"))
    return [ReportRequest(name, release) for key in ("Name", "Title") if (name := attribute(report, key))]


def _is_db3(element: Element) -> bool:
    return any(attribute(each, "cop_report") == "3" for each in element.iterancestors("{*}database_report"))


def _owner(parent: Element | None) -> Owner:
    report = None if parent is None else parent.getparent()
    if (header := find(report, "header", "customer")) is not None:
        return Owner("", text(header, "cust_ref"), text(header, "cust_name"))
    return Owner(attribute(report, "Name"), text(parent, "ID"), text(parent, "Name"))
