"""A comparison for programs and spreadsheets. Both formats hold every difference, and are written as they are made."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from sushi_bridge.client.tables import tsv_rows
from sushi_bridge.compare.comparison import Comparison
from sushi_bridge.compare.counts import ComparedItem, Status
from sushi_bridge.compare.details import Detail, page

_COLUMNS = ("Item", "Publisher", "Platform", "Identifiers", "Status", "Month", "Metric", "Year", "SOAP", "JSON")


def as_tsv(comparison: Comparison, items: Sequence[ComparedItem] | None = None) -> Iterator[str]:
    """Months and metrics that were not compared come first, or a failure would be an empty table like agreement."""
    yield tsv_rows([(*_COLUMNS, "Difference")])
    start = ("(all items)", "", "", "", Status.NOT_COMPARED)
    yield tsv_rows((*start, each.name, "", "", each.soap, each.json, "") for each in comparison.uncompared_months)
    yield tsv_rows((*start, "", each.name, "", each.soap, each.json, "") for each in comparison.uncompared_metrics)
    for each in comparison.items if items is None else items:
        if each.differing:
            names = (each.item.name, each.item.publisher, each.item.platform, "; ".join(each.identifiers), each.status)
            yield tsv_rows((*names, *count, count.difference or 0) for _, count in comparison.differences([each]))


def as_json(comparison: Comparison, items: Sequence[ComparedItem] | None = None) -> Iterator[bytes]:
    """With `items`, only their differences are listed, and the rows behind all their counts are added."""
    listed = comparison.items if items is None else items
    summary = {
        "agrees": comparison.agrees,
        "verdict": comparison.verdict,
        "findings": comparison.findings,
        "notes": comparison.notes,
        "report": comparison.recipe.name,
        "months": comparison.months,
        "counts": {"compared": comparison.tables.compared, "differing": comparison.differing},
        "items": {status.value: comparison.statuses[status] for status in Status},
        "totals": [total for totals in comparison.totals.values() for total in totals],
        "not_compared": {"months": comparison.uncompared_months, "metrics": comparison.uncompared_metrics},
        "exceptions": dict(zip(("soap", "json", "translated"), comparison.exceptions.values(), strict=True)),
        "accounting": vars(comparison.accounting),
    }
    yield msgspec.json.format(msgspec.json.encode(_plain(summary))).removesuffix(b"\n}")
    one_sided = (each for each in listed if each.status in (Status.SOAP_ONLY, Status.JSON_ONLY))
    yield from _list("one_side_only", (_named(each) | {"total": each.gap} for each in one_sided))
    differences = comparison.differences(listed)
    yield from _list("differences", (_named(each) | count._asdict() for each, count in differences))
    if items is not None:
        yield from _list("explained", map(_explained, page(comparison, items, size=len(items) or 1).details))
    yield b"\n}\n"


def _named(each: ComparedItem) -> dict[str, object]:
    return {"item": each.item.name, "identifiers": each.identifiers, "status": each.status}


def _explained(detail: Detail) -> object:
    return _named(detail.item) | {"matched_by": detail.item.pair.matched_by, "counts": _plain(detail.explanations)}


def _list(name: str, values: Iterable[object]) -> Iterator[bytes]:
    yield b',\n  "%b": [' % name.encode()
    for number, value in enumerate(values):
        yield b"%b\n    %b" % (b"," if number else b"", msgspec.json.encode(value))
    yield b"\n  ]"


def _plain(value: object) -> object:
    """msgspec would write a named tuple as a list."""
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, dict):
        return {name: _plain(field) for name, field in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value
