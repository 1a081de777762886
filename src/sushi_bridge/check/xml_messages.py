"""Reading a SUSHI message of any size, and judging whether its counts make sense."""

from contextlib import closing
from functools import lru_cache
from typing import IO

from sushi_bridge.check.messages import Message, quote
from sushi_bridge.check.sums import KeptRow, MetricCounts, RowSorter
from sushi_bridge.model import limits
from sushi_bridge.model.months import Month, MonthRange, read_day
from sushi_bridge.model.notices import ProviderException
from sushi_bridge.sushi.contract.validation import PROBLEMS, Validated, validate
from sushi_bridge.sushi.parsing import Element, attribute, find, local_name, text
from sushi_bridge.sushi.results import fault_reason, in_chunks, read_exception

_PARTS = [f"{{*}}{name}" for name in ("ItemPerformance", "Begin", "End", "Category", "MetricType", "Count")]
_NAMES = [f"{{*}}{name}" for name in ("ItemName", "ItemPublisher", "ItemPlatform", "ItemDataType", "Type", "Value")]


def read_xml(file: IO[bytes], message: Message) -> None:
    """Raises Unreadable or TooLarge."""
    with closing(RowSorter()) as sorter:
        validated = validate(in_chunks(file), _XmlItemReader(message, sorter).read)
        _read_envelope(validated, message)
        for row in sorter.merged(message.log, may_split=True):
            _judge_formats(row, message)


def _read_envelope(validated: Validated, message: Message) -> None:
    root, schema, problems = validated
    name = local_name(root)
    if name == "Fault":
        message.kind, message.description = "fault", "a SOAP Fault"
        message.log.add("soap-fault", f'A SOAP Fault: "{fault_reason(root)}"')
        message.exceptions.append(ProviderException(None, fault_reason(root)))
        return
    message.kind, message.description = "report", f"a {name} of {schema.name}"
    if name == "ReportRequest":
        message.kind = "request"

    rule = "schema"
    if schema.is_reconstructed:
        rule = "reconstructed-schema"
    for problem in problems:
        message.log.add(rule, str(problem))
    if len(problems) == PROBLEMS:
        message.unjudged = f"The schema check stopped after {PROBLEMS} problems."

    for element in root.iter("{*}Exception"):
        if exception := read_exception(element).numbered:
            message.exceptions.append(exception)
            parent = element.getparent()
            if parent is not None and parent is not root:
                reason = f"{quote([exception])} is inside {local_name(parent)}, where clients do not look for it"
                message.log.add("misplaced-exception", reason, f"line {element.sourceline}")

    # These are taken as written, because the reader of requests would forgive what a check must find.
    definition = find(root, "ReportDefinition")
    message.echo = {
        "requestor": text(root, "Requestor", "ID"),
        "customer": text(root, "CustomerReference", "ID"),
        "report": attribute(definition, "Name"),
        "release": attribute(definition, "Release"),
        "begin": text(definition, "Filters", "UsageDateRange", "Begin"),
        "end": text(definition, "Filters", "UsageDateRange", "End"),
    }


class _XmlItemReader:
    def __init__(self, message: Message, sorter: RowSorter) -> None:
        self._message, self._sorter = message, sorter
        self._customer: Element | None = None
        self._owner = ""

    def read(self, item: Element) -> None:
        self._message.items += 1
        if local_name(item) != "ReportItems":  # The vocabulary of 2004 is reconstructed, so only its months are read.
            self._message.months.update(filter(None, (Month.read(each.get("start", "")) for each in item)))
            return
        customer = item.getparent()
        if customer is not None and customer is not self._customer:
            self._customer = customer
            self._owner = f"{attribute(customer.getparent(), 'Name')} {text(customer, 'ID')} {text(customer, 'Name')}"
        name, place = text(item, "ItemName"), f"line {item.sourceline}"
        key = "\x1f".join([self._owner, *sorted([each.text or "" for each in item.iter(*_NAMES)])])
        for (category, years), counts in self._counts(item, place).items():
            self._sorter.add(KeptRow(key, years, category, "", counts, name, place))
            if self._message.totals is not None:
                attributes = [pair for pair in (("Category", category), ("PubYr", years)) if pair[1]]
                self._message.totals.add(name, attributes, counts)

    def _counts(self, item: Element, place: str) -> dict[tuple[str, str], MetricCounts]:
        """By category and years of publication. One flat pass is several times as fast as finding children."""
        found: dict[tuple[str, str], MetricCounts] = {}
        counts: MetricCounts = {}
        years = begin = period = metric = ""
        for node in item.iter(*_PARTS):
            part, value = _local(str(node.tag)), node.text or ""
            if part == "MetricType":
                metric = value
            elif part == "Count":
                if period and (count := _count(value)) is not None:
                    by_month = counts.setdefault(metric, {})
                    if period in by_month:
                        self._message.log.add("repeated-item", f"The item has {metric} for {period} twice", place)
                    by_month[period] = count
            elif part == "Begin":
                begin = value
            elif part == "End":
                period = self._period(begin, value, place)
            elif part == "Category":
                counts = found.setdefault((value, years), {})
            else:
                years = " ".join([f"{name}={year}" for name, year in node.items()])
                period = ""
        return found

    def _period(self, begin: str, end: str, place: str) -> str:
        """Empty where a date cannot be read, which the schema check reports."""
        name, months, is_whole = _read_period(begin, end)
        self._message.months.update(months)
        if name and not is_whole:
            self._message.log.add("whole-months", f"A Period is {begin} to {end}; expected whole months", place)
        return name


@lru_cache(64)
def _local(tag: str) -> str:
    return tag.rpartition("}")[2]


@lru_cache(4096)
def _count(value: str) -> int | None:
    digits = value.strip().removeprefix("+")
    if digits.isdecimal() and len(digits) <= len(str(limits.COUNT)):
        return int(digits)
    return None


@lru_cache(1024)
def _read_period(begin: str, end: str) -> tuple[str, tuple[Month, ...], bool]:
    """Its name, its first and last month, and whether it is whole months."""
    first_day, last_day = read_day(begin), read_day(end, month_end=True)
    if not (first_day and last_day):
        return "", (), False
    first, last = Month.of(first_day), Month.of(last_day)
    if first_day == first.first_day and last_day == last.last_day and first <= last:
        return str(MonthRange(first, last)), (first, last), True
    return f"{first_day} to {last_day}", (first,), False


def _judge_formats(row: KeptRow, message: Message) -> None:
    """The total may be more than PDF and HTML together, since there are other formats."""
    pdf, html, total = (row.counts.get(metric, {}) for metric in ("ft_pdf", "ft_html", "ft_total"))
    for period in pdf | html:
        parts = pdf.get(period, 0) + html.get(period, 0)
        if parts > total.get(period, 0):
            reason = (
                f'"{row.name}" has {parts} in ft_pdf and ft_html for {period}, but {total.get(period, "no")} ft_total'
            )
            message.log.add("formats-above-total", reason, row.place)
            return
