"""Reading any service's ReportResponse, one item at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from io import BytesIO
from typing import NamedTuple

from lxml import etree

from sushi_bridge.model.months import Month
from sushi_bridge.model.text import clean
from sushi_bridge.sushi.parsing import Element, Unreadable, local_name, text

_TAGS = ("{*}Exception", "{*}ReportItems", "{*}Fault", "{*}ReportResponse")
_YEARS = ("PubYr", "PubYrFrom", "PubYrTo")
_read_month = lru_cache(maxsize=256)(Month.read)


class ReceivedException(NamedTuple):
    severity: str
    number: str
    message: str
    data: str


class Series(NamedTuple):
    """One metric of one item. A month that the response leaves out is not in `counts`."""

    customer: str
    name: str
    publisher: str
    platform: str
    identifiers: dict[str, str]
    year: str
    metric: str
    counts: dict[Month, int]


@dataclass
class Result:
    exceptions: list[ReceivedException] = field(default_factory=list)
    series: list[Series] = field(default_factory=list)
    items: int = 0

    @property
    def failed(self) -> bool:
        return not self.items or any(each.severity in ("Error", "Fatal") for each in self.exceptions)


def read_result(body: bytes, *, with_counts: bool = True) -> Result:
    result = Result()
    is_response = False
    # Once for each Customer: finding its ID walks all its items.
    customer_id = cache(lambda customer: text(customer, "ID"))
    try:
        for _, element in etree.iterparse(BytesIO(body), tag=_TAGS, resolve_entities=False, remove_comments=True):
            name = local_name(element)
            if name == "ReportItems":
                result.items += 1
                result.series += _series(element, customer_id(element.getparent())) if with_counts else ()
                element.clear()
            elif name == "Exception":
                parts = (text(element, part) for part in ("Severity", "Number", "Message", "Data"))
                result.exceptions.append(ReceivedException(*parts))
            elif name == "Fault":
                raise Unreadable(f"SOAP Fault: {text(element, 'faultstring') or text(element, 'Reason')}")
            elif element.getroottree().docinfo.doctype:
                raise Unreadable("SOAP forbids a DOCTYPE.")
            else:
                is_response = True
    except etree.XMLSyntaxError as error:
        raise Unreadable(f"The response is not well-formed XML, at line {error.lineno}.") from None
    if not is_response:
        raise Unreadable("The response holds no ReportResponse.")
    return result


def _counts(item: Element) -> dict[tuple[str, str], dict[Month, int]]:
    """By year and metric. One flat pass in the schema's order is several times as fast as finding children."""
    counts: dict[tuple[str, str], dict[Month, int]] = {}
    year, month, metric = "", None, None
    for node in item.iter("{*}ItemPerformance", "{*}Begin", "{*}MetricType", "{*}Count"):
        tag, value = str(node.tag), node.text or ""
        if tag.endswith("Count"):
            if not (month and metric and value.strip().isdecimal()):
                raise Unreadable(f"Line {node.sourceline}: expected a date, a MetricType and a whole Count.")
            by_month = counts.setdefault((year, metric), {})
            by_month[month] = by_month.get(month, 0) + int(value)
            metric = None
        elif tag.endswith("Type"):
            metric = clean(value)
        elif tag.endswith("Begin"):
            month = _read_month(value)
        else:
            month, year = None, "-".join([clean(text) for name, text in node.items() if name in _YEARS])
    return counts


def _series(item: Element, customer: str) -> Iterator[Series]:
    identifiers: dict[str, str] = {}
    for identifier in item.iterchildren("{*}ItemIdentifier"):
        kind, value = text(identifier, "Type"), text(identifier, "Value")
        identifiers[kind] = f"{identifiers[kind]}; {value}" if kind in identifiers else value
    name, publisher, platform = (text(item, part) for part in ("ItemName", "ItemPublisher", "ItemPlatform"))
    for (year, metric), by_month in _counts(item).items():
        yield Series(customer, name, publisher, platform, identifiers, year, metric, by_month)
