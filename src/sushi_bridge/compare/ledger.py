"""What became of every count in the JSON: carried over, or left out for one named reason."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from sushi_bridge.archive.intake import Repairs
from sushi_bridge.compare.subject import Subject
from sushi_bridge.model.text import clean, fold
from sushi_bridge.model.usage import DamagedRow, Item, Reply, Row
from sushi_bridge.model.vocabulary import ATTRIBUTES, SOURCE_METRICS
from sushi_bridge.translation.options import read_options
from sushi_bridge.translation.selection import Selection, attributes_of
from sushi_bridge.translation.tally import platform_of

CARRIED = "carried over"
OTHER_METRIC = "another metric"
OTHER_MONTH = "a month not asked for"
UNKNOWN_MONTH = "a month that is not ready or not held"
OTHER_ITEM = "an item not asked for"
TOTAL_ROW = "a total of other rows"
FAILED = "the reply gives no report"
UNREADABLE = "unreadable"


class Fate(NamedTuple):
    reason: str
    metrics: tuple[str, ...] = ()  # the legacy metrics that a carried count is added to

    def __str__(self) -> str:
        return f"{self.reason} to {' and '.join(self.metrics)}" if self.metrics else f"left out: {self.reason}"


class SourceRow(NamedTuple):
    """One count of the JSON."""

    attributes: str
    metric: str
    month: str
    value: int | None  # None where it cannot be read
    fate: Fate
    year: str


class Account(NamedTuple):
    """The counts of one Release 5 metric that share a fate: how many they are, and their sum."""

    metric: str
    fate: Fate
    counts: int
    total: int


@dataclass
class Accounting:
    parts: list[Account]
    counts: int  # of the whole JSON, added up apart from the parts
    total: int
    unreadable: int  # counts that have no value to add


class Ledger:
    """`selection` is None where the reply gives no report. `reported` are the items that the translation has."""

    def __init__(
        self,
        subject: Subject,
        reply: Reply,
        repairs: Repairs,
        selection: Selection | None,
        known_months: Iterable[object],
        reported: Collection[Item],
    ) -> None:
        self._recipe = subject.recipe
        self._reply = reply
        self._repairs = repairs
        self._selection = selection
        self._asked = set(map(str, subject.months))
        self._known = set(map(str, known_months))
        options = read_options(subject.request.options, subject.recipe)
        self._kept = reported if options.platforms or options.identifiers else None
        self._fate_of_row = cache(self._judge_row)
        self._doubts = cache(self._judge_doubts)
        self.left_out = dict.fromkeys(reported, 0)  # for every item: what its metrics lose in the known months
        self.holes = defaultdict[Item, set[tuple[str, str]]](set)
        self.accounting = self._account()

    def _rows(self, of: Container[Item] | None = None) -> Iterator[tuple[Item, Row, Container[str]]]:
        """Each with the metrics in which it is only a total of other rows."""
        by_platform, linked, totals = self._recipe.by_platform, self._repairs.linked, self._repairs.totals
        for given, rows in self._reply.entries:
            own = linked.get(given, given)
            item = platform_of(own) if by_platform else own
            for row in rows if of is None or item in of else ():
                metrics = row.Performance if totals else ()
                yield item, row, [each for each in metrics if (own, (*attributes_of(row), each)) in totals]

    def _judge_row(self, attributes: tuple[str, ...], metric: str) -> Fate:
        if not self._selection:
            return Fate(FAILED)
        if targets := self._selection.targets(attributes, metric):
            return Fate(CARRIED, tuple(target for _, target in targets))
        name = self._selection.obstacle(attributes, metric)
        if name == "Metric_Type":
            return Fate(OTHER_METRIC)
        value = clean(attributes[ATTRIBUTES.index(name)])
        if name == "Access_Method" and fold(value) == "tdm":
            return Fate("TDM")
        return Fate(f"another {name} ({value})" if value and name != "YOP" else f"another {name}")

    def _fates(
        self, item: Item, row: Row, metric: str, totals: Container[str]
    ) -> Iterator[tuple[Fate, Collection[str]]]:
        """Each fate with its months. Of several reasons, the metric comes first, then the month, then the row."""
        fate, counts = self._fate_of_row(attributes_of(row), metric), row.Performance[metric]
        if fate.metrics and metric in totals:
            fate = Fate(TOTAL_ROW)
        if fate.metrics and self._kept is not None and item not in self._kept and any(counts.values()):
            fate = Fate(OTHER_ITEM)
        if fate.reason in (OTHER_METRIC, FAILED) or self._known.issuperset(counts):
            yield fate, counts
            return
        yield fate, counts.keys() & self._known
        yield Fate(UNKNOWN_MONTH), (counts.keys() & self._asked) - self._known
        yield Fate(OTHER_MONTH), counts.keys() - self._asked

    def _account(self) -> Accounting:
        whole = Accounting([], 0, 0, 0)
        sums = defaultdict[tuple[str, Fate], list[int]](lambda: [0, 0])
        for item, row, totals in self._rows():
            lost = 0
            for metric, counts in row.Performance.items():
                whole.counts += len(counts)
                whole.total += sum(counts.values())
                for fate, months in self._fates(item, row, metric, totals):
                    account, total = sums[_spelled(metric), fate], sum(map(counts.__getitem__, months))
                    account[0] += len(months)
                    account[1] += total
                    lost += total if is_about_the_row(fate) else 0
            self.left_out[item] = self.left_out.get(item, 0) + lost
            if isinstance(row, DamagedRow):
                whole.unreadable += len(row.lost)
            if holes := self._holes(row):
                self.holes[item] |= holes
        parts = [Account(metric, fate, n, total) for (metric, fate), (n, total) in sums.items() if n]
        whole.parts = sorted(
            parts, key=lambda p: (p.fate.reason == OTHER_METRIC, p.metric, not p.fate.metrics, -p.total)
        )
        return whole

    def _holes(self, row: Row) -> set[tuple[str, str]]:
        """The months and legacy metrics that the row leaves unknown. "" is all months."""
        attributes, found = attributes_of(row), set()
        for source, counts in row.Performance.items():
            for metric in self._doubts(attributes, source, False):
                found |= {(month, metric) for month, count in counts.items() if count and month in self._asked}
        for source, month in row.lost if isinstance(row, DamagedRow) else ():
            if not month or month in self._asked:
                found |= {(month, metric) for metric in self._doubts(attributes, source, True)}
        return found

    def _judge_doubts(self, attributes: tuple[str, ...], source: str, is_lost: bool) -> set[str]:
        return self._selection.doubts(attributes, source, is_lost=is_lost) if self._selection else set()

    def rows_of(self, items: Collection[Item]) -> dict[Item, list[SourceRow]]:
        """Ask for many items at once: the rows are not kept, so each call reads the JSON again."""
        found: dict[Item, list[SourceRow]] = {item: [] for item in items}
        for item, row, totals in self._rows(found) if found else ():
            shown = zip(ATTRIBUTES, map(clean, attributes_of(row)), strict=True)
            attributes = ", ".join(f"{name}={value}" for name, value in shown if value)
            year = self._selection.year(row.YOP) if self._selection and self._recipe.by_year else ""
            found[item] += [
                SourceRow(attributes, _spelled(metric), month, counts[month], fate, year)
                for metric, counts in row.Performance.items()
                for fate, months in self._fates(item, row, metric, totals)
                for month in months
            ]
            for metric, month in row.lost if isinstance(row, DamagedRow) else ():
                found[item].append(SourceRow(attributes, _spelled(metric), month, None, Fate(UNREADABLE), year))
        return found


@lru_cache(maxsize=64)
def _spelled(metric: str) -> str:
    """A mended item's metrics come folded."""
    return next(
        (name for names in SOURCE_METRICS.values() for name in names if fold(name) == fold(metric)), clean(metric)
    )


def is_about_the_row(fate: Fate) -> bool:
    """Whether a count of the right metric and month was left out, which a publisher's own total may include."""
    return fate.reason not in (CARRIED, OTHER_METRIC, OTHER_MONTH, UNKNOWN_MONTH, TOTAL_ROW, FAILED)
