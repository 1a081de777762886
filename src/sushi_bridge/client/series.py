"""A result as the rows of a table."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from sushi_bridge.model.months import Month
from sushi_bridge.sushi.received import ReceivedItem

Period = tuple[Month, Month]  # the first month and the last


class Series(NamedTuple):
    """One metric of one item. A period that the response leaves out is not in `counts`."""

    customer: str
    name: str
    publisher: str
    platform: str
    identifiers: dict[str, str]
    year: str
    metric: str
    counts: dict[Period, int]

    @property
    def total(self) -> int | None:
        """None where periods overlap in part, so that no sum is right."""
        periods = _outermost(tuple(self.counts))
        return sum(map(self.counts.__getitem__, periods)) if periods else None


@lru_cache(maxsize=256)
def _outermost(periods: tuple[Period, ...]) -> list[Period]:
    """A month inside a longer period is already in that period's count."""
    outer = sorted(p for p in periods if not any(p != q and q[0] <= p[0] and p[1] <= q[1] for q in periods))
    return outer if all(earlier[1] < later[0] for earlier, later in pairwise(outer)) else []


def series_of(items: Iterable[ReceivedItem]) -> list[Series]:
    return [series for item in items for series in _series(item)]


def _series(item: ReceivedItem) -> Iterator[Series]:
    identifiers: dict[str, str] = {}
    for kind, value in zip(item.id_types, item.id_values, strict=True):
        identifiers[kind] = f"{identifiers[kind]}; {value}" if kind in identifiers else value
    counts: dict[tuple[str, str], dict[Period, int]] = {}
    for slot, count in zip(item.slots, item.counts, strict=True):
        by_period, period = counts.setdefault((slot.year, slot.metric), {}), _period(slot.first, slot.last)
        by_period[period] = by_period.get(period, 0) + count
    for (year, metric), by_period in counts.items():
        yield Series(item.owner.id, item.name, item.publisher, item.platform, identifiers, year, metric, by_period)


@lru_cache(maxsize=256)
def _period(first: Month, last: Month) -> Period:
    """One copy for all items."""
    return first, last
