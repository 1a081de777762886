"""A comparison as one HTML file. Another application can use the same macros, with LOADER, HELPERS and STYLESHEET."""

from collections.abc import Iterator, Sequence
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from sushi_bridge.compare.chart import chart
from sushi_bridge.compare.comparison import Comparison
from sushi_bridge.compare.counts import ComparedItem, shown
from sushi_bridge.compare.details import page
from sushi_bridge.compare.ledger import is_about_the_row

LOADER = PackageLoader("sushi_bridge.compare")
HELPERS = {"shown": shown, "chart": chart, "is_about_the_row": is_about_the_row}  # the macros' globals
STYLESHEET = files("sushi_bridge.compare") / "static" / "compare.css"


def as_html(comparison: Comparison, items: Sequence[ComparedItem] | None = None, limit: int = 200) -> Iterator[str]:
    environment = Environment(
        loader=LOADER, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals.update(HELPERS)
    return environment.get_template("compare/file.html").generate(
        comparison=comparison,
        page=page(comparison, comparison.items if items is None else items, size=limit),
        stylesheet=STYLESHEET.read_text(encoding="utf-8"),
    )
