"""A result as a table for the terminal, or as TSV. A month with no count is blank, never 0."""

import unicodedata
from collections.abc import Container, Iterable, Iterator, Sequence

from sushi_bridge.client.series import Period, Series
from sushi_bridge.model.months import MonthRange
from sushi_bridge.spreadsheets.cells import write_separated

_NAME_WIDTH = 44


def _periods(series: Sequence[Series], asked: MonthRange) -> list[Period]:
    """The months, and then any longer periods."""
    periods = {(month, month) for month in asked}.union(*(each.counts for each in series))
    return sorted(periods, key=lambda period: (period[0] != period[1], period))


def _labels(series: Sequence[Series]) -> dict[str, list[str]]:
    """The columns that tell one row from another, besides the item."""
    labels = {}
    if len({each.customer for each in series}) > 1:
        labels["Customer"] = [each.customer for each in series]
    if any(each.year for each in series):
        labels["Year"] = [each.year for each in series]
    return labels | {"Metric": [each.metric for each in series]}


def _counts(series: Sequence[Series], asked: MonthRange) -> dict[str, list[str]]:
    by_period = {
        str(MonthRange(*period)): [str(each.counts.get(period, "")) for each in series]
        for period in _periods(series, asked)
    }
    return {"Total": ["" if (total := each.total) is None else str(total) for each in series], **by_period}


def tsv(series: Sequence[Series], asked: MonthRange) -> str:
    kinds = sorted({kind for each in series for kind in each.identifiers})
    text = {
        "Item": [each.name for each in series],
        "Publisher": [each.publisher for each in series],
        "Platform": [each.platform for each in series],
        **{kind: [each.identifiers.get(kind, "") for each in series] for kind in kinds},
        **_labels(series),
    }
    columns = [[name, *cells] for name, cells in (text | _counts(series, asked)).items()]
    return tsv_rows(zip(*columns, strict=True))


def tsv_rows(rows: Iterable[Iterable[str | int]]) -> str:
    return "".join(write_separated(rows, "\t"))


def table(series: Sequence[Series], asked: MonthRange) -> Iterator[str]:
    text = {"Item": [shorten(each.name) for each in series], **_labels(series)}
    counts = _counts(series, asked)
    return aligned([[name, *cells] for name, cells in (text | counts).items()], range(len(text), len(text | counts)))


def aligned(columns: Sequence[Sequence[str]], numeric: Container[int]) -> Iterator[str]:
    """Columns as lines. Those at the positions in `numeric` are set to the right."""
    padded = []
    for position, cells in enumerate(columns):
        if position in numeric:
            widest = max(map(len, cells))
            padded.append([cell.rjust(widest) for cell in cells])
        else:
            widths = list(map(_width, cells))
            widest = max(widths)
            padded.append([cell + " " * (widest - width) for cell, width in zip(cells, widths, strict=True)])
    return map("  ".join, zip(*padded, strict=True))


def shorten(name: str) -> str:
    return name if len(name) <= _NAME_WIDTH else f"{name[: _NAME_WIDTH - 3]}..."


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text)
