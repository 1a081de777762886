"""A service's response in the project's own terms, so that it can be compared or written as a spreadsheet."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache
from itertools import compress, product
from operator import itemgetter

from sushi_bridge.formats.counter.mend import Names, identified
from sushi_bridge.formats.sushi.received import ReceivedItem, Slot
from sushi_bridge.formats.sushi.results import ReceivedReport
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import INCOMPLETE, Notice
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.usage import BLANK, Answer, Customer, ItemText, Lines, Report, as_texts
from sushi_bridge.months.rules import Evidence
from sushi_bridge.standard.vocabulary import UNKNOWN_YEAR

_ITEMS_ON_PAGE = 500
_ID_TYPES = ("Print_ISSN", "Online_ISSN", "ISBN", "DOI", "Proprietary")  # in the order of Item's fields


def item_texts(items: Iterable[ReceivedItem]) -> list[ItemText]:
    """The items as they would be read from JSON, so that equal items have equal texts."""
    texts, names = [], Names("")
    for item in items:
        pick = _identifier_fields(item.id_types)
        if pick and item.name:
            print_issn, online_issn, isbn, doi, proprietary = pick([*item.joined_ids.split("\t"), ""])
            texts.append(
                f"{item.name}\t{item.publisher}\t{item.platform}\t{print_issn.upper()}\t{online_issn.upper()}\t"
                f"{isbn}\t{doi}\t{proprietary}\t"
            )
        else:
            identifiers = [(_plain_type(kind), value) for kind, value in item.identifiers]
            texts += as_texts([identified(item.name, item.publisher, item.platform, identifiers, names)])
    return texts


@lru_cache(maxsize=256)
def _identifier_fields(id_types: tuple[str, ...]) -> Callable[[Sequence[str]], tuple[str, ...]] | None:
    """Picks the five fields from an item's values, which end in an empty one. None unless the types are plain."""
    types = list(map(_plain_type, id_types))
    if len(set(types)) < len(types) or not set(types) <= set(_ID_TYPES):
        return None
    return itemgetter(*places_among(types, _ID_TYPES))


def places_among(id_types: Sequence[str], wanted: Iterable[str]) -> list[int]:
    """The place of each wanted type of identifier, or -1 where an item lacks it."""
    places = {kind: place for place, kind in enumerate(id_types)}
    return [places.get(kind, -1) for kind in wanted]


def _plain_type(id_type: str) -> str:
    """Release 5 does not tell a print ISBN from an online one."""
    if id_type.upper().endswith("ISBN"):
        return "ISBN"
    return id_type


def year_of(slot: Slot, *, by_year: bool) -> str:
    """Only a report by year of publication keeps the years of its counts apart."""
    if not by_year:
        return ""
    return slot.year or UNKNOWN_YEAR


def distinct_slots(items: Iterable[ReceivedItem]) -> set[Slot]:
    # Items share their tuples of slots, and hashing each tuple anew would take long.
    return set[Slot]().union(*{id(item.slots): item.slots for item in items}.values())


def doubted_months(result: ReceivedReport, items: Iterable[ReceivedItem], asked: MonthRange) -> set[Month]:
    """Vendors write zeros for months that their own 3031, 3032 or 3040 says are missing."""
    codes = {found.code for each in result.exceptions if (found := each.numbered) and found.code in INCOMPLETE}
    if not codes:
        return set()
    listed, with_usage = set[Slot](), set[Slot]()
    for item in items:
        listed.update(item.slots)
        with_usage.update(compress(item.slots, item.counts))
    used, shown = _months_in(with_usage, asked), _months_in(listed, asked)
    # A month that the report omits altogether explains a 3031 or 3032, as a provider's moved dates do.
    evidence = Evidence(asked, date.max, used, codes)
    if shown:
        evidence = replace(evidence, begins=min(shown), ends=max(shown).last_day)
    if evidence.unexplained:
        return set(asked) - used
    return (evidence.said_not_ready | evidence.said_gone) - used


