"""Setting the counts of the paired items against each other, some thousand pairs at a time.

Only each pair's result is kept. Its cells are worked out again when they are shown. A side is named by its `number`,
which is 0 for the first and 1 for the second.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sushi_bridge.model.blocks import Numbers
from sushi_bridge.standard.vocabulary import UNKNOWN_YEAR
from sushi_bridge.tools.compare.counts import ComparedCount, ComparedItem, ItemStatus, Missing, Value
from sushi_bridge.tools.compare.matching import Pairs
from sushi_bridge.tools.compare.sides import NOT_LISTED, ComparedMeasure, Holes, Mask, Side

_UNKNOWN = -2
_MISSING = {NOT_LISTED: Missing.ABSENT, _UNKNOWN: Missing.UNKNOWN}
_PAIRS_AT_ONCE = 2000
_PAIRS_SHOWN_AT_ONCE = 200
_IN_PRESS = "9999"
_YEAR_RANGE = re.compile(r"(\d{4})-(\d{4})|from (\d{4})|to (\d{4})")


class _Members:
    """Finds the items or the series of a side that belong to given pairs."""

    def __init__(self, pair_of_each: Numbers, pairs: int) -> None:
        self._order = np.argsort(pair_of_each, kind="stable")
        self.sizes = np.bincount(pair_of_each, minlength=pairs)
        self._starts = np.cumsum(self.sizes) - self.sizes

    def of_one(self, pair: int) -> list[int]:
        start = self._starts[pair]
        return list(self._order[start : start + self.sizes[pair]].tolist())

    def of(self, pairs: Numbers) -> tuple[Numbers, Numbers]:
        """The numbers of the members, and for each the place of its pair among those given."""
        sizes = self.sizes[pairs]
        places = np.repeat(np.arange(len(pairs)), sizes)
        offsets = np.arange(len(places)) - (np.cumsum(sizes) - sizes)[places]
        return self._order[self._starts[pairs][places] + offsets], places


class _Cells(NamedTuple):
    """A line for each measure of each of some pairs, with a column for each period."""

    places: Numbers  # of each line's pair among those that were asked for, in rising order
    measures: Numbers
    first: Numbers  # a count, NOT_LISTED or _UNKNOWN
    second: Numbers
    is_listed: Mask  # by either side

    @property
    def is_compared(self) -> Mask:
        is_compared: Mask = self.is_listed & (self.first != _UNKNOWN) & (self.second != _UNKNOWN)
        return is_compared

    @property
    def gaps(self) -> Numbers:
        gaps: Numbers = np.abs(np.maximum(self.first, 0) - np.maximum(self.second, 0)) * self.is_compared
        return gaps


class Differences:
    def __init__(
        self, sides: Sequence[Side], periods: Sequence[str], metrics: Sequence[str], *, by_platform: bool
    ) -> None:
        self._sides, self._periods, self._by_platform = sides, periods, by_platform
        self.pairs = Pairs(*sides, by_platform=by_platform)
        size = len(self.pairs)
        self._items = [_Members(own, size) for own in self.pairs.of_items]
        pairs_of_series = [own[side.series.item_numbers] for side, own in zip(sides, self.pairs.of_items, strict=True)]
        self._series = [_Members(own, size) for own in pairs_of_series]
        self._ranges = [sorted({each.part for each in side.series.measures if _years(each.part)}) for side in sides]
        self._measures = sorted({each for side in sides for each in side.series.measures if each.metric in metrics})
        self._measure_numbers = [self._numbers_of_measures(number, pairs_of_series[number]) for number in (0, 1)]

        self.compared = 0  # counts that both sides know
        self.differing_metrics: set[str] = set()
        self.status = np.zeros(size, np.int8)
        self.differing, self._gap, self._left_out = np.zeros((3, size), np.int64)
        self.is_passed_over = np.zeros(size, bool)  # All its usage is in legacy counts that fit no cell.
        for side, own in zip(sides, self.pairs.of_items, strict=True):
            np.add.at(self._left_out, own, side.left_out)
        for start in range(0, size, _PAIRS_AT_ONCE):
            self._judge(np.arange(start, min(start + _PAIRS_AT_ONCE, size)))
        self.order = np.lexsort((-self._left_out, -self._gap, self.status))  # the largest differences first

    def _numbers_of_measures(self, number: int, pairs: Numbers) -> Numbers:
        """For each series of a side, the place of its measure among those of both, or -1 if it is not compared."""
        series = self._sides[number].series
        places = {measure: place for place, measure in enumerate(self._measures)}
        found: Numbers = np.array([places.get(measure, -1) for measure in series.measures], np.int64)
        found = found[series.measure_numbers]
        if not self._ranges[1 - number]:
            return found
        for place in np.flatnonzero(found >= 0).tolist():
            metric, year = self._measures[found[place]]
            measure = ComparedMeasure(metric, self.year_as_compared(number, int(pairs[place]), year))
            if measure not in places:
                places[measure] = len(self._measures)
                self._measures.append(measure)
            found[place] = places[measure]
        return found

    def year_as_compared(self, number: int, pair: int, year: str) -> str:
        """A year of one side is summed into the other side's range that covers it. The item's own ranges come first."""
        other = 1 - number
        if not self._ranges[other]:
            return year
        series = self._sides[other].series
        own = frozenset(series.measure_numbers[self._series[other].of_one(pair)].tolist())
        return _covering(year, tuple(series.measures[each].part for each in own), tuple(self._ranges[other]))

    def _cells(self, pairs: Numbers, also: Sequence[ComparedMeasure] = ()) -> _Cells:
        """`also` are measures that the first pair is to have a line for in any case."""
        measures = list(dict.fromkeys([*self._measures, *also]))
        keys, counts = [], []
        for side, members, measure_numbers in zip(self._sides, self._series, self._measure_numbers, strict=True):
            series, places = members.of(pairs)
            is_compared = measure_numbers[series] >= 0
            series = series[is_compared]
            keys.append(places[is_compared] * len(measures) + measure_numbers[series])
            counts.append(side.series.counts[series])
        lines = np.unique(np.concatenate([*keys, np.array(list(map(measures.index, also)), np.int64)]))
        places, measure_numbers = np.divmod(lines, max(1, len(measures)))
        metrics = np.array([measure.metric for measure in measures], object)

        values, is_listed = [], np.zeros((len(lines), len(self._periods)), bool)
        for number, side in enumerate(self._sides):
            own = _summed(np.searchsorted(lines, keys[number]), counts[number], len(lines))
            knows_period = np.array([period in side.periods for period in self._periods])
            knows_metric = np.array([metric in side.metrics for metric in metrics], bool)
            is_listed |= (own >= 0) & knows_period
            if not side.is_legacy:  # Release 5 leaves out the zeros of an item that it has.
                has_item = self._items[number].sizes[pairs[places]] > 0
                own[(own == NOT_LISTED) & has_item[:, np.newaxis]] = 0
            own[:, ~knows_period] = _UNKNOWN
            own[~knows_metric[measure_numbers]] = _UNKNOWN
            if side.holes:
                self._mark_holes(number, own, pairs[places].tolist(), metrics[measure_numbers].tolist())
            values.append(own)
        return _Cells(places, measure_numbers, values[0], values[1], is_listed)

    def _mark_holes(self, number: int, values: Numbers, pairs: Sequence[int], metrics: Sequence[str]) -> None:
        """There is a pair and a metric for each line of the side's values."""
        for line, (pair, metric) in enumerate(zip(pairs, metrics, strict=True)):
            if holes := self._holes(number, pair):
                values[line, [(period, metric) in holes for period in self._periods]] = _UNKNOWN

    def _holes(self, number: int, pair: int) -> Holes:
        """An item that has lost its name too may be any that the side seems to lack, or part of any platform's sum."""
        side, items = self._sides[number], self._items[number].of_one(pair)
        holes: Holes = set()
        for item in items:
            holes.update(side.holes.get(item, ()))
        if self._by_platform or not items:
            holes |= side.nameless_holes
        return holes

    def _judge(self, pairs: Numbers) -> None:
        cells = self._cells(pairs)

        def by_pair(numbers: Numbers | Mask) -> Numbers:
            sums = np.zeros(len(pairs), np.int64)
            np.add.at(sums, cells.places, numbers.sum(axis=1))
            return sums

        is_compared, gaps = cells.is_compared, cells.gaps
        is_used = (cells.first > 0) | (cells.second > 0)
        self.compared += int(is_compared.sum())
        self.differing[pairs], self._gap[pairs] = by_pair(gaps > 0), by_pair(gaps)
        differing_measures = np.unique(cells.measures[gaps.any(axis=1)]).tolist()
        self.differing_metrics.update(self._measures[each].metric for each in differing_measures)

        differs, has_usage = self.differing[pairs] > 0, by_pair(is_used) > 0
        is_uncompared = np.where(
            has_usage, by_pair(is_used & is_compared) == 0, (by_pair(cells.is_listed) > 0) & (by_pair(is_compared) == 0)
        )
        in_legacy, has_other_usage = np.zeros((2, len(pairs)), bool)
        for number, side in enumerate(self._sides):
            if side.holes:
                is_uncompared |= [bool(self._holes(number, pair)) for pair in pairs.tolist()]
            if side.is_legacy:
                items, places = self._items[number].of(pairs)
                in_legacy[places] = True
                has_other_usage[places[side.has_usage[items] > 0]] = True
        self.is_passed_over[pairs] = has_other_usage & ~(is_uncompared | has_usage)
        # The first that fits decides.
        rules = {
            ItemStatus.FIRST_ONLY: differs & (self._items[1].sizes[pairs] == 0),
            ItemStatus.SECOND_ONLY: differs & (self._items[0].sizes[pairs] == 0),
            ItemStatus.DIFFERS: differs,
            ItemStatus.NOT_COMPARED: is_uncompared | self.is_passed_over[pairs],
            ItemStatus.AGREES: has_usage,
            ItemStatus.NO_USAGE: in_legacy,
        }
        self.status[pairs] = np.select(list(rules.values()), list(rules), ItemStatus.LEFT_OUT)

    def item_numbers(self, number: int, pair: int) -> list[int]:
        """Of the items that a side has in a pair."""
        return self._items[number].of_one(pair)

    def item(self, pair: int) -> ComparedItem:
        sides = [self.pairs.items(number, self.item_numbers(number, pair)) for number in (0, 1)]
        matched_by = self.pairs.matched_by[pair]
        if all(sides) and not matched_by:
            matched_by = "identifier" if sides[0][0].identifiers else "name"
        figures = (int(each[pair]) for each in (self.differing, self._gap, self._left_out))
        return ComparedItem(pair, sides, matched_by, ItemStatus(int(self.status[pair])), *figures)

    def counts(self, pairs: Sequence[int], *, only_differing: bool = False) -> Iterator[list[ComparedCount]]:
        """For each pair, the cells that either side lists."""
        for start in range(0, len(pairs), _PAIRS_SHOWN_AT_ONCE):
            batch = np.array(pairs[start : start + _PAIRS_SHOWN_AT_ONCE], np.int64)
            cells = self._cells(batch)
            lines, columns = np.nonzero(cells.gaps if only_differing else cells.is_listed)
            firsts, seconds = (map(_value, each[lines, columns].tolist()) for each in (cells.first, cells.second))
            periods = map(self._periods.__getitem__, columns.tolist())
            measures = map(self._measures.__getitem__, cells.measures[lines].tolist())
            found = defaultdict[int, list[ComparedCount]](list)
            for place, period, (metric, part), first, second in zip(
                cells.places[lines].tolist(), periods, measures, firsts, seconds, strict=True
            ):
                found[place].append(ComparedCount(period, metric, part, first, second))
            yield from (sorted(found[place]) for place in range(len(batch)))

    def count(self, pair: int, period: str, measure: ComparedMeasure) -> ComparedCount:
        """Any one cell, also one that neither side lists."""
        cells = self._cells(np.array([pair]), [measure])
        line = cells.measures.tolist().index([*self._measures, measure].index(measure))
        column = self._periods.index(period)
        first, second = (_value(int(each[line, column])) for each in (cells.first, cells.second))
        return ComparedCount(period, *measure, first, second)


