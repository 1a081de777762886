"""Where the bars of a chart of monthly totals go, in pixels."""

from collections.abc import Sequence
from typing import NamedTuple

from sushi_bridge.compare.counts import Count, Value

_HEIGHT = 120
_BAR = 20
_MONTH = 64
_CHARACTER = 7


class Bar(NamedTuple):
    side: str
    value: Value
    x: int
    height: int | None  # None where the total is unknown, which must not look like a bar of no height


class Group(NamedTuple):
    total: Count
    middle: int
    bars: Sequence[Bar]


class Chart(NamedTuple):
    groups: Sequence[Group]
    width: int
    largest: int
    height: int = _HEIGHT
    bar_width: int = _BAR


def chart(totals: Sequence[Count]) -> Chart:
    largest = max((value for total in totals for value in total[3:] if isinstance(value, int)), default=0)
    step = max(_MONTH, *(_CHARACTER * len(total.month) for total in totals))

    def bar(side: str, value: Value, x: int) -> Bar:
        # Rounded up, so that any usage shows.
        return Bar(side, value, x, -(-value * _HEIGHT // (largest or 1)) if isinstance(value, int) else None)

    groups = [
        Group(total, middle, [bar("SOAP", total.soap, middle - _BAR - 1), bar("JSON", total.json, middle + 1)])
        for total, middle in zip(totals, range(step // 2, step * len(totals), step), strict=True)
    ]
    return Chart(groups, step * len(totals), largest)
