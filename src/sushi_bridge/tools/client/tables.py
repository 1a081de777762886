"""A response as a table for the terminal, or as TSV. It has a row for each metric and year of each item.

A month with no count is blank, never 0.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from sushi_bridge.formats.sheets.cells import write_separated
from sushi_bridge.formats.sushi.received import ReceivedItem, Slot
from sushi_bridge.model.months import MonthRange
from sushi_bridge.tools.client.reports import distinct_slots, places_among

_NAME_WIDTH = 44
_ITEMS_AT_ONCE = 2000

Pick = Callable[[Sequence[int]], tuple[int, ...]]
"""Picks some of an item's counts."""


class _RowPlan(NamedTuple):
    """How one row is made from the counts of any item that has certain slots."""

    labels: list[str]  # the year, if the table has that column, and the metric
    template: str  # of the total and the periods, with a tab before each
    counts: Pick
    summed: Pick | None  # None where periods overlap in part, so that no total is right


class _Columns:
    """The columns after the item's own. They depend on all the items."""

    def __init__(self, items: Sequence[ReceivedItem], asked: MonthRange) -> None:
        slots = distinct_slots(items)
        periods = {MonthRange(month, month) for month in asked} | {slot.period for slot in slots}
        self._periods = sorted(periods, key=lambda period: (len(period) > 1, period.first, period.last))
        self._has_customers = len({item.owner.id for item in items if item.slots}) > 1
        self._has_years = any(slot.year for slot in slots)
        self._plans = lru_cache(maxsize=1024)(self._plans_of)
        self.labels = ["Customer"] * self._has_customers + ["Year"] * self._has_years + ["Metric"]
        self.numbers = ["Total", *map(str, self._periods)]

    def _plans_of(self, slots: Sequence[Slot]) -> list[_RowPlan]:
        plans = []
        rows = defaultdict[tuple[str, str], dict[MonthRange, int]](dict)
        for place, slot in enumerate(slots):
            rows[slot.year, slot.metric][slot.period] = place
        for (year, metric), places in rows.items():
            template = "".join("\t%d" if period in places else "\t" for period in self._periods)
            counts = _picking([places[period] for period in self._periods if period in places])
            outermost = [places[period] for period in _outermost(tuple(places))]
            summed = _picking(outermost) if outermost else None
            plans.append(_RowPlan([year] * self._has_years + [metric], template, counts, summed))
        return plans

    def rows(
        self, items: Sequence[ReceivedItem], own_cells: Callable[[ReceivedItem], list[str]]
    ) -> Iterator[tuple[list[list[str]], list[str]]]:
        """Some thousand rows at a time: the text cells of each, and its numbers with tabs between them."""
        for start in range(0, len(items), _ITEMS_AT_ONCE):
            texts, numbers = [], []
            for item in items[start : start + _ITEMS_AT_ONCE]:
                cells = own_cells(item)
                if self._has_customers:
                    cells.append(item.owner.id)
                for labels, template, counts, summed in self._plans(item.slots):
                    total = sum(summed(item.counts)) if summed else ""
                    texts.append(cells + labels)
                    numbers.append(f"{total}{template % counts(item.counts)}")
            if texts:
                yield texts, numbers


def _picking(places: Sequence[int]) -> Pick:
    if len(places) == 1:
        return lambda counts: (counts[places[0]],)
    return itemgetter(*places)


@lru_cache(maxsize=4096)
def _outermost(periods: tuple[MonthRange, ...]) -> list[MonthRange]:
    """A month inside a longer period is already in that period's count. Empty where periods overlap in part."""
    outer: list[MonthRange] = []
    for period in sorted(periods, key=lambda period: (period.first, -len(period))):
        if not outer or period.last > outer[-1].last:
            outer.append(period)
    if any(later.first <= earlier.last for earlier, later in pairwise(outer)):
        return []
    return outer


def tsv(items: Sequence[ReceivedItem], asked: MonthRange) -> Iterator[str]:
    columns = _Columns(items, asked)
    id_types = sorted(set[str]().union(*{item.id_types for item in items if item.slots}))

    @lru_cache(maxsize=256)
    def places_of(types: tuple[str, ...]) -> list[int] | None:
        """For each column, the place of its value, or -1. None where a type occurs twice."""
        if len(set(types)) < len(types):
            return None
        return places_among(types, id_types)

    def own_cells(item: ReceivedItem) -> list[str]:
        cells = [item.name, item.publisher, item.platform]
        places = places_of(item.id_types)
        if places is None:
            return cells + ["; ".join(value for own, value in item.identifiers if own == kind) for kind in id_types]
        values = [*item.joined_ids.split("\t"), ""]
        return [*cells, *map(values.__getitem__, places)]

    yield tsv_rows([["Item", "Publisher", "Platform", *id_types, *columns.labels, *columns.numbers]])
    for texts, numbers in columns.rows(items, own_cells):
        # Only the text needs quoting, and clean text has no line break.
        starts = tsv_rows(texts).split("\n")
        yield "".join([f"{start}\t{end}\n" for start, end in zip(starts, numbers, strict=False)])


def tsv_rows(rows: Iterable[Iterable[str | int]]) -> str:
    return "".join(write_separated(rows, "\t"))


def table(items: Sequence[ReceivedItem], asked: MonthRange) -> Iterator[list[str]]:
    """The lines, some thousand at a time."""
    columns = _Columns(items, asked)
    headings = ["Item", *columns.labels, *columns.numbers]
    numeric = range(1 + len(columns.labels), len(headings))
    batches = ["\t".join(headings)]  # As text, the rows take little memory while the widths are found.
    for texts, numbers in columns.rows(items, lambda item: [shorten(item.name)]):
        batches.append("\t".join(["\t".join([*text, end]) for text, end in zip(texts, numbers, strict=True)]))

    def by_column(batch: str) -> list[list[str]]:
        cells = batch.split("\t")
        return [cells[first :: len(headings)] for first in range(len(headings))]

    widths = [0] * len(headings)
    for batch in batches:
        widths = list(map(max, widths, map(_widest, by_column(batch))))
    for batch in batches:
        yield list(aligned(by_column(batch), numeric, widths))


def aligned(columns: Sequence[Sequence[str]], numeric: Container[int], widths: Sequence[int] = ()) -> Iterator[str]:
    """Columns as lines. Those at the positions in `numeric` are set to the right."""
    padded = []
    for position, (cells, width) in enumerate(zip(columns, widths or map(_widest, columns), strict=True)):
        if position in numeric:
            padded.append([cell.rjust(width) for cell in cells])
        else:
            padded.append([cell + " " * (width - _width(cell)) for cell in cells])
    return map("  ".join, zip(*padded, strict=True))


def shorten(name: str) -> str:
    if len(name) <= _NAME_WIDTH:
        return name
    return f"{name[: _NAME_WIDTH - 3]}..."


def _widest(cells: Sequence[str]) -> int:
    return max(map(_width, set(cells)))


def _width(text: str) -> int:
    """In the columns of a terminal."""
    if text.isascii():
        return len(text)
    return sum(map(_character_width, text))


@lru_cache(maxsize=4096)
def _character_width(character: str) -> int:
    if unicodedata.east_asian_width(character) in "WF":
        return 2
    return int(not unicodedata.combining(character))
