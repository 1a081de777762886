"""Writing a Release 3 or 4 report from byte templates, which is many times faster than building a tree."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import compress, groupby
from operator import itemgetter, ne
from typing import cast

import numpy as np
from numpy.typing import NDArray

from sushi_bridge.formats.sushi.escaping import element, escape, escape_clean
from sushi_bridge.formats.sushi.namespaces import COUNTER
from sushi_bridge.model.months import Month
from sushi_bridge.model.profiles import Profile
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.usage import BLANK, FIELDS_OF_ITEM, ID_FIELDS, Customer, ItemText, Lines, Report, more_ids_in
from sushi_bridge.standard.vocabulary import CATEGORIES

Piece = bytes | Iterable[tuple[bytes, int]]
"""A part of a message: some text, or a customer's items. Those come page by page, each with its number of lines."""
Texts = NDArray[np.object_]
"""Short byte strings, which are joined into the text of a page."""

_Column = bytes | list[bytes]  # It is one piece for all items, or one for each.

ID_TYPES = {
    "print_issn": "Print_ISSN",
    "online_issn": "Online_ISSN",
    "isbn": "Online_ISBN",
    "doi": "DOI",
    "proprietary": "Proprietary",
}
_END_ID = "</Value></ItemIdentifier>"
_END_ITEM = b"</ReportItems>\n"
_SMALL_COUNTS = 4096
# MISO reads a Release 3 search only from the first Instance, and only under this MetricType.
_MISO_METRICS = {"search_reg": "count", "search_fed": ""}


def write_report(
    report: Report, request: ReportRequest, report_id: str, created: str, profiles: frozenset[Profile]
) -> Iterator[Piece]:
    id_types, renamed, consortium = ID_TYPES, {}, ""
    if Profile.CORAL in profiles:
        id_types = ID_TYPES | {"isbn": "Print_ISBN"}
    if Profile.MISO in profiles and request.release != "4":
        renamed = _MISO_METRICS
    if report.consortium:
        names = element("Code", request.customer_id) + element("WellKnownName", report.consortium)
        consortium = f"<Consortium>{names}</Consortium>"
    heads = _Heads(id_types, needs_identifier=request.release != "4")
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
    performances = _Performances(customer.months, customer.metrics, renamed)
    for page in customer.pages:
        starts, ends = _starts_and_ends(page, heads)
        first = starts.shape[1]
        pieces = np.empty((len(page.items), first + 2 * len(page.columns) + 1), object)
        pieces[:, :first], pieces[:, -1] = starts, ends
        is_written = performances.fill(pieces[:, first:-1], page)
        if not is_written.all():
            pieces = pieces[np.pad(is_written.repeat(2, axis=1), ((0, 0), (first, 1)), constant_values=True)]
        yield b"".join(pieces.ravel().tolist()), len(page.items)


def _starts_and_ends(page: Lines, heads: "_Heads") -> tuple[Texts, Texts]:
    """Each line gets a row of pieces before its counts. In JR5 the lines of an item go into one ReportItems element."""
    if not page.years[0]:
        return heads.of(page.items, page.data_types), _as_texts([_END_ITEM])
    changes = list(map(ne, page.items, page.items[1:]))
    firsts = [True, *changes]
    written = heads.of(list(compress(page.items, firsts)), list(compress(page.data_types, firsts)))
    starts = np.full((len(firsts), written.shape[1]), b"", object)
    starts[firsts] = written
    return starts, _as_texts([b"", _END_ITEM]).take([*changes, True])


def _as_texts(texts: Iterable[bytes]) -> Texts:
    return np.fromiter(texts, object)


def _count_piece(count: int, *, is_last: bool) -> bytes:
    return b"%d</Count></Instance>%b" % (count, b"</ItemPerformance>" if is_last else b"")


@cache
def _small_counts() -> Texts:
    """Each count is there twice: inside its ItemPerformance, and at the end of it."""
    return _as_texts(_count_piece(n, is_last=is_last) for n in range(_SMALL_COUNTS) for is_last in (False, True))


