"""A result as a table for the terminal, or as TSV. A month with no count is blank, never 0."""

import csv
import io
import unicodedata
from collections.abc import Iterator, Sequence

from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.sushi.results import Series

_NAME_WIDTH = 44


def _months(series: Sequence[Series], asked: MonthRange) -> list[Month]:
    return sorted({*asked}.union(*(each.counts for each in series)))


def _labels(series: Sequence[Series]) -> dict[str, list[str]]:
    """The columns that tell one row from another, besides the item."""
    labels = {}
    if len({each.customer for each in series}) > 1:
        labels["Customer"] = [each.customer for each in series]
    if any(each.year for each in series):
        labels["Year"] = [each.year for each in series]
    return labels | {"Metric": [each.metric for each in series]}


def _counts(series: Sequence[Series], months: Sequence[Month]) -> dict[str, list[str]]:
    by_month = {str(month): [str(each.counts.get(month, "")) for each in series] for month in months}
    return {"Total": [str(sum(each.counts.values())) for each in series], **by_month}


def tsv(series: Sequence[Series], asked: MonthRange) -> str:
    kinds = sorted({kind for each in series for kind in each.identifiers})
    text = {
        "Item": [each.name for each in series],
        "Publisher": [each.publisher for each in series],
        "Platform": [each.platform for each in series],
        **{kind: [each.identifiers.get(kind, "") for each in series] for kind in kinds},
        **_labels(series),
    }
    columns = [list(map(_inert, [name, *cells])) for name, cells in text.items()]
    columns += [[name, *cells] for name, cells in _counts(series, _months(series, asked)).items()]
    out = io.StringIO()
    csv.writer(out, delimiter="\t", lineterminator="\n").writerows(zip(*columns, strict=True))
    return out.getvalue()


def _inert(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell


def table(series: Sequence[Series], asked: MonthRange) -> Iterator[str]:
    text = {"Item": [_shorten(each.name) for each in series], **_labels(series)}
    columns = []
    for name, cells in text.items():
        widths = list(map(_width, [name, *cells]))
        widest = max(widths)
        columns.append([cell + " " * (widest - width) for cell, width in zip([name, *cells], widths, strict=True)])
    for name, cells in _counts(series, _months(series, asked)).items():
        widest = max(map(len, [name, *cells]))
        columns.append([cell.rjust(widest) for cell in [name, *cells]])
    return map("  ".join, zip(*columns, strict=True))


def _shorten(name: str) -> str:
    return name if len(name) <= _NAME_WIDTH else f"{name[: _NAME_WIDTH - 3]}..."


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text)