def _months_in(slots: Iterable[Slot], asked: MonthRange) -> set[Month]:
    inside = (slot for slot in slots if slot.first in asked and slot.last in asked)
    return {month for slot in inside for month in slot.period}


def as_answer(result: ReceivedReport, request: ReportRequest, *, by_year: bool) -> Answer:
    """Of a response that has items."""
    owners = defaultdict[tuple[str, str], list[ReceivedItem]](list)
    for item in result.received:
        owners[item.owner.id, item.owner.name].append(item)
    notices = [Notice(found.code or 0, found.data) for each in result.exceptions if (found := each.numbered)]
    is_partial = any(notice.number == 3040 for notice in notices)
    customers = []
    for (customer_id, name), items in owners.items():
        pages = _Pages(result, items, request.months(), by_year=by_year, is_partial=is_partial)
        customers.append(Customer(customer_id, name, pages.months, pages.metrics, pages, lacks_counts=is_partial))
    return Answer(request, notices, Report("", "", customers))


class _Pages:
    """A count that an item lacks is 0, since services leave out zeros, unless the response says that it is partial."""

    def __init__(
        self,
        result: ReceivedReport,
        items: Sequence[ReceivedItem],
        asked: MonthRange,
        *,
        by_year: bool,
        is_partial: bool,
    ) -> None:
        self._items = items
        self._by_year = by_year
        slots = distinct_slots(items)
        monthly = [slot for slot in slots if slot.first == slot.last]
        known = _months_in(monthly, asked)
        if by_year:
            known = _months_in(slots, asked)
        if by_year and not is_partial and not any(each.numbered for each in result.exceptions):
            known = set(asked)  # Such a report leaves out the months without usage.
        self.months = sorted(known - doubted_months(result, items, asked))
        self.metrics = sorted({slot.metric.lower() for slot in slots})
        self._cells = {cell: number for number, cell in enumerate(product(self.months, self.metrics))}
        listed = {(slot.first, slot.metric.lower()) for slot in monthly}
        self._empty_line = [BLANK] * len(self._cells)
        for cell, number in self._cells.items():
            if by_year or (cell in listed and not is_partial):
                self._empty_line[number] = 0

    def __iter__(self) -> Iterator[Lines]:
        for start in range(0, len(self._items), _ITEMS_ON_PAGE):
            items, years, lines = [], [], []
            page = self._items[start : start + _ITEMS_ON_PAGE]
            for received, text in zip(page, item_texts(page), strict=True):
                for year, line in self._lines(received).items():
                    items.append(text)
                    years.append(year)
                    lines.append(line)
            if lines:
                yield Lines(items, [""] * len(items), years, list(zip(*lines, strict=True)))

    def _lines(self, item: ReceivedItem) -> dict[str, list[int]]:
        """By year of publication."""
        lines = defaultdict[str, list[int]](self._empty_line.copy)
        spans = []
        for slot, count in zip(item.slots, item.counts, strict=True):
            line = lines[year_of(slot, by_year=self._by_year)]
            if slot.first != slot.last:
                spans.append((line, slot, count))
            elif (cell := self._cells.get((slot.first, slot.metric.lower()))) is not None:
                line[cell] = max(line[cell], 0) + count
        for line, slot, count in spans:
            self._add_span(line, slot, count)
        return lines

    def _add_span(self, line: list[int], slot: Slot, count: int) -> None:
        """A count over several months is their total. Where they do not add up to it, their zeros are unknown."""
        span = [(month, slot.metric.lower()) for month in slot.period]
        cells = [self._cells[cell] for cell in span if cell in self._cells]
        listed = sum(max(line[cell], 0) for cell in cells)
        if self._by_year and len(cells) == len(span) and not listed:
            line[cells[0]] = count  # The layout of a report by year sums its months in any case.
        elif listed != count and not self._by_year:
            for cell in cells:
                line[cell] = line[cell] or BLANK