class _Performances:
    """Writes the ItemPerformance elements, one for each month and category.

    Each count becomes two pieces, which numpy picks from tables, so that no Python code runs for it. The first piece
    leads up to the number, and opens the element if the count is its first. The second piece is the rest.
    """

    def __init__(self, months: Sequence[Month], metrics: Sequence[str], renamed: Mapping[str, str]) -> None:
        self._columns = [(month, CATEGORIES[each], renamed.get(each, each)) for month in months for each in metrics]
        self._has_name = np.array([bool(name) for _, _, name in self._columns])
        sizes = [len(list(columns)) for _, columns in groupby(self._columns, itemgetter(0, 1))]
        self._element_ends = np.cumsum(sizes).repeat(sizes)  # for each column, the first one after its element
        self._element_starts = self._element_ends - np.repeat(sizes, sizes)
        self._openings = cache(self._openings_of)

    def _openings_of(self, year: str) -> Texts:
        """Each column is there twice: inside its element, and at the start of it."""
        element = f'<ItemPerformance PubYr="{year}">' if year else "<ItemPerformance>"
        texts = []
        for month, category, name in self._columns:
            period = f"<Period><Begin>{month.first_day}</Begin><End>{month.last_day}</End></Period>"
            instance = f"<Instance><MetricType>{name}</MetricType><Count>"
            texts += [instance, f"{element}{period}<Category>{category}</Category>{instance}"]
        return _as_texts(map(str.encode, texts))

    def fill(self, pieces: Texts, page: Lines) -> NDArray[np.bool_]:
        """`pieces` has a row for each line, with two places for each count. Gives which counts are to be written."""
        counts = np.asarray(page.columns).T
        is_written = (counts != BLANK) & self._has_name
        written_before = np.zeros((len(counts), len(self._columns) + 1), np.int32)
        np.cumsum(is_written, axis=1, out=written_before[:, 1:])
        is_first = written_before[:, :-1] == written_before[:, self._element_starts]
        is_last = written_before[:, 1:] == written_before[:, self._element_ends]

        years = {year: number for number, year in enumerate(dict.fromkeys(page.years))}
        places = 2 * np.arange(len(self._columns)) + is_first
        if len(years) > 1:
            places += 2 * len(self._columns) * np.array(list(map(years.__getitem__, page.years)))[:, np.newaxis]
        pieces[:, 0::2] = np.concatenate(list(map(self._openings, years))).take(places)
        pieces[:, 1::2] = _small_counts().take(2 * counts + is_last, mode="clip")
        is_large = counts >= _SMALL_COUNTS
        if is_large.any():
            large = zip(counts[is_large].tolist(), is_last[is_large].tolist(), strict=True)
            pieces[:, 1::2][is_large] = _as_texts(_count_piece(count, is_last=last) for count, last in large)
        return cast(NDArray[np.bool_], is_written)


class _Heads:
    """Writes everything in ReportItems before the counts, a column of pieces at a time."""

    def __init__(self, id_types: Mapping[str, str], *, needs_identifier: bool) -> None:
        self._needs_identifier = needs_identifier
        self._start = {field: f"<ItemIdentifier><Type>{kind}</Type><Value>" for field, kind in id_types.items()}

    def of(self, items: Sequence[ItemText], data_types: Sequence[str]) -> Texts:
        """Gives a row of pieces for each item."""
        fields = escape_clean("\t".join(items)).encode().split(b"\t")
        names, publishers, platforms, *ids, more = (fields[first::FIELDS_OF_ITEM] for first in range(FIELDS_OF_ITEM))
        if self._needs_identifier:  # The name stands in as the proprietary one.
            ids[-1] = [own[-2] if any(own) else name for name, *own in zip(names, *ids, more, strict=True)]
        columns: list[_Column] = [b"<ReportItems>"]
        for field, values in zip(ID_FIELDS, ids, strict=True):
            columns += self._identifiers(field, values)
        if any(more):
            columns.append(list(map(self._more, more)))
        closings = {each: f"</ItemName><ItemDataType>{each}</ItemDataType>".encode() for each in set(data_types)}
        columns += [b"<ItemPlatform>", platforms, b"</ItemPlatform><ItemPublisher>", publishers]
        columns += [b"</ItemPublisher><ItemName>", names, list(map(closings.__getitem__, data_types))]
        pieces = np.empty((len(items), len(columns)), object)
        for number, column in enumerate(columns):
            pieces[:, number] = _as_texts([column] if isinstance(column, bytes) else column)
        return pieces

    def _identifiers(self, field: str, values: list[bytes]) -> list[_Column]:
        start, end = self._start[field].encode(), _END_ID.encode()
        if all(values):
            return [start, values, end]
        if any(values):
            return [[value and start + value + end for value in values]]
        return []

    def _more(self, last_field: bytes) -> bytes:
        pairs = more_ids_in(last_field.decode())
        return "".join(f"{self._start[field]}{value}{_END_ID}" for field, value in pairs).encode()
