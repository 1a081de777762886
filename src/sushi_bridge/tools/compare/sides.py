"""One report's counts in the form in which they are compared, and how a legacy report is brought into it.

Release 5 counts by month. A legacy report may count over several months, and then sets the periods for both sides.
"""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sushi_bridge.formats.sushi.received import ReceivedItem, Slot
from sushi_bridge.model.blocks import Numbers
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import INCOMPLETE
from sushi_bridge.model.usage import ItemText
from sushi_bridge.reports.options import read_options
from sushi_bridge.tools.client.reports import distinct_slots, doubted_months, item_texts, year_of
from sushi_bridge.tools.compare.inputs import Incomparable
from sushi_bridge.tools.compare.subject import LegacyReport, Subject, stated_months

NOT_LISTED = -1
NO_USAGE = 3030

_ITEMS_AT_ONCE = 2000
_LARGEST_SUM = 2**62

Mask = NDArray[np.bool_]
Holes = set[tuple[str, str]]
"""The periods and metrics in which a count could not be read."""


class ComparedMeasure(NamedTuple):
    """What the counts of a series are of."""

    metric: str
    part: str  # the year of publication, or the attributes of a Release 5 row, or ""


class Periods:
    """The columns that both sides are summed into."""

    def __init__(self, months: MonthRange, slots_of_sides: Iterable[Collection[Slot]]) -> None:
        self._months = months
        chosen = [span for slots in slots_of_sides for span in self.used_by(slots)]
        longest = _without_overlap(sorted(chosen, key=lambda span: (-len(span), span.first)))
        span_of = {month: span for span in longest for month in span}
        self.name_of = {month: str(span_of.get(month, month)) for month in months}
        self.names = list(dict.fromkeys(self.name_of.values()))

    def used_by(self, slots: Collection[Slot]) -> list[MonthRange]:
        """A side's shortest periods within the dates. Its longer ones are totals of those."""
        spans = {slot.period for slot in slots if slot.first in self._months and slot.last in self._months}
        return _without_overlap(sorted(spans, key=lambda span: (len(span), span.first)))

    def column_of(self, span: MonthRange) -> int | None:
        """None where the span reaches into two columns."""
        if self.name_of[span.first] != self.name_of[span.last]:
            return None
        return self.names.index(self.name_of[span.first])

    def whole(self, months: Collection[Month]) -> set[str]:
        """The periods of which every month is among these."""
        return set(self.names) - {name for month, name in self.name_of.items() if month not in months}


def _without_overlap(spans: Iterable[MonthRange]) -> list[MonthRange]:
    """Each span that shares no month with one before it."""
    chosen, covered = [], set[Month]()
    for span in spans:
        if covered.isdisjoint(span):
            chosen.append(span)
            covered.update(span)
    return chosen


def numbering() -> defaultdict[Any, int]:
    """It gives each new key the next number."""
    return defaultdict(count().__next__)


def numbered(items: Iterable[ItemText], numbers: Mapping[ItemText, int]) -> Numbers:
    """The texts are interned, so that an item which both sides have takes its memory once."""
    return np.array(list(map(numbers.__getitem__, map(sys.intern, items))), np.int64)


@dataclass
class SeriesTable:
    """A series is one item's counts of one measure, with a column for each period. Two series may be of the same."""

    measures: list[ComparedMeasure]
    item_numbers: Numbers
    measure_numbers: Numbers
    counts: Numbers  # in the narrowest type that fits

    @classmethod
    def joined(cls, measures: list[ComparedMeasure], parts: Sequence[Sequence[Numbers]], periods: int) -> "SeriesTable":
        """Each part has the item numbers, the measure numbers and the counts of some series."""
        empty = (np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros((0, periods), np.int8))
        return cls(measures, *map(np.concatenate, zip(empty, *parts, strict=True)))


def narrowed(numbers: Numbers) -> Numbers:
    return numbers.astype(np.min_scalar_type(-1 - int(numbers.max(initial=0))))


@dataclass
class Side:
    items: list[ItemText]
    series: SeriesTable
    periods: set[str]  # that it knows
    metrics: set[str]  # that it knows
    has_usage: Numbers  # For each item, anything but 0 means that it has usage within the dates.
    left_out: Numbers  # for each item, the usage of the report's metrics and months in rows that are not compared
    is_legacy: bool
    holes: dict[int, Holes] = field(default_factory=dict)  # by item number
    passed_over: Sequence[str] = ()  # the periods outside the dates, and the totals over shorter periods

    @cached_property
    def nameless_holes(self) -> Holes:
        """An item that has lost its name too may be any that the side seems to lack."""
        nameless = (holes for number, holes in self.holes.items() if self.items[number].startswith("\t"))
        return set[tuple[str, str]]().union(*nameless)

    def totals(self, periods: Sequence[str]) -> dict[tuple[str, str], int | None]:
        """For each period and metric that it knows. A sum that lacks an unreadable count is None."""
        series = self.series
        metrics = np.array([measure.metric for measure in series.measures], str)
        holes = set[tuple[str, str]]().union(*self.holes.values())
        totals: dict[tuple[str, str], int | None] = {}
        for metric in self.metrics:
            counts = series.counts[(metrics == metric)[series.measure_numbers]]
            sums = np.maximum(counts, 0).sum(axis=0, dtype=np.int64)
            for period, total in zip(periods, sums.tolist(), strict=True):
                if period in self.periods:
                    totals[period, metric] = total
        return totals | dict.fromkeys(holes & totals.keys())


