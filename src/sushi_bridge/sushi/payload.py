"""Writing a Release 3 or 4 report from byte templates, which is many times faster than building a tree."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from sushi_bridge.model.profiles import Profile
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.usage import Customer, Line, Report
from sushi_bridge.model.vocabulary import CATEGORIES
from sushi_bridge.sushi.escaping import element, escape, escape_clean
from sushi_bridge.sushi.namespaces import COUNTER

ID_TYPES = {
    "print_issn": "Print_ISSN",
    "online_issn": "Online_ISSN",
    "isbn": "Online_ISBN",
    "doi": "DOI",
    "proprietary": "Proprietary",
}
_END_ID = "</Value></ItemIdentifier>"


def write_report(
    report: Report, request: ReportRequest, report_id: str, created: str, profiles: frozenset[Profile]
) -> Iterator[bytes]:
    id_types = ID_TYPES | ({"isbn": "Print_ISBN"} if Profile.CORAL in profiles else {})
    heads = _Heads(id_types, needs_identifier=request.release != "4")
    names = element("Code", request.customer_id) + element("WellKnownName", report.consortium)
    consortium = f"<Consortium>{names}</Consortium>" if report.consortium else ""
    yield (
        f'<Report xmlns="{COUNTER}" Created="{created}" ID="{escape(report_id)}" Version="{escape(request.release)}"'
        f' Name="{escape(request.report)}" Title="{escape(report.title)}">'
        f"<Vendor>{element('Name', report.vendor)}{element('ID', report.vendor)}</Vendor>"
    ).encode()
    for customer in report.customers:
        yield f"<Customer>{element('Name', customer.name)}{element('ID', customer.id)}{consortium}\n".encode()
        yield from _items(customer, heads)
        yield b"</Customer>"
    yield b"</Report>"


def _items(customer: Customer, heads: "_Heads") -> Iterator[bytes]:
    performance = _Performance(customer)
    if customer.lines[0].year:
        for _, group in groupby(customer.lines, attrgetter("item")):
            lines = list(group)
            yield b"%b%b</ReportItems>\n" % (heads.of(lines[0]), b"".join(map(performance.sparse, lines)))
        return
    whole = b"%b" + performance.template + b"</ReportItems>\n"
    for line in customer.lines:
        if None in line.counts:
            yield b"%b%b</ReportItems>\n" % (heads.of(line), performance.sparse(line))
        else:
            yield whole % (heads.of(line), *line.counts)


class _Heads:
    """Everything in ReportItems before the counts."""

    def __init__(self, id_types: Mapping[str, str], *, needs_identifier: bool) -> None:
        self._needs_identifier = needs_identifier
        self._start = {field: f"<ItemIdentifier><Type>{kind}</Type><Value>" for field, kind in id_types.items()}
        self._starts = tuple(self._start.values())

    def of(self, line: Line) -> bytes:
        item = line.item
        # One call escapes all eight: an item's text is clean, so it holds no line break.
        name, publisher, platform, print_issn, online_issn, isbn, doi, proprietary = escape_clean(
            f"{item.name}\n{item.publisher}\n{item.platform}\n"
            f"{item.print_issn}\n{item.online_issn}\n{item.isbn}\n{item.doi}\n{item.proprietary}"
        ).split("\n")
        as_print, as_online, as_isbn, as_doi, as_proprietary = self._starts
        identifiers = (  # a loop takes twice as long
            (print_issn and f"{as_print}{print_issn}{_END_ID}")
            + (online_issn and f"{as_online}{online_issn}{_END_ID}")
            + (isbn and f"{as_isbn}{isbn}{_END_ID}")
            + (doi and f"{as_doi}{doi}{_END_ID}")
            + (proprietary and f"{as_proprietary}{proprietary}{_END_ID}")
        )
        for field, value in item.more_ids:
            identifiers += f"{self._start[field]}{escape_clean(value)}{_END_ID}"
        if not identifiers and self._needs_identifier:
            identifiers = f"{as_proprietary}{name}{_END_ID}"
        return (
            f"<ReportItems>{identifiers}<ItemPlatform>{platform}</ItemPlatform>"
            f"<ItemPublisher>{publisher}</ItemPublisher><ItemName>{name}</ItemName>"
            f"<ItemDataType>{line.data_type}</ItemDataType>"
        ).encode()


class _Performance:
    """The ItemPerformance elements, one for each month and category, in the order of a line's counts."""

    def __init__(self, customer: Customer) -> None:
        self._blocks: list[tuple[bytes, Sequence[tuple[int, bytes]]]] = []
        cell = 0
        for month in customer.months:
            period = f"<Period><Begin>{month.first_day}</Begin><End>{month.last_day}</End></Period>"
            for category, metrics in groupby(customer.metrics, CATEGORIES.get):
                instances = [
                    f"<Instance><MetricType>{metric}</MetricType><Count>%d</Count></Instance>".encode()
                    for metric in metrics
                ]
                self._blocks.append(
                    (f"{period}<Category>{category}</Category>".encode(), [*enumerate(instances, cell)])
                )
                cell += len(instances)
        self.template = b"".join(
            b"<ItemPerformance>%b%b</ItemPerformance>" % (start, b"".join(instance for _, instance in cells))
            for start, cells in self._blocks
        )

    def sparse(self, line: Line) -> bytes:
        opening = f'<ItemPerformance PubYr="{line.year}">'.encode() if line.year else b"<ItemPerformance>"
        counts = line.counts
        parts = []
        for start, cells in self._blocks:
            instances = b""
            for cell, instance in cells:
                if (count := counts[cell]) is not None:
                    instances += instance % count
            if instances:
                parts.append(b"%b%b%b</ItemPerformance>" % (opening, start, instances))
        return b"".join(parts)
