"""A Release 5 or 5.1 report as a side, and what became of each count: carried over, or left out for a reason."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sushi_bridge.model import blocks
from sushi_bridge.model.blocks import Block, CountKind, Numbers
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.text import clean, fold
from sushi_bridge.model.usage import DamagedRow, Item, ItemText, Row, as_item, as_texts
from sushi_bridge.reports.options import read_options
from sushi_bridge.reports.plans import Reading
from sushi_bridge.reports.selection import Selection, attributes_of, folded
from sushi_bridge.reports.tally import platform_of
from sushi_bridge.spool import Spool
from sushi_bridge.standard.vocabulary import ATTRIBUTES, KNOWN_WORDS
from sushi_bridge.tools.compare.sides import (
    NOT_LISTED,
    ComparedMeasure,
    Holes,
    Mask,
    Periods,
    SeriesTable,
    Side,
    narrowed,
    numbered,
    numbering,
)
from sushi_bridge.tools.compare.subject import SharedRows, Subject
from sushi_bridge.tools.compare.translating import Translation

CARRIED = "carried over"
TEXT_MINING = "TDM"
OTHER_TYPE = "another Data_Type"  # The type follows in brackets.
OTHER_METRIC = "another metric"
OTHER_MONTH = "a month not asked for"
UNKNOWN_MONTH = "a month that is not ready or not held"
OTHER_ITEM = "an item not asked for"
TOTAL_ROW = "a total of other rows"
FAILED = "the reply gives no report"
UNREADABLE = "unreadable"

_month_named = lru_cache(maxsize=1024)(Month.read)


class Fate(NamedTuple):
    reason: str
    metrics: tuple[str, ...] = ()  # of the compared report, that a carried count is added to

    @property
    def is_about_the_row(self) -> bool:
        """Whether a count of the right metric and month was left out, which a publisher's own total may include."""
        return self.reason not in (CARRIED, OTHER_METRIC, OTHER_MONTH, UNKNOWN_MONTH, TOTAL_ROW, FAILED)

    def __str__(self) -> str:
        if self.metrics:
            return f"{self.reason} to {' and '.join(self.metrics)}"
        return f"left out: {self.reason}"


class SourceRow(NamedTuple):
    """One count of a Release 5 or 5.1 report."""

    attributes: str
    metric: str
    month: str
    value: int | None  # None where it cannot be read
    fate: Fate
    year: str  # or the attributes that both reports show


class Share(NamedTuple):
    """The counts of one Release 5 metric that have one fate: how many are above zero, and their sum."""

    metric: str
    fate: Fate
    counts: int
    total: int


@dataclass
class Accounting:
    parts: list[Share]
    counts: int
    total: int
    unreadable: int  # counts that have no value to add


@dataclass
class _Source:
    """One reply, with what becomes of each kind of count in it."""

    months: MonthRange  # of its columns
    kinds: Sequence[CountKind]
    fates: list[Fate]
    parts: list[str]
    doubted: dict[int, set[str]]  # the metrics that a kind may belong to, though it cannot be read or classified
    blocks: Spool = field(default_factory=Spool)
    item_numbers: list[Numbers] = field(default_factory=list)  # for each block, the side's number of each item