def _value(cell: int) -> Value:
    return _MISSING.get(cell, cell)


def _summed(lines: Numbers, counts: Numbers, size: int) -> Numbers:
    """Adds each row of counts to its line. A cell that no row lists is NOT_LISTED."""
    table = np.full((size, counts.shape[1]), NOT_LISTED)
    if np.bincount(lines).max(initial=0) <= 1:
        table[lines] = counts
        return table
    rows, columns = np.nonzero(counts != NOT_LISTED)
    cells = lines[rows] * counts.shape[1] + columns
    table.ravel()[cells] = 0
    np.add.at(table.ravel(), cells, counts[rows, columns].astype(np.int64))
    return table


@lru_cache(maxsize=4096)
def _covering(year: str, of_item: Collection[str], of_report: Collection[str]) -> str:
    if year in of_item or year in (UNKNOWN_YEAR, _IN_PRESS):
        return year
    first, last = _years(year) or (year, year)
    for span in (*sorted(of_item), *of_report):
        ends = _years(span)
        if ends and ends[0] <= first and last <= ends[1]:
            return span
    return year


def _years(text: str) -> tuple[str, str] | None:
    """The first and the last year of a range. None for anything else."""
    ends = _YEAR_RANGE.fullmatch(text)
    if not ends:
        return None
    return ends[1] or ends[3] or "0000", ends[2] or ends[4] or "9999"
