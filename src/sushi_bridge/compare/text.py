"""A comparison for the terminal, as lines with a tone. The caller colours them and makes them printable."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from sushi_bridge.client.tables import aligned, shorten
from sushi_bridge.compare.comparison import Comparison
from sushi_bridge.compare.counts import ComparedItem, Count, Status, shown
from sushi_bridge.compare.details import Detail, page, search
from sushi_bridge.compare.ledger import OTHER_METRIC, Fate

Tone = Literal["", "heading", "faint", "good", "bad", "doubt"]
Line = tuple[Tone, str]
Row = tuple[Tone, Sequence[str]]

_COUNTS_OF_AN_ITEM = 12
_SIDES = ("SOAP", "JSON", "Difference")
_NUMERIC = {*_SIDES, "Counts", "Sum", "Left out"}


def as_text(comparison: Comparison, items: Sequence[ComparedItem] | None = None, limit: int = 20) -> Iterator[Line]:
    """With `items`, each of their counts is shown with its rows, in place of the largest differences."""
    yield "good" if comparison.agrees else "bad", comparison.verdict
    yield from (("bad", f"  {finding}") for finding in comparison.findings)
    yield from (("doubt", f"  {note}") for note in comparison.notes)
    yield "", ""
    yield "", f"SOAP    {comparison.soap_label}  {comparison.soap_customer}"
    yield "", f"JSON    {comparison.json_label}  {comparison.json_customer}"
    yield "", f"Months  {comparison.months}"
    statuses = [f"{status} {number:,}" for status, number in comparison.statuses.items()]
    yield "", f"Items   {', '.join(statuses) or 'none'}"
    if items is None:
        yield from _differences(comparison, limit)
        yield from _whole_report(comparison)
        yield "faint", ""
        yield "faint", "To see the JSON rows behind an item's counts, add --item with its name or an identifier."
    else:
        for detail in page(comparison, items, size=limit).details:
            yield from _item(detail)
        yield from _more(len(items) - limit, "items fit")


def _table(title: str, names: Sequence[str], rows: Iterable[Row]) -> Iterator[Line]:
    """Without the columns that are empty, and nothing at all without rows."""
    if not (rows := list(rows)):
        return
    columns = [column for column in zip(names, *(cells for _, cells in rows), strict=True) if any(column[1:])]
    lines = aligned(columns, {position for position, column in enumerate(columns) if column[0] in _NUMERIC})
    yield "", ""
    yield "heading", title
    yield "faint", f"  {next(lines)}"
    yield from ((tone, f"  {line}") for (tone, _), line in zip(rows, lines, strict=True))


def _more(number: int, what: str) -> Iterator[Line]:
    if number > 0:
        yield "faint", f"  {number:,} more {what}. --limit shows more, and --format tsv has every difference."


def _count(count: Count, before: Sequence[str] = (), after: Sequence[str] = ()) -> Row:
    values = (shown(count.soap), shown(count.json), shown(count.difference, signed=True))
    tone: Tone = "doubt" if count.difference is None else "bad" if count.difference else ""
    return tone, (*before, count.month, count.metric, count.year, *values, *after)


def _differences(comparison: Comparison, limit: int) -> Iterator[Line]:
    differing = search(comparison, differing=True)
    both = [each for each in differing if each.status is Status.DIFFERS]
    rows: list[Row] = []
    for detail in page(comparison, both, size=limit).details:
        name = shorten(detail.item.item.name)
        found = [each for each in detail.explanations if each.cell.difference]
        rows += [_count(each.cell, [name], [each.losses]) for each in found[:_COUNTS_OF_AN_ITEM]]
        if len(found) > _COUNTS_OF_AN_ITEM:
            rows.append(("faint", (name, f"{len(found) - _COUNTS_OF_AN_ITEM} more", *[""] * 6)))
    yield from _table("Counts that differ", ("Item", "Month", "Metric", "Year", *_SIDES, "Left out of JSON"), rows)
    yield from _more(len(both) - limit, "items differ")
    for status in (Status.SOAP_ONLY, Status.JSON_ONLY):
        alone = [each for each in differing if each.status is status]
        rows = [("bad", (shorten(i.item.name), shown(i.gap), ", ".join(i.identifiers))) for i in alone[:limit]]
        yield from _table(f"Items {status}", ("Item", "Sum", "Identifiers"), rows)
        yield from _more(len(alone) - limit, f"items are {status}")


def _whole_report(comparison: Comparison) -> Iterator[Line]:
    totals = [_count(total) for totals in comparison.totals.values() for total in totals]
    yield from _table("Totals by month", ("Month", "Metric", "Year", *_SIDES), totals if comparison.has_totals else ())
    uncompared = [*comparison.uncompared_months, *comparison.uncompared_metrics] if comparison.has_common_ground else []
    rows: list[Row] = [("doubt", (each.name, shown(each.soap), shown(each.json), each.reason)) for each in uncompared]
    yield from _table("Not compared", ("Month or metric", "SOAP", "JSON", "Why"), rows)
    yield from _exceptions(comparison)

    whole = comparison.accounting
    rows = [
        (_tone(part.fate), (part.metric, shown(part.counts), shown(part.total), str(part.fate))) for part in whole.parts
    ]
    if whole.unreadable:
        rows.append(("doubt", ("", shown(whole.unreadable), "unknown", "unreadable, and in no sum")))
    if rows:
        rows.append(("heading", ("All", shown(whole.counts), shown(whole.total), "")))
    yield from _table("What became of every count in the JSON", ("Metric", "Counts", "Sum", "Outcome"), rows)


def _tone(fate: Fate) -> Tone:
    return "good" if fate.metrics else "faint" if fate.reason == OTHER_METRIC else "doubt"


def _exceptions(comparison: Comparison) -> Iterator[Line]:
    sides = comparison.exceptions
    rows: list[Row] = [
        ("doubt", (number, *("yes" if any(e.number == number for e in said) else "no" for said in sides.values())))
        for number in dict.fromkeys(each.number for said in sides.values() for each in said)
    ]
    yield from _table("Exceptions", ("Number", *sides), rows)
    for side, said in sides.items():
        yield from (("", f"  {side}: {' '.join(filter(None, each))}") for each in said)


def _item(detail: Detail) -> Iterator[Line]:
    each = detail.item
    about = [each.status, *each.other_names, *each.identifiers]
    title = f"{each.item.name} ({', '.join(about)})"
    names = ("Month", "Metric", "Year", *_SIDES, "Left out of JSON")
    counts = [_count(found.cell, after=[found.losses]) for found in detail.explanations]
    counts += [("heading", _count(total.cell, after=[total.losses])[1]) for total in detail.totals]
    if not counts:
        yield "", ""
        yield "heading", title
    yield from _table(title, names, counts)
    rows = [(_tone(r.fate), (r.metric, shown(r.value) or "unknown", str(r.fate), r.attributes)) for r in detail.rows]
    yield from _table("  Its rows in the JSON", ("Metric", "Sum", "Outcome", "Attributes"), rows)