class Ledger:
    def __init__(self, subject: Subject, periods: Periods, translation: Translation, shown: Sequence[str]) -> None:
        """`shown` are the attributes by which the counts of two Release 5 reports are told apart."""
        self._subject, self._periods, self._translation, self._shown = subject, periods, translation, shown
        self._options = read_options(subject.request.options, subject.recipe)
        # Where no month is known, it is still worth telling what the report would have taken.
        self._known = set(translation.months or subject.months)
        self._numbers, self._measures = numbering(), numbering()
        self._series: list[list[Numbers]] = []
        self._left_out: list[tuple[Numbers, Numbers]] = []
        self._holes = defaultdict[int, Holes](set)
        self._counts, self._totals = Counter[tuple[str, Fate]](), Counter[tuple[str, Fate]]()
        self._total_rows = defaultdict[int, list[SourceRow]](list)
        self._sources = list(self._read_sources())
        self._add_counts_outside_the_blocks()
        self.side = self._side()
        self.accounting = self._accounting()
        del self._numbers, self._series, self._left_out

    def _read_sources(self) -> Iterator[_Source]:
        judged = self._translation.judged
        if not judged:
            return
        recipe = self._subject.recipe
        by_reply = defaultdict[int, list[int]](list)  # the parts of the recipe that each reply gives
        for place, reading in enumerate(judged.plan.readings):
            by_reply[reading.number].append(place)
        for number, places in by_reply.items():
            readings = [judged.plan.readings[place] for place in places]
            own_parts = replace(recipe, parts=tuple(recipe.parts[place] for place in places))
            source = self._source(readings, Selection(own_parts, readings[0].summary.scope))
            self._read_blocks(source, judged.read_blocks(judged.plan.delivery, number))
            yield source

    def _source(self, readings: Sequence[Reading], selection: Selection) -> _Source:
        kinds = readings[0].summary.kinds
        metrics, doubted = defaultdict[int, list[str]](list), defaultdict[int, set[str]](set)
        for reading in readings:
            for route in reading.routes:
                metrics[route.kind].append(route.metric)
            for route in reading.doubts:
                doubted[route.kind].add(route.metric)
        fates = []
        for number, kind in enumerate(kinds):
            if kind.is_lost:
                fates.append(Fate(UNREADABLE))
            elif metrics[number]:
                fates.append(Fate(CARRIED, tuple(metrics[number])))
            elif any(readings[0].summary.totals[number]):
                fates.append(_why_left_out(kind, selection))
            else:
                fates.append(Fate(OTHER_METRIC))  # No block has such a count.
        parts = [self._part(kind, selection) for kind in kinds]
        return _Source(readings[0].delivery.months, kinds, fates, parts, doubted)

    def _part(self, kind: CountKind, selection: Selection) -> str:
        if isinstance(self._subject.recipe, SharedRows):
            values = (_spelled(name, kind.attributes[ATTRIBUTES.index(name)]) for name in self._shown)
            return ", ".join(filter(None, values))
        if self._subject.recipe.by_year:
            return selection.year(kind.yop)
        return ""

    def _read_blocks(self, source: _Source, unread: Iterable[Block]) -> None:
        """Adds the blocks' counts to the side and to the accounting."""
        kinds, months = len(source.kinds), list(source.months)
        into_periods = np.zeros((len(months), len(self._periods.names)), np.int64)
        for row, month in enumerate(months):
            if month in self._translation.months:
                into_periods[row, self._periods.names.index(self._periods.name_of[month])] = 1
        is_known = np.array([month in self._known for month in months], np.int64)
        may_be_expected = np.array([fate.is_about_the_row and fate.reason != UNREADABLE for fate in source.fates], bool)
        is_carried = np.array([bool(fate.metrics) for fate in source.fates], bool)
        routes = self._routes(source)
        # The second half of the rows is for the items that the request's filter leaves out.
        counts, totals = np.zeros((2, 2 * kinds, len(months)), np.int64)

        for block in unread:
            own_numbers = narrowed(numbered(self._as_compared(block.items), self._numbers))
            source.blocks.append(blocks.encode(block))
            source.item_numbers.append(own_numbers)
            item_numbers = own_numbers[block.item_numbers]
            is_unwanted = is_carried[block.kind_numbers] & ~self._are_wanted(block.items)[block.item_numbers]
            rows = block.kind_numbers + kinds * is_unwanted
            for row in np.unique(rows).tolist():
                own = block.counts[rows == row]
                counts[row] += np.count_nonzero(own, axis=0)
                totals[row] += own.sum(axis=0)
            is_missed = may_be_expected[block.kind_numbers] | is_unwanted
            self._left_out.append((item_numbers[is_missed], block.counts[is_missed] @ is_known))
            by_period = block.counts @ into_periods
            has_usage = by_period.any(axis=1) & ~is_unwanted
            by_period[by_period == 0] = NOT_LISTED
            for measure_of_kind in routes:
                measures = measure_of_kind[block.kind_numbers]
                taken = has_usage & (measures >= 0)
                self._series.append([item_numbers[taken], measures[taken], narrowed(by_period[taken])])
            self._note_holes(source, block, item_numbers)

        for row, column in np.argwhere(counts).tolist():
            is_unwanted_row, kind = divmod(row, kinds)
            if months[column] in self._subject.months:  # A copy in the archive may have come with other months.
                fate = source.fates[kind]
                if is_unwanted_row:
                    fate = Fate(OTHER_ITEM)
                key = (_spelled("Metric_Type", source.kinds[kind].metric), self._in_month(fate, months[column]))
                self._counts[key] += int(counts[row, column])
                self._totals[key] += int(totals[row, column])

    def _routes(self, source: _Source) -> list[Numbers]:
        """Each has the measure that each kind goes to, or -1. There are two where a count feeds two metrics."""
        routes = np.full(
            (max((len(fate.metrics) for fate in source.fates), default=0), len(source.kinds)), -1, np.int32
        )
        for kind, fate in enumerate(source.fates):
            for place, metric in enumerate(fate.metrics):
                routes[place, kind] = self._measures[ComparedMeasure(metric, source.parts[kind])]
        return list(routes)

    def _as_compared(self, items: list[ItemText]) -> list[ItemText]:
        if self._subject.recipe.by_platform:
            return as_texts(platform_of(as_item(item)) for item in items)
        return items

    def _are_wanted(self, items: list[ItemText]) -> Mask:
        if not self._options.chooses_items:
            return np.ones(len(items), bool)
        return np.fromiter((self._options.keeps(as_item(item)) for item in items), bool)

    def _note_holes(self, source: _Source, block: Block, item_numbers: Numbers) -> None:
        for series in np.flatnonzero(np.isin(block.kind_numbers, list(source.doubted))).tolist():
            metrics = source.doubted[int(block.kind_numbers[series])]
            for month, value in zip(source.months, block.counts[series].tolist(), strict=True):
                if value and month in self._subject.months:
                    period = self._periods.name_of[month]
                    self._holes[int(item_numbers[series])].update((period, metric) for metric in metrics)

    def _in_month(self, fate: Fate, month: Month | None) -> Fate:
        """Of several reasons, the metric comes first, then the month, and then the row."""
        if fate.reason in (OTHER_METRIC, FAILED, UNREADABLE) or month in self._known:
            return fate
        if month and month in self._subject.months:
            return Fate(UNKNOWN_MONTH)
        return Fate(OTHER_MONTH)

    def _add_counts_outside_the_blocks(self) -> None:
        """The intake drops other months and total rows. Few replies have any, and only those are read again."""
        in_blocks = {str(month) for source in self._sources for month in source.months}
        repairs = self._translation.repairs
        for given, rows in self._translation.entries_to_read_again:
            item = repairs.linked.get(given, given)
            for row in rows:
                for metric, counts in row.Performance.items():
                    if (item, (*attributes_of(row), metric)) in repairs.totals:
                        self._add_total_row(item, row, metric)
                    elif not in_blocks.issuperset(counts):
                        self._account(metric, {month: counts[month] for month in counts.keys() - in_blocks})
                if isinstance(row, DamagedRow):
                    lost = [month for _, month in row.lost if month and month not in in_blocks]
                    self._totals["", Fate(UNREADABLE)] += len(lost)

    def _add_total_row(self, item: Item, row: Row, metric: str) -> None:
        counts, attributes = row.Performance[metric], _attributes_in_words(attributes_of(row))
        fate = self._account(metric, counts, TOTAL_ROW)
        (text,) = self._as_compared(as_texts([item]))
        for month, value in counts.items():
            self._total_rows[self._numbers[text]].append(
                SourceRow(attributes, _spelled("Metric_Type", metric), month, value, fate, "")
            )

    def _account(self, metric: str, counts: Mapping[str, int], reason: str = UNKNOWN_MONTH) -> Fate:
        """Adds counts that no block holds to the accounting. Gives their fate in the months that are known."""
        fate = Fate(reason)
        if not self._translation.judged:
            fate = Fate(FAILED)
        elif fold(metric) not in folded(self._subject.recipe.needs["Metric_Type"]):
            fate = Fate(OTHER_METRIC)
        spelled = _spelled("Metric_Type", metric)
        for month, value in counts.items():
            if value:
                key = (spelled, self._in_month(fate, _month_named(month)))
                self._counts[key] += 1
                self._totals[key] += value
        return fate

    def _side(self) -> Side:
        series = SeriesTable.joined(list(self._measures), self._series, len(self._periods.names))
        left_out = np.zeros(len(self._numbers), np.int64)
        for item_numbers, sums in self._left_out:
            np.add.at(left_out, item_numbers, sums)
        return Side(
            items=list(self._numbers),
            series=series,
            periods=self._periods.whole(self._translation.months),
            metrics=set(self._translation.metrics),
            has_usage=np.bincount(series.item_numbers, minlength=len(self._numbers)),
            left_out=left_out,
            is_legacy=False,
            holes=dict(self._holes),
        )

    def _accounting(self) -> Accounting:
        shares = [Share(*key, self._counts[key], total) for key, total in self._totals.items()]
        parts = [share for share in shares if share.fate.reason != UNREADABLE]
        parts.sort(key=lambda part: (part.fate.reason == OTHER_METRIC, part.metric, not part.fate.metrics, -part.total))
        unreadable = sum(share.total for share in shares if share.fate.reason == UNREADABLE)
        return Accounting(parts, sum(part.counts for part in parts), sum(part.total for part in parts), unreadable)

    def rows_of(self, item_numbers: Collection[int]) -> dict[int, list[SourceRow]]:
        """Ask for many items at once, since each block that holds one of them is unpacked."""
        found = {number: list(self._total_rows.get(number, ())) for number in item_numbers}
        for source in self._sources:
            for place, own_numbers in enumerate(source.item_numbers):
                is_asked_for = np.isin(own_numbers, list(found))
                if not is_asked_for.any():
                    continue
                block = blocks.decode(source.blocks[place])
                are_wanted = self._are_wanted(block.items)
                for series in np.flatnonzero(is_asked_for[block.item_numbers]).tolist():
                    item, kind = block.item_numbers[series], block.kind_numbers[series]
                    rows = self._rows(source, kind, block.counts[series].tolist(), is_wanted=are_wanted[item])
                    found[own_numbers[item]] += rows
        return found

    def _rows(self, source: _Source, number: int, counts: Sequence[int], *, is_wanted: bool) -> Iterator[SourceRow]:
        kind, fate = source.kinds[number], source.fates[number]
        if fate.metrics and not is_wanted:
            fate = Fate(OTHER_ITEM)
        attributes, metric = _attributes_in_words(kind.attributes), _spelled("Metric_Type", kind.metric)
        for month, count in zip(source.months, counts, strict=True):
            if count and month in self._subject.months:
                value = None if kind.is_lost else count
                yield SourceRow(
                    attributes, metric, str(month), value, self._in_month(fate, month), source.parts[number]
                )


def _why_left_out(kind: CountKind, selection: Selection) -> Fate:
    name = selection.obstacle(kind.attributes, kind.metric)
    if name == "Metric_Type":
        return Fate(OTHER_METRIC)
    value = clean(kind.attributes[ATTRIBUTES.index(name)])
    if name == "Access_Method" and fold(value) == "tdm":
        return Fate(TEXT_MINING)
    reason = OTHER_TYPE if name == "Data_Type" else f"another {name}"
    if value and name != "YOP":
        reason += f" ({value})"
    return Fate(reason)


@lru_cache(maxsize=1024)
def _attributes_in_words(attributes: tuple[str, ...]) -> str:
    named = zip(ATTRIBUTES, map(clean, attributes), strict=True)
    return ", ".join(f"{name}={value}" for name, value in named if value)


@lru_cache(maxsize=1024)
def _spelled(name: str, value: str) -> str:
    """As the Code spells it, since an item that was mended has its words folded."""
    if name != "YOP":
        for word in KNOWN_WORDS[name]:
            if fold(word) == fold(value.strip()):
                return word
    return clean(value)
