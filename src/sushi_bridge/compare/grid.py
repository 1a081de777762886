"""The cells that both sides are summed into.

JSON counts by month and by single year. A legacy report may count over several of either, and then sets the grid.
"""

import re
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from sushi_bridge.compare.subject import Subject
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.vocabulary import UNKNOWN_YEAR
from sushi_bridge.sushi.received import Slot

_IN_PRESS = "9999"
_YEAR_RANGE = re.compile(r"(\d{4})-(\d{4})|from (\d{4})|to (\d{4})")


class Key(NamedTuple):
    month: str  # or a period, such as "2025-01 to 2025-03"
    metric: str
    year: str


class Grid:
    def __init__(self, subject: Subject, slots: Collection[Slot]) -> None:
        self._by_year = subject.recipe.by_year
        self.metrics = subject.recipe.metrics
        self.period_of: dict[str, str] = {}  # by month
        self.skipped: list[str] = []  # periods outside the dates, and totals over shorter periods
        asked = subject.months
        spans = {MonthRange(slot.first, slot.last) for slot in slots}
        for span in sorted(spans, key=lambda span: (len(span), span.first)):
            if span.first in asked and span.last in asked and self.period_of.keys().isdisjoint(map(str, span)):
                self.period_of |= dict.fromkeys(map(str, span), str(span))
            else:
                self.skipped.append(str(span))
        self.period_of = {month: self.period_of.get(month, month) for month in map(str, asked)}
        self.periods = list(dict.fromkeys(self.period_of.values()))
        self.keys = {slot: key for slot in slots if (key := self._key(slot)).month in self.periods}
        self._ranges = sorted({key.year for key in self.keys.values() if _YEAR_RANGE.fullmatch(key.year)})

    def _key(self, slot: Slot) -> Key:
        year = (slot.year or UNKNOWN_YEAR) if self._by_year else ""
        return Key(str(MonthRange(slot.first, slot.last)), slot.metric.lower(), year)

    def whole_periods(self, months: Iterable[object]) -> set[str]:
        """The periods of which every month is among these."""
        known = set(map(str, months))
        return set(self.periods) - {period for month, period in self.period_of.items() if month not in known}

    def years(self, of_item: Iterable[Key]) -> Callable[[str], str]:
        """Gives the year or range that a year of the JSON falls in. The SOAP item's own come before the report's."""
        own = sorted({key.year for key in of_item}) if self._ranges else []
        spans = [*filter(_YEAR_RANGE.fullmatch, own), *self._ranges]
        return lambda year: year if year in own else next((span for span in spans if _covers(span, year)), year)


def _covers(span: str, year: str) -> bool:
    ends = _YEAR_RANGE.fullmatch(span)
    if not ends or year in (UNKNOWN_YEAR, _IN_PRESS):
        return False
    return (ends[1] or ends[3] or year) <= year <= (ends[2] or ends[4] or year)