def legacy_side(subject: Subject, periods: Periods, report: LegacyReport, received: Sequence[ReceivedItem]) -> Side:
    """`received` are the items of the chosen customer."""
    slots = distinct_slots(received)
    columns = {span: column for span in periods.used_by(slots) if (column := periods.column_of(span)) is not None}
    known = {month for span in columns for month in span}
    doubted = doubted_months(report.result, received, subject.months)
    metrics = {slot.metric.lower() for slot in slots if slot.period in columns}
    if _omits_only_zeros(report):
        known.update(stated_months(report.result.echo) or ())
        if metrics <= set(subject.recipe.metrics):  # A report of ft_pdf alone says nothing of ft_total.
            metrics.update(subject.recipe.metrics)

    if sum(sum(item.counts) for item in received) > _LARGEST_SUM:
        raise Incomparable("The counts of a legacy report add up to more than can be held exactly.")

    measures, cells = numbering(), {}
    for slot in slots:
        year = year_of(slot, by_year=subject.recipe.by_year)
        is_in_dates = slot.first <= subject.months.last and slot.last >= subject.months.first
        cells[slot] = (measures[ComparedMeasure(slot.metric.lower(), year)], columns.get(slot.period, -1), is_in_dates)

    numbers, parts = numbering(), []
    has_usage = np.zeros(len(received), np.int64)
    for start in range(0, len(received), _ITEMS_AT_ONCE):
        batch = received[start : start + _ITEMS_AT_ONCE]
        item_numbers = numbered(item_texts(batch), numbers)
        parts.append(_series_of(batch, item_numbers, cells, len(periods.names), has_usage))
    return Side(
        items=list(numbers),
        series=SeriesTable.joined(list(measures), parts, len(periods.names)),
        periods=periods.whole(known - doubted),
        metrics=metrics,
        has_usage=has_usage[: len(numbers)],
        left_out=np.zeros(len(numbers), np.int64),
        is_legacy=True,
        passed_over=sorted(map(str, {slot.period for slot in slots} - columns.keys())),
    )


def _series_of(
    items: Sequence[ReceivedItem],
    item_numbers: Numbers,
    cells: dict[Slot, tuple[int, int, bool]],
    periods: int,
    has_usage: Numbers,
) -> list[Numbers]:
    """`cells` has each slot's measure, its column or -1, and whether it is within the dates. Fills in `has_usage`."""
    with_same_slots = defaultdict[int, list[int]](list)
    for place, item in enumerate(items):
        with_same_slots[id(item.slots)].append(place)
    layouts, owners, counts = [], [], list[int]()
    for places in with_same_slots.values():
        layout = np.array(list(map(cells.__getitem__, items[places[0]].slots)), np.int64).reshape(-1, 3)
        layouts.append(np.tile(layout, (len(places), 1)))
        owners.append(np.repeat(item_numbers[places], len(layout)))
        counts += chain.from_iterable([items[place].counts for place in places])
    measure, column, is_in_dates = np.concatenate(layouts).T
    owner, value = np.concatenate(owners), np.array(counts, np.int64)
    has_usage[owner[value * is_in_dates > 0]] = 1

    taken = column >= 0
    measures = int(measure.max(initial=0)) + 1
    series, rows = np.unique(owner[taken] * measures + measure[taken], return_inverse=True)
    places_in_table = rows * periods + column[taken]
    table = np.full(len(series) * periods, NOT_LISTED)
    table[places_in_table] = 0
    np.add.at(table, places_in_table, value[taken])
    return [narrowed(series // measures), narrowed(series % measures), narrowed(table.reshape(-1, periods))]


def _omits_only_zeros(report: LegacyReport) -> bool:
    """Otherwise a month or a metric with no count at all is unknown."""
    result, recipe = report.result, report.recipe
    numbers = {each.number for each in result.exceptions}
    if not result.items:
        return numbers == {str(NO_USAGE)}
    if not recipe or result.failed or not numbers.isdisjoint(map(str, INCOMPLETE)):
        return False
    return recipe.by_year or read_options(report.request.options, recipe).without_zeros
