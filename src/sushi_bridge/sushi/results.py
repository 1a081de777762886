"""Reading any service's ReportResponse, one item at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BytesIO
from typing import NamedTuple

from lxml import etree

from sushi_bridge.model.months import Month
from sushi_bridge.sushi.parsing import Element, Unreadable, attribute, local_name, text

_TAGS = ("{*}Exception", "{*}ReportItems", "{*}Fault", "{*}ReportResponse")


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
    months: dict[str, Month] = {}
    is_response = False
    try:
        for _, element in etree.iterparse(BytesIO(body), tag=_TAGS, resolve_entities=False, remove_comments=True):
            name = local_name(element)
            if name == "ReportItems":
                result.items += 1
                result.series += _series(element, months) if with_counts else ()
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


def _series(item: Element, months: dict[str, Month]) -> Iterator[Series]:
    counts: dict[tuple[str, str], dict[Month, int]] = {}
    for performance in item.iterchildren("{*}ItemPerformance"):
        begin = text(performance, "Period", "Begin")
        month = months.get(begin) or Month.read(begin)
        if not month:
            raise Unreadable(f'Line {performance.sourceline}: Begin is "{begin}", which is not a date.')
        months[begin] = month
        year = attribute(performance, "PubYr") or "-".join(
            filter(None, (attribute(performance, "PubYrFrom"), attribute(performance, "PubYrTo")))
        )
        for instance in performance.iterchildren("{*}Instance"):
            count = text(instance, "Count")
            if not count.isdecimal():
                raise Unreadable(f'Line {instance.sourceline}: Count is "{count}", which is not a whole number.')
            by_month = counts.setdefault((year, text(instance, "MetricType")), {})
            by_month[month] = by_month.get(month, 0) + int(count)
    identifiers: dict[str, str] = {}
    for identifier in item.iterchildren("{*}ItemIdentifier"):
        kind, value = text(identifier, "Type"), text(identifier, "Value")
        identifiers[kind] = f"{identifiers[kind]}; {value}" if kind in identifiers else value
    customer = text(item.getparent(), "ID")
    name, publisher, platform = (text(item, part) for part in ("ItemName", "ItemPublisher", "ItemPlatform"))
    for (year, metric), by_month in counts.items():
        yield Series(customer, name, publisher, platform, identifiers, year, metric, by_month)
