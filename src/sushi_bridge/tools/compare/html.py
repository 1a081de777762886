"""A comparison as one HTML file. Another application can use the same macros, with LOADER, HELPERS and STYLESHEET."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from math import ceil
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from sushi_bridge.tools.compare.comparison import Comparison
from sushi_bridge.tools.compare.counts import ComparedCount, Missing, Value, shown
from sushi_bridge.tools.compare.details import page

LOADER = PackageLoader("sushi_bridge.tools.compare")
STYLESHEET = files("sushi_bridge.tools.compare") / "static" / "compare.css"

# The chart's measures are in pixels.
_HEIGHT = 120
_BAR = 20
_MONTH = 64
_CHARACTER = 7


class Bar(NamedTuple):
    side: str
    x: int
    height: int | None  # None where the total is unknown, which must not look like a bar of no height


class BarPair(NamedTuple):
    total: ComparedCount
    middle: int
    bars: Sequence[Bar]


class Chart(NamedTuple):
    pairs: Sequence[BarPair]
    width: int
    largest: int
    height: int = _HEIGHT
    bar_width: int = _BAR


def chart(totals: Sequence[ComparedCount]) -> Chart:
    """Where the bars of a metric's monthly totals go."""
    values = [value for total in totals for value in (total.first, total.second) if not isinstance(value, Missing)]
    largest = max(values, default=0)
    step = max(_MONTH, *(_CHARACTER * len(total.month) for total in totals))

    def height(value: Value) -> int | None:
        if isinstance(value, Missing):
            return None
        return ceil(value * _HEIGHT / (largest or 1))  # It is rounded up, so that any usage shows.

    pairs = []
    for place, total in enumerate(totals):
        middle = place * step + step // 2
        bars = [Bar("first", middle - _BAR - 1, height(total.first)), Bar("second", middle + 1, height(total.second))]
        pairs.append(BarPair(total, middle, bars))
    return Chart(pairs, step * len(totals), largest)


HELPERS = {"shown": shown, "chart": chart}  # These are the macros' globals.


def as_html(comparison: Comparison, pairs: Sequence[int], limit: int) -> Iterator[str]:
    environment = Environment(
        loader=LOADER, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals.update(HELPERS)
    return environment.get_template("compare/file.html").generate(
        comparison=comparison,
        page=page(comparison, pairs, size=limit),
        stylesheet=STYLESHEET.read_text(encoding="utf-8"),
    )
