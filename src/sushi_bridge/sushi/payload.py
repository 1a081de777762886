"""Writing a Release 3 or 4 report from byte templates, which is many times faster than building a tree."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, groupby, repeat
from operator import ne
from typing import Any

from sushi_bridge.model.months import Month
from sushi_bridge.model.profiles import Profile
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.usage import BLANK, FIELDS_OF_ITEM, Customer, ItemText, Lines, Report, more_ids_in
from sushi_bridge.model.vocabulary import CATEGORIES
from sushi_bridge.sushi.escaping import element, escape, escape_clean
from sushi_bridge.sushi.namespaces import COUNTER

Piece = bytes | Iterable[tuple[bytes, int]]
"""A part of a message: some text, or a customer's items. Those come page by page, each with its number of lines."""

ID_TYPES = {
    "print_issn": "Print_ISSN",
    "online_issn": "Online_ISSN",
    "isbn": "Online_ISBN",
    "doi": "DOI",
    "proprietary": "Proprietary",
}
_END_ID = "</Value></ItemIdentifier>"
_END_ITEM = b"</ReportItems>\n"
_REMEMBERED = 24_000  # ItemPerformance elements of each category
# MISO reads a Release 3 search only from the first Instance, and only under this MetricType.
_MISO_METRICS = {"search_reg": "count", "search_fed": ""}


def write_report(
    report: Report, request: ReportRequest, report_id: str, created: str, profiles: frozenset[Profile]
) -> Iterator[Piece]:
    id_types = ID_TYPES | ({"isbn": "Print_ISBN"} if Profile.CORAL in profiles else {})
    heads = _Heads(id_types, needs_identifier=request.release != "4")
    renamed = _MISO_METRICS if Profile.MISO in profiles and request.release != "4" else {}
    names = element("Code", request.customer_id) + element("WellKnownName", report.consortium)
    consortium = f"<Consortium>{names}</Consortium>" if report.consortium else ""
    yield (
        f'<Report xmlns="{COUNTER}" Created="{created}" ID="{escape(report_id)}" Version="{escape(request.release)}"'
        f' Name="{escape(request.report)}" Title="{escape(report.title)}">'
        f"<Vendor>{element('Name', report.vendor)}{element('ID', report.vendor)}</Vendor>"
    ).encode()
    for customer in report.customers:
        yield f"<Customer>{element('Name', customer.name)}{element('ID', customer.id)}{consortium}\n".encode()
        yield _items(customer, heads, renamed)
        yield b"</Customer>"
    yield b"</Report>"


def _items(customer: Customer, heads: "_Heads", renamed: Mapping[str, str]) -> Iterator[tuple[bytes, int]]:
    """A page is written column by column, so that no Python code runs for a count that has occurred before."""
    performances = [
        _Performances(month, category, [renamed.get(metric, metric) for metric in metrics], len(customer.months))
        for month in customer.months
        for category, metrics in groupby(customer.metrics, CATEGORIES.__getitem__)
    ]
    for page in customer.pages:
        columns = iter(page.columns)
        written = [each.of(page.years, [next(columns) for _ in each.metrics]) for each in performances]
        starts, ends = _starts_and_ends(page, heads)
        yield b"".join(chain.from_iterable(zip(starts, *written, ends, strict=False))), len(page.items)


def _starts_and_ends(page: Lines, heads: "_Heads") -> tuple[Iterable[bytes], Iterable[bytes]]:
    """In JR5 the lines of an item's years go into one ReportItems element."""
    if not page.years[0]:
        return heads.of(page.items, page.data_types), repeat(_END_ITEM)
    changes = list(map(ne, page.items, page.items[1:]))
    firsts = [True, *changes]
    written = iter(heads.of(list(compress(page.items, firsts)), list(compress(page.data_types, firsts))))
    starts = [next(written) if is_first else b"" for is_first in firsts]
    return starts, [_END_ITEM if is_last else b"" for is_last in [*changes, True]]


class _Performances(dict[Any, bytes]):
    """The ItemPerformance elements of one month and category, by their year and counts. Most counts recur."""

    def __init__(self, month: Month, category: str, metrics: Sequence[str], months: int) -> None:
        self.metrics = metrics
        self._period = f"<Period><Begin>{month.first_day}</Begin><End>{month.last_day}</End></Period>"
        self._category = category
        self._most = _REMEMBERED // months

    def of(self, years: Sequence[str], columns: Sequence[Sequence[int]]) -> Iterator[bytes]:
        if len(self) > self._most:
            self.clear()
        is_plain = len(columns) == 1 and not years[0]  # A bare count is the quickest key.
        return map(self.__getitem__, columns[0] if is_plain else zip(years, *columns, strict=True))

    def __missing__(self, key: Any) -> bytes:
        year, *counts = ("", key) if isinstance(key, int) else key
        instances = ""
        for metric, count in zip(self.metrics, counts, strict=True):
            if metric and count != BLANK:
                instances += f"<Instance><MetricType>{metric}</MetricType><Count>{count}</Count></Instance>"
        opening = f'<ItemPerformance PubYr="{year}">' if year else "<ItemPerformance>"
        element = f"{opening}{self._period}<Category>{self._category}</Category>{instances}</ItemPerformance>"
        return self.setdefault(key, element.encode() if instances else b"")


class _Heads:
    """Everything in ReportItems before the counts."""

    def __init__(self, id_types: Mapping[str, str], *, needs_identifier: bool) -> None:
        self._needs_identifier = needs_identifier
        self._start = {field: f"<ItemIdentifier><Type>{kind}</Type><Value>" for field, kind in id_types.items()}

    def of(self, items: Sequence[ItemText], data_types: Sequence[str]) -> Iterator[bytes]:
        fields = escape_clean("\t".join(items)).split("\t")
        names, publishers, platforms, *values, more = (fields[first::FIELDS_OF_ITEM] for first in range(FIELDS_OF_ITEM))
        columns = [self._elements(field, own) for field, own in zip(self._start, values, strict=True) if any(own)]
        columns.append([last_field and self._more(last_field) for last_field in more])
        identifiers = list(map("".join, zip(*columns, strict=True)))
        if self._needs_identifier:
            by_name = [f"{self._start['proprietary']}{name}{_END_ID}" for name in names]
            identifiers = [own or named for own, named in zip(identifiers, by_name, strict=True)]
        heads = [
            f"<ReportItems>{own}<ItemPlatform>{platform}</ItemPlatform><ItemPublisher>{publisher}</ItemPublisher>"
            f"<ItemName>{name}</ItemName><ItemDataType>{data_type}</ItemDataType>"
            for own, platform, publisher, name, data_type in zip(
                identifiers, platforms, publishers, names, data_types, strict=True
            )
        ]
        return map(str.encode, heads)

    def _elements(self, field: str, values: Iterable[str]) -> list[str]:
        start = self._start[field]
        return [value and f"{start}{value}{_END_ID}" for value in values]

    def _more(self, last_field: str) -> str:
        return "".join(f"{self._start[field]}{value}{_END_ID}" for field, value in more_ids_in(last_field))
